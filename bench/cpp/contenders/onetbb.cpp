// oneTBB: task_arena::enqueue for queued tasks, parallel_invoke and parallel_for for the rest.
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_invoke.h>
#include <oneapi/tbb/task_arena.h>

#include "../algorithm_rows.hpp"
#include "../queue_rows.hpp"

using namespace bench;

// Lifts the default limit of one worker fewer than cores, and joins the workers at the end.
class Scheduler {
public:
    explicit Scheduler(size_t workers_and_caller)
        : limit_(tbb::global_control::max_allowed_parallelism, workers_and_caller) {}
    ~Scheduler() { check(tbb::finalize(handle_, std::nothrow), "oneTBB kept its workers"); }

private:
    tbb::global_control limit_;
    tbb::task_scheduler_handle handle_{tbb::attach{}};
};

// No slot is reserved for the caller, which only submits.
class Executor {
public:
    explicit Executor(const Shape &shape)
        : scheduler_(shape.workers + 1), arena_(int(shape.workers), 0) {}

    template <class T> void execute(T &task) {
        arena_.enqueue([&task] { task.run(); });
    }
    template <class Call> auto submit(Call &call) { return submit_with_promise(*this, call); }

private:
    Scheduler scheduler_;
    tbb::task_arena arena_;
};

// The caller joins the arena as one of its `workers` threads, as oneTBB intends.
class ForkJoin {
public:
    explicit ForkJoin(size_t workers) : scheduler_(workers), arena_(int(workers)) {}

    template <class Work> void enter(Work work) { arena_.execute(work); }
    template <class A, class B> void join(A &&a, B &&b) {
        tbb::parallel_invoke(std::ref(a), std::ref(b));
    }
    template <class A, class B> void join_from_outside(A a, B b) {
        enter([&] { join(a, b); });
    }
    template <class Body> void for_each(size_t length, Body body) {
        using Range = tbb::blocked_range<size_t>;
        tbb::parallel_for(Range(0, length), [&body](const Range &range) {
            for (size_t i = range.begin(), end = range.end(); i < end; ++i) body(i);
        });
    }

private:
    Scheduler scheduler_;
    tbb::task_arena arena_;
};

int main() {
    return serve({queue_rows<Executor>(), join_rows<ForkJoin>(), algorithm_rows<ForkJoin>(),
                  Rows{{"loop", loop<ForkJoin>}}});
}
