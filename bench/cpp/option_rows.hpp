// A flood in which every task uses one feature. The adapter adds to that of executor.hpp:
//
//   void open_lanes(size_t)                 one lane for each priority, key or group
//   void execute_in(size_t lane, Task<F> &)
#pragma once

#include "queue_rows.hpp"

namespace bench {

template <class Pool> Metrics with_feature(const Request &request) {
    size_t lanes = request.number("lanes"), count = request.number("count");
    Tally tally;
    Task task([&] { tally.count(); });
    Shape shape{request.number("workers")};
    shape.feature = request.text("feature");
    Started<Pool> pool(shape);
    pool->open_lanes(lanes);
    double elapsed = time_ns([&] {
        for (size_t i = 0; i < count; ++i) pool->execute_in(scramble(i) % lanes, task);
        tally.await(count);
    });
    return {{"ns", elapsed / double(count)}};
}

// What the feature adds to each task, beside the same flood without it.
template <class Pool> Metrics feature_cost(const Request &request) {
    double plain = pour_empty_tasks<Pool>(request, {request.number("workers")})["ns"];
    return {{"ns", with_feature<Pool>(request)["ns"] - plain}};
}

template <class Pool> Rows option_rows() {
    return {{"with_feature", with_feature<Pool>}, {"feature_cost", feature_cost<Pool>}};
}

}  // namespace bench
