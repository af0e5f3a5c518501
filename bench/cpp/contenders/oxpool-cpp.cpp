// oxpool through its C++ header.
#include <oxpool.hpp>

#include "../fork_join_rows.hpp"
#include "../queue_rows.hpp"

using namespace bench;

class Executor {
public:
    explicit Executor(const Shape &shape) : pool_(oxpool::config::fixed(shape.workers)) {}

    template <class T> void execute(T &task) {
        pool_.execute([&task] { task.run(); });
    }

private:
    oxpool::thread_pool pool_;
};

class ForkJoin {
public:
    explicit ForkJoin(size_t workers) : pool_(oxpool::config::fork_join(workers)) { pool_.prestart(); }

    template <class Work> void enter(Work work) {
        join(work, [] {});
    }
    template <class A, class B> void join(A &&a, B &&b) { pool_.join(a, b); }
    template <class A, class B> void join_from_outside(A a, B b) { join(a, b); }

private:
    oxpool::thread_pool pool_;
};

int main() { return serve({Rows{{"flood", flood<Executor>}}, join_rows<ForkJoin>()}); }
