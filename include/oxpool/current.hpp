// Calls that need no pool. Most act on the task that is running on this thread.
#ifndef OXPOOL_CURRENT_HPP
#define OXPOOL_CURRENT_HPP

#include "duration.hpp"
#include "task.hpp"

namespace oxpool {

inline bool stop_requested() noexcept { return oxpool_stop_requested(); }

// False if a stop request cut it short.
inline bool sleep(duration time) noexcept {
    return oxpool_sleep(time.as_timeout()) == OXPOOL_OK;
}

// Makes this run the last of its periodic series.
inline void cancel_current() noexcept { oxpool_cancel_current(); }

// Returns `code()`. While that blocks, this worker's pool may add a spare.
template <class F> detail::result_of<F> blocking(F &&code) {
    detail::slot<detail::result_of<F>> result;
    std::exception_ptr exception;
    auto region = [&]() noexcept {
        try {
            result.fill(code);
        } catch (...) {
            exception = std::current_exception();
        }
    };
    detail::check(oxpool_blocking(detail::bare_task<decltype(region)>::run, &region));
    if (exception) std::rethrow_exception(exception);
    return result.take();
}

inline size_t cpu_count() noexcept { return oxpool_cpu_count(); }

// cpus * (1 + wait / work), rounded to nearest.
inline size_t recommended_workers(duration wait, duration work, size_t cpus = cpu_count()) {
    return detail::output_of<size_t>(oxpool_recommended_workers, wait.nanos(), work.nanos(), cpus);
}

inline const char *version() noexcept { return oxpool_version(); }

}  // namespace oxpool

#endif
