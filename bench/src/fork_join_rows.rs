//! Join and loop rows.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::protocol::{Metrics, Request, Rows};
use crate::work::{Rendezvous, Tally, churn, time_ns};

/// A join on whichever pool runs the caller.
pub trait Join {
    fn join<A: Send, B: Send>(a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send)
    -> (A, B);
}

pub trait ForkJoin: Join + Sync {
    fn new(workers: usize) -> Self;

    /// Runs `work` inside the pool.
    fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T;

    fn join_from_outside(&self, a: impl FnOnce() + Send, b: impl FnOnce() + Send);

    /// Called from inside the pool.
    fn for_each(&self, length: usize, body: impl Fn(usize) + Send + Sync);
}

pub fn rows<P: ForkJoin>() -> Rows {
    vec![
        ("fib", fib_row::<P>),
        ("tree_sum", tree_sum_row::<P>),
        ("loop", loop_row::<P>),
        ("enter", enter::<P>),
    ]
}

#[inline]
pub(crate) fn join_sum<P: Join>(
    left: impl FnOnce() -> u64 + Send,
    right: impl FnOnce() -> u64 + Send,
) -> u64 {
    let (left, right) = P::join(left, right);
    left + right
}

fn meet_in_joins<P: Join>(rendezvous: &Rendezvous, parties: usize) {
    if parties == 1 {
        return rendezvous.meet();
    }
    P::join(
        || meet_in_joins::<P>(rendezvous, parties / 2),
        || meet_in_joins::<P>(rendezvous, parties - parties / 2),
    );
}

fn started<P: ForkJoin>(workers: usize) -> P {
    let pool = P::new(workers);
    pool.enter(|| meet_in_joins::<P>(&Rendezvous::new(workers), workers));
    pool
}

/// Nanoseconds for one run of `work`, with the clock read inside a new, started pool.
pub(crate) fn time_inside<P: ForkJoin>(
    request: &Request,
    mut work: impl FnMut(&P) + Send,
) -> Metrics {
    let repeats = request.number("repeats");
    let pool = started::<P>(request.number("workers"));
    let elapsed = pool.enter(|| time_ns(|| (0..repeats).for_each(|_| work(&pool))));
    vec![("ns", elapsed / repeats as f64)]
}

fn fib<P: Join>(n: u64) -> u64 {
    if n < 2 { n } else { join_sum::<P>(move || fib::<P>(n - 1), move || fib::<P>(n - 2)) }
}

fn fib_row<P: ForkJoin>(request: &Request) -> Metrics {
    let n = request.number("n") as u64;
    let (expected, _) = (0..n).fold((0, 1), |(this, next), _| (next, this + next));
    time_inside::<P>(request, |_| assert_eq!(fib::<P>(black_box(n)), expected, "wrong fib"))
}

type Tree = Option<usize>;

struct Node {
    value: u64,
    left: Tree,
    right: Tree,
}

/// A balanced tree of the values in `begin..end`, laid out as in `cpp/fork_join_rows.hpp`.
fn build_tree(arena: &mut Vec<Node>, begin: u64, end: u64) -> Tree {
    let (index, value) = (arena.len(), begin.midpoint(end));
    (begin < end).then(|| {
        arena.push(Node { value, left: None, right: None });
        arena[index].left = build_tree(arena, begin, value);
        arena[index].right = build_tree(arena, value + 1, end);
        index
    })
}

fn tree_sum<P: Join>(arena: &[Node], tree: Tree) -> u64 {
    let Some(node) = tree.map(|index| &arena[index]) else { return 0 };
    node.value
        + join_sum::<P>(|| tree_sum::<P>(arena, node.left), || tree_sum::<P>(arena, node.right))
}

fn tree_sum_row<P: ForkJoin>(request: &Request) -> Metrics {
    let (nodes, mut arena) = (request.number("nodes") as u64, Vec::new());
    let (root, expected) = (build_tree(&mut arena, 0, nodes), nodes * (nodes - 1) / 2);
    time_inside::<P>(request, |_| {
        assert_eq!(tree_sum::<P>(&arena, root), expected, "wrong tree sum")
    })
}

fn loop_row<P: ForkJoin>(request: &Request) -> Metrics {
    let (length, repeats) = (request.number("length"), request.number("repeats") as u64);
    // The skewed loop has nine tenths of its work in its last eighth.
    let (head_steps, tail_steps) = if request.text("load") == "skewed" { (1, 64) } else { (8, 8) };
    let tail = length - length / 8;
    let value = move |i| churn(i as u64 + 1, if i < tail { head_steps } else { tail_steps });
    let sums: Vec<_> = (0..length).map(|_| AtomicU64::new(0)).collect();
    let sums = sums.as_slice();
    let metrics = time_inside::<P>(request, |pool| {
        pool.for_each(length, move |i| {
            sums[i].store(sums[i].load(Relaxed).wrapping_add(value(i)), Relaxed);
        });
    });
    for (i, sum) in sums.iter().enumerate() {
        assert_eq!(sum.load(Relaxed), value(i).wrapping_mul(repeats), "wrong loop result");
    }
    metrics
}

fn enter<P: ForkJoin>(request: &Request) -> Metrics {
    let count = request.number("count");
    let tally = Tally::leak();
    let side = move || tally.count();
    let pool = started::<P>(request.number("workers"));
    let elapsed = time_ns(|| (0..count).for_each(|_| pool.join_from_outside(side, side)));
    assert_eq!(tally.total(), 2 * count, "a side of a join did not run");
    vec![("ns", elapsed / count as f64)]
}
