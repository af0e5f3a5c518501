// Every row, for oxpool's C and C++ fronts. No peer has the batches, for which the adapter adds these
// to that of executor.hpp. Each gives the sum of `count` results.
//
//   size_t run_all(size_t count, F &)
//   size_t through_completion_queue(size_t count, F &)
//   size_t fork_and_join_each(size_t count, F &)         from inside a task
#pragma once

#include "algorithm_rows.hpp"
#include "option_rows.hpp"
#include "timer_rows.hpp"

namespace bench {

template <class Pool> Metrics batch(const Request &request) {
    size_t count = request.number("count"), sum = 0;
    const std::string &form = request.text("form");
    Task padded([]() -> uintptr_t { return 1; });
    auto &call = padded.body;
    Started<Pool> pool({request.number("workers")});
    auto forker = [&]() -> uintptr_t { return pool->fork_and_join_each(count, call); };
    double elapsed = time_ns([&] {
        sum = form == "run_all" ? pool->run_all(count, call)
              : form == "fork"  ? pool->submit(forker).get()
                                : pool->through_completion_queue(count, call);
    });
    check(sum == count, "a result is missing");
    return {{"ns", elapsed / double(count)}};
}

template <class Executor, class ForkJoin> int serve_every_row() {
    Rows others{{"bounded", bounded<Executor>}, {"batch", batch<Executor>}, {"loop", loop<ForkJoin>}};
    return serve({queue_rows<Executor>(), option_rows<Executor>(), timer_rows<Executor>(),
                  join_rows<ForkJoin>(), algorithm_rows<ForkJoin>(), others});
}

}  // namespace bench
