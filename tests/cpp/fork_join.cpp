#include <numeric>

#include "support.hpp"

static long fib(thread_pool &pool, int n) {
    if (n < 2) return n;
    auto [a, b] = pool.join([&] { return fib(pool, n - 1); }, [&] { return fib(pool, n - 2); });
    return a + b;
}

static long fib_by_forks(thread_pool &pool, int n) {
    if (n < 2) return n;
    auto other = pool.fork([&pool, n] { return fib_by_forks(pool, n - 1); });
    long own = fib_by_forks(pool, n - 2);
    return own + other.get();
}

TEST(joins_and_forks_return_values) {
    thread_pool pool(config::fork_join(3));
    CHECK_EQ(fib(pool, 20), 6765);
    CHECK_EQ(pool.submit([&] { return fib_by_forks(pool, 16); }).get(), 987);
    CHECK_EQ(*pool.join([] {}, [] { return std::make_unique<int>(4); }).second, 4);
}

TEST(an_exception_reaches_the_joiner_after_the_other_side) {
    thread_pool pool(config::fork_join(2));
    counter_t thrown{};
    bool other_ended = false;
    auto thrower = [&] { bump(&thrown), throw custom_error{1}; };
    auto other = [&] { pass_gate(&thrown), other_ended = true; };
    CHECK_THROWS_CODE(1, pool.join([&] { pool.join(other, thrower); }, [] {}));
    CHECK(other_ended);

    // A task that catches it has not failed.
    pool.submit([&] { CHECK_THROWS_CODE(1, pool.join(thrower, [] { return 0; })); }).get();
}

TEST(loops_cover_their_range_and_pass_exceptions_on) {
    thread_pool pool(config::fork_join(3));
    std::vector<size_t> values(10000);
    pool.parallel_for(0, values.size(), [&](size_t i) { values[i] += i; });
    CHECK_EQ(std::accumulate(values.begin(), values.end(), size_t{0}), 49995000);

    auto digit = [](size_t i) { return i < 10 ? std::to_string(i) : throw custom_error{2}; };
    CHECK(pool.map_reduce(0, 10, std::string(), digit, std::plus<>()) == "0123456789");
    CHECK(pool.map_reduce(0, 0, std::string("none"), digit, std::plus<>()) == "none");
    auto half = [](size_t) { return 0.5; };
    CHECK(pool.map_reduce(0, 1000, 0, half, std::plus<>()) == 500.0);
    CHECK_THROWS_CODE(2, pool.map_reduce(0, 11, std::string(), digit, std::plus<>()));
    CHECK_THROWS_CODE(2, pool.parallel_for(0, 11, digit));
    auto refuse = [](size_t, size_t) -> size_t { throw custom_error{3}; };
    CHECK_THROWS_CODE(3, pool.map_reduce(
                             0, 1, size_t{0}, [](size_t i) { return i; }, refuse));
}

TEST(a_blocking_region_gets_a_spare_and_returns_its_value) {
    thread_pool pool(config::fork_join(1));
    counter_t gate{};
    auto blocked =
        pool.submit([&] { return oxpool::blocking([&] { return pass_gate(&gate), 8; }); });
    pool.execute([&gate] { bump(&gate); });
    CHECK_EQ(blocked.get(), 8);
    CHECK_THROWS_CODE(4, oxpool::blocking([] { throw custom_error{4}; }));
}
