//! Both locks, and the one place that restores the pool's invariants after any change.

use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::admission::Route;
use super::{Control, Dispatch, Engine};
use crate::State;
use crate::queue::Queue;
use crate::sync::MutexGuard;

/// The fields drop in this order, so `after` runs with both locks released.
pub(super) struct Locked<'a> {
    pub(super) dispatch: MutexGuard<'a, Dispatch>,
    pub(super) control: MutexGuard<'a, Control>,
    pub(super) engine: &'a Engine,
    pub(super) after: Afterwards<'a>,
}

impl<'a> Locked<'a> {
    pub(super) fn new(engine: &'a Engine, control: MutexGuard<'a, Control>) -> Self {
        let after = Afterwards {
            engine,
            first_waker: None,
            more_wakers: Vec::new(),
            may_start_threads: true,
            threads_to_start: 0,
            terminate: false,
        };
        Self { dispatch: engine.dispatch.lock(), control, engine, after }
    }

    pub(super) fn queue(&mut self) -> Queue<'_> {
        Queue(&mut self.control.inbox, &mut self.dispatch.outlet)
    }

    /// Tasks in the queue, with those that a free worker is about to take.
    pub(super) fn tasks_in_queue(&self) -> usize {
        self.control.inbox.len().wrapping_add(self.dispatch.outlet.balance())
    }

    /// Tasks and timer runs that could start now.
    pub(super) fn runnable(&self) -> usize {
        self.tasks_in_queue() + self.control.timers.due.len()
    }

    pub(super) fn free_workers(&self) -> usize {
        self.engine.free_workers(&self.control)
    }

    /// Whether every accepted task has ended, timers that are not due aside. Some futures may
    /// still be settling.
    pub(super) fn is_idle(&self) -> bool {
        self.runnable() == 0
            && self.control.outsiders == 0
            && self.free_workers() == self.control.crew.workers
    }

    /// Whether a shut-down pool has nothing more for free workers to do.
    pub(super) fn is_drained(&self) -> bool {
        self.control.state != State::Running
            && self.runnable() == 0
            && self.control.timers.pending.is_empty()
            // A task that forks would only have them started again.
            && (self.control.deques.is_empty() || self.is_idle())
    }

    fn rebalance(&mut self) {
        let balance = self.dispatch.outlet.balance();
        self.control.outlet_bound = balance;
        self.engine.outlet_balance.store(balance, Relaxed);

        self.rescue_stalled_workers();
        self.start_missing_workers();
        self.keep_a_searcher();
        self.tell_sleepers_of_changes();
        self.offer_room();
        if !self.control.idle_watchers.is_empty() && self.is_idle() {
            self.after.wake_all(self.control.idle_watchers.take_all());
        }
        self.begin_tidying();

        let control = &*self.control;
        self.dispatch.needs_attention = !control.timers.due.is_empty()
            || control.is_over_max()
            || control.has_needless_spare()
            || (!control.blocked_submitters.is_empty() && control.offers == 0)
            || !control.room_watchers.is_empty();
        self.dispatch.wants_report = self.dispatch.needs_attention
            || !control.idle_watchers.is_empty()
            || control.state != State::Running;
        self.engine.searchers.set_hint(self.runnable() > 0 || self.is_drained());
    }

    /// One worker for each runnable task that has none, up to core, and never none at all.
    fn start_missing_workers(&mut self) {
        let missing = self.control.core_target().max(1).saturating_sub(self.control.crew.workers);
        if missing > 0 {
            for _ in 0..missing.min(self.runnable().saturating_sub(self.free_workers())) {
                self.start_worker();
            }
        }
    }

    /// Wakes one blocked submitter at a time. It passes the offer on if room is left.
    fn offer_room(&mut self) {
        let control = &mut *self.control;
        let has_takers = !control.blocked_submitters.is_empty() && control.offers == 0;
        if (has_takers || !control.room_watchers.is_empty())
            && self.engine.route(control) != Route::Full
        {
            self.after.wake_all(control.room_watchers.take_all());
            if has_takers {
                control.offers += 1;
                self.after.wake_all(control.blocked_submitters.take_oldest());
            }
        }
    }

    /// Makes every blocked submitter try again, since the rules have changed.
    pub(super) fn release_blocked_submitters(&mut self) {
        self.control.offers += self.control.blocked_submitters.len();
        self.after.wake_all(self.control.blocked_submitters.take_all());
    }

    fn begin_tidying(&mut self) {
        if matches!(self.control.state, State::Shutdown | State::Stop)
            && self.control.crew.present == 0
            && self.control.outsiders == 0
            && self.is_drained()
        {
            self.control.state = State::Tidying;
            self.after.wake_all(self.control.timers.clock.take());
            self.after.terminate = true;
        }
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.rebalance();
    }
}

/// What must wait until the locks are released, because it is slow or runs user code.
pub(super) struct Afterwards<'a> {
    engine: &'a Engine,
    first_waker: Option<Waker>,
    more_wakers: Vec<Waker>,
    /// False just after the system refused a thread, so that the pool does not ask in a loop.
    pub(super) may_start_threads: bool,
    pub(super) threads_to_start: usize,
    terminate: bool,
}

impl Afterwards<'_> {
    pub(super) fn wake(&mut self, waker: Waker) {
        match self.first_waker {
            None => self.first_waker = Some(waker),
            Some(_) => self.more_wakers.push(waker),
        }
    }

    pub(super) fn wake_all(&mut self, wakers: impl IntoIterator<Item = Waker>) {
        wakers.into_iter().for_each(|waker| self.wake(waker));
    }
}

impl Drop for Afterwards<'_> {
    fn drop(&mut self) {
        if let Some(first) = self.first_waker.take() {
            for waker in [first].into_iter().chain(self.more_wakers.drain(..)) {
                self.engine.hooks.error_handler.guard(|| waker.wake());
            }
        }
        for _ in 0..self.threads_to_start {
            // A refusal leaves the work to the other workers, or fails it if there are none.
            let _ = self.engine.spawn_worker(None);
        }
        if self.terminate {
            self.engine.terminate();
        }
    }
}
