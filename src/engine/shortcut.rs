//! How submitters run tasks themselves without any lock, while the pool stays full.
//!
//! Under `caller_runs` an overloaded pool does most of its work on its callers, and they would all
//! queue for the control lock twice a task only to be counted. Instead each counts in a slot of
//! its own for as long as the shortcut is *open*.
//!
//! It opens only when the pool is full and running and nobody waits for it to be idle. Whoever
//! takes both locks closes it first, and while it is open a worker needs both for its next task.
//! So a caller that finds it open has found the pool full.
//!
//! A caller marks its slot as in use, and then looks whether the shortcut is open. A reader of the
//! counts closes it, has the kernel fence every thread, and waits for the marks to go. Either the
//! caller sees it closed and leaves its slot alone, or the reader waits for what it writes.

use std::sync::OnceLock;

use super::admission::Route;
use super::{Control, Engine, Locked};
use crate::Policy;
use crate::config::Rejection;
use crate::metrics::Total;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU64};
use crate::sync::{Seat, asymmetric, back_off, thread_cell};
use crate::sys::sanitizer;
use crate::task::Bare;

/// How many tasks must have run on callers before it first opens. The kernel's fence takes
/// milliseconds to set up, which a pool that seldom overflows should not pay.
const WARM_UP: u64 = if cfg!(loom) { 0 } else { 4096 };
/// Further threads take the lock.
const SLOTS: usize = if cfg!(loom) { 2 } else { 64 };

thread_cell! {
    /// The slot that this thread last claimed, in any pool.
    hot SLOT: usize = 0
}

#[derive(Default)]
pub(super) struct Shortcut {
    is_open: AtomicBool,
    slots: OnceLock<Vec<Seat<Slot>>>,
}

#[derive(Default)]
struct Slot {
    in_use: AtomicBool,
    started: AtomicU64,
    completed: AtomicU64,
}

/// The part that the control lock guards.
#[derive(Default)]
pub(super) struct ShortcutState {
    is_wanted: bool,
    pub(super) is_open: bool,
    has_uncollected: bool,
}

impl Shortcut {
    /// A hint, for choosing a path.
    #[inline(always)]
    pub(super) fn seems_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    #[inline(always)]
    fn own_slot(&self) -> Option<&Slot> {
        let slots = self.slots.get()?;
        SLOT.with(|own| slots.get(own.get()).filter(|seat| seat.is_held_by(own)))
            .map(|seat| &**seat)
    }

    /// Adds one to a count of this thread's slot, unless the shortcut has closed.
    #[inline(always)]
    fn count(&self, slot: &Slot, count: &AtomicU64) -> bool {
        slot.in_use.store(true, Relaxed);
        asymmetric::light();
        let is_open = self.is_open.load(Acquire);
        if is_open {
            count.store(count.load(Relaxed) + 1, Relaxed);
        }
        sanitizer::release(slot);
        slot.in_use.store(false, Release);
        is_open
    }

    /// The runs that have started and that have completed since last time. It must be closed.
    fn take_counts(&self) -> (u64, u64) {
        asymmetric::heavy();
        self.slots.get().into_iter().flatten().fold((0, 0), |(started, completed), slot| {
            back_off(|| !slot.in_use.load(Acquire));
            sanitizer::acquire(&**slot);
            (started + slot.started.swap(0, Relaxed), completed + slot.completed.swap(0, Relaxed))
        })
    }

    /// Needs the control lock.
    fn claim_slot(&self) {
        let mut new = Vec::new();
        if self.slots.get().is_none() && new.try_reserve_exact(SLOTS).is_ok() {
            new.resize_with(SLOTS, Seat::default);
            self.slots.get_or_init(|| new);
        }
        if let Some(slots) = self.slots.get() {
            SLOT.with(|own| own.set(Seat::claim(slots, own).unwrap_or(SLOTS)));
        }
    }
}

impl Engine {
    /// Runs the task here if the shortcut is open, and otherwise returns false.
    #[inline(always)]
    pub(super) fn take_shortcut(&self, task: &mut Bare) -> bool {
        let shortcut = &*self.shortcut;
        let Some(slot) = shortcut.own_slot().filter(|slot| shortcut.count(slot, &slot.started))
        else {
            return false;
        };
        let total = self.enter_task(None, |frame| self.run_in_place(frame, task));
        if total != Total::Completed || !shortcut.count(slot, &slot.completed) {
            self.leave_as_outsider(Some(total));
        }
        true
    }

    /// For a thread that is about to run a bare task by way of the lock. Says whether to call
    /// [`open_shortcut`](Self::open_shortcut).
    #[inline]
    pub(super) fn prepare_shortcut(&self, control: &Control) -> bool {
        let is_worth_it = control.ran_on_caller > WARM_UP
            && control.allows_shortcut()
            && !self.hooks.watch_tasks();
        if is_worth_it && self.shortcut.own_slot().is_none() {
            self.shortcut.claim_slot();
        }
        is_worth_it && !control.shortcut.is_open
    }

    /// The first thing that happens under both locks.
    #[inline]
    pub(super) fn close_shortcut(&self, control: &mut Control) {
        if std::mem::take(&mut control.shortcut.is_open) {
            self.shortcut.is_open.store(false, Relaxed);
        }
    }

    pub(super) fn open_shortcut(&self) {
        if asymmetric::available() {
            self.lock().control.shortcut.is_wanted = true;
        }
    }
}

impl Control {
    fn allows_shortcut(&self) -> bool {
        matches!(self.rejection, Rejection::Policy(Policy::CallerRuns))
            && self.idle_watchers.is_empty()
            && !self.has_expiring_tasks
    }
}

impl Locked<'_> {
    /// Comes after everything that could make room.
    #[inline]
    pub(super) fn open_shortcut_if_wanted(&mut self) {
        let control = &mut *self.control;
        if std::mem::take(&mut control.shortcut.is_wanted)
            && control.allows_shortcut()
            && self.engine.route(control) == Route::Full
        {
            (control.shortcut.is_open, control.shortcut.has_uncollected) = (true, true);
            self.engine.shortcut.is_open.store(true, Release);
        }
    }

    /// Brings the totals and the count of outsiders up to date.
    pub(super) fn collect_from_shortcut(&mut self) {
        let control = &mut *self.control;
        if !std::mem::take(&mut control.shortcut.has_uncollected) {
            return;
        }
        let (started, completed) = self.engine.shortcut.take_counts();
        control.accepted += started;
        control.ran_on_caller += started;
        control.tally.add(Total::Completed, completed as usize);
        control.outsiders += started.wrapping_sub(completed).cast_signed() as isize;
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::engine::Submission;
    use crate::engine::rig::{Rig, fill};
    use crate::job::Once;
    use crate::support::allocator::with_budget;
    use crate::sync::{Deadline, Interrupts};
    use crate::task::Task;
    use crate::{Config, FOREVER};

    #[test]
    fn callers_stop_taking_the_lock_once_an_overload_has_lasted() {
        let engine = Engine::new(Config::new(1, 1, 0).rejection(Policy::CallerRuns)).unwrap();
        let execute = |task: Box<dyn FnOnce() + Send>| {
            let terms = Submission { policy: None, deadline: Deadline::NEVER, never_wait: false };
            engine.submit(Task::bare(Once::new(task)).unwrap(), &terms).unwrap();
        };
        let (release, released) = mpsc::channel::<()>();
        execute(Box::new(move || _ = released.recv()));
        (0..2 * WARM_UP).for_each(|_| execute(Box::new(|| ())));
        let by_lock = engine.control.lock().ran_on_caller;
        assert_eq!(by_lock, if asymmetric::available() { WARM_UP + 1 } else { 2 * WARM_UP });
        drop(release);
        engine.shutdown().and(engine.await_termination(FOREVER, Interrupts::Ignored)).unwrap();
    }

    #[test]
    fn nothing_is_prepared_before_the_warm_up_or_opened_twice() {
        let rig = Rig::new(Config::new(1, 1, 0).rejection(Policy::CallerRuns));
        fill(&rig.pool, 1);
        assert!(rig.shortcut.slots.get().is_none() && !rig.shortcut.seems_open());
        let mut control = rig.control.lock();
        control.ran_on_caller += WARM_UP;
        assert!(rig.prepare_shortcut(&control));
        control.shortcut.is_open = true;
        assert!(!rig.prepare_shortcut(&control));
    }

    #[test]
    fn it_opens_only_if_it_is_wanted_and_the_pool_is_still_full_and_runs_on_callers() {
        let cases = [
            (true, Policy::CallerRuns, 0, true),
            (false, Policy::CallerRuns, 0, false),
            (true, Policy::Abort, 0, false),
            (true, Policy::CallerRuns, 1, false),
        ];
        for (is_wanted, policy, capacity, opens) in cases {
            let rig = Rig::new(Config::new(1, 1, capacity).rejection(policy));
            rig.lock().control.shortcut.is_wanted = is_wanted;
            assert_eq!(rig.shortcut.seems_open(), opens, "{is_wanted} {policy:?} {capacity}");
        }
    }

    #[test]
    fn a_caller_does_without_a_slot_if_there_is_no_memory() {
        let shortcut = Shortcut::default();
        with_budget(0, || shortcut.claim_slot());
        assert!(shortcut.own_slot().is_none());
    }
}

#[cfg(test)]
#[cfg(loom)]
mod models {
    use super::*;

    #[test]
    fn a_run_is_counted_by_whoever_closes_the_shortcut_or_else_does_not_start() {
        loom::model(|| {
            let shortcut = loom::sync::Arc::new(Shortcut::default());
            shortcut.is_open.store(true, Relaxed);
            shortcut.claim_slot();
            let shared = shortcut.clone();
            let closer = loom::thread::spawn(move || {
                shared.is_open.store(false, Relaxed);
                shared.take_counts()
            });
            let slot = shortcut.own_slot().unwrap();
            let has_started = shortcut.count(slot, &slot.started);
            assert_eq!(closer.join().unwrap(), (has_started.into(), 0));
        });
    }
}
