// GLib's GThreadPool, with exclusive threads: they start at once and stay with the pool.
#include <glib.h>

#include "../queue_rows.hpp"

using namespace bench;

class Executor {
public:
    explicit Executor(const Shape &shape)
        : pool_(g_thread_pool_new(run, nullptr, gint(shape.workers), TRUE, nullptr)) {
        check(pool_, "g_thread_pool_new failed");
    }
    ~Executor() { g_thread_pool_free(pool_, FALSE, TRUE); }

    void execute(Runnable &task) {
        check(g_thread_pool_push(pool_, &task, nullptr), "g_thread_pool_push failed");
    }
    template <class Call> auto submit(Call &call) { return submit_with_promise(*this, call); }

private:
    static void run(gpointer task, gpointer) { static_cast<Runnable *>(task)->run(); }

    GThreadPool *pool_;
};

int main() {
    // Otherwise a freed pool's threads linger in a global cache.
    g_thread_pool_set_max_unused_threads(0);
    return serve({queue_rows<Executor>()});
}
