// Futures in the order in which they settle.
#ifndef OXPOOL_COMPLETION_QUEUE_HPP
#define OXPOOL_COMPLETION_QUEUE_HPP

#include "future.hpp"

namespace oxpool {

// Hands out futures, from any pools, as they settle. Any number of threads may push and pop.
template <class T, class Tag = std::monostate> class completion_queue {
public:
    struct entry {
        oxpool::future<T> future;
        Tag tag;
    };

    completion_queue()
        : queue_(detail::output_of<oxpool_completion_queue_t *>(oxpool_completion_queue_new,
                                                                detail::destroy<parcel>)) {}

    // Takes the future, unless it throws.
    void push(future<T> &&pending, Tag tag = {}) {
        std::unique_ptr<parcel> held(new parcel{nullptr, std::move(tag)});
        held->result = std::move(pending.result_);
        oxpool_status_t status =
            oxpool_completion_queue_push(queue_.get(), pending.future_.get(), held.get());
        if (status != OXPOOL_OK) {
            pending.result_ = std::move(held->result);
            detail::raise(status);
        }
        (void)pending.future_.release();
        (void)held.release();
    }

    // Waits for the future that settles first, also while the queue is empty.
    entry pop() { return *pop_for(forever); }
    std::optional<entry> try_pop() { return pop_for(std::chrono::seconds(0)); }
    std::optional<entry> pop_for(duration timeout) {
        oxpool_future_t *settled = nullptr;
        void *tag = nullptr;
        if (!detail::in_time(
                oxpool_completion_queue_pop(queue_.get(), timeout.as_timeout(), &settled, &tag)))
            return std::nullopt;
        std::unique_ptr<parcel> held(static_cast<parcel *>(tag));
        return entry{future<T>(settled, std::move(held->result)), std::move(held->tag)};
    }

    size_t size() const noexcept { return oxpool_completion_queue_size(queue_.get()); }

    // Readable when there is something to pop. Then call try_pop() until it gives nothing.
    int fd() const { return detail::output_of<int>(oxpool_completion_queue_fd, queue_.get()); }

private:
    struct parcel {
        detail::result_share<T> result;
        Tag tag;
    };

    detail::owned<oxpool_completion_queue_t, oxpool_completion_queue_free> queue_;
};

}  // namespace oxpool

#endif
