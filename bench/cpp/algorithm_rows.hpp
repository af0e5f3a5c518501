// Whole algorithms on `join`. src/algorithm_rows.rs has the same ones, with the same cut-offs.
#pragma once

#include "fork_join_rows.hpp"

namespace bench {

// Computes the expected answers.
struct Serial {
    template <class A, class B> void join(A a, B b) {
        a();
        b();
    }
};

constexpr size_t insertion_sort_keys = 24;
constexpr size_t serial_sort_keys = 4096;

inline void insertion_sort(uint32_t *keys, size_t length) {
    for (size_t i = 1; i < length; ++i) {
        uint32_t key = keys[i];
        size_t hole = i;
        for (; hole > 0 && keys[hole - 1] > key; --hole) keys[hole] = keys[hole - 1];
        keys[hole] = key;
    }
}

inline void merge_halves(const uint32_t *from, size_t middle, size_t length, uint32_t *to) {
    size_t left = 0, right = middle;
    while (left < middle && right < length) {
        bool right_first = from[right] < from[left];
        *to++ = right_first ? from[right] : from[left];
        right += right_first;
        left += !right_first;
    }
    std::copy(from + right, from + length, std::copy(from + left, from + middle, to));
}

// Sorts into `keys`. Both arrays start with the same contents, and swap roles at each level.
template <class Pool> void merge_sort(Pool &pool, uint32_t *keys, uint32_t *scratch, size_t length) {
    if (length <= insertion_sort_keys) return insertion_sort(keys, length);
    size_t middle = length / 2;
    auto left = [&] { merge_sort(pool, scratch, keys, middle); };
    auto right = [&] { merge_sort(pool, scratch + middle, keys + middle, length - middle); };
    if (length <= serial_sort_keys) {
        Serial().join(left, right);
    } else {
        pool.join(left, right);
    }
    merge_halves(scratch, middle, length, keys);
}

inline uint64_t unordered_checksum(const std::vector<uint32_t> &keys) {
    uint64_t sum = 0;
    for (uint32_t key : keys) sum += scramble(key);
    return sum;
}

template <class Pool> Metrics merge_sort_row(const Request &request) {
    check(request.number("repeats") == 1, "a second sort would find the keys in order");
    std::vector<uint32_t> keys(request.number("keys"));
    for (size_t i = 0; i < keys.size(); ++i) keys[i] = uint32_t(scramble(i) >> 32);
    std::vector<uint32_t> scratch = keys;
    uint64_t checksum = unordered_checksum(keys);
    Metrics metrics = time_inside<Pool>(
        request, [&](Pool &pool) { merge_sort(pool, keys.data(), scratch.data(), keys.size()); });
    check(std::is_sorted(keys.begin(), keys.end()), "the keys are out of order");
    check(unordered_checksum(keys) == checksum, "the keys changed");
    return metrics;
}

constexpr uint32_t forked_queen_rows = 4;

// The squares of the next row that are under attack, as bit masks.
struct Board {
    uint32_t all, row = 0, columns = 0, rising = 0, falling = 0;

    uint32_t free() const { return all & ~(columns | rising | falling); }
    Board place(uint32_t square) const {
        return {all, row + 1, columns | square, (rising | square) << 1, (falling | square) >> 1};
    }
};

inline uint64_t serial_queens(Board board) {
    if (board.columns == board.all) return 1;
    uint64_t solutions = 0;
    for (uint32_t squares = board.free(); squares; squares &= squares - 1) {
        solutions += serial_queens(board.place(squares & -squares));
    }
    return solutions;
}

// Solutions that have the next queen on one of `squares`.
template <class Pool> uint64_t queens(Pool &pool, Board board, uint32_t squares) {
    if (board.row == forked_queen_rows || board.columns == board.all) return serial_queens(board);
    if (!squares) return 0;
    Board next = board.place(squares & -squares);
    return join_sum(
        pool, [&] { return queens(pool, next, next.free()); },
        [&] { return queens(pool, board, squares & (squares - 1)); });
}

template <class Pool> Metrics queens_row(const Request &request) {
    Board empty{(1u << request.number("n")) - 1};
    uint64_t expected = serial_queens(empty);
    return time_inside<Pool>(request, [&](Pool &pool) {
        check(queens(pool, empty, empty.free()) == expected, "wrong number of solutions");
    });
}

// A node has eight children with probability 0.1225 and otherwise none. A subtree then
// averages 50 nodes, but most have one and a few have tens of thousands.
constexpr uint64_t search_children = 8;
constexpr uint64_t search_fertile_in_10000 = 1225;
constexpr size_t search_steps_per_node = 32;

// Nodes in the subtrees of `parent`'s children [begin, end).
template <class Pool> uint64_t search(Pool &pool, uint64_t parent, uint64_t begin, uint64_t end) {
    if (end - begin == 1) {
        uint64_t node = churn(scramble(parent + begin), search_steps_per_node);
        bool fertile = (node >> 32) % 10000 < search_fertile_in_10000;
        return 1 + (fertile ? search(pool, node, 0, search_children) : 0);
    }
    uint64_t middle = begin + (end - begin) / 2;
    return join_sum(
        pool, [&] { return search(pool, parent, begin, middle); },
        [&] { return search(pool, parent, middle, end); });
}

template <class Pool> Metrics tree_search_row(const Request &request) {
    uint64_t roots = request.number("roots");
    Serial serial;
    uint64_t expected = search(serial, 0, 0, roots);
    return time_inside<Pool>(request, [&](Pool &pool) {
        check(search(pool, 0, 0, roots) == expected, "wrong number of nodes");
    });
}

template <class Pool> Rows algorithm_rows() {
    return {{"merge_sort", merge_sort_row<Pool>},
            {"queens", queens_row<Pool>},
            {"tree_search", tree_search_row<Pool>}};
}

}  // namespace bench
