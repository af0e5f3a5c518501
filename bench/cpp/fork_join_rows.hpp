// Join and loop rows, written against this adapter:
//
//   explicit Pool(size_t workers)
//   void enter(F)                    runs F inside the pool
//   void join(A &&, B &&)            from inside
//   void join_from_outside(A, B)
//   void for_each(size_t length, F)  from inside; F takes an index
#pragma once

#include <memory>
#include <utility>

#include "work.hpp"

namespace bench {

template <class Pool, class Left, class Right> uint64_t join_sum(Pool &pool, Left left, Right right) {
    uint64_t a = 0, b = 0;
    pool.join([&] { a = left(); }, [&] { b = right(); });
    return a + b;
}

template <class Pool> void meet_in_joins(Pool &pool, Rendezvous &rendezvous, size_t parties) {
    if (parties == 1) return rendezvous.meet();
    pool.join([&] { meet_in_joins(pool, rendezvous, parties / 2); },
              [&] { meet_in_joins(pool, rendezvous, parties - parties / 2); });
}

template <class Pool> void start_threads(Pool &pool, size_t workers) {
    Rendezvous rendezvous(workers);
    pool.enter([&] { meet_in_joins(pool, rendezvous, workers); });
}

// Nanoseconds for one run of `work`, with the clock read inside a new, started pool.
template <class Pool, class Work> Metrics time_inside(const Request &request, Work work) {
    size_t workers = request.number("workers"), repeats = request.number("repeats");
    Pool pool(workers);
    start_threads(pool, workers);
    double elapsed = 0;
    pool.enter([&] {
        elapsed = time_ns([&] {
            for (size_t i = 0; i < repeats; ++i) work(pool);
        });
    });
    return {{"ns", elapsed / double(repeats)}};
}

// An object that holds its argument and its result, as a C task or a RecursiveAction does.
template <class Pool> struct Fib {
    Pool &pool;
    uint64_t n, result = n;

    void operator()() {
        if (n < 2) return;
        Fib left{pool, n - 1}, right{pool, n - 2};
        pool.join(left, right);
        result = left.result + right.result;
    }
};

template <class Pool> Metrics fib_row(const Request &request) {
    uint64_t n = request.number("n"), expected = 0, next = 1;
    for (uint64_t i = 0; i < n; ++i) expected = std::exchange(next, expected + next);
    return time_inside<Pool>(request, [&](Pool &pool) {
        Fib<Pool> fib{pool, n};
        fib();
        check(fib.result == expected, "wrong fib");
    });
}

struct Node {
    uint64_t value;
    const Node *left, *right;
};

// A balanced tree of the values in [begin, end). Its nodes are neighbours in `arena`, as a JVM's
// are; from a heap that earlier rounds have churned, the row would time cache misses.
inline const Node *build_tree(std::vector<Node> &arena, uint64_t begin, uint64_t end) {
    if (begin == end) return nullptr;
    uint64_t middle = begin + (end - begin) / 2;
    Node &node = arena.emplace_back();
    node = {middle, build_tree(arena, begin, middle), build_tree(arena, middle + 1, end)};
    return &node;
}

template <class Pool> struct TreeSum {
    Pool &pool;
    const Node *node;
    uint64_t result = 0;

    void operator()() {
        if (!node) return;
        TreeSum left{pool, node->left}, right{pool, node->right};
        pool.join(left, right);
        result = node->value + left.result + right.result;
    }
};

template <class Pool> Metrics tree_sum_row(const Request &request) {
    uint64_t nodes = request.number("nodes");
    std::vector<Node> arena;
    arena.reserve(nodes);
    const Node *root = build_tree(arena, 0, nodes);
    return time_inside<Pool>(request, [&](Pool &pool) {
        TreeSum<Pool> sum{pool, root};
        sum();
        check(sum.result == nodes * (nodes - 1) / 2, "wrong tree sum");
    });
}

template <class Pool> Metrics loop(const Request &request) {
    size_t length = request.number("length"), repeats = request.number("repeats");
    // The skewed loop has nine tenths of its work in its last eighth.
    bool skewed = request.text("load") == "skewed";
    size_t tail = length - length / 8, head_steps = skewed ? 1 : 8, tail_steps = skewed ? 64 : 8;
    auto value = [=](size_t i) { return churn(i + 1, i < tail ? head_steps : tail_steps); };
    // Atomic only to match Rust, where a shared loop body has no other safe way to write.
    std::vector<std::atomic<uint64_t>> sums(length);
    Metrics metrics = time_inside<Pool>(request, [&](Pool &pool) {
        pool.for_each(length, [value, out = sums.data()](size_t i) {
            out[i].store(out[i].load(std::memory_order_relaxed) + value(i), std::memory_order_relaxed);
        });
    });
    for (size_t i = 0; i < length; ++i) check(sums[i] == value(i) * repeats, "wrong loop result");
    return metrics;
}

template <class Pool> Metrics enter(const Request &request) {
    size_t workers = request.number("workers"), count = request.number("count");
    Tally tally;
    Pool pool(workers);
    start_threads(pool, workers);
    auto side = [&] { tally.count(); };
    double elapsed = time_ns([&] {
        for (size_t i = 0; i < count; ++i) pool.join_from_outside(side, side);
    });
    check(tally.total() == 2 * count, "a side of a join did not run");
    return {{"ns", elapsed / double(count)}};
}

template <class Pool> Rows join_rows() {
    return {{"fib", fib_row<Pool>}, {"tree_sum", tree_sum_row<Pool>}, {"enter", enter<Pool>}};
}

}  // namespace bench
