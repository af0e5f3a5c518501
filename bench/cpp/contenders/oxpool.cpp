// oxpool through the C ABI of the shared library.
#include <oxpool.h>

#include "../oxpool_rows.hpp"

using namespace bench;

[[noreturn, gnu::cold, gnu::noinline]] static void fail_with(oxpool_status_t status) {
    fail(oxpool_strerror(status));
}

static void expect_ok(oxpool_status_t status) {
    if (status != OXPOOL_OK) fail_with(status);
}

using Handle = std::unique_ptr<oxpool_t, decltype(&oxpool_destroy)>;

static Handle create(oxpool_config_t *config) {
    oxpool_t *pool = nullptr;
    expect_ok(oxpool_create(config, &pool));
    oxpool_config_free(config);
    size_t started = 0;
    expect_ok(oxpool_prestart(pool, &started));
    return Handle(pool, oxpool_destroy);
}

class Future {
public:
    Future() = default;
    explicit Future(oxpool_future_t *future) : future_(future) {}

    // Consumes the future, as std::future::get does, so that freeing it is timed.
    uintptr_t get() {
        void *result = nullptr;
        expect_ok(oxpool_future_wait(future_.get(), OXPOOL_FOREVER, &result));
        future_.reset();
        return reinterpret_cast<uintptr_t>(result);
    }
    bool cancel() { return oxpool_future_cancel(future_.get()); }

private:
    struct Free {
        void operator()(oxpool_future_t *future) const { oxpool_future_free(future); }
    };
    std::unique_ptr<oxpool_future_t, Free> future_;
};

class Executor {
public:
    explicit Executor(const Shape &shape) : pool_(create(configure(shape))), feature_(shape.feature) {}

    template <class T> void execute(T &task) { execute_on(pool_, task); }
    template <class T> void execute_in(size_t lane, T &task) { execute_on(lanes_[lane], task); }
    void open_lanes(size_t lanes) {
        while (lanes_.size() < lanes) lanes_.push_back(open_lane(lanes_.size()));
    }
    template <class Call> Future submit(Call &call) { return Future(start(oxpool_submit, call)); }
    template <class Call> Future schedule(int64_t delay_ns, Call &call) {
        oxpool_future_t *future = nullptr;
        expect_ok(oxpool_schedule(pool_.get(), delay_ns, invoke<Call>, &call, nullptr, &future));
        return Future(future);
    }

    template <class Call> size_t run_all(size_t count, Call &call) {
        std::vector<oxpool_call_t> calls(count, {invoke<Call>, &call, nullptr});
        std::vector<oxpool_result_t> results(count);
        expect_ok(oxpool_run_all(pool_.get(), calls.data(), count, OXPOOL_FOREVER, results.data()));
        size_t sum = 0;
        for (auto &result : results) sum += reinterpret_cast<uintptr_t>(result.value);
        return sum;
    }
    template <class Call> size_t through_completion_queue(size_t count, Call &call) {
        oxpool_completion_queue_t *queue = nullptr;
        expect_ok(oxpool_completion_queue_new(nullptr, &queue));
        for (size_t i = 0; i < count; ++i) {
            expect_ok(oxpool_completion_queue_push(queue, start(oxpool_submit, call), nullptr));
        }
        size_t sum = 0;
        for (size_t i = 0; i < count; ++i) {
            oxpool_future_t *future = nullptr;
            expect_ok(oxpool_completion_queue_pop(queue, OXPOOL_FOREVER, &future, nullptr));
            sum += Future(future).get();
        }
        oxpool_completion_queue_free(queue);
        return sum;
    }
    template <class Call> size_t fork_and_join_each(size_t count, Call &call) {
        size_t sum = 0;
        for (size_t i = 0; i < count; ++i) sum += Future(start(oxpool_fork, call)).get();
        return sum;
    }

private:
    template <class Give, class Call> oxpool_future_t *start(Give give, Call &call) {
        oxpool_future_t *future = nullptr;
        expect_ok(give(pool_.get(), invoke<Call>, &call, nullptr, &future));
        return future;
    }

    template <class T> static void execute_on(const Handle &pool, T &task) {
        auto run = [](void *arg) { static_cast<T *>(arg)->run(); };
        expect_ok(oxpool_execute(pool.get(), run, &task, nullptr));
    }

    Handle open_lane(size_t lane) {
        oxpool_task_options_t *options = oxpool_task_options_new();
        if (feature_ == "priority") expect_ok(oxpool_task_options_set_priority(options, int32_t(lane)));
        if (feature_ == "keys") expect_ok(oxpool_task_options_set_key(options, lane));
        if (feature_ == "expiry") {
            expect_ok(oxpool_task_options_set_expires_after(options, OXPOOL_SECONDS(60)));
        }
        oxpool_t *view = nullptr;
        expect_ok(feature_ == "group" ? oxpool_group_new(pool_.get(), &view)
                                      : oxpool_with_options(pool_.get(), options, &view));
        oxpool_task_options_free(options);
        return Handle(view, oxpool_destroy);
    }

    static oxpool_config_t *unbounded(const Shape &shape) {
        oxpool_config_t *config = oxpool_config_fixed(shape.workers);
        expect_ok(oxpool_config_set_timing(config, shape.feature == "timing"));
        if (shape.feature == "alarm") {
            auto alarm = [](void *, const oxpool_stuck_task_t *) { fail("a task is stuck"); };
            expect_ok(oxpool_config_set_on_stuck(config, OXPOOL_SECONDS(60), alarm, nullptr, nullptr));
        }
        return config;
    }

    template <class Call> static void *invoke(void *call) {
        return reinterpret_cast<void *>((*static_cast<Call *>(call))());
    }

    static oxpool_config_t *configure(const Shape &shape) {
        if (shape.when_full == WhenFull::unbounded) return unbounded(shape);
        oxpool_config_t *config = oxpool_config_new(shape.workers, shape.workers, shape.capacity);
        bool block = shape.when_full == WhenFull::block;
        expect_ok(oxpool_config_set_rejection(config,
                                              block ? OXPOOL_POLICY_BLOCK : OXPOOL_POLICY_CALLER_RUNS));
        return config;
    }

    Handle pool_;
    std::string feature_;
    std::vector<Handle> lanes_;
};

class ForkJoin {
public:
    explicit ForkJoin(size_t workers) : pool_(create(oxpool_config_fork_join(workers))) {}

    template <class Work> void enter(Work work) {
        join(work, [] {});
    }
    template <class A, class B> void join(A &&a, B &&b) {
        expect_ok(oxpool_join(pool_.get(), invoke<A>, &a, invoke<B>, &b));
    }
    template <class A, class B> void join_from_outside(A a, B b) { join(a, b); }
    template <class Body> void for_each(size_t length, Body body) {
        auto run_range = [](void *arg, size_t begin, size_t end) {
            for (size_t i = begin; i < end; ++i) (*static_cast<Body *>(arg))(i);
        };
        expect_ok(oxpool_parallel_for(pool_.get(), 0, length, run_range, &body));
    }

private:
    template <class Side> static void invoke(void *side) {
        (*static_cast<std::remove_reference_t<Side> *>(side))();
    }

    Handle pool_;
};

int main() { return serve_every_row<Executor, ForkJoin>(); }
