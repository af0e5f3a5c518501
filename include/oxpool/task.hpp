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

// Whether a callable or a result can travel as the C API's pointer, and so needs no allocation.
template <class T> constexpr bool fits_in_pointer() {
    if constexpr (!std::is_object_v<T>) return std::is_void_v<T>;
    else
        return sizeof(T) <= sizeof(void *) && std::is_trivially_copyable_v<T> &&
               std::is_move_constructible_v<T>;
}

template <class T> void *pack(const T &value) noexcept {
    void *packed = nullptr;
    if constexpr (!std::is_empty_v<T>) std::memcpy(&packed, std::addressof(value), sizeof(T));
    return packed;
}

template <class T> T unpack([[maybe_unused]] void *packed) noexcept {
    if constexpr (!std::is_void_v<T>) {
        alignas(T) unsigned char storage[sizeof(T)];
        std::memcpy(storage, &packed, sizeof(T));
        return std::move(*std::launder(reinterpret_cast<T *>(storage)));
    }
}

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

// A task that keeps its result. Its callable is destroyed when it ends, and the result may live on.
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

    static void done(void *arg, oxpool_status_t) noexcept {
        auto *self = static_cast<shared_task *>(arg);
        self->body.reset();
        shared_task::release(self);
    }

    std::optional<F> body;
};

// A task that keeps no result of its own. One that fits travels in `arg` itself, and any other is
// on the heap.
template <class F, bool Packed = fits_in_pointer<F>()> struct bare_task {
    static constexpr bool is_packed = Packed;

    template <class Use> static void with_callable(void *arg, Use use) noexcept {
        if constexpr (Packed) guard([&] { use(detail::unpack<F>(arg)); });
        else guard([&] { use(std::move(*static_cast<F *>(arg))); });
    }

    static void run(void *arg) noexcept {
        with_callable(arg, [](F &&callable) { (void)std::move(callable)(); });
    }

    // For a result that travels in the C future.
    static void *call(void *arg) noexcept {
        void *result = nullptr;
        if constexpr (std::is_void_v<result_of<F>>) run(arg);
        else with_callable(arg, [&](F &&callable) { result = detail::pack(std::move(callable)()); });
        return result;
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
