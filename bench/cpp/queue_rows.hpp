// Rows that push independent tasks through a pool's queue.
// Each declares its pool last, so that the workers are gone before what they use.
#pragma once

#include <limits>

#include "executor.hpp"

namespace bench {

// Nanoseconds a task, from releasing the submitters until the last task has counted itself.
template <class Pool, class Body>
double pour(const Shape &shape, size_t submitters, size_t count, Tally &tally, Body body) {
    size_t each = std::max<size_t>(count / submitters, 1);
    Task task(body);
    Started<Pool> pool(shape);
    std::atomic<size_t> ready{0};
    std::atomic<bool> released{false};
    std::vector<std::thread> threads;
    for (size_t i = 0; i < submitters; ++i) {
        threads.emplace_back([&, each] {
            ++ready;
            while (!released) std::this_thread::yield();
            for (size_t n = 0; n < each; ++n) pool->execute(task);
            tally.note_own_runs();
        });
    }
    while (ready < submitters) std::this_thread::yield();
    double elapsed = time_ns([&] {
        released = true;
        for (std::thread &thread : threads) thread.join();
        tally.await(each * submitters);
    });
    return elapsed / double(each * submitters);
}

template <class Pool> Metrics pour_empty_tasks(const Request &request, const Shape &shape) {
    Tally tally;
    double ns = pour<Pool>(shape, request.number("submitters"), request.number("count"), tally,
                           [&] { tally.count(); });
    return {{"ns", ns}, {"percent_on_callers", tally.percent_on_callers()}};
}

template <class Pool> Metrics flood(const Request &request) {
    return pour_empty_tasks<Pool>(request, {request.number("workers")});
}

template <class Pool> Metrics bounded(const Request &request) {
    WhenFull policy = request.text("policy") == "block" ? WhenFull::block : WhenFull::caller_runs;
    return pour_empty_tasks<Pool>(request,
                                  {request.number("workers"), policy, request.number("capacity")});
}

// One task with no pool. The best of several batches, since a preemption would flatter the pool.
inline double serial_task_ns(size_t steps) {
    constexpr size_t batches = 8, runs = 500;
    Tally tally;
    double best = std::numeric_limits<double>::infinity();
    for (size_t batch = 0; batch < batches; ++batch) {
        best = std::min(best, time_ns([&] {
            for (size_t i = 0; i < runs; ++i) tally.churn_and_count(steps);
        }));
    }
    return best / runs;
}

template <class Pool> Metrics small_work(const Request &request) {
    size_t workers = request.number("workers"), steps = request.number("steps");
    double limit = serial_task_ns(steps) / double(workers);
    Tally tally;
    double ns = pour<Pool>({workers}, 1, request.number("count"), tally,
                           [&tally, steps] { tally.churn_and_count(steps); });
    return {{"ns", ns}, {"percent_of_limit", 100 * limit / ns}};
}

template <class Pool> Metrics futures(const Request &request) {
    size_t count = request.number("count"), sum = 0;
    Tally tally;
    Task padded([&]() -> uintptr_t {
        tally.count();
        return 1;
    });
    auto &call = padded.body;
    Started<Pool> pool({request.number("workers")});
    std::vector<decltype(pool->submit(call))> pending;
    pending.reserve(count);
    double elapsed = time_ns([&] {
        for (size_t i = 0; i < count; ++i) pending.push_back(pool->submit(call));
        for (auto &future : pending) sum += future.get();
    });
    check(sum == count && tally.total() == count, "a result is missing");
    return {{"ns", elapsed / double(count)}};
}

template <class Pool> Metrics round_trip(const Request &request) {
    size_t count = request.number("count"), on_pool = 0;
    auto call = [waiter = std::this_thread::get_id()]() -> uintptr_t {
        return std::this_thread::get_id() != waiter;
    };
    Started<Pool> pool({request.number("workers")});
    double elapsed = time_ns([&] {
        for (size_t i = 0; i < count; ++i) on_pool += pool->submit(call).get();
    });
    check(on_pool == count, "a task ran on its waiter");
    return {{"ns", elapsed / double(count)}};
}

template <class Pool> Metrics trickle(const Request &request) {
    size_t count = request.number("count");
    Tally tally;
    // Each entry holds the time of submission, and then the latency.
    std::vector<int64_t> samples(count);
    auto recorder = [&](int64_t &sample) {
        return Task([&tally, &sample] {
            sample = now_ns() - sample;
            tally.count();
        });
    };
    std::vector<decltype(recorder(samples[0]))> tasks;
    for (int64_t &sample : samples) tasks.push_back(recorder(sample));
    Started<Pool> pool({request.number("workers")});
    double cpu_before = probe("cpu_ns");
    for (size_t i = 0; i < count; ++i) {
        samples[i] = now_ns();
        pool->execute(tasks[i]);
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    tally.await(count);
    double cpu = probe("cpu_ns") - cpu_before;
    return {{"latency_ns", median(samples)}, {"cpu_ns", cpu / double(count)}};
}

template <class Pool> Metrics idle(const Request &request) {
    Started<Pool> pool({request.number("workers")});
    return {{"cpu_ns_per_second", probe("idle_cpu_ns_per_second")}};
}

template <class Pool> Metrics memory(const Request &request) {
    size_t count = request.number("count");
    Tally tally;
    std::atomic<bool> released{false};
    Task blocker([&] {
        tally.count();
        poll_until([&] { return released.load(); }, 600);
    });
    Task task([&] { tally.count(); });
    Started<Pool> pool({1});
    pool->execute(blocker);
    tally.await(1);
    double before = probe("rss_bytes");
    for (size_t i = 0; i < count; ++i) pool->execute(task);
    double grown = probe("rss_bytes") - before;
    check(tally.total() == 1, "a task ran past the blocked worker");
    released = true;
    tally.await(count + 1);
    return {{"bytes", grown / double(count)}};
}

template <class Pool> Rows queue_rows() {
    return {{"flood", flood<Pool>},     {"small_work", small_work<Pool>},
            {"futures", futures<Pool>}, {"round_trip", round_trip<Pool>},
            {"trickle", trickle<Pool>}, {"idle", idle<Pool>},
            {"memory", memory<Pool>}};
}

}  // namespace bench
