// C++ callables as the tasks of the C API, and where their results are kept.
#ifndef OXPOOL_TASK_HPP
#define OXPOOL_TASK_HPP

#include <atomic>
#include <cstring>
#include <optional>
#include <type_traits>
#include <variant>

#include "error.hpp"

namespace oxpool::detail {

template <class F> using result_of = std::remove_cv_t<std::invoke_result_t<std::decay_t<F>>>;

// Room for what a callable returns: an object, even one that cannot move, a reference or nothing.
template <class T> class slot {
public:
    template <class F> void fill(F &&callable) { box_.emplace(std::forward<F>(callable)); }
    T &borrow() { return box_->value; }
    T take() { return std::forward<T>(box_->value); }

private:
    struct box {
        template <class F> explicit box(F &&callable) : value(std::forward<F>(callable)()) {}
        T value;
    };
    std::optional<box> box_;
};

template <> class slot<void> {
public:
    template <class F> void fill(F &&callable) { std::forward<F>(callable)(); }
    void borrow() {}
    void take() {}
};

// A result that a task and its future share. Whichever lets go last frees it.
template <class T> class shared_result {
public:
    virtual ~shared_result() = default;

    static void release(shared_result *self) noexcept {
        if (self->owners_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete self;
    }

    slot<T> value;
    // For run_all, whose C results have only a status.
    std::exception_ptr exception;

private:
    std::atomic<int> owners_{2};
};

template <class T> using result_share = owned<shared_result<T>, shared_result<T>::release>;

// A task with a future. Its callable is destroyed when it ends, and its result may live on.
template <class F, class T> class shared_task : public shared_result<T> {
public:
    template <class G>
    explicit shared_task(G &&callable) : body(std::in_place, std::forward<G>(callable)) {}

    static void *run_once(void *arg) noexcept {
        auto *self = static_cast<shared_task *>(arg);
        try {
            self->value.fill(std::move(*self->body));
        } catch (...) {
            self->exception = std::current_exception();
            fail_with_current_exception();
        }
        return static_cast<shared_result<T> *>(self);
    }

    static void run_again(void *arg) noexcept {
        guard([&] { (void)(*static_cast<shared_task *>(arg)->body)(); });
    }

    static void done(void *arg, oxpool_status_t) noexcept {
        auto *self = static_cast<shared_task *>(arg);
        self->body.reset();
        shared_task::release(self);
    }

    std::optional<F> body;
};

// A task with no future. One that fits travels in `arg` itself, and any other on the heap.
template <class F> struct bare_task {
    static constexpr bool fits_in_arg =
        sizeof(F) <= sizeof(void *) && std::is_trivially_copyable_v<F>;

    static void *pack(const F &callable) noexcept {
        void *arg = nullptr;
        if constexpr (!std::is_empty_v<F>) std::memcpy(&arg, std::addressof(callable), sizeof(F));
        return arg;
    }

    static void run_packed(void *arg) noexcept {
        alignas(F) unsigned char storage[sizeof(F)];
        std::memcpy(storage, &arg, sizeof(F));
        run(std::launder(reinterpret_cast<F *>(storage)));
    }

    static void run(void *callable) noexcept {
        guard([&] { (void)std::move (*static_cast<F *>(callable))(); });
    }

    static void done(void *callable, oxpool_status_t) noexcept { destroy<F>(callable); }
};

// A callable that runs while its caller waits, with what it returned.
template <class F> struct borrowed_task {
    using result = std::remove_cv_t<std::invoke_result_t<F &>>;
    using value_type = std::conditional_t<std::is_void_v<result>, std::monostate, result>;

    static void run(void *arg) noexcept {
        auto *self = static_cast<borrowed_task *>(arg);
        guard([&] { self->returned.fill(self->callable); });
    }

    value_type take() {
        if constexpr (std::is_void_v<result>) return {};
        else return returned.take();
    }

    F &callable;
    slot<result> returned{};
};

// The callables of a map_reduce. A chunk's value is on the heap, or null after an exception.
template <class T, class Map, class Reduce> struct reduction {
    static void *map_chunk(void *arg, size_t begin, size_t end) noexcept {
        auto *self = static_cast<const reduction *>(arg);
        T *boxed = nullptr;
        guard([&] {
            T value = self->identity;
            for (; begin < end; ++begin) value = self->reduce(std::move(value), self->map(begin));
            boxed = new T(std::move(value));
        });
        return boxed;
    }

    static void *combine(void *arg, void *first, void *second) noexcept {
        auto *self = static_cast<const reduction *>(arg);
        std::unique_ptr<T> left(static_cast<T *>(first)), right(static_cast<T *>(second));
        T *both = nullptr;
        if (left && right) {
            guard([&] {
                *left = self->reduce(std::move(*left), std::move(*right));
                both = left.release();
            });
        }
        return both;
    }

    const T &identity;
    const Map &map;
    const Reduce &reduce;
};

}  // namespace oxpool::detail

#endif
