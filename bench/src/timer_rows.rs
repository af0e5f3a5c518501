//! Timer rows.

use std::mem;
use std::time::{Duration, Instant};

use crate::protocol::{Metrics, Request, Rows};
use crate::queue_rows::{Executor, started};
use crate::work::{median, scramble, time_ns};

pub trait Scheduler: Executor {
    type Timer;

    fn schedule(&self, delay: Duration, call: impl FnOnce() -> u64 + Send + 'static)
    -> Self::Timer;
    fn cancel(timer: Self::Timer) -> bool;
    fn wait(timer: Self::Timer) -> u64;
}

pub fn rows<P: Scheduler>() -> Rows {
    vec![("timers", timers::<P>), ("lateness", lateness::<P>)]
}

/// Due in one to two hours, so that it never fires.
fn schedule_far<P: Scheduler>(pool: &P, index: usize) -> P::Timer {
    const HOUR_NS: u64 = 3_600_000_000_000;
    let delay = Duration::from_nanos(HOUR_NS + scramble(index as u64) % HOUR_NS);
    pool.schedule(delay, || panic!("a far timer fired"))
}

/// One operation schedules a timer and cancels another: the oldest, as timeouts go, or a random one.
fn timers<P: Scheduler>(request: &Request) -> Metrics {
    let (pending, count) = (request.number("pending"), request.number("count"));
    let is_random = request.text("victim") == "random";
    let pool = started::<P>(request.number("workers"));
    let mut ring: Vec<_> = (0..pending).map(|index| schedule_far(&pool, index)).collect();
    let cancel = |timer| assert!(P::cancel(timer), "a pending timer could not be cancelled");
    let elapsed = time_ns(|| {
        for index in 0..count {
            let victim = if is_random { scramble(index as u64) as usize } else { index } % pending;
            cancel(mem::replace(&mut ring[victim], schedule_far(&pool, pending + index)));
        }
    });
    ring.into_iter().for_each(cancel);
    vec![("ns", elapsed / count as f64)]
}

fn lateness<P: Scheduler>(request: &Request) -> Metrics {
    let delay = Duration::from_nanos(request.number("delay_ns") as u64);
    let pool = started::<P>(request.number("workers"));
    let samples = (0..request.number("count")).map(|_| {
        let due = Instant::now() + delay;
        P::wait(pool.schedule(delay, move || {
            let late = Instant::now().checked_duration_since(due);
            late.expect("no timer fires early").as_nanos() as u64
        }))
    });
    vec![("ns", median(samples))]
}
