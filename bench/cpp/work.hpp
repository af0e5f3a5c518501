// What tasks do: count themselves, burn time and meet. Rust and Java mirror this file.
#pragma once

#include <atomic>
#include <thread>

#include "protocol.hpp"

namespace bench {

// A chain of dependent steps, which no compiler can vectorise or fold.
inline uint64_t churn(uint64_t state, size_t steps) {
    for (size_t step = 0; step < steps; ++step) state = (state ^ (state >> 29)) * 0xBF58476D1CE4E5B9;
    return state;
}

inline uint64_t scramble(uint64_t seed) { return churn(seed + 0x9E3779B97F4A7C15, 3); }

// Sleeps between looks, to leave the cores to the pool.
template <class Condition> bool poll_until(Condition holds, int64_t seconds) {
    int64_t deadline = now_ns() + seconds * 1'000'000'000;
    while (!holds()) {
        if (now_ns() > deadline) return false;
        std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    return true;
}

// Counts finished tasks with no shared write: each thread has a padded slot.
class Tally {
public:
    void count() { bump(slot()); }

    void churn_and_count(size_t steps) {
        Slot &mine = slot();
        mine.state = churn(mine.state, steps);
        bump(mine);
    }

    // For a submitter that has finished.
    void note_own_runs() { on_callers_ += slot().tasks; }
    double percent_on_callers() const { return 100.0 * double(on_callers_) / double(total()); }

    size_t total() const {
        size_t sum = 0, claimed = std::min(claimed_.load(), slots_.size());
        for (size_t i = 0; i < claimed; ++i) sum += slots_[i].tasks.load(std::memory_order_acquire);
        return sum;
    }

    void await(size_t expected) const {
        check(poll_until([&] { return total() >= expected; }, 60), "tasks were lost");
        check(total() == expected, "a task ran twice");
    }

private:
    struct alignas(128) Slot {
        std::atomic<size_t> tasks{0};
        uint64_t state = 1;
    };

    static void bump(Slot &slot) {
        slot.tasks.store(slot.tasks.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    }

    Slot &slot() {
        static thread_local uint64_t generation = 0;
        static thread_local Slot *mine = nullptr;
        if (generation != generation_) {
            size_t index = claimed_++;
            check(index < slots_.size(), "more threads than slots");
            mine = &slots_[index];
            generation = generation_;
        }
        return *mine;
    }

    static inline uint64_t generations = 0;
    alignas(128) const uint64_t generation_ = ++generations;
    std::vector<Slot> slots_ = std::vector<Slot>(256);
    std::atomic<size_t> claimed_{0}, on_callers_{0};
};

// Holds each task until all have arrived, which makes a lazy pool start every thread.
class Rendezvous {
public:
    explicit Rendezvous(size_t parties) : parties_(parties) {}

    void meet() {
        ++arrived_;
        // Not every peer promises that much parallelism, so giving up is no failure.
        poll_until([&] { return arrived_ >= parties_; }, 1);
    }

private:
    const size_t parties_;
    std::atomic<size_t> arrived_{0};
};

}  // namespace bench
