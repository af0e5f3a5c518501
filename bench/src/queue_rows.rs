//! Rows that push independent tasks through a pool's queue.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::protocol::{Metrics, Request, Rows, probe};
use crate::work::{Rendezvous, Tally, median, poll_until, time_ns};

pub trait Executor: Sync {
    fn fixed(workers: usize) -> Self;

    fn execute(&self, task: impl FnOnce() + Send + 'static);

    /// Returns a function that waits for the result. By default it comes through a channel,
    /// as the peers without futures advise.
    fn submit(&self, call: impl FnOnce() -> usize + Send + 'static) -> impl FnOnce() -> usize {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.execute(move || sender.send(call()).expect("the waiter is alive"));
        move || receiver.recv().expect("the task ran")
    }
}

pub enum WhenFull {
    Block,
    CallerRuns,
}

pub trait Bounded: Executor {
    fn bounded(workers: usize, capacity: usize, when_full: WhenFull) -> Self;
}

pub fn rows<P: Executor>() -> Rows {
    vec![
        ("flood", flood::<P>),
        ("small_work", small_work::<P>),
        ("futures", futures::<P>),
        ("round_trip", round_trip::<P>),
        ("trickle", trickle::<P>),
        ("idle", idle::<P>),
        ("memory", memory::<P>),
    ]
}

pub fn bounded_rows<P: Bounded>() -> Rows {
    vec![("bounded", bounded::<P>)]
}

fn start_threads(pool: &impl Executor, workers: usize) {
    let rendezvous = Arc::new(Rendezvous::new(workers));
    let met = Tally::leak();
    for _ in 0..workers {
        let rendezvous = Arc::clone(&rendezvous);
        pool.execute(move || {
            rendezvous.meet();
            met.count();
        });
    }
    met.wait_for(workers);
}

pub(crate) fn started<P: Executor>(workers: usize) -> P {
    let pool = P::fixed(workers);
    start_threads(&pool, workers);
    pool
}

/// Nanoseconds a task, from releasing the submitters until the last task has counted itself.
fn pour(
    pool: &impl Executor,
    submitters: usize,
    count: usize,
    tally: &Tally,
    task: impl FnOnce() + Copy + Send + 'static,
) -> f64 {
    let each = (count / submitters).max(1);
    let (ready, released) = (&AtomicUsize::new(0), &AtomicBool::new(false));
    let start = thread::scope(|scope| {
        for _ in 0..submitters {
            scope.spawn(move || {
                ready.fetch_add(1, Release);
                while !released.load(Acquire) {
                    thread::yield_now();
                }
                (0..each).for_each(|_| pool.execute(task));
            });
        }
        while ready.load(Acquire) < submitters {
            thread::yield_now();
        }
        let start = Instant::now();
        released.store(true, Release);
        start
    });
    tally.wait_for(each * submitters);
    start.elapsed().as_nanos() as f64 / (each * submitters) as f64
}

fn pour_empty_tasks(request: &Request, pool: &impl Executor) -> Metrics {
    let (submitters, count) = (request.number("submitters"), request.number("count"));
    let tally = Tally::leak();
    vec![("ns", pour(pool, submitters, count, tally, move || tally.count()))]
}

fn flood<P: Executor>(request: &Request) -> Metrics {
    pour_empty_tasks(request, &started::<P>(request.number("workers")))
}

fn bounded<P: Bounded>(request: &Request) -> Metrics {
    let workers = request.number("workers");
    let when_full =
        if request.text("policy") == "block" { WhenFull::Block } else { WhenFull::CallerRuns };
    let pool = P::bounded(workers, request.number("capacity"), when_full);
    start_threads(&pool, workers);
    pour_empty_tasks(request, &pool)
}

/// One task with no pool. The best of several batches, since a preemption would flatter the pool.
fn serial_task_ns(steps: usize) -> f64 {
    const BATCHES: usize = 8;
    const RUNS: usize = 500;
    let tally = Tally::leak();
    let batch = |_| time_ns(|| (0..RUNS).for_each(|_| tally.churn_and_count(steps)));
    (0..BATCHES).map(batch).fold(f64::INFINITY, f64::min) / RUNS as f64
}

fn small_work<P: Executor>(request: &Request) -> Metrics {
    let (workers, steps) = (request.number("workers"), request.number("steps"));
    let limit = serial_task_ns(steps) / workers as f64;
    let tally = Tally::leak();
    let pool = started::<P>(workers);
    let ns = pour(&pool, 1, request.number("count"), tally, move || tally.churn_and_count(steps));
    vec![("ns", ns), ("percent_of_limit", 100.0 * limit / ns)]
}

fn futures<P: Executor>(request: &Request) -> Metrics {
    let count = request.number("count");
    let tally = Tally::leak();
    let call = move || {
        tally.count();
        1
    };
    let pool = started::<P>(request.number("workers"));
    let (mut pending, mut sum) = (Vec::with_capacity(count), 0);
    let elapsed = time_ns(|| {
        pending.extend((0..count).map(|_| pool.submit(call)));
        sum = pending.drain(..).map(|wait| wait()).sum();
    });
    assert!(sum == count && tally.total() == count, "a result is missing");
    vec![("ns", elapsed / count as f64)]
}

fn round_trip<P: Executor>(request: &Request) -> Metrics {
    thread_local!(static IS_WAITER: Cell<bool> = const { Cell::new(false) });
    IS_WAITER.set(true);
    let count = request.number("count");
    let pool = started::<P>(request.number("workers"));
    let mut on_pool = 0;
    let elapsed = time_ns(|| {
        on_pool = (0..count).map(|_| pool.submit(|| usize::from(!IS_WAITER.get()))()).sum();
    });
    assert_eq!(count, on_pool, "a task ran on its waiter");
    vec![("ns", elapsed / count as f64)]
}

fn trickle<P: Executor>(request: &Request) -> Metrics {
    let count = request.number("count");
    let tally = Tally::leak();
    let latencies: &[AtomicU64] = Vec::leak((0..count).map(|_| AtomicU64::new(0)).collect());
    let pool = started::<P>(request.number("workers"));
    let cpu_before = probe("cpu_ns");
    for latency in latencies {
        let submitted = Instant::now();
        pool.execute(move || {
            latency.store(submitted.elapsed().as_nanos() as u64, Relaxed);
            tally.count();
        });
        thread::sleep(Duration::from_millis(1));
    }
    tally.wait_for(count);
    let cpu = probe("cpu_ns") - cpu_before;
    let latency = median(latencies.iter().map(|latency| latency.load(Relaxed)));
    vec![("latency_ns", latency), ("cpu_ns", cpu / count as f64)]
}

fn idle<P: Executor>(request: &Request) -> Metrics {
    let _pool = started::<P>(request.number("workers"));
    vec![("cpu_ns_per_second", probe("idle_cpu_ns_per_second"))]
}

fn memory<P: Executor>(request: &Request) -> Metrics {
    let count = request.number("count");
    let tally = Tally::leak();
    let released = Arc::new(AtomicBool::new(false));
    let pool = started::<P>(1);
    let gate = Arc::clone(&released);
    pool.execute(move || {
        tally.count();
        poll_until(|| gate.load(Acquire), 600);
    });
    tally.wait_for(1);
    let before = probe("rss_bytes");
    (0..count).for_each(|_| pool.execute(move || tally.count()));
    let grown = probe("rss_bytes") - before;
    assert_eq!(tally.total(), 1, "a task ran past the blocked worker");
    released.store(true, Release);
    tally.wait_for(count + 1);
    vec![("bytes", grown / count as f64)]
}
