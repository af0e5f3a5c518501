//! Where a new task goes. `rejection.rs` takes over when the pool is full.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Control, Engine, Locked};
use crate::effort::note;
use crate::queue::CHUNK;
use crate::sync::{Deadline, MutexGuard, unlock_fairly};
use crate::task::{CellRef, Task};
use crate::{Error, Growth, Policy, Refused, State, host};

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

/// What a task needs that the queue itself can keep, so that the task can do without a tag.
#[derive(Clone, Copy)]
pub(crate) enum QueueNeed {
    Level(i32),
    /// When it was submitted.
    Stamp,
}

struct BeforeQueueing {
    should_yield: bool,
    had_urgent: bool,
}

impl BeforeQueueing {
    #[inline(always)]
    fn note(control: &Control) -> Self {
        let ranked = control.ranked_tasks();
        let is_between_chunks = match ranked {
            0 => !control.inbox.has_space(),
            _ => control.accepted.is_multiple_of(CHUNK as u64),
        };
        Self {
            should_yield: is_between_chunks
                && control.inbox.calls_for_yield(ranked)
                && !host::has_global_lock(),
            had_urgent: control.ranked.has_urgent(),
        }
    }
}

pub(super) type Admitted = Result<(), Refused<Task>>;

impl Control {
    /// Why the pool does not take this task whatever its room, if it does not.
    pub(super) fn check_open_to(&self, cell: Option<&CellRef>) -> Result<(), Error> {
        self.check_open()?;
        // Its group was cancelled on its way here, when there was nothing to withdraw yet.
        let is_late = |cell: &CellRef| {
            cell.tag().is_some_and(|tag| tag.group.is_some()) && cell.stop_requested()
        };
        if cell.is_some_and(is_late) { Err(Error::GroupCancelled) } else { Ok(()) }
    }

    pub(super) fn is_behind_key(&self, cell: Option<&CellRef>) -> bool {
        cell.and_then(|cell| cell.tag()?.wanted_key()).is_some_and(|key| self.ranked.is_held(key))
    }
}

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

    /// The same for a task that may have options. One whose key is held can only queue.
    #[inline(always)]
    pub(super) fn route_for(&self, control: &mut Control, cell: Option<&CellRef>) -> Route {
        if control.check_open_to(cell).is_err() {
            return Route::Closed;
        }
        let route = self.route_while_open(control);
        let has_plenty_of_room = control.waiting_at_most() < control.limits.capacity;
        if (route == Route::Queue && has_plenty_of_room) || !control.is_behind_key(cell) {
            route
        } else if self.has_slot(control) {
            Route::Queue
        } else {
            Route::Full
        }
    }

    /// Whether one more runnable task would leave at most `capacity` of them queued.
    ///
    /// Without the dispatch lock, tasks can only leave and workers only become free. So if this
    /// finds no room, there was none when it read the queue's length.
    #[inline(always)]
    fn has_room(&self, control: &mut Control, capacity: usize) -> bool {
        control.waiting_at_most() < capacity || {
            let (runnable, behind_keys) = self.count_waiting(control);
            runnable
                < capacity
                    .saturating_sub(behind_keys)
                    .saturating_add(self.workers_for_queue(control))
        }
    }

    /// Whether there is room for a task that no free worker could take.
    pub(super) fn has_slot(&self, control: &mut Control) -> bool {
        control.waiting_at_most() < control.limits.capacity
            || self.queued(control) < control.limits.capacity
    }

    pub(super) fn queued(&self, control: &mut Control) -> usize {
        let (runnable, behind_keys) = self.count_waiting(control);
        runnable.saturating_sub(self.workers_for_queue(control)) + behind_keys
    }

    /// The tasks that wait for a worker, and those that wait for a key.
    #[inline]
    fn count_waiting(&self, control: &mut Control) -> (usize, usize) {
        control.outlet_bound =
            self.outlet_balance.load(Relaxed).wrapping_add(control.ranked_tasks());
        let behind_keys = control.ranked.behind_keys.tasks;
        (control.waiting_at_most() - behind_keys, behind_keys)
    }

    /// How many runnable tasks do not count as queued, since a free worker awaits each.
    #[inline]
    pub(super) fn workers_for_queue(&self, control: &Control) -> usize {
        if !control.limits.hands_off() {
            return 0;
        }
        let leaving = control.crew.workers.saturating_sub(control.limits.max);
        self.free_workers(control).saturating_sub(leaving + control.runnable_timers())
    }

    /// Admits a task that has no tag.
    #[inline(always)]
    pub(crate) fn submit(&self, task: Task, terms: &Submission) -> Admitted {
        if let Err(error) = self.check_process() {
            return Err(Refused { error, task });
        }
        if self.shortcut.seems_open() {
            return self.submit_by_shortcut(task, terms);
        }
        self.submit_under_lock(task, terms)
    }

    #[inline(never)]
    fn submit_by_shortcut(&self, mut task: Task, terms: &Submission) -> Admitted {
        if let (Task::Bare(task), None, false) = (&mut task, terms.policy, terms.never_wait)
            && self.take_shortcut(task)
        {
            return Ok(());
        }
        self.submit_under_lock(task, terms)
    }

    #[inline(always)]
    fn submit_under_lock(&self, task: Task, terms: &Submission) -> Admitted {
        let mut control = self.control.lock();
        let route = self.route(&mut control);
        if route != Route::Queue || !control.inbox.has_space() || control.has_loan {
            return self.admit(control, route, task, terms);
        }
        control.inbox.push(task);
        control.accepted += 1;
        let is_first = control.inbox.len() == 1;
        self.announce_task(control, is_first);
        Ok(())
    }

    /// Queues a bare task that has a priority or is timed, if that is where it goes. Otherwise it
    /// comes back, to be submitted with a tag.
    pub(crate) fn queue_untagged(&self, task: Task, need: QueueNeed) -> Result<(), Task> {
        if self.check_process().is_err() {
            return Err(task);
        }
        let (now, mut control) = match need {
            QueueNeed::Level(_) => (0, self.control.lock_patiently()),
            QueueNeed::Stamp => (self.now(), self.control.lock()),
        };
        if self.route(&mut control) != Route::Queue {
            return Err(task);
        }
        let before = BeforeQueueing::note(&control);
        match need {
            QueueNeed::Level(priority) if control.ranked.reserve(priority, None) => {
                control.outlet_bound = control.outlet_bound.wrapping_add(1);
                control.ranked.push_to_level(priority, task);
            }
            QueueNeed::Stamp if control.inbox.reserve() && control.inbox.stamp_next(now) => {
                control.inbox.push(task);
            }
            _ => return Err(task),
        }
        control.accepted += 1;
        self.after_queueing(control, before, true);
        Ok(())
    }

    /// Admits a task that has a tag.
    pub(crate) fn submit_tagged(&self, cell: CellRef, terms: &Submission) -> Admitted {
        let task = Task::Cell(cell);
        if let Err(error) = self.check_process() {
            return Err(Refused { error, task });
        }
        let is_ranked = task.tag().is_some_and(|tag| tag.priority != 0 || tag.key.is_some());
        let mut control =
            if is_ranked { self.control.lock_patiently() } else { self.control.lock() };
        if task.tag().is_some_and(|tag| tag.lifetime.is_some()) {
            control.has_expiring_tasks = true;
        }
        match self.route_for(&mut control, task.cell()) {
            Route::Queue => self.enqueue(control, task),
            route => self.admit(control, route, task, terms),
        }
    }

    #[inline(never)]
    pub(super) fn admit<'a>(
        &'a self,
        control: MutexGuard<'a, Control>,
        route: Route,
        task: Task,
        terms: &Submission,
    ) -> Admitted {
        match route {
            Route::Closed => {
                let error = control.check_open_to(task.cell()).expect_err("the pool is closed");
                Err(Refused { error, task })
            }
            Route::NewWorker => self.start_with(control, task),
            Route::Queue => self.enqueue(control, task),
            Route::Full => self.apply_policy(control, task, terms),
        }
    }

    #[inline(always)]
    fn enqueue(&self, mut control: MutexGuard<'_, Control>, task: Task) -> Admitted {
        let before = BeforeQueueing::note(&control);
        if !control.reserve_for(&task) {
            return Err(Refused { error: Error::NoMemory, task });
        }
        control.accepted += 1;
        let is_runnable = control.add_waiting(task);
        self.after_queueing(control, before, is_runnable);
        Ok(())
    }

    #[inline(always)]
    fn after_queueing(
        &self,
        control: MutexGuard<'_, Control>,
        before: BeforeQueueing,
        is_runnable: bool,
    ) {
        if (control.ranked.has_urgent() && !before.had_urgent) || (control.has_loan && is_runnable)
        {
            self.dispatch.lock().needs_attention = true;
        }
        let may_be_first = control.inbox.len() <= 1;
        if is_runnable {
            self.announce_task(control, may_be_first)
        } else {
            drop(control)
        }
        if before.should_yield {
            self.yield_to_workers();
        }
    }

    #[cold]
    fn yield_to_workers(&self) {
        let slow = Deadline::after(Duration::from_millis(1));
        note!(Yield);
        std::thread::yield_now();
        if slow.has_passed() {
            self.control.lock().inbox.note_slow_yield();
        }
    }

    /// Unlocks, and sees to it that a free worker comes for the task that was just queued.
    #[inline(always)]
    fn announce_task(&self, mut control: MutexGuard<'_, Control>, may_be_first: bool) {
        let searcher = self.call_searcher(&mut control);
        unlock_fairly(control);
        // After unlocking, or a spinning searcher would run into the lock.
        if may_be_first {
            self.searchers.set_hint(true);
        }
        if let Some(searcher) = searcher {
            searcher.wake();
        }
    }

    fn start_with(&self, control: MutexGuard<'_, Control>, task: Task) -> Admitted {
        let mut locked = Locked::new(self, control);
        locked.control.accepted += 1;
        locked.control.hold_key(&task);
        let Err(first) = locked.add_worker(Some(task)) else { return Ok(()) };
        drop(locked);
        let Err(Some(task)) = self.spawn_worker(first) else { return Ok(()) };
        self.release_key(task.tag());
        Err(Refused { error: Error::NoThread, task })
    }
}

impl Locked<'_> {
    /// Queues a task whose worker could not be started, if another worker can take it.
    pub(super) fn queue_instead(&mut self, task: Task) -> Result<(), Task> {
        let control = &mut *self.control;
        let capacity = control.limits.capacity;
        if control.state <= State::Shutdown
            && control.crew.workers > 0
            && self.engine.has_room(control, capacity)
            && control.reserve_for(&task)
        {
            control.add_waiting(task);
            return Ok(());
        }
        Err(task)
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests;
