//! The sleep and wake protocol.
//!
//! A free worker is a *searcher* if it is awake or has been told to wake. It looks at the queue
//! under both locks before it does anything else. A *sleeper* is on the stack `Crew::sleepers`.
//!
//! # Invariant
//!
//! Whenever the control lock is free: **if work is waiting and a worker sleeps, there is a
//! searcher.**
//!
//! Three things could break it, and each happens under that lock and restores it before unlocking:
//!
//! 1. *Work arrives.* The submitter turns the newest sleeper into a searcher if there is none
//!    ([`Engine::call_searcher`]).
//! 2. *A searcher stops searching*, to run a task or to leave. If work is left and it was the last
//!    one, it wakes a successor before it runs anything ([`Locked::keep_a_searcher`]). This is the
//!    step that, left out, strands the second of two tasks that wait for each other.
//! 3. *A searcher falls asleep.* That is a case of step 2: if work is left and it was the last one,
//!    it is itself the newest sleeper, and so is woken before it parks.
//!
//! Two things happen without the lock, and cannot break it: a busy worker takes a task, which
//! leaves less work, and a busy worker becomes a searcher. A submitter that misses the latter only
//! wakes one worker too many.
//!
//! A searcher runs no task, hook or callback and spins for a bounded time, so it soon takes work.
//! By step 2 and induction, waiting work keeps waking sleepers until one of the two runs out. And
//! while a searcher exists nobody is woken, which is what makes a flood of tasks cheap.
//!
//! # Forks
//!
//! A fork arrives without the lock, so it has a handshake instead. Whoever leaves sleepers but no
//! searcher marks every deque as wanted, fences, and looks at them all. The forker pushes, fences,
//! and looks at the mark. With `SeqCst` fences at least one sees the other, and a forker that sees
//! the mark takes the lock, which restores the invariant.
//!
//! # Time-outs
//!
//! Waking takes the sleeper off the stack under the lock. One whose keep-alive ends takes the lock
//! too: if it is no longer on the stack it has been counted as a searcher, and acts as one. Either
//! way it retires only as a searcher that found no work.
//!
//! The hint that spinning searchers poll is no part of this argument: it only ends a spin early.

use std::task::Waker;

use super::{Control, Engine, Locked};
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const SEARCHING: u64 = 1;
/// A searcher that has yet to settle the future of its last task.
const SETTLING: u64 = 1 << 32;

#[derive(Default)]
pub(super) struct Searchers {
    counts: AtomicU64,
    /// Not loom's type: nothing depends on it, so there is nothing to explore.
    hint: std::sync::atomic::AtomicBool,
}

impl Searchers {
    #[inline]
    pub(super) fn count(&self) -> usize {
        (self.counts.load(Acquire) % SETTLING) as usize
    }

    /// Needs the dispatch or the control lock, so that a [`Locked`] sees a count that holds still.
    #[inline]
    pub(super) fn add(&self, settling: bool) {
        self.counts.fetch_add(SEARCHING + SETTLING * u64::from(settling), Release);
    }

    #[inline]
    pub(super) fn settled(&self) {
        self.counts.fetch_sub(SETTLING, Release);
    }

    pub(super) fn all_settled(&self) -> bool {
        self.counts.load(Acquire) < SETTLING
    }

    /// Whether a searcher would probably find something to do.
    #[inline]
    pub(super) fn hint(&self) -> bool {
        self.hint.load(Relaxed)
    }

    #[inline]
    pub(super) fn set_hint(&self, hint: bool) {
        if self.hint() != hint {
            self.hint.store(hint, Relaxed);
        }
    }
}

impl Engine {
    #[inline]
    pub(super) fn free_workers(&self, control: &Control) -> usize {
        self.searchers.count() + control.crew.sleepers.len() + control.crew.starting
    }

    /// Turns the newest sleeper into a searcher, unless there is one. The caller must wake it.
    #[inline(always)]
    pub(super) fn call_searcher(&self, control: &mut Control) -> Option<Waker> {
        if control.crew.sleepers.is_empty() || self.searchers.count() > 0 {
            return None;
        }
        self.searchers.add(false);
        control.crew.sleepers.take_newest()
    }
}

impl Locked<'_> {
    /// This searcher becomes busy, falls asleep or leaves.
    pub(super) fn stop_searching(&mut self) {
        self.engine.searchers.counts.fetch_sub(SEARCHING, Relaxed);
    }

    pub(super) fn keep_a_searcher(&mut self) {
        let control = &*self.control;
        if control.waiters.want_forks() {
            control.deques.watch();
        }
        if self.engine.searchers.count() > 0 {
            return;
        }
        if !control.crew.sleepers.is_empty() {
            if self.runnable() > 0 || control.deques.watch() {
                self.after.wake_all(self.engine.call_searcher(&mut self.control));
            }
        } else if !control.deques.is_empty()
            && control.crew.starting == 0
            && control.crew.workers < control.fork_target(self.engine.cpus)
            && control.deques.watch()
        {
            self.start_worker();
        }
    }

    /// Wakes the sleepers if they should now leave, or start counting their keep-alive.
    pub(super) fn tell_sleepers_of_changes(&mut self) {
        let timed = self.control.idle_workers_may_retire();
        let newly_timed = timed && !self.control.crew.sleep_is_timed;
        self.control.crew.sleep_is_timed = timed;
        let drained = self.is_drained();
        if newly_timed || drained || self.control.is_over_max() {
            self.wake_sleepers();
        }
        let Control { crew, limits, .. } = &mut *self.control;
        while !crew.bench.is_empty() && (drained || crew.workers + crew.bench.len() > limits.max) {
            self.after.wake_all(crew.bench.take_oldest());
        }
    }

    pub(super) fn wake_sleepers(&mut self) {
        for sleeper in self.control.crew.sleepers.take_all() {
            self.engine.searchers.add(false);
            self.after.wake(sleeper);
        }
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use crate::Config;
    use crate::engine::rig::{Rig, fill};

    #[test]
    fn a_flood_wakes_one_sleeper() {
        let rig = Rig::new(Config::fixed(3));
        (0..3).for_each(|_| rig.add_sleeper());
        fill(&rig.pool, 10);
        assert_eq!((rig.sleepers(), rig.searchers.count()), (2, 1));
    }

    #[test]
    fn a_fork_gets_a_new_worker_only_if_none_is_coming_and_the_pool_is_short_of_them() {
        type Setting = fn(&Rig);
        let cases: [(bool, Setting, usize); 5] = [
            (true, |_| (), 2),
            (false, |_| (), 1),
            (true, |rig| rig.searchers.add(false), 1),
            (true, |rig| rig.control.lock().crew.starting = 1, 1),
            (true, |rig| rig.control.lock().limits.core = 1, 1),
        ];
        for (case, (forks, set_up, workers)) in cases.into_iter().enumerate() {
            let rig = Rig::new(Config::fixed(1));
            rig.pool.resize(2, 2).unwrap();
            set_up(&rig);
            rig.enter_task(None, |frame| {
                frame.deque();
                forks.then(|| rig.pool.fork(|| ()).unwrap());
                drop(rig.lock());
                assert_eq!(rig.control.lock().crew.workers, workers, "case {case}");
            });
        }
    }
}
