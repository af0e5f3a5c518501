// A task calls exit(), so the destructor of a static pool runs on that pool's worker.
#include <cstdlib>
#include <oxpool.hpp>

static oxpool::thread_pool pool(oxpool::config::fixed(2));

int main() {
    pool.execute([] { oxpool::sleep(oxpool::forever); });
    pool.submit([] { std::exit(42); }).get();
}
