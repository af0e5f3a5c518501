// C++ callables as the hooks, handlers and thread factories of the C API.
#ifndef OXPOOL_CALLBACK_HPP
#define OXPOOL_CALLBACK_HPP

#include <cstdio>
#include <string>
#include <thread>
#include <type_traits>

#include "error.hpp"

namespace oxpool {

using stats = oxpool_stats_t;
using task_info = oxpool_task_info_t;
using stuck_task = oxpool_stuck_task_t;

enum class policy : uint32_t {
    abort = OXPOOL_POLICY_ABORT,
    caller_runs = OXPOOL_POLICY_CALLER_RUNS,
    discard = OXPOOL_POLICY_DISCARD,
    discard_oldest = OXPOOL_POLICY_DISCARD_OLDEST,
    block = OXPOOL_POLICY_BLOCK,
};

// The work of one thread, which a factory must run() on a new thread. Destroying it instead tells
// the pool that there is no thread.
class pool_thread {
public:
    explicit pool_thread(oxpool_thread_t *thread) noexcept : thread_(thread) {}

    std::string name() const { return thread_ ? oxpool_thread_name(thread_.get()) : ""; }
    size_t stack_size() const noexcept { return oxpool_thread_stack_size(thread_.get()); }
    bool is_worker() const noexcept { return oxpool_thread_is_worker(thread_.get()); }
    void run() { detail::check(oxpool_thread_run(thread_.release())); }

private:
    detail::owned<oxpool_thread_t, oxpool_thread_free> thread_;
};

namespace detail {

// Moves a callable to the heap, and has `give(context, release)` hand it to the library.
template <class F, class Give> void hand_over(F callable, Give give) {
    auto context = std::make_unique<F>(std::move(callable));
    check(give(context.get(), destroy<F>));
    (void)context.release();
}

template <class F> void *context_of(F &callable) noexcept {
    return const_cast<void *>(static_cast<const void *>(std::addressof(callable)));
}

// The library's pointers are never null, so callables get references.
template <class T> const T &unwrap(const T *pointer) noexcept { return *pointer; }
template <class T> T unwrap(T value) noexcept { return value; }

template <class F, class... Args> void call_back(void *callable, Args... args) noexcept {
    guard([&] { (void)(*static_cast<F *>(callable))(unwrap(args)...); });
}

template <class F>
uint32_t choose_policy(void *handler, const task_info *task, const oxpool::stats *stats) noexcept {
    policy chosen = policy::abort;
    guard([&] { chosen = (*static_cast<F *>(handler))(*task, *stats); });
    return static_cast<uint32_t>(chosen);
}

template <class F>
void handle_error(void *handler, const oxpool_failure_t *failure, const task_info *task) noexcept {
    try {
        F &handle = *static_cast<F *>(handler);
        if constexpr (std::is_invocable_v<F &, std::exception_ptr>) handle(exception_of(*failure));
        else handle(exception_of(*failure), *task);
    } catch (...) {
        // There is no further handler to tell.
        std::fprintf(stderr, "oxpool: the error handler threw while it handled: %s\n",
                     failure->message);
    }
}

// The thread is already on its way out, so an untimed join is short.
inline bool join_thread(void *context, int64_t) noexcept {
    auto *thread = static_cast<std::thread *>(context);
    if (thread->joinable()) thread->join();
    return true;
}

inline void release_thread(void *context) noexcept {
    std::unique_ptr<std::thread> thread(static_cast<std::thread *>(context));
    if (thread->joinable()) thread->detach();
}

// It always takes the thread: a factory refuses by letting its pool_thread go.
template <class F>
bool make_thread(void *factory, oxpool_thread_t *thread, oxpool_thread_handle_t *handle) noexcept {
    pool_thread work(thread);
    guard([&] {
        auto *started = new std::thread((*static_cast<F *>(factory))(std::move(work)));
        *handle = {started, join_thread, release_thread};
    });
    return true;
}

}  // namespace detail
}  // namespace oxpool

#endif
