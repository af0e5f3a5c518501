// Prints how many allocations small lambdas cost their submitter, then how many hundreds a
// thousand with a future and a small result cost, and then one large lambda.
#include <cstdio>
#include <oxpool.hpp>

static thread_local long allocations;

extern "C" void *__libc_malloc(size_t);
extern "C" void *malloc(size_t size) noexcept {
    allocations++;
    return __libc_malloc(size);
}

template <class Start> static long cost_of(oxpool::thread_pool &pool, int times, Start start) {
    long cost = 0;
    for (int i = 0; i < times; i++) {
        long before = allocations;
        start();
        cost += allocations - before;
        pool.wait_idle();
    }
    return cost;
}

int main() {
    oxpool::thread_pool pool(oxpool::config::fixed(1));
    long runs = 0, step = 1;
    auto small = [&] { pool.execute([&runs] { runs++; }); };
    auto with_future = [&] { pool.submit([&runs] { return ++runs; }); };
    auto large = [&] { pool.execute([&runs, step] { runs += step; }); };
    // The first tasks start the worker and make the queue's buffers.
    cost_of(pool, 1000, with_future);
    std::printf("%ld ", cost_of(pool, 1000, small));
    std::printf("%ld ", cost_of(pool, 1000, with_future) / 100);
    std::printf("%ld\n", cost_of(pool, 1, large));
}
