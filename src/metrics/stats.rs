//! Snapshots and the totals behind them.

use std::time::Duration;

use super::{Histogram, Percentiles, recommended_workers};
use crate::{Error, Outcome};

/// Where a pool is in its life. States only advance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    /// It accepts work.
    Running,
    /// It accepts no work, and finishes what it has.
    Shutdown,
    /// Its queue was emptied, and running tasks were asked to stop.
    Stop,
    /// No work and no worker is left; the terminated hook is running.
    Tidying,
    /// The terminated hook has returned.
    Terminated,
}

impl State {
    /// The state's name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Shutdown => "shutdown",
            Self::Stop => "stop",
            Self::Tidying => "tidying",
            Self::Terminated => "terminated",
        }
    }
}

/// A snapshot of a pool.
///
/// `accepted` is the sum of `completed`, `failed`, `cancelled`, `discarded`, `expired`,
/// `queued`, `active` and `timers`. A periodic timer counts as one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Where the pool is in its life.
    pub state: State,
    /// How many workers it keeps when idle.
    pub core_workers: usize,
    /// How many workers it may have.
    pub max_workers: usize,
    /// How many tasks may be queued.
    pub queue_capacity: usize,
    /// Workers now.
    pub workers: usize,
    /// The most workers that it has had at once.
    pub largest_workers: usize,
    /// Tasks that have a worker, or are running on their callers.
    pub active: usize,
    /// Tasks that wait for a worker or a key.
    pub queued: usize,
    /// Timers that wait for their next run.
    pub timers: usize,
    /// Tasks accepted, and forks stolen.
    pub accepted: u64,
    /// Tasks that ran to their end.
    pub completed: u64,
    /// Tasks that failed, also for want of a thread or in a broken pool.
    pub failed: u64,
    /// Tasks cancelled.
    pub cancelled: u64,
    /// Tasks discarded by a rejection policy.
    pub discarded: u64,
    /// Tasks that did not start in time.
    pub expired: u64,
    /// Submissions that failed as [`Error::Rejected`].
    pub rejected: u64,
    /// Accepted tasks that ran on their submitter.
    pub ran_on_caller: u64,
    /// Forks that another worker took.
    pub steals: u64,
    /// Present if the pool has [timing](crate::Config::timing) on.
    pub timing: Option<TaskTimes>,
}

/// The total under which an ended task is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Total {
    Completed,
    Failed,
    Cancelled,
    Discarded,
    Expired,
}

impl Total {
    pub(crate) fn of(outcome: Outcome<'_>) -> Self {
        match outcome {
            Ok(()) => Self::Completed,
            Err(Error::Cancelled) => Self::Cancelled,
            Err(Error::Discarded) => Self::Discarded,
            Err(Error::Expired) => Self::Expired,
            Err(_) => Self::Failed,
        }
    }
}

/// Ended tasks, by [`Total`].
#[derive(Default)]
pub(crate) struct Tally([u64; 5]);

impl Tally {
    #[inline]
    pub(crate) fn add(&mut self, total: Total, tasks: usize) {
        self.0[total as usize] += tasks as u64;
    }

    pub(crate) fn get(&self, total: Total) -> u64 {
        self.0[total as usize]
    }

    pub(crate) fn sum(&self) -> u64 {
        self.0.iter().sum()
    }
}

/// How long tasks wait and run, in a pool with [timing](crate::Config::timing) on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskTimes {
    /// From the submission, or a timer's due time, to the start.
    pub queue_wait: Percentiles,
    /// The body, with its hooks and destructors.
    pub run_time: Percentiles,
    /// [`recommended_workers`] for the blocked time and CPU time of the pool's own tasks. `None`
    /// until they have run for a few milliseconds. The pool never resizes itself.
    pub recommended_workers: Option<usize>,
}

/// All that a pool with timing on has measured.
#[derive(Clone, Default)]
pub(crate) struct Timings {
    pub(crate) queue_wait: Histogram,
    pub(crate) run_time: Histogram,
    /// Time in tasks spent neither on a CPU nor waiting for one.
    pub(crate) blocked: Duration,
    pub(crate) on_cpu: Duration,
}

impl Timings {
    pub(crate) fn summary(&self, cpus: usize) -> TaskTimes {
        TaskTimes {
            queue_wait: self.queue_wait.summary(),
            run_time: self.run_time.summary(),
            recommended_workers: recommended_workers(self.blocked, self.on_cpu, cpus).ok(),
        }
    }
}
