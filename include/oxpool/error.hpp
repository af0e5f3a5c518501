// Statuses as exceptions, and exceptions as the failures of tasks.
#ifndef OXPOOL_ERROR_HPP
#define OXPOOL_ERROR_HPP

#include <exception>
#include <memory>
#include <new>
#include <stdexcept>
#include <utility>

#include "../oxpool.h"

namespace oxpool {

// A call failed, or a task ended with no result and no exception of its own.
class error : public std::runtime_error {
public:
    error(oxpool_status_t status, const char *cause) : std::runtime_error(cause), status_(status) {}

    // For the status that this thread's last call returned.
    explicit error(oxpool_status_t status)
        : error(status, status == OXPOOL_INVALID_ARGUMENT ? oxpool_last_error()
                                                          : oxpool_strerror(status)) {}

    oxpool_status_t status() const noexcept { return status_; }

private:
    oxpool_status_t status_;
};

// A submission failed. The callable comes back untouched, even one that was moved in.
template <class F> class refused : public error {
public:
    refused(oxpool_status_t status, F &&callable)
        : error(status), task_(std::make_shared<F>(std::move(callable))) {}

    F &task() const noexcept { return *task_; }

private:
    std::shared_ptr<F> task_;
};

namespace detail {

template <class T> void destroy(void *object) noexcept { delete static_cast<T *>(object); }

// A function of its own, since its address marks a failure's payload as an exception.
inline void release_exception(void *exception) noexcept { destroy<std::exception_ptr>(exception); }

// Makes the running task or hook fail with the exception that is being handled.
inline void fail_with_current_exception() noexcept {
    auto *payload = new (std::nothrow) std::exception_ptr(std::current_exception());
    try {
        throw;
    } catch (const std::exception &exception) {
        oxpool_fail_current_with(exception.what(), payload, release_exception);
    } catch (...) {
        oxpool_fail_current_with("an exception that is no std::exception", payload,
                                 release_exception);
    }
}

// Every callback runs inside this, since an exception must not unwind the library's frames.
template <class Code> void guard(Code &&code) noexcept {
    try {
        code();
    } catch (...) {
        fail_with_current_exception();
    }
}

inline std::exception_ptr exception_of(const oxpool_failure_t &failure) {
    if (failure.release == release_exception && failure.payload)
        return *static_cast<std::exception_ptr *>(failure.payload);
    return std::make_exception_ptr(error(OXPOOL_FAILED, failure.message));
}

[[noreturn, gnu::cold, gnu::noinline]] inline void raise(oxpool_status_t status) {
    oxpool_failure_t failure;
    if (status != OXPOOL_FAILED || !oxpool_last_failure(&failure)) throw error(status);
    std::exception_ptr exception = exception_of(failure);
    oxpool_clear_last_error();
    std::rethrow_exception(std::move(exception));
}

inline void check(oxpool_status_t status) {
    if (status != OXPOOL_OK) raise(status);
}

// Whether a wait ended before its timeout.
inline bool in_time(oxpool_status_t status) {
    if (status != OXPOOL_TIMED_OUT) check(status);
    return status == OXPOOL_OK;
}

template <auto Free> struct freed_by {
    template <class T> void operator()(T *handle) const noexcept { Free(handle); }
};

template <class T, auto Free> using owned = std::unique_ptr<T, freed_by<Free>>;

// Makes a call whose last parameter is an output, and returns that.
template <class T, class Call, class... Args> T output_of(Call call, Args... args) {
    T output{};
    check(call(args..., &output));
    return output;
}

}  // namespace detail
}  // namespace oxpool

#endif
