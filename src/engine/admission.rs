//! What happens to a new task.

use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::{Control, Engine, Locked};
use crate::config::Rejection;
use crate::sync::{Deadline, Interrupts, MutexGuard, Parker, Patience, wait_sliced};
use crate::task::{Kind, Task};
use crate::{Error, FOREVER, Growth, Policy, Refused};

/// Pauses between a blocked submitter's attempts, so that it finds room for many tasks at once.
const RETRY_GAP: u32 = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Closed,
    NewWorker,
    Queue,
    Full,
}

/// The terms of one submission.
#[derive(Clone, Copy)]
pub(crate) struct Submission {
    /// Replaces the pool's policy.
    pub(crate) policy: Option<Policy>,
    /// Ends a wait for room, as timed out.
    pub(crate) deadline: Deadline,
    /// Fail as timed out rather than wait for room or run the task.
    pub(crate) never_wait: bool,
}

type Admitted = Result<(), Refused<Task>>;

impl Engine {
    /// The rules of admission. The first that matches wins.
    #[inline(always)]
    pub(super) fn route(&self, control: &mut Control) -> Route {
        if control.check_open().is_ok() { self.route_while_open(control) } else { Route::Closed }
    }

    #[inline(always)]
    pub(super) fn route_while_open(&self, control: &mut Control) -> Route {
        let (workers, max) = (control.crew.workers, control.limits.max);
        let grows_first = match control.limits.growth {
            Growth::QueueFirst => workers < control.core_target() || workers == 0,
            Growth::Eager => workers < max && !self.has_room(control, 0),
        };
        if grows_first {
            Route::NewWorker
        } else if self.has_room(control, control.limits.capacity) {
            Route::Queue
        } else if workers < max {
            Route::NewWorker
        } else {
            Route::Full
        }
    }

    /// Whether one more task would leave at most `capacity` of them queued.
    ///
    /// Without the dispatch lock, tasks can only leave and workers only become free. So if this
    /// finds no room, there was none when it read the queue's length.
    #[inline(always)]
    fn has_room(&self, control: &mut Control, capacity: usize) -> bool {
        if control.inbox.len().wrapping_add(control.outlet_bound) < capacity {
            return true;
        }
        control.outlet_bound = self.outlet_balance.load(Relaxed);
        let in_queue = control.inbox.len().wrapping_add(control.outlet_bound);
        in_queue < capacity.saturating_add(self.workers_for_queue(control))
    }

    /// How many tasks in the queue do not count as queued, since a free worker awaits each.
    pub(super) fn workers_for_queue(&self, control: &Control) -> usize {
        if !control.limits.hands_off() {
            return 0;
        }
        let leaving = control.crew.workers.saturating_sub(control.limits.max);
        self.free_workers(control).saturating_sub(leaving + control.timers.due.len())
    }

    #[inline(always)]
    pub(crate) fn submit(&self, task: Task, terms: &Submission) -> Admitted {
        if let Err(error) = self.check_process() {
            return Err(Refused { error, task });
        }
        let mut control = self.control.lock();
        match self.route(&mut control) {
            Route::Queue => self.enqueue(control, task),
            route => self.submit_slowly(control, route, task, terms),
        }
    }

    #[inline(always)]
    fn enqueue(&self, mut control: MutexGuard<'_, Control>, task: Task) -> Admitted {
        if !control.inbox.reserve() {
            return Err(Refused { error: Error::NoMemory, task });
        }
        control.inbox.push(task);
        control.accepted += 1;
        let is_first = control.inbox.len() == 1;
        let searcher = self.call_searcher(&mut control);
        drop(control);
        // After unlocking, or a spinning searcher would run into the lock.
        if is_first {
            self.searchers.set_hint(true);
        }
        if let Some(searcher) = searcher {
            searcher.wake();
        }
        Ok(())
    }

    #[inline(never)]
    fn submit_slowly<'a>(
        &'a self,
        mut control: MutexGuard<'a, Control>,
        mut route: Route,
        mut task: Task,
        terms: &Submission,
    ) -> Admitted {
        let mut chosen = terms.policy;
        let mut wait: Option<RoomWait<'_>> = None;
        loop {
            // An offer of room is passed on after this attempt, once `control` is released.
            let offer = wait.as_mut().and_then(|wait| wait.offer.take());
            match route {
                Route::Closed => {
                    let error = control.check_open().expect_err("the pool is closed");
                    drop(control);
                    return Err(Refused { error, task });
                }
                Route::Queue => return self.enqueue(control, task),
                Route::NewWorker => return self.start_with(control, task),
                Route::Full => {}
            }
            if let Some(offer) = offer {
                // Before any user code, which would hold up the other submitters.
                drop(control);
                drop(offer);
                control = self.control.lock();
                route = self.route(&mut control);
                continue;
            }
            match chosen.map_or_else(|| control.rejection.clone(), Rejection::Policy) {
                Rejection::Handler(handler) => {
                    let stats = Locked::new(self, control).stats();
                    let mut policy = Policy::Abort;
                    self.call_back(|| policy = handler(task.info(), &stats));
                    chosen = Some(policy);
                }
                Rejection::Policy(policy) => match self.policy_for(&task, policy) {
                    Policy::Abort => return Self::reject(control, task),
                    Policy::CallerRuns | Policy::Block { .. } if terms.never_wait => {
                        return Err(Refused { error: Error::TimedOut, task });
                    }
                    Policy::CallerRuns => return self.run_on_caller(control, task),
                    Policy::Discard => return self.discard(Locked::new(self, control), task),
                    Policy::DiscardOldest => return self.evict(Locked::new(self, control), task),
                    Policy::Block { timeout } => {
                        drop(control);
                        let wait = wait.get_or_insert_with(|| RoomWait::new(self, timeout));
                        match wait.wait(terms.deadline) {
                            Ok(()) => {}
                            Err(Error::Rejected) => chosen = Some(Policy::Abort),
                            Err(error) => return Err(Refused { error, task }),
                        }
                    }
                },
            }
            control = self.control.lock();
            route = self.route(&mut control);
        }
    }

    fn policy_for(&self, task: &Task, policy: Policy) -> Policy {
        match policy {
            // A worker that waited for room might be the one that has to make it.
            Policy::Block { .. } if self.is_own_thread() => Policy::CallerRuns,
            Policy::Abort | Policy::Block { .. } => policy,
            _ if task.kind() == Kind::Entry => {
                self.policy_for(task, Policy::Block { timeout: FOREVER })
            }
            _ => policy,
        }
    }

    fn reject(mut control: MutexGuard<'_, Control>, task: Task) -> Admitted {
        control.rejected += 1;
        Err(Refused { error: Error::Rejected, task })
    }

    fn start_with(&self, control: MutexGuard<'_, Control>, task: Task) -> Admitted {
        let mut locked = Locked::new(self, control);
        locked.control.accepted += 1;
        let Err(first) = locked.add_worker(Some(task)) else { return Ok(()) };
        drop(locked);
        match self.spawn_worker(first) {
            Err(Some(task)) => Err(Refused { error: Error::NoThread, task }),
            _ => Ok(()),
        }
    }

    fn run_on_caller(&self, mut control: MutexGuard<'_, Control>, task: Task) -> Admitted {
        control.accepted += 1;
        control.ran_on_caller += 1;
        control.outsiders += 1;
        drop(control);
        self.run_as_outsider(task);
        Ok(())
    }

    fn discard(&self, mut locked: Locked<'_>, task: Task) -> Admitted {
        locked.control.accepted += 1;
        locked.give_up(task, &Error::Discarded).finish();
        Ok(())
    }

    fn evict(&self, mut locked: Locked<'_>, task: Task) -> Admitted {
        // Workers may have made room before the second lock was taken.
        let is_full = self.route(&mut locked.control) == Route::Full;
        let claimed = self.workers_for_queue(&locked.control);
        if !locked.control.inbox.reserve() {
            return Err(Refused { error: Error::NoMemory, task });
        }
        let oldest = if is_full { locked.queue().evict(claimed) } else { None };
        if is_full && oldest.is_none() {
            return self.discard(locked, task);
        }
        locked.control.accepted += 1;
        locked.control.inbox.push(task);
        if let Some(oldest) = oldest {
            locked.give_up(oldest, &Error::Discarded).finish();
        }
        Ok(())
    }

    /// Wakes `waker` once, as soon as a submission would not find the pool full.
    pub(crate) fn notify_when_room(&self, waker: Waker) {
        self.lock().control.room_watchers.add(waker);
    }
}

impl Locked<'_> {
    /// Queues a task whose worker could not be started, if another worker can take it.
    pub(super) fn queue_instead(&mut self, task: Task) -> Result<(), Task> {
        let control = &mut *self.control;
        let capacity = control.limits.capacity;
        if control.state <= crate::State::Shutdown
            && control.crew.workers > 0
            && self.engine.has_room(control, capacity)
            && control.inbox.reserve()
        {
            control.inbox.push(task);
            return Ok(());
        }
        Err(task)
    }
}

/// A blocked submitter.
struct RoomWait<'a> {
    engine: &'a Engine,
    gives_up: Deadline,
    patience: Patience,
    offer: Option<Offer<'a>>,
}

/// Held by the one blocked submitter that was woken for new room. Dropping it lets the next be
/// woken.
struct Offer<'a>(&'a Engine);

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        self.0.lock().control.offers -= 1;
    }
}

impl<'a> RoomWait<'a> {
    fn new(engine: &'a Engine, timeout: std::time::Duration) -> Self {
        Self { engine, gives_up: Deadline::after(timeout), patience: Patience::new(), offer: None }
    }

    /// Returns when it is worth trying again. The policy's timeout is `Rejected`.
    fn wait(&mut self, deadline: Deadline) -> Result<(), Error> {
        let engine = self.engine;
        let waited = wait_sliced(deadline.min(self.gives_up), Interrupts::Allowed, |slice| {
            let has_room = || engine.route(&mut engine.control.lock()) != Route::Full;
            if self.patience.spin_with_gap(slice, RETRY_GAP, has_room) {
                return Some(());
            }
            let parker = Parker::new();
            let waker = parker.waker();
            engine.lock().control.blocked_submitters.add(waker.clone());
            if parker.park(slice) || !engine.lock().control.blocked_submitters.remove(&waker) {
                self.offer = Some(Offer(engine));
                return Some(());
            }
            None
        });
        match waited {
            Err(Error::TimedOut) if self.gives_up.has_passed() => Err(Error::Rejected),
            waited => waited,
        }
    }
}
