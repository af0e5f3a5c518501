// The ways to give a pool work.
#ifndef OXPOOL_EXECUTOR_HPP
#define OXPOOL_EXECUTOR_HPP

#include <iterator>

#include "config.hpp"
#include "future.hpp"

namespace oxpool {

// What a pool, a view with options and a group have in common. Any thread may call any member.
// A submission that fails throws refused<F>, which holds the callable.
class executor {
public:
    executor(executor &&other) noexcept : pool_(std::exchange(other.pool_, nullptr)) {}
    executor &operator=(executor &&other) noexcept {
        if (this != &other) {
            oxpool_destroy(pool_);
            pool_ = std::exchange(other.pool_, nullptr);
        }
        return *this;
    }
    // Not a unique_ptr, which may clear itself while tasks that are being waited for still use it.
    ~executor() { oxpool_destroy(pool_); }

    // A view whose tasks get these options. Destroying it leaves the pool running.
    executor with_options(const task_options &options) const {
        return executor(
            detail::output_of<oxpool_t *>(oxpool_with_options, pool_, options.native_handle()));
    }

    // Runs a callable with no future; its exception goes to the error handler. One that is
    // trivially copyable and no larger than a pointer needs no allocation.
    template <class F> void execute(F &&task) const {
        execute_or(std::forward<F>(task), throw_refusal);
    }

    // As execute(), for a copy of the callable, and returns the status instead of throwing it.
    template <class F> [[nodiscard]] oxpool_status_t try_execute(const F &task) const {
        static_assert(std::is_copy_constructible_v<std::decay_t<F>>,
                      "for a move-only callable, call execute() and catch refused<F>");
        return execute_or(task, [](oxpool_status_t, auto &) {});
    }

    // As execute(), with a future. A result that is as small needs no allocation either.
    template <class F> future<detail::result_of<F>> submit(F &&task) const {
        return start_once(std::forward<F>(task), oxpool_submit);
    }

    // Inside a task of this pool, a fork whose get() joins it. Anywhere else, submit().
    template <class F> future<detail::result_of<F>> fork(F &&task) const {
        return start_once(std::forward<F>(task), oxpool_fork);
    }

    template <class F> future<detail::result_of<F>> schedule(duration delay, F &&task) const {
        return start_once(std::forward<F>(task), oxpool_schedule, delay.nanos());
    }

    // The future settles when the series is cancelled or throws.
    template <class F>
    future<void> schedule_at_fixed_rate(duration delay, duration period, F &&task) const {
        return start_series(std::forward<F>(task), oxpool_schedule_at_fixed_rate, delay, period);
    }
    template <class F>
    future<void> schedule_with_fixed_delay(duration delay, duration period, F &&task) const {
        return start_series(std::forward<F>(task), oxpool_schedule_with_fixed_delay, delay, period);
    }

    // Runs a container of callables, and returns a vector of their outcomes in input order. Neither
    // this nor run_any() waits for a running task that it cancels.
    template <class Tasks> auto run_all(Tasks tasks, duration timeout = forever) const {
        using T = detail::result_of<decltype(*std::begin(tasks))>;
        std::vector<oxpool_result_t> results(std::size(tasks));
        std::vector<outcome<T>> outcomes;
        outcomes.reserve(results.size());
        auto shares = run_batch<T>(tasks, [&](const oxpool_call_t *calls, size_t count) {
            return oxpool_run_all(pool_, calls, count, timeout.as_timeout(), results.data());
        });
        oxpool_clear_last_error();
        for (size_t i = 0; i < shares.size(); i++)
            outcomes.push_back(outcome<T>(results[i].status, std::move(shares[i])));
        return outcomes;
    }

    // Returns the first result and cancels the rest. If all throw, it throws the last exception.
    template <class Tasks>
    auto run_any(Tasks tasks, duration timeout = forever) const
        -> detail::result_of<decltype(*std::begin(tasks))> {
        using T = detail::result_of<decltype(*std::begin(tasks))>;
        void *winner = nullptr;
        auto shares = run_batch<T>(tasks, [&](const oxpool_call_t *calls, size_t count) {
            return oxpool_run_any(pool_, calls, count, timeout.as_timeout(), &winner);
        });
        return static_cast<detail::shared_result<T> *>(winner)->value.take();
    }

    // Runs both, in parallel if a worker is free, and returns or throws when both have ended. The
    // result is a pair, with std::monostate for void; or nothing if both are void.
    template <class First, class Second> auto join(First &&a, Second &&b) const {
        using A = std::remove_reference_t<First>;
        using B = std::remove_reference_t<Second>;
        if constexpr (std::is_void_v<std::invoke_result_t<A &>> &&
                      std::is_void_v<std::invoke_result_t<B &>>) {
            detail::check(oxpool_join(pool_, detail::call_back<A>, detail::context_of(a),
                                      detail::call_back<B>, detail::context_of(b)));
        } else {
            detail::borrowed_task<A> left{a};
            detail::borrowed_task<B> right{b};
            detail::check(oxpool_join(pool_, left.run, &left, right.run, &right));
            using both = std::pair<typename decltype(left)::value_type,
                                   typename decltype(right)::value_type>;
            return both(left.take(), right.take());
        }
    }

    // Calls `body(index)` for each index, in parallel.
    template <class Body> void parallel_for(size_t begin, size_t end, const Body &body) const {
        parallel_for_chunks(begin, end, [&](size_t first, size_t last) {
            for (; first < last; ++first) body(first);
        });
    }

    // Calls `body(begin, end)` for chunks that cover the range exactly, in parallel.
    template <class Body> void parallel_for_chunks(size_t begin, size_t end, Body body) const {
        oxpool_range_fn call = detail::call_back<Body, size_t, size_t>;
        detail::check(oxpool_parallel_for(pool_, begin, end, call, detail::context_of(body)));
    }

    // Combines `map(index)` for each index with `reduce(T, T)`, which must be associative and gets
    // its arguments in index order. An empty range gives the `given` identity. T is what `reduce`
    // returns, so that an identity of 0 does not round a sum of doubles.
    template <class Identity, class Map, class Reduce,
              class T = std::decay_t<std::invoke_result_t<
                  const Reduce &, Identity, std::invoke_result_t<const Map &, size_t>>>>
    T map_reduce(size_t begin, size_t end, Identity given, const Map &map,
                 const Reduce &reduce) const {
        T identity(std::move(given));
        using work = detail::reduction<T, Map, Reduce>;
        work all{identity, map, reduce};
        std::unique_ptr<T> value(static_cast<T *>(
            detail::output_of<void *>(oxpool_map_reduce, pool_, begin, end, work::map_chunk,
                                      work::combine, detail::destroy<T>, &all)));
        return std::move(value ? *value : identity);
    }

    // Calls `notify()` once, as soon as a submission would not find the pool full. It must be quick
    // and must not throw.
    template <class F> void notify_when_room(F notify) const {
        detail::hand_over(std::move(notify), [&](void *context, oxpool_release_fn release) {
            return oxpool_notify_when_room(pool_, detail::call_back<F>, context, release);
        });
    }

    oxpool_t *native_handle() const noexcept { return pool_; }

protected:
    explicit executor(oxpool_t *pool) noexcept : pool_(pool) {}

private:
    static constexpr auto throw_refusal = [](oxpool_status_t status, auto &kept) {
        throw refused<std::decay_t<decltype(kept)>>(status, std::move(kept));
    };

    // Has `give(arg, done)` hand a bare task to the library.
    template <class Bare, class F, class Give, class OnRefusal>
    static oxpool_status_t offer(F &&task, Give give, OnRefusal on_refusal) {
        using callable = std::decay_t<F>;
        oxpool_status_t status;
        if constexpr (Bare::is_packed) {
            callable kept(std::forward<F>(task));
            status = give(detail::pack(kept), nullptr);
            if (status != OXPOOL_OK) on_refusal(status, kept);
        } else {
            auto kept = std::make_unique<callable>(std::forward<F>(task));
            status = give(kept.get(), Bare::done);
            if (status != OXPOOL_OK) on_refusal(status, *kept);
            else (void)kept.release();
        }
        return status;
    }

    template <class F, class OnRefusal>
    oxpool_status_t execute_or(F &&task, OnRefusal on_refusal) const {
        using bare = detail::bare_task<std::decay_t<F>>;
        auto give = [&](void *arg, oxpool_done_fn done) {
            return oxpool_execute(pool_, bare::run, arg, done);
        };
        return offer<bare>(std::forward<F>(task), give, on_refusal);
    }

    template <class T, class Bare, class F, class Submit, class... Args>
    future<T> start_bare(F &&task, Submit start, Args... args) const {
        oxpool_future_t *handle = nullptr;
        auto give = [&](void *arg, oxpool_done_fn done) {
            return start(pool_, args..., arg, done, &handle);
        };
        offer<Bare>(std::forward<F>(task), give, throw_refusal);
        return future<T>(handle, nullptr);
    }

    template <class F, class Submit, class... Times>
    future<detail::result_of<F>> start_once(F &&task, Submit start, Times... times) const {
        using T = detail::result_of<F>;
        using callable = std::decay_t<F>;
        if constexpr (detail::fits_in_pointer<T>()) {
            using bare = detail::bare_task<callable>;
            return start_bare<T, bare>(std::forward<F>(task), start, times..., bare::call);
        } else {
            auto kept = std::make_unique<detail::shared_task<callable, T>>(std::forward<F>(task));
            oxpool_future_t *handle = nullptr;
            auto status = start(pool_, times..., kept->run_once, kept.get(), kept->done, &handle);
            if (status != OXPOOL_OK) throw_refusal(status, *kept->body);
            return future<T>(handle, detail::result_share<T>(kept.release()));
        }
    }

    // The callable is never packed, since it keeps its state from one run to the next.
    template <class F, class Submit>
    future<void> start_series(F &&task, Submit start, duration delay, duration period) const {
        using callable = std::decay_t<F>;
        return start_bare<void, detail::bare_task<callable, false>>(
            std::forward<F>(task), start, delay.nanos(), period.nanos(),
            detail::call_back<callable>);
    }

    template <class T, class Tasks, class Run>
    static std::vector<detail::result_share<T>> run_batch(Tasks &tasks, Run run) {
        using task = detail::shared_task<std::decay_t<decltype(*std::begin(tasks))>, T>;
        std::vector<std::unique_ptr<task>> made;
        std::vector<oxpool_call_t> calls;
        std::vector<detail::result_share<T>> shares;
        for (auto &callable : tasks) {
            made.push_back(std::make_unique<task>(std::move(callable)));
            calls.push_back({task::run_once, made.back().get(), task::done});
        }
        shares.reserve(made.size());
        oxpool_status_t status = run(calls.data(), calls.size());
        // After any other status, the library has the other share of every task.
        if (status != OXPOOL_INVALID_ARGUMENT) {
            for (auto &shared : made) shares.emplace_back(shared.release());
        }
        detail::check(status);
        return shares;
    }

    oxpool_t *pool_;
};

}  // namespace oxpool

#endif
