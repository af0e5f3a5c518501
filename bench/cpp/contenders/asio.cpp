// Boost.Asio's thread_pool.
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "../queue_rows.hpp"

using namespace bench;

class Executor {
public:
    explicit Executor(const Shape &shape) : pool_(shape.workers) {}
    ~Executor() { pool_.join(); }

    template <class T> void execute(T &task) {
        boost::asio::post(pool_, [&task] { task.run(); });
    }
    template <class Call> auto submit(Call &call) { return submit_with_promise(*this, call); }

private:
    boost::asio::thread_pool pool_;
};

int main() { return serve({queue_rows<Executor>()}); }
