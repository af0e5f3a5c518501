// The adapter that the queue rows are written against:
//
//   explicit Pool(const Shape &)
//   void execute(Task<F> &)        the task outlives its runs, and may be queued many times
//   Future submit(F &)             F returns uintptr_t, and so does Future::get()
#pragma once

#include <future>

#include "work.hpp"

namespace bench {

enum class WhenFull { unbounded, block, caller_runs };

struct Shape {
    size_t workers;
    WhenFull when_full = WhenFull::unbounded;
    size_t capacity = 0;
    std::string feature = "";
};

// Lets a pool that queues only one pointer (GLib) run any task without allocating.
struct Runnable {
    virtual void run() = 0;
    virtual ~Runnable() = default;
};

// Workers read it, so it must not share a cache line with the submitter's variables.
template <class Body> struct alignas(128) Task final : Runnable {
    explicit Task(Body body) : body(body) {}
    void run() override { body(); }
    Body body;
};

// Gives std::future to a pool that has no futures of its own.
template <class Pool, class Call> std::future<uintptr_t> submit_with_promise(Pool &pool, Call &call) {
    struct Promised final : Runnable {
        explicit Promised(Call &call) : call(call) {}
        void run() override {
            promise.set_value(call());
            delete this;
        }
        Call &call;
        std::promise<uintptr_t> promise;
    };
    auto *task = new Promised(call);
    auto future = task->promise.get_future();
    pool.execute(*task);
    return future;
}

// A pool whose threads have all started.
template <class Pool> class Started {
public:
    explicit Started(const Shape &shape) : rendezvous_(shape.workers), pool_(shape) {
        for (size_t i = 0; i < shape.workers; ++i) pool_.execute(meet_);
        met_.await(shape.workers);
    }

    Pool *operator->() { return &pool_; }

private:
    struct Meet {
        void operator()() const {
            self->rendezvous_.meet();
            self->met_.count();
        }
        Started *self;
    };

    Rendezvous rendezvous_;
    Tally met_;
    Task<Meet> meet_{Meet{this}};
    Pool pool_;
};

}  // namespace bench
