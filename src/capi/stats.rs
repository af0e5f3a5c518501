//! `oxpool_stats_t`. Its layout is part of the ABI: fields are only ever added at the end.

use std::ptr::{self, NonNull};

use super::boundary::{invalid, required, to_nanos};
use super::pool::{oxpool_t, with_pool};
use super::status::oxpool_status_t;
use crate::{Percentiles, State, Stats};

/// The pool accepts work.
pub const OXPOOL_STATE_RUNNING: u32 = 0;
/// It accepts no work, and finishes what it has.
pub const OXPOOL_STATE_SHUTDOWN: u32 = 1;
/// Its queue was emptied, and running tasks were asked to stop.
pub const OXPOOL_STATE_STOP: u32 = 2;
/// No work and no worker is left; the terminated hook is running.
pub const OXPOOL_STATE_TIDYING: u32 = 3;
/// The terminated hook has returned.
pub const OXPOOL_STATE_TERMINATED: u32 = 4;

/// A summary of durations. A percentile is never too low, and at most an eighth too high.
#[repr(C)]
pub struct oxpool_percentiles_t {
    count: u64,
    mean_ns: i64,
    p50_ns: i64,
    p90_ns: i64,
    p99_ns: i64,
    max_ns: i64,
}

impl From<Percentiles> for oxpool_percentiles_t {
    fn from(times: Percentiles) -> Self {
        Self {
            count: times.count,
            mean_ns: to_nanos(times.mean),
            p50_ns: to_nanos(times.p50),
            p90_ns: to_nanos(times.p90),
            p99_ns: to_nanos(times.p99),
            max_ns: to_nanos(times.max),
        }
    }
}

/// A snapshot of a pool. `accepted` is the sum of `completed`, `failed`, `cancelled`, `discarded`,
/// `expired`, `queued`, `active` and `timers`. The struct only grows at its end.
#[repr(C)]
pub struct oxpool_stats_t {
    /// One of OXPOOL_STATE_*.
    state: u32,
    core_workers: usize,
    max_workers: usize,
    queue_capacity: usize,
    workers: usize,
    /// The most workers that the pool has had at once.
    largest_workers: usize,
    /// Tasks that have a worker, or are running on their callers.
    active: usize,
    /// Tasks that wait for a worker or a key.
    queued: usize,
    /// Timers that wait for their next run.
    timers: usize,
    /// Tasks accepted, and forks stolen. A periodic timer counts once.
    accepted: u64,
    completed: u64,
    failed: u64,
    cancelled: u64,
    discarded: u64,
    expired: u64,
    /// Submissions that failed as OXPOOL_REJECTED.
    rejected: u64,
    /// Accepted tasks that ran on their submitter.
    ran_on_caller: u64,
    /// Forks that another worker took.
    steals: u64,
    /// From the submission, or a timer's due time, to the start. This and the next two fields are
    /// zero unless the pool has timing on.
    queue_wait: oxpool_percentiles_t,
    /// The body, with its hooks and `done`.
    run_time: oxpool_percentiles_t,
    /// oxpool_recommended_workers() for the pool's own tasks; zero until they have run a while.
    recommended_workers: usize,
}

impl From<&Stats> for oxpool_stats_t {
    fn from(stats: &Stats) -> Self {
        Self {
            state: match stats.state {
                State::Running => OXPOOL_STATE_RUNNING,
                State::Shutdown => OXPOOL_STATE_SHUTDOWN,
                State::Stop => OXPOOL_STATE_STOP,
                State::Tidying => OXPOOL_STATE_TIDYING,
                State::Terminated => OXPOOL_STATE_TERMINATED,
            },
            core_workers: stats.core_workers,
            max_workers: stats.max_workers,
            queue_capacity: stats.queue_capacity,
            workers: stats.workers,
            largest_workers: stats.largest_workers,
            active: stats.active,
            queued: stats.queued,
            timers: stats.timers,
            accepted: stats.accepted,
            completed: stats.completed,
            failed: stats.failed,
            cancelled: stats.cancelled,
            discarded: stats.discarded,
            expired: stats.expired,
            rejected: stats.rejected,
            ran_on_caller: stats.ran_on_caller,
            steals: stats.steals,
            queue_wait: stats.timing.map_or_default(|times| times.queue_wait).into(),
            run_time: stats.timing.map_or_default(|times| times.run_time).into(),
            recommended_workers: stats
                .timing
                .and_then(|times| times.recommended_workers)
                .unwrap_or(0),
        }
    }
}

/// Fills the caller's `stats`, whose size is `stats_size`: pass `sizeof(oxpool_stats_t)`. A smaller
/// struct from an older header gets its own fields, and a larger one gets zeros in the rest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_stats(
    pool: *const oxpool_t,
    stats_size: usize,
    stats: Option<NonNull<oxpool_stats_t>>,
) -> oxpool_status_t {
    with_pool(pool, |pool| {
        let output = required!(stats).cast::<u8>().as_ptr();
        if stats_size < size_of::<u32>() {
            return Err(invalid(c"stats_size is too small for any field"));
        }
        let snapshot = oxpool_stats_t::from(&pool.stats()?);
        let known = stats_size.min(size_of_val(&snapshot));
        // SAFETY: the caller gives `stats_size` bytes, and the snapshot has `known`.
        unsafe {
            ptr::copy_nonoverlapping((&raw const snapshot).cast(), output, known);
            output.add(known).write_bytes(0, stats_size - known);
        }
        Ok(())
    })
}
