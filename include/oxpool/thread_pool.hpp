// The owners: a pool, and a group of its tasks.
#ifndef OXPOOL_THREAD_POOL_HPP
#define OXPOOL_THREAD_POOL_HPP

#include "executor.hpp"

namespace oxpool {

namespace detail {

template <class Call, class... Args> std::string text_of(Call call, Args... args) {
    return owned<char, oxpool_text_free>(output_of<char *>(call, args...)).get();
}

}  // namespace detail

// Destroying it shuts the pool down and waits for it, except on one of the pool's own threads.
class thread_pool : public executor {
public:
    explicit thread_pool(const config &options)
        : executor(detail::output_of<oxpool_t *>(oxpool_create, options.native_handle())) {}

    oxpool::stats stats() const {
        using snapshot = oxpool::stats;
        return detail::output_of<snapshot>(oxpool_stats, native_handle(), sizeof(snapshot));
    }
    std::string name() const { return detail::text_of(oxpool_name, native_handle()); }
    bool is_own_thread() const noexcept { return oxpool_is_own_thread(native_handle()); }

    size_t prestart() { return count(oxpool_prestart); }
    void resize(size_t core_workers, size_t max_workers) {
        call(oxpool_resize, core_workers, max_workers);
    }
    void set_queue_capacity(size_t capacity) { call(oxpool_set_queue_capacity, capacity); }
    void set_keep_alive(duration time) { call(oxpool_set_keep_alive, time.nanos()); }
    void set_core_timeout(bool on) { call(oxpool_set_core_timeout, on); }
    void set_rejection(policy choice, duration block_timeout = forever) {
        call(oxpool_set_rejection, static_cast<uint32_t>(choice), block_timeout.as_timeout());
    }
    template <class F> void set_rejection_handler(F handler, duration block_timeout = forever) {
        detail::hand_over(std::move(handler), [&](void *context, oxpool_release_fn release) {
            return oxpool_set_rejection_handler(native_handle(), detail::choose_policy<F>, context,
                                                release, block_timeout.as_timeout());
        });
    }

    // These return how many tasks they cancelled. `visit` is a void(const task_info &).
    size_t cancel_queued() { return count(oxpool_cancel_queued); }
    size_t cancel_timers() { return count(oxpool_cancel_timers); }
    template <class F> size_t cancel_oldest_with(F visit) {
        return count(oxpool_cancel_oldest_with, detail::call_back<F, const task_info *>, &visit);
    }
    size_t shutdown_now() { return count(oxpool_shutdown_now); }
    template <class F> size_t shutdown_now_with(F visit) {
        return count(oxpool_shutdown_now_with, detail::call_back<F, const task_info *>, &visit);
    }

    void shutdown() { call(oxpool_shutdown); }

    // These return false if the timeout passed.
    bool wait_idle(duration timeout = forever) const {
        return detail::in_time(oxpool_wait_idle(native_handle(), timeout.as_timeout()));
    }
    bool await_termination(duration timeout = forever) const {
        return detail::in_time(oxpool_await_termination(native_handle(), timeout.as_timeout()));
    }

private:
    template <class Call, class... Args> void call(Call function, Args... args) {
        detail::check(function(native_handle(), args...));
    }
    template <class Call, class... Args> size_t count(Call function, Args... args) {
        return detail::output_of<size_t>(function, native_handle(), args...);
    }
};

// The tasks and timers that are submitted through it. Destroying it waits for them, so they may
// use what was declared before it. If an exception destroys it, it cancels them first.
class group : public executor {
public:
    explicit group(const executor &pool)
        : executor(detail::output_of<oxpool_t *>(oxpool_group_new, pool.native_handle())) {}
    group(group &&) noexcept = default;
    ~group() {
        if (!native_handle()) return;
        // These fail only in a forked child and inside a member, which must not wait.
        if (std::uncaught_exceptions() > exceptions_) oxpool_group_cancel(native_handle(), nullptr);
        oxpool_group_wait(native_handle(), OXPOOL_FOREVER);
    }

    // Refuses new members too. Returns how many had not started.
    size_t cancel() { return detail::output_of<size_t>(oxpool_group_cancel, native_handle()); }
    // False if the timeout passed.
    bool wait(duration timeout = forever) const {
        return detail::in_time(oxpool_group_wait(native_handle(), timeout.as_timeout()));
    }
    size_t unfinished() const {
        return detail::output_of<size_t>(oxpool_group_unfinished, native_handle());
    }

private:
    int exceptions_ = std::uncaught_exceptions();
};

// The statistics of these pools in the Prometheus text format.
template <class... Pools> std::string prometheus_text(const Pools &...pools) {
    std::vector<const oxpool_t *> handles{pools.native_handle()...};
    return detail::text_of(oxpool_prometheus_text, handles.data(), handles.size());
}

}  // namespace oxpool

#endif
