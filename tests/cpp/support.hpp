#ifndef SUPPORT_HPP
#define SUPPORT_HPP

#include <functional>
#include <oxpool.hpp>

#include "../c/harness.h"

using namespace std::chrono_literals;
using oxpool::config;
using oxpool::thread_pool;

// Not a std::exception, so that only the original object can match.
struct custom_error {
    int code;
};

template <class Error, class Code> Error caught(Code code) {
    try {
        code();
    } catch (const Error &error) {
        return error;
    }
    fail_test(__FILE__, __LINE__, "nothing was thrown");
}

#define CHECK_THROWS_CODE(wanted, ...)                                                             \
    CHECK_EQ(caught<custom_error>([&] { __VA_ARGS__; }).code, wanted)
#define CHECK_THROWS_STATUS(wanted, ...)                                                           \
    CHECK_EQ(caught<oxpool::error>([&] { __VA_ARGS__; }).status(), wanted)

// An error handler that adds up the codes of the custom errors that it gets.
inline auto sum_codes(std::atomic<int> &sum) {
    return [&sum](std::exception_ptr error) {
        sum += caught<custom_error>([&] { std::rethrow_exception(error); }).code;
    };
}

#endif
