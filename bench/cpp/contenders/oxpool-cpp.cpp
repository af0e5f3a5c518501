// oxpool through its C++ header.
#include <oxpool.hpp>

#include "../oxpool_rows.hpp"

using namespace bench;
using namespace std::chrono_literals;

class Executor {
public:
    explicit Executor(const Shape &shape) : pool_(configure(shape)), feature_(shape.feature) {
        pool_.prestart();
    }

    template <class T> void execute(T &task) { execute_on(pool_, task); }
    template <class T> void execute_in(size_t lane, T &task) { execute_on(*lanes_[lane], task); }
    void open_lanes(size_t lanes) {
        while (lanes_.size() < lanes) lanes_.push_back(open_lane(lanes_.size()));
    }
    template <class Call> auto submit(Call &call) { return pool_.submit(std::ref(call)); }
    template <class Call> auto schedule(int64_t delay_ns, Call &call) {
        return pool_.schedule(std::chrono::nanoseconds(delay_ns), std::ref(call));
    }

    template <class Call> size_t run_all(size_t count, Call &call) {
        size_t sum = 0;
        for (auto &result : pool_.run_all(std::vector(count, std::ref(call)))) sum += result.get();
        return sum;
    }
    template <class Call> size_t through_completion_queue(size_t count, Call &call) {
        oxpool::completion_queue<uintptr_t> queue;
        size_t sum = 0;
        for (size_t i = 0; i < count; ++i) queue.push(submit(call));
        for (size_t i = 0; i < count; ++i) sum += queue.pop().future.get();
        return sum;
    }
    template <class Call> size_t fork_and_join_each(size_t count, Call &call) {
        size_t sum = 0;
        for (size_t i = 0; i < count; ++i) sum += pool_.fork(std::ref(call)).get();
        return sum;
    }

private:
    template <class T> static void execute_on(const oxpool::executor &executor, T &task) {
        executor.execute([&task] { task.run(); });
    }

    std::shared_ptr<oxpool::executor> open_lane(size_t lane) {
        if (feature_ == "group") return std::make_shared<oxpool::group>(pool_);
        oxpool::task_options options;
        if (feature_ == "priority") options.priority(int32_t(lane));
        if (feature_ == "keys") options.key(lane);
        if (feature_ == "expiry") options.expires_after(60s);
        return std::make_shared<oxpool::executor>(pool_.with_options(options));
    }

    static oxpool::config configure(const Shape &shape) {
        bool is_bounded = shape.when_full != WhenFull::unbounded;
        oxpool::config config(shape.workers, shape.workers, is_bounded ? shape.capacity : OXPOOL_UNBOUNDED);
        config.rejection(shape.when_full == WhenFull::block ? oxpool::policy::block
                                                            : oxpool::policy::caller_runs);
        if (shape.feature == "alarm") config.on_stuck(60s, [](auto &) { fail("a task is stuck"); });
        return config.timing(shape.feature == "timing");
    }

    oxpool::thread_pool pool_;
    std::string feature_;
    std::vector<std::shared_ptr<oxpool::executor>> lanes_;
};

class ForkJoin {
public:
    explicit ForkJoin(size_t workers) : pool_(oxpool::config::fork_join(workers)) { pool_.prestart(); }

    template <class Work> void enter(Work work) {
        join(work, [] {});
    }
    template <class A, class B> void join(A &&a, B &&b) { pool_.join(a, b); }
    template <class A, class B> void join_from_outside(A a, B b) { join(a, b); }
    template <class Body> void for_each(size_t length, Body body) { pool_.parallel_for(0, length, body); }

private:
    oxpool::thread_pool pool_;
};

int main() { return serve_every_row<Executor, ForkJoin>(); }
