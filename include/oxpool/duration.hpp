// std::chrono times as the nanoseconds of the C API.
#ifndef OXPOOL_DURATION_HPP
#define OXPOOL_DURATION_HPP

#include <chrono>
#include <cmath>

#include "error.hpp"

namespace oxpool {

inline constexpr std::chrono::nanoseconds forever{OXPOOL_FOREVER};

// A parameter that takes any std::chrono duration. It rounds up, and a huge one is `forever`.
class duration {
public:
    template <class Rep, class Period> duration(std::chrono::duration<Rep, Period> time) {
        auto exact = std::chrono::duration<long double, std::nano>(time).count();
        if (std::isnan(exact)) throw error(OXPOOL_INVALID_ARGUMENT, "a duration must not be NaN");
        if (exact < 0) nanos_ = -1;
        else if (exact < static_cast<long double>(OXPOOL_FOREVER))
            nanos_ = static_cast<int64_t>(std::ceil(exact));
    }

    int64_t nanos() const noexcept { return nanos_; }
    // A negative timeout is a poll.
    int64_t as_timeout() const noexcept { return nanos_ < 0 ? 0 : nanos_; }

private:
    int64_t nanos_ = OXPOOL_FOREVER;
};

}  // namespace oxpool

#endif
