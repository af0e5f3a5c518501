// Boost.Asio's thread_pool.
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>

#include "../option_rows.hpp"

using namespace bench;

class Executor {
public:
    explicit Executor(const Shape &shape) : pool_(shape.workers) {}
    ~Executor() { pool_.join(); }

    template <class T> void execute(T &task) {
        boost::asio::post(pool_, [&task] { task.run(); });
    }
    template <class Call> auto submit(Call &call) { return submit_with_promise(*this, call); }

    void open_lanes(size_t keys) {
        while (strands_.size() < keys) strands_.push_back(boost::asio::make_strand(pool_));
    }
    template <class T> void execute_in(size_t key, T &task) {
        boost::asio::post(strands_[key], [&task] { task.run(); });
    }

private:
    boost::asio::thread_pool pool_;
    std::vector<boost::asio::strand<boost::asio::thread_pool::executor_type>> strands_;
};

int main() { return serve({queue_rows<Executor>(), option_rows<Executor>()}); }
