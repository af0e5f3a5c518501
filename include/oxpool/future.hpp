// The results of tasks.
#ifndef OXPOOL_FUTURE_HPP
#define OXPOOL_FUTURE_HPP

#include "duration.hpp"
#include "task.hpp"

namespace oxpool {

// The result of a task. Destroying it neither waits nor cancels, and an exception that nobody has
// read then goes to the error handler. It may outlive its pool. Any number of threads may use its
// const members at once.
template <class T> class future {
public:
    future() = default;

    // False once it has been moved from, or get() has been called.
    bool valid() const noexcept { return future_ != nullptr; }

    // Waits and takes the result. Throws the task's exception, or `error` if it never ran.
    T get() {
        future taken = std::move(*this);
        if constexpr (detail::fits_in_pointer<T>()) {
            return taken.value();
        } else {
            taken.value();
            return taken.result_->value.take();
        }
    }

    // As get(), but leaves the future valid. It gives a copy of a result that is trivially copyable
    // and no larger than a pointer, and a reference to any other.
    decltype(auto) value() const {
        [[maybe_unused]] void *packed =
            detail::output_of<void *>(oxpool_future_wait, handle(), OXPOOL_FOREVER);
        if constexpr (detail::fits_in_pointer<T>()) return detail::unpack<T>(packed);
        else return result_->value.borrow();
    }

    // These wait until the task has ended in whichever way, and leave its exception unread.
    void wait() const { (void)wait_for(forever); }
    [[nodiscard]] bool wait_for(duration timeout) const {
        return detail::in_time(oxpool_future_wait_settled(handle(), timeout.as_timeout()));
    }

    // True if the task had not started. A running one gets a stop request instead.
    bool cancel() const noexcept { return oxpool_future_cancel(future_.get()); }
    bool is_settled() const noexcept { return oxpool_future_is_settled(future_.get()); }
    bool is_running() const noexcept { return oxpool_future_is_running(future_.get()); }

    // Until a timer's next run is due.
    std::chrono::nanoseconds time_left() const {
        return std::chrono::nanoseconds(
            detail::output_of<int64_t>(oxpool_future_time_left, handle()));
    }

    // Calls `callback()` on the thread that ends the task, or here and now if it has ended. It
    // should not throw, since which of the two gets the exception depends on a race.
    template <class F> void on_settled(F callback) const {
        if (is_settled()) return (void)callback();
        auto context = std::make_unique<F>(std::move(callback));
        oxpool_hook_fn run_and_destroy = [](void *callable) {
            detail::bare_task<F, false>::run(callable);
            detail::destroy<F>(callable);
        };
        detail::check(oxpool_future_on_settled(handle(), run_and_destroy, context.get()));
        (void)context.release();
    }

    oxpool_future_t *native_handle() const noexcept { return future_.get(); }

private:
    friend class executor;
    template <class, class> friend class completion_queue;

    future(oxpool_future_t *native, detail::result_share<T> result) noexcept
        : result_(std::move(result)), future_(native) {}

    oxpool_future_t *handle() const {
        if (!valid())
            throw error(OXPOOL_INVALID_ARGUMENT,
                        "the future is empty: get() has taken its result, or it was moved from");
        return future_.get();
    }

    // Null if the result travels in the C future.
    detail::result_share<T> result_;
    detail::owned<oxpool_future_t, oxpool_future_free> future_;
};

// How one task of executor::run_all() ended.
template <class T> class outcome {
public:
    oxpool_status_t status() const noexcept { return status_; }

    // Takes the result, or throws as future::get() does.
    T get() {
        if (status_ == OXPOOL_FAILED && result_->exception)
            std::rethrow_exception(result_->exception);
        if (status_ != OXPOOL_OK) throw error(status_);
        return result_->value.take();
    }

private:
    friend class executor;

    outcome(oxpool_status_t ending, detail::result_share<T> result) noexcept
        : status_(ending), result_(std::move(result)) {}

    oxpool_status_t status_;
    detail::result_share<T> result_;
};

}  // namespace oxpool

#endif
