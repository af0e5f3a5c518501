//! How many workers there are, and how many there should be.

use std::collections::VecDeque;

use super::{Control, Locked};
use crate::ThreadHandle;
use crate::sync::WaitList;
use crate::task::Task;

/// A worker is *starting*, *searching*, *asleep* or *busy*. All but busy ones are *free*.
#[derive(Default)]
#[repr(C)]
pub(super) struct Crew {
    pub(super) workers: usize,
    /// Workers inside a declared blocking region.
    pub(super) blocked: usize,
    pub(super) sleepers: WaitList,
    /// Whether sleepers were told that they may retire.
    pub(super) sleep_is_timed: bool,
    /// Workers with no first task that have not begun to search.
    pub(super) starting: usize,
    /// Workers whose thread the system may yet refuse.
    unconfirmed: usize,
    pub(super) largest: usize,
    /// How much of `largest` is owed to unconfirmed workers.
    unconfirmed_growth: usize,
    /// Workers that exist only to stand in for blocked ones.
    spares: usize,
    /// Spares that nobody needs just now. They are not in `workers`, and are reused before any
    /// thread is started.
    pub(super) bench: WaitList,
    /// One for each spare called back from the bench, with its first task if it has one.
    pub(super) recalls: VecDeque<Option<Task>>,
    /// Worker threads that have not got past their stop hook.
    pub(super) present: usize,
    /// Threads of any kind that have not been joined.
    pub(super) unjoined: usize,
    /// Those of them that are exiting, and that nobody is joining.
    pub(super) exiting: Vec<Box<dyn ThreadHandle>>,
    pub(super) last_number: u64,
}

impl Control {
    /// How many workers the pool wants before it queues anything.
    #[inline]
    pub(super) fn core_target(&self) -> usize {
        let (limits, blocked) = (&self.limits, self.crew.blocked);
        if blocked == 0 || limits.hands_off() {
            limits.core
        } else {
            limits.core.max(1).saturating_add(blocked).min(limits.max)
        }
    }

    /// How many workers forks may bring about.
    pub(super) fn fork_target(&self, cpus: usize) -> usize {
        let base = self.limits.core.max(if self.limits.hands_off() { cpus } else { 1 });
        base.saturating_add(self.crew.blocked).min(self.limits.max)
    }

    pub(super) fn idle_workers_may_retire(&self) -> bool {
        self.limits.core_timeout || self.crew.workers > self.limits.core
    }

    pub(super) fn is_over_max(&self) -> bool {
        self.crew.workers > self.limits.max
    }

    pub(super) fn has_needless_spare(&self) -> bool {
        self.crew.spares > self.crew.blocked
    }

    /// Keeps the count of spares true after the workers or the limits have changed.
    pub(super) fn recount_spares(&mut self) {
        let beyond_core = self.crew.workers.saturating_sub(self.limits.core.max(1));
        let possible = if self.limits.hands_off() { 0 } else { beyond_core };
        self.crew.spares = self.crew.spares.min(possible);
    }

    /// The workers that users see.
    pub(super) fn visible_workers(&self) -> usize {
        self.crew.workers + self.crew.bench.len()
    }

    /// Notes whether a worker got its thread. One that did not was never part of the largest size.
    pub(super) fn confirm_worker(&mut self, has_thread: bool) {
        let crew = &mut self.crew;
        crew.unconfirmed -= 1;
        if !has_thread && crew.unconfirmed_growth > 0 {
            crew.largest -= 1;
            crew.unconfirmed_growth -= 1;
        }
        crew.unconfirmed_growth = crew.unconfirmed_growth.min(crew.unconfirmed);
    }

    pub(super) fn remove_worker(&mut self) {
        self.crew.workers -= 1;
        self.crew.spares -= usize::from(self.has_needless_spare());
        self.recount_spares();
    }
}

impl Locked<'_> {
    /// Counts one more worker. If no spare can be recalled for it, its first task comes back and
    /// the caller must have a thread started.
    pub(super) fn add_worker(&mut self, first: Option<Task>) -> Result<(), Option<Task>> {
        let control = &mut *self.control;
        let is_spare =
            (control.limits.core.max(1)..control.core_target()).contains(&control.crew.workers);
        let crew = &mut control.crew;
        crew.spares += usize::from(is_spare);
        crew.workers += 1;
        crew.starting += usize::from(first.is_none());
        let Some(spare) = crew.bench.take_newest() else {
            crew.present += 1;
            crew.unjoined += 1;
            crew.unconfirmed += 1;
            if crew.workers > crew.largest {
                crew.largest += 1;
                crew.unconfirmed_growth += 1;
            }
            return Err(first);
        };
        crate::sys::secure_headroom();
        crew.recalls.push_back(first);
        self.after.wake(spare);
        Ok(())
    }

    /// Adds a worker that will look for its own work.
    pub(super) fn start_worker(&mut self) {
        if self.after.may_start_threads && self.add_worker(None).is_err() {
            self.after.threads_to_start += 1;
        }
    }
}
