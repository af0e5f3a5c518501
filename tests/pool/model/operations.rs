//! What the model and the fronts are asked, and what they answer.

use std::sync::Mutex;
use std::thread::{self, ThreadId};

use crate::support::Gate;

/// Numbered as in C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok = 0,
    Rejected = 2,
    ShutDown = 3,
    Failed = 5,
    Cancelled = 6,
    Discarded = 7,
    Expired = 8,
    GroupCancelled = 15,
}

/// The rejection policies, numbered as in C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Abort,
    CallerRuns,
    Discard,
    DiscardOldest,
    /// With a timeout of zero.
    BlockBriefly,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub core: usize,
    pub max: usize,
    pub capacity: usize,
    pub rule: Rule,
    pub is_eager: bool,
    pub is_timed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    Due,
    /// In an hour.
    Distant,
    /// First in an hour.
    Periodic,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Spec {
    pub has_future: bool,
    pub timer: Option<Timer>,
    pub priority: i32,
    pub key: Option<u64>,
    pub rule: Option<Rule>,
    /// It expires after no time at all.
    pub has_expired: bool,
    pub is_in_group: bool,
    pub fails: bool,
}

/// Tasks are numbered in the order of submission.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Submit(Spec),
    /// Lets a running task return.
    Finish(usize),
    Cancel(usize),
    CancelQueued,
    CancelTimers,
    CancelGroup,
    Resize(usize, usize),
    SetCapacity(usize),
    SetRule(Rule),
    Prestart,
    Shutdown,
    ShutdownNow,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Counts {
    pub state: usize,
    pub limits: [usize; 3],
    pub workers: usize,
    pub largest_workers: usize,
    pub active: usize,
    pub queued: usize,
    pub timers: usize,
    pub accepted: usize,
    /// Completed, failed, cancelled, discarded and expired.
    pub ended: [usize; 5],
    pub rejected: usize,
    pub ran_on_caller: usize,
    pub timed_runs: usize,
}

/// The user's side of one task.
pub struct Witness {
    pub gate: Gate,
    pub record: Mutex<Record>,
    submitter: ThreadId,
    fails: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub runs: usize,
    pub saw_stop_request: bool,
    /// One for each call of `done`.
    pub outcomes: Vec<Status>,
}

impl Witness {
    pub fn new(spec: Spec) -> Self {
        Self {
            gate: Gate::default(),
            record: Mutex::default(),
            submitter: thread::current().id(),
            fails: spec.fails,
        }
    }

    /// The task's body. False if it is to fail.
    pub fn run(&self, stop_requested: impl FnOnce() -> bool) -> bool {
        self.record.lock().unwrap().runs += 1;
        if thread::current().id() != self.submitter {
            self.gate.pass();
        }
        self.record.lock().unwrap().saw_stop_request = stop_requested();
        !self.fails
    }

    pub fn end(&self, outcome: Status) {
        self.record.lock().unwrap().outcomes.push(outcome);
    }
}

/// A pool with one group, behind one of the APIs. Dropping it destroys the pool.
pub trait Front {
    fn new(setup: Setup) -> Self;

    fn submit(
        &mut self,
        id: usize,
        spec: Spec,
        witness: &std::sync::Arc<Witness>,
    ) -> Result<(), Status>;

    /// Anything but `Submit` and `Finish`.
    fn call(&self, operation: Operation) -> Result<usize, Status>;

    fn counts(&self) -> Counts;

    /// What the task's future has settled as.
    fn settled(&self, id: usize) -> Option<Status>;
}
