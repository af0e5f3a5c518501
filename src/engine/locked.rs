//! Both locks, and the one place that restores the pool's invariants after any change.

use std::task::Waker;

use super::{Control, Dispatch, Engine};
use crate::State;
use crate::sync::MutexGuard;
use crate::task::Sealed;

/// The fields drop in this order, so `after` runs with both locks released.
pub(super) struct Locked<'a> {
    pub(super) dispatch: MutexGuard<'a, Dispatch>,
    pub(super) control: MutexGuard<'a, Control>,
    pub(super) engine: &'a Engine,
    pub(super) after: Afterwards<'a>,
}

impl<'a> Locked<'a> {
    #[inline]
    pub(super) fn new(engine: &'a Engine, mut control: MutexGuard<'a, Control>) -> Self {
        let after = Afterwards {
            engine,
            settle: None,
            first_waker: None,
            more_wakers: Vec::new(),
            may_start_threads: true,
            threads_to_start: 0,
            terminate: false,
        };
        let mut dispatch = engine.dispatch.lock();
        engine.close_shortcut(&mut control);
        if control.has_loan {
            control.recall_loan(&mut dispatch);
        }
        Self { dispatch, control, engine, after }
    }

    pub(super) fn free_workers(&self) -> usize {
        self.engine.free_workers(&self.control)
    }

    pub(super) fn has_nothing_waiting(&self) -> bool {
        let behind_keys = &self.control.ranked.behind_keys;
        self.runnable() + behind_keys.tasks + behind_keys.timers == 0
    }

    /// Whether every accepted task has ended, timers that are not due aside. Some futures may
    /// still be settling.
    pub(super) fn is_idle(&self) -> bool {
        self.has_nothing_waiting()
            && !self.control.timers.is_held_up()
            && self.control.outsiders == 0
            && self.free_workers() == self.control.crew.workers
    }

    /// Whether a shut-down pool has nothing more for free workers to do.
    pub(super) fn is_drained(&self) -> bool {
        self.control.state != State::Running
            && self.has_nothing_waiting()
            && self.control.timers.pending.is_empty()
            // A task that forks would only have them started again.
            && (self.control.deques.is_empty() || self.is_idle())
    }

    fn rebalance(&mut self) {
        self.publish_length();
        self.rescue_stalled_workers();
        self.start_missing_workers();
        self.keep_a_searcher();
        self.tell_sleepers_of_changes();
        self.offer_room();
        if !self.control.idle_watchers.is_empty() && self.is_idle() {
            self.after.wake_all(self.control.idle_watchers.take_all());
        }
        self.begin_tidying();
        self.open_shortcut_if_wanted();

        let control = &*self.control;
        self.dispatch.needs_attention = !control.timers.due.is_empty()
            || control.shortcut.is_open
            || control.is_over_max()
            || control.has_needless_spare()
            || (!control.blocked_submitters.is_empty() && control.offers == 0)
            || control.ranked.has_urgent()
            || !control.room_watchers.is_empty()
            || !control.key_watchers.is_empty();
        self.dispatch.room_matters =
            control.limits.hands_off() || control.limits.capacity != crate::UNBOUNDED;
        self.dispatch.wants_report = self.dispatch.needs_attention
            || !control.idle_watchers.is_empty()
            || control.state != State::Running;
        self.engine.searchers.set_hint(self.runnable() > 0 || self.is_drained());
    }

    /// One worker for each runnable task that has none, up to core, and never none at all.
    fn start_missing_workers(&mut self) {
        let missing = self.control.core_target().max(1).saturating_sub(self.control.crew.workers);
        for _ in 0..missing.min(self.runnable().saturating_sub(self.free_workers())) {
            self.start_worker();
        }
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
    /// The future of a worker's last task, and whether the worker now counts as settling.
    pub(super) settle: Option<(Sealed, bool)>,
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
            Some(_) => {
                crate::sys::insist(|| self.more_wakers.try_reserve(1).is_ok());
                self.more_wakers.push(waker);
            }
        }
    }

    pub(super) fn wake_all(&mut self, wakers: impl IntoIterator<Item = Waker>) {
        wakers.into_iter().for_each(|waker| self.wake(waker));
    }
}

impl Drop for Afterwards<'_> {
    fn drop(&mut self) {
        if let Some((sealed, is_searcher)) = self.settle.take() {
            self.engine.settle_after_task(sealed, is_searcher);
        }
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

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;
    use crate::Config;
    use crate::engine::rig::{Rig, fill};

    type Change = fn(&mut Control);

    fn waker() -> Waker {
        Waker::noop().clone()
    }

    #[test]
    fn workers_leave_their_fast_path_for_each_thing_that_needs_it_and_for_nothing_else() {
        let cases: [(Change, bool, bool); 7] = [
            (|_| (), false, false),
            (|control| control.limits.max = 1, true, true),
            (|control| control.blocked_submitters.add(waker()), true, true),
            (|control| control.room_watchers.add(waker()), true, true),
            (|control| control.key_watchers.add(waker()), true, true),
            (|control| control.idle_watchers.add(waker()), false, true),
            (|control| control.state = State::Shutdown, false, true),
        ];
        for (case, (change, needs_attention, wants_report)) in cases.into_iter().enumerate() {
            let rig = Rig::new(Config::new(2, 2, 0));
            change(&mut rig.lock().control);
            let dispatch = rig.dispatch.lock();
            let flags = (dispatch.needs_attention, dispatch.wants_report);
            assert_eq!(flags, (needs_attention, wants_report), "case {case}");
        }
    }

    #[test]
    fn the_hint_says_whether_a_searcher_has_work_or_should_leave() {
        let rig = Rig::new(Config::fixed(1));
        let hint = || (drop(rig.lock()), rig.searchers.hint()).1;
        fill(&rig.pool, 1);
        assert!(hint());
        rig.take();
        assert!(!hint());
        rig.pool.shutdown().unwrap();
        assert!(hint());
    }
}
