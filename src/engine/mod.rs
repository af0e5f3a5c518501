//! The running pool, shared by its handles and threads.
//!
//! Two locks guard it, always taken in this order:
//!
//! - [`Control`] holds the limits, the state, the workers and the queue's inbox. A submitter
//!   needs only this one.
//! - [`Dispatch`] holds the queue's outlet. A worker going from one task to the next needs only
//!   this one.
//!
//! Everything else takes both, as a [`Locked`]. Releasing that works out what the change calls
//! for (wake-ups, new workers, termination) and does it outside the locks.

mod admission;
mod alarm;
mod backlog;
mod clock;
mod crew;
mod ending;
mod forks;
mod frame;
mod idle;
mod lifecycle;
mod loan;
mod locked;
mod observe;
mod rejection;
#[cfg(test)]
#[cfg(not(loom))]
mod rig;
mod shortcut;
mod spawn;
mod waiting;
mod worker;

use std::sync::{Arc, Weak};
use std::time::Instant;

use crossbeam_utils::CachePadded;

pub(crate) use admission::{QueueNeed, Submission};
pub(crate) use backlog::Waiting;
pub(crate) use forks::{Borrowed, BorrowedKind};
pub(crate) use frame::Frame;
pub(crate) use waiting::{Awaited, wait_for};

use crate::config::{Limits, Rejection, TimerRules};
use crate::hooks::{Hook, Hooks};
use crate::metrics::{Tally, Timings};
use crate::queue::{Inbox, Outlet, Ranked};
use crate::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sync::{Mutex, WaitList, asymmetric};
use crate::sys::{self, ThreadOptions, ThreadSettings};
use crate::{Config, Error, State};
use alarm::Alarm;
use clock::Timers;
use crew::Crew;
use forks::Deques;
use idle::Searchers;
use loan::Loan;
use locked::Locked;
use shortcut::{Shortcut, ShortcutState};
use waiting::Waiters;

pub(crate) struct Engine {
    control: CachePadded<Mutex<Control>>,
    dispatch: CachePadded<Mutex<Dispatch>>,
    /// [`Outlet::balance`], for submitters that find the queue nearly full.
    outlet_balance: CachePadded<AtomicUsize>,
    searchers: CachePadded<Searchers>,
    /// Searchers that are polling. It only limits them, so loom need not see it.
    spinners: CachePadded<std::sync::atomic::AtomicUsize>,
    shortcut: CachePadded<Shortcut>,
    /// Every task is asked to stop.
    stopping: AtomicBool,
    generation: u16,
    pub(crate) hooks: Hooks,
    name: String,
    timing: bool,
    alarm: Option<Alarm>,
    serial: bool,
    break_on_start_failure: bool,
    timer_rules: TimerRules,
    thread_options: ThreadOptions,
    thread_settings: ThreadSettings,
    cpus: usize,
    epoch: Instant,
    this: Weak<Engine>,
}

/// In order of use: a submission touches only the first fields.
#[repr(C)]
struct Control {
    state: State,
    broken: bool,
    /// Whether [`Dispatch::loan`] is set.
    has_loan: bool,
    accepted: u64,
    /// At least [`Outlet::balance`] and the ranked tasks together. The balance only falls while
    /// this lock is not held.
    outlet_bound: usize,
    inbox: Inbox,
    limits: Limits,
    crew: Crew,
    ranked: Ranked,
    rejection: Rejection,
    /// Some task has been given an expiry.
    has_expiring_tasks: bool,
    /// Threads that are running or ending a task without being workers for it. One that
    /// came by the shortcut may leave before it has been counted, which can make this negative.
    outsiders: isize,
    /// Tasks that those threads ended.
    tally: Tally,
    rejected: u64,
    ran_on_caller: u64,
    shortcut: ShortcutState,
    timers: Timers,
    deques: Deques,
    waiters: Waiters,
    blocked_submitters: WaitList,
    /// Blocked submitters that have been woken and have yet to try again.
    offers: usize,
    /// How often the rules for them have changed. One that is not yet asleep notices by this.
    rule_changes: u64,
    room_watchers: WaitList,
    /// Submitters whose key is held, and who find no slot in the queue.
    key_watchers: WaitList,
    idle_watchers: WaitList,
    stop_watchers: WaitList,
    exit_watchers: WaitList,
    terminated_hook: Option<Hook>,
}

/// In order of use too.
#[derive(Default)]
#[repr(C)]
struct Dispatch {
    /// A worker must take both locks for its next task.
    needs_attention: bool,
    /// Somebody waits for a worker to become free, so it should take both locks at once.
    wants_report: bool,
    /// Admission depends on what workers have taken, and whoever sees a future settled may count
    /// on the room that its worker has made.
    room_matters: bool,
    /// The workers have caught up with a submitter that is still going.
    streaming: bool,
    outlet: Outlet,
    /// What `outlet_balance` holds, so that it is not written needlessly.
    published_balance: usize,
    /// Tasks that workers ended.
    tally: Tally,
    steals: u64,
    timings: Option<Box<Timings>>,
    loan: Option<Loan>,
}

impl Engine {
    pub(crate) fn new(mut config: Config) -> Result<Arc<Self>, Error> {
        config.check()?;
        sys::check_headroom()?;
        sys::watch_forks();
        if config.expects_forks {
            // The first call takes milliseconds in a process that already has threads.
            asymmetric::available();
        }
        let control = Control {
            state: State::Running,
            broken: false,
            has_loan: false,
            accepted: 0,
            outlet_bound: 0,
            inbox: Inbox::default(),
            limits: config.limits,
            crew: Crew::default(),
            ranked: Ranked::default(),
            rejection: config.rejection,
            has_expiring_tasks: false,
            outsiders: 0,
            tally: Tally::default(),
            rejected: 0,
            ran_on_caller: 0,
            shortcut: ShortcutState::default(),
            timers: Timers::default(),
            deques: Deques::default(),
            waiters: Waiters::default(),
            blocked_submitters: WaitList::default(),
            offers: 0,
            rule_changes: 0,
            room_watchers: WaitList::default(),
            key_watchers: WaitList::default(),
            idle_watchers: WaitList::default(),
            stop_watchers: WaitList::default(),
            exit_watchers: WaitList::default(),
            terminated_hook: config.hooks.terminated.take(),
        };
        // A factory's threads are the embedder's to set up.
        let inherit = config.hooks.thread_factory.is_none();
        Ok(Arc::new_cyclic(|this| Self {
            control: Mutex::new(control).into(),
            dispatch: Mutex::new(Dispatch {
                timings: config.timing.then(Box::default),
                ..Dispatch::default()
            })
            .into(),
            outlet_balance: CachePadded::default(),
            searchers: CachePadded::default(),
            spinners: CachePadded::default(),
            shortcut: CachePadded::default(),
            stopping: AtomicBool::new(false),
            generation: sys::generation(),
            alarm: config.hooks.stuck.take().map(Alarm::new),
            hooks: config.hooks,
            name: config.name.unwrap_or_else(default_name),
            timing: config.timing,
            serial: config.serial,
            break_on_start_failure: config.break_on_start_failure,
            timer_rules: config.timers,
            thread_settings: ThreadSettings::new(&config.threads, inherit),
            thread_options: config.threads,
            cpus: sys::cpu_count(),
            epoch: Instant::now(),
            this: this.clone(),
        }))
    }

    /// Fails in a forked child, where the locks may be held by threads that no longer exist.
    #[inline]
    pub(crate) fn check_process(&self) -> Result<(), Error> {
        (self.generation == sys::generation()).ok_or(Error::WrongProcess)
    }

    /// What cells store to name their pool.
    #[inline]
    pub(crate) fn id(&self) -> *const () {
        self.this.as_ptr().cast()
    }

    pub(crate) fn share(&self) -> Arc<Self> {
        self.this.upgrade().expect("whoever calls the engine keeps it alive")
    }

    #[inline(never)]
    fn lock(&self) -> Locked<'_> {
        Locked::new(self, self.control.lock_promptly())
    }
}

fn default_name() -> String {
    static UNNAMED_POOLS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    format!("pool-{}", UNNAMED_POOLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed) + 1)
}

impl Control {
    /// An upper bound on the tasks that wait, which needs no look at what the workers are doing.
    #[inline(always)]
    fn waiting_at_most(&self) -> usize {
        self.inbox.len().wrapping_add(self.outlet_bound)
    }

    /// Why the pool takes no new work, if it does not.
    #[inline]
    fn check_open(&self) -> Result<(), Error> {
        match (self.state, self.broken) {
            (State::Running, false) => Ok(()),
            (_, true) => Err(Error::Broken),
            _ => Err(Error::ShutDown),
        }
    }
}
