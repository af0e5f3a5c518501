// Timer rows. Their adapter adds `Future schedule(int64_t delay_ns, F &)` to that of
// executor.hpp; the future can be default-constructed, and has `bool cancel()`.
#pragma once

#include "executor.hpp"

namespace bench {

// Between one and two hours, so that nothing fires.
inline int64_t far_delay_ns(uint64_t index) {
    constexpr uint64_t hour = 3'600'000'000'000;
    return int64_t(hour + scramble(index) % hour);
}

// One operation schedules a timer and cancels another: the oldest, as timeouts go, or a random one.
template <class Pool> Metrics timers(const Request &request) {
    size_t pending = request.number("pending"), count = request.number("count"), cancelled = 0;
    bool is_random = request.text("victim") == "random";
    auto never = []() -> uintptr_t { fail("a far timer fired"); };
    Started<Pool> pool({request.number("workers")});
    std::vector<decltype(pool->schedule(0, never))> ring(pending);
    // Zeroed memory may not be resident yet, and the handles are not the pool's cost.
    for (auto &handle : ring) {
        auto *byte = reinterpret_cast<volatile char *>(&handle);
        *byte = *byte;
    }
    double before = probe("rss_bytes");
    for (size_t i = 0; i < pending; ++i) ring[i] = pool->schedule(far_delay_ns(i), never);
    double grown = probe("rss_bytes") - before;
    double elapsed = time_ns([&] {
        for (size_t i = 0; i < count; ++i) {
            auto timer = pool->schedule(far_delay_ns(pending + i), never);
            std::swap(timer, ring[(is_random ? scramble(i) : i) % pending]);
            cancelled += timer.cancel();
        }
    });
    for (auto &timer : ring) cancelled += timer.cancel();
    check(cancelled == pending + count, "a pending timer could not be cancelled");
    return {{"ns", elapsed / double(count)}, {"bytes", grown / double(pending)}};
}

template <class Pool> Metrics lateness(const Request &request) {
    auto delay = int64_t(request.number("delay_ns"));
    auto read_clock = []() -> uintptr_t { return uintptr_t(now_ns()); };
    std::vector<int64_t> samples(request.number("count"));
    Started<Pool> pool({request.number("workers")});
    for (int64_t &late : samples) {
        int64_t due = now_ns() + delay;
        late = int64_t(pool->schedule(delay, read_clock).get()) - due;
        check(late >= 0, "a timer fired early");
    }
    return {{"ns", median(samples)}};
}

template <class Pool> Rows timer_rows() {
    return {{"timers", timers<Pool>}, {"lateness", lateness<Pool>}};
}

}  // namespace bench
