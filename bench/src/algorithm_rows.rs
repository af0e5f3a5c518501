//! Whole algorithms on `join`. `cpp/algorithm_rows.hpp` has the same ones, with the same cut-offs.

use crate::fork_join_rows::{ForkJoin, Join, join_sum, time_inside};
use crate::protocol::{Metrics, Request, Rows};
use crate::work::{churn, scramble};

pub fn rows<P: ForkJoin>() -> Rows {
    vec![
        ("merge_sort", merge_sort_row::<P>),
        ("queens", queens_row::<P>),
        ("tree_search", tree_search_row::<P>),
    ]
}

/// Computes the expected answers.
struct Serial;

impl Join for Serial {
    fn join<A: Send, B: Send>(
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        (a(), b())
    }
}

const INSERTION_SORT_KEYS: usize = 24;
const SERIAL_SORT_KEYS: usize = 4096;

fn insertion_sort(keys: &mut [u32]) {
    for i in 1..keys.len() {
        let (key, mut hole) = (keys[i], i);
        while hole > 0 && keys[hole - 1] > key {
            keys[hole] = keys[hole - 1];
            hole -= 1;
        }
        keys[hole] = key;
    }
}

fn merge(left: &[u32], right: &[u32], to: &mut [u32]) {
    let (mut l, mut r) = (0, 0);
    while l < left.len() && r < right.len() {
        let right_first = right[r] < left[l];
        to[l + r] = if right_first { right[r] } else { left[l] };
        r += usize::from(right_first);
        l += usize::from(!right_first);
    }
    to[l + r..].copy_from_slice(if l < left.len() { &left[l..] } else { &right[r..] });
}

/// Sorts into `keys`. Both slices start with the same contents, and swap roles at each level.
fn merge_sort<P: Join>(keys: &mut [u32], scratch: &mut [u32]) {
    let length = keys.len();
    if length <= INSERTION_SORT_KEYS {
        return insertion_sort(keys);
    }
    let (left_keys, right_keys) = keys.split_at_mut(length / 2);
    let (left, right) = scratch.split_at_mut(length / 2);
    let sort_left = || merge_sort::<P>(left, left_keys);
    let sort_right = || merge_sort::<P>(right, right_keys);
    if length <= SERIAL_SORT_KEYS {
        Serial::join(sort_left, sort_right);
    } else {
        P::join(sort_left, sort_right);
    }
    merge(left, right, keys);
}

fn unordered_checksum(keys: &[u32]) -> u64 {
    keys.iter().fold(0, |sum, &key| sum.wrapping_add(scramble(key.into())))
}

fn merge_sort_row<P: ForkJoin>(request: &Request) -> Metrics {
    assert_eq!(request.number("repeats"), 1, "a second sort would find the keys in order");
    let mut keys: Vec<_> =
        (0..request.number("keys") as u64).map(|i| (scramble(i) >> 32) as u32).collect();
    let mut scratch = keys.clone();
    let checksum = unordered_checksum(&keys);
    let metrics = time_inside::<P>(request, |_| merge_sort::<P>(&mut keys, &mut scratch));
    assert!(keys.is_sorted(), "the keys are out of order");
    assert_eq!(unordered_checksum(&keys), checksum, "the keys changed");
    metrics
}

const FORKED_QUEEN_ROWS: u32 = 4;

/// The squares of the next row that are under attack, as bit masks.
#[derive(Clone, Copy, Default)]
struct Board {
    all: u32,
    row: u32,
    columns: u32,
    rising: u32,
    falling: u32,
}

impl Board {
    fn free(self) -> u32 {
        self.all & !(self.columns | self.rising | self.falling)
    }

    fn place_on_first(self, squares: u32) -> Self {
        let square = squares.isolate_lowest_one();
        Self {
            all: self.all,
            row: self.row + 1,
            columns: self.columns | square,
            rising: (self.rising | square) << 1,
            falling: (self.falling | square) >> 1,
        }
    }
}

fn serial_queens(board: Board) -> u64 {
    if board.columns == board.all {
        return 1;
    }
    let (mut squares, mut solutions) = (board.free(), 0);
    while squares != 0 {
        solutions += serial_queens(board.place_on_first(squares));
        squares &= squares - 1;
    }
    solutions
}

/// Solutions that have the next queen on one of `squares`.
fn queens<P: Join>(board: Board, squares: u32) -> u64 {
    if board.row == FORKED_QUEEN_ROWS || board.columns == board.all {
        return serial_queens(board);
    }
    if squares == 0 {
        return 0;
    }
    let next = board.place_on_first(squares);
    join_sum::<P>(|| queens::<P>(next, next.free()), || queens::<P>(board, squares & (squares - 1)))
}

fn queens_row<P: ForkJoin>(request: &Request) -> Metrics {
    let empty = Board { all: (1 << request.number("n")) - 1, ..Board::default() };
    let expected = serial_queens(empty);
    time_inside::<P>(request, |_| {
        assert_eq!(queens::<P>(empty, empty.free()), expected, "wrong number of solutions");
    })
}

// A node has eight children with probability 0.1225 and otherwise none. A subtree then
// averages 50 nodes, but most have one and a few have tens of thousands.
const SEARCH_CHILDREN: u64 = 8;
const SEARCH_FERTILE_IN_10000: u64 = 1225;
const SEARCH_STEPS_PER_NODE: usize = 32;

/// Nodes in the subtrees of `parent`'s children `begin..end`.
fn search<P: Join>(parent: u64, begin: u64, end: u64) -> u64 {
    if end - begin == 1 {
        let node = churn(scramble(parent.wrapping_add(begin)), SEARCH_STEPS_PER_NODE);
        let fertile = (node >> 32) % 10000 < SEARCH_FERTILE_IN_10000;
        return 1 + if fertile { search::<P>(node, 0, SEARCH_CHILDREN) } else { 0 };
    }
    let middle = begin.midpoint(end);
    join_sum::<P>(|| search::<P>(parent, begin, middle), || search::<P>(parent, middle, end))
}

fn tree_search_row<P: ForkJoin>(request: &Request) -> Metrics {
    let roots = request.number("roots") as u64;
    let expected = search::<Serial>(0, 0, roots);
    time_inside::<P>(request, |_| {
        assert_eq!(search::<P>(0, 0, roots), expected, "wrong number of nodes");
    })
}
