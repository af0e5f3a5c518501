// The options of a pool, and of single tasks. Both are values, whose setters chain.
#ifndef OXPOOL_CONFIG_HPP
#define OXPOOL_CONFIG_HPP

#include <string_view>
#include <vector>

#include "callback.hpp"
#include "duration.hpp"

namespace oxpool {

inline constexpr size_t unbounded = OXPOOL_UNBOUNDED;

enum class growth : uint32_t {
    queue_first = OXPOOL_GROWTH_QUEUE_FIRST,
    eager = OXPOOL_GROWTH_EAGER,
};

enum class catch_up : uint32_t {
    burst = OXPOOL_CATCH_UP_BURST,
    skip = OXPOOL_CATCH_UP_SKIP,
    shift = OXPOOL_CATCH_UP_SHIFT,
};

namespace detail {

// A C object that can be copied, and whose setters take it first.
template <class Self, class T, auto Copy, auto Free> class options {
public:
    options(const options &other) : object_(Copy(other.object_.get())) {
        if (other.object_ && !object_) throw std::bad_alloc();
    }
    options(options &&) noexcept = default;
    options &operator=(options other) noexcept {
        object_ = std::move(other.object_);
        return *this;
    }

    T *native_handle() const noexcept { return object_.get(); }

protected:
    explicit options(T *object) : object_(object) {
        if (!object) throw std::bad_alloc();
    }

    template <class Setter, class... Args> Self &set(Setter setter, Args... args) {
        check(setter(object_.get(), args...));
        return static_cast<Self &>(*this);
    }

private:
    owned<T, Free> object_;
};

}  // namespace detail

// Describes a pool. Copies share their hooks, which several threads may call at once. An exception
// from a hook goes to the error handler.
class config
    : public detail::options<config, oxpool_config_t, oxpool_config_copy, oxpool_config_free> {
public:
    config(size_t core_workers, size_t max_workers, size_t queue_capacity)
        : options(oxpool_config_new(core_workers, max_workers, queue_capacity)) {}

    static config fixed(size_t workers) { return config(oxpool_config_fixed(workers)); }
    static config cached() { return config(oxpool_config_cached()); }
    static config single() { return config(oxpool_config_single()); }
    static config scheduled(size_t workers) { return config(oxpool_config_scheduled(workers)); }
    static config single_scheduled() { return config(oxpool_config_single_scheduled()); }
    static config fork_join(size_t parallelism) {
        return config(oxpool_config_fork_join(parallelism));
    }

    // Null, or why a pool would refuse it.
    const char *check() const noexcept { return oxpool_config_check(native_handle()); }

    config &keep_alive(duration time) { return set(oxpool_config_set_keep_alive, time.nanos()); }
    config &core_timeout(bool on) { return set(oxpool_config_set_core_timeout, on); }
    config &growth(oxpool::growth order) {
        return set(oxpool_config_set_growth, static_cast<uint32_t>(order));
    }
    config &rejection(policy choice, duration block_timeout = forever) {
        set(oxpool_config_set_block_timeout, block_timeout.as_timeout());
        return set(oxpool_config_set_rejection, static_cast<uint32_t>(choice));
    }

    config &catch_up(oxpool::catch_up rule) {
        return set(oxpool_config_set_catch_up, static_cast<uint32_t>(rule));
    }
    config &continue_after_failure(bool on) {
        return set(oxpool_config_set_continue_after_failure, on);
    }
    config &one_shots_after_shutdown(bool on) {
        return set(oxpool_config_set_one_shots_after_shutdown, on);
    }
    config &periodic_after_shutdown(bool on) {
        return set(oxpool_config_set_periodic_after_shutdown, on);
    }

    config &thread_name(const std::string &text) {
        return set_text(oxpool_config_set_thread_name, text);
    }
    config &stack_size(size_t bytes) { return set(oxpool_config_set_stack_size, bytes); }
    config &cpu_affinity(const std::vector<size_t> &cpus) {
        return set(oxpool_config_set_cpu_affinity, cpus.data(), cpus.size());
    }
    config &block_signals(bool on) { return set(oxpool_config_set_block_signals, on); }
    config &break_on_start_failure(bool on) {
        return set(oxpool_config_set_break_on_start_failure, on);
    }

    config &name(const std::string &text) { return set_text(oxpool_config_set_name, text); }
    config &timing(bool on) { return set(oxpool_config_set_timing, on); }

    // void()
    template <class F> config &on_worker_start(F hook) {
        return set_callable(std::move(hook), oxpool_config_set_on_worker_start,
                            detail::call_back<F>);
    }
    template <class F> config &on_worker_stop(F hook) {
        return set_callable(std::move(hook), oxpool_config_set_on_worker_stop,
                            detail::call_back<F>);
    }
    template <class F> config &on_terminated(F hook) {
        return set_callable(std::move(hook), oxpool_config_set_on_terminated, detail::call_back<F>);
    }
    // void(const task_info &)
    template <class F> config &before_task(F hook) {
        oxpool_task_hook_fn call = detail::call_back<F, const task_info *>;
        return set_callable(std::move(hook), oxpool_config_set_before_task, call);
    }
    // void(const task_info &, oxpool_status_t outcome)
    template <class F> config &after_task(F hook) {
        oxpool_after_task_fn call = detail::call_back<F, const task_info *, oxpool_status_t>;
        return set_callable(std::move(hook), oxpool_config_set_after_task, call);
    }
    // void(const stuck_task &)
    template <class F> config &on_stuck(duration threshold, F alarm) {
        oxpool_stuck_fn call = detail::call_back<F, const stuck_task *>;
        return set_callable(std::move(alarm), oxpool_config_set_on_stuck, threshold.nanos(), call);
    }
    // policy(const task_info &, const stats &)
    template <class F> config &rejection_handler(F handler, duration block_timeout = forever) {
        set(oxpool_config_set_block_timeout, block_timeout.as_timeout());
        return set_callable(std::move(handler), oxpool_config_set_rejection_handler,
                            detail::choose_policy<F>);
    }
    // void(std::exception_ptr), or void(std::exception_ptr, const task_info &)
    template <class F> config &error_handler(F handler) {
        return set_callable(std::move(handler), oxpool_config_set_error_handler,
                            detail::handle_error<F>);
    }
    // std::thread(pool_thread)
    template <class F> config &thread_factory(F factory) {
        return set_callable(std::move(factory), oxpool_config_set_thread_factory,
                            detail::make_thread<F>);
    }

private:
    explicit config(oxpool_config_t *preset) : options(preset) {}

    template <class Setter> config &set_text(Setter setter, const std::string &text) {
        if (text.find('\0') != text.npos)
            throw error(OXPOOL_INVALID_ARGUMENT, "a name must not contain NUL");
        return set(setter, text.c_str());
    }

    template <class F, class Setter, class... Args>
    config &set_callable(F callable, Setter setter, Args... args) {
        detail::hand_over(std::move(callable), [&](void *context, oxpool_release_fn release) {
            return setter(native_handle(), args..., context, release);
        });
        return *this;
    }
};

// Options for the tasks that are submitted through executor::with_options().
class task_options : public detail::options<task_options, oxpool_task_options_t,
                                            oxpool_task_options_copy, oxpool_task_options_free> {
public:
    task_options() : options(oxpool_task_options_new()) {}

    task_options &priority(int32_t level) { return set(oxpool_task_options_set_priority, level); }
    task_options &key(uint64_t number) { return set(oxpool_task_options_set_key, number); }
    task_options &key(std::string_view bytes) {
        return set(oxpool_task_options_set_key_bytes, bytes.data(), bytes.size());
    }
    task_options &expires_after(duration time) {
        return set(oxpool_task_options_set_expires_after, time.nanos());
    }
    task_options &rejection(policy choice, duration block_timeout = forever) {
        return set(oxpool_task_options_set_rejection, static_cast<uint32_t>(choice),
                   block_timeout.as_timeout());
    }
    task_options &never_wait() { return set(oxpool_task_options_set_never_wait); }
    task_options &never_discard() { return set(oxpool_task_options_set_never_discard); }
};

}  // namespace oxpool

#endif
