// Prints how many allocations a thousand small lambdas cost their submitter, and one large one.
#include <cstdio>
#include <oxpool.hpp>

static thread_local long allocations;

extern "C" void *__libc_malloc(size_t);
extern "C" void *malloc(size_t size) noexcept {
    allocations++;
    return __libc_malloc(size);
}

template <class Task> static long cost_of(oxpool::thread_pool &pool, Task task, int times) {
    long cost = 0;
    for (int i = 0; i < times; i++) {
        long before = allocations;
        pool.execute(task);
        cost += allocations - before;
        pool.wait_idle();
    }
    return cost;
}

int main() {
    oxpool::thread_pool pool(oxpool::config::fixed(1));
    long runs = 0, step = 1;
    auto small = [&runs] { runs++; };
    // The first tasks start the worker and make the queue's buffers.
    cost_of(pool, small, 10);
    long for_small = cost_of(pool, small, 1000);
    std::printf("%ld %ld\n", for_small,
                cost_of(
                    pool, [&runs, step] { runs += step; }, 1));
}
