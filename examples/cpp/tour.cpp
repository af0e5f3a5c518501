// Futures, exceptions, a timer and a parallel loop on one pool.
#include <functional>
#include <iostream>
#include <oxpool.hpp>

using namespace std::chrono_literals;

int main() {
    oxpool::thread_pool pool(oxpool::config(2, 8, 100).rejection(oxpool::policy::caller_runs));

    auto answer = pool.submit([factor = std::make_unique<int>(6)] { return *factor * 7; });
    std::cout << "answer: " << answer.get() << '\n';

    try {
        pool.submit([] { throw std::runtime_error("out of paper"); }).get();
    } catch (const std::runtime_error &error) {
        std::cout << "caught: " << error.what() << '\n';
    }

    std::cout << pool.schedule(10ms, [] { return "a little later"; }).get() << '\n';

    auto square = [](size_t i) { return i * i; };
    std::cout << "squares: " << pool.map_reduce(0, 1000, size_t{0}, square, std::plus<>()) << '\n';
}
