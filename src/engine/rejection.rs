//! What happens to a task that finds the pool full.

use std::task::Waker;
use std::time::Duration;

use super::admission::{Admitted, Route, Submission};
use super::{Control, Engine, Locked};
use crate::config::Rejection;
use crate::sync::{Deadline, Interrupts, MutexGuard, Parker, Patience, wait_sliced};
use crate::task::{CellRef, Kind, Task};
use crate::{Error, FOREVER, Policy, Refused};

/// Pauses between a blocked submitter's attempts: about as long as workers take to empty a third of
/// the queue at full speed. Each attempt takes a cache line from them.
fn retry_gap(capacity: usize) -> u32 {
    (capacity / 8).clamp(2, 128) as u32
}

impl Engine {
    /// Whenever this has to unlock, it tries admission again afterwards.
    pub(super) fn apply_policy<'a>(
        &'a self,
        mut control: MutexGuard<'a, Control>,
        mut task: Task,
        terms: &Submission,
    ) -> Admitted {
        let mut chosen = terms.policy;
        let mut wait: Option<RoomWait<'_>> = None;
        let mut may_have_expired = control.has_expiring_tasks;
        loop {
            if let Some(offer) = wait.as_mut().and_then(|wait| wait.offer.take()) {
                // Somebody else took the room. The offer must not wait behind any user code.
                drop(control);
                drop(offer);
            } else if may_have_expired {
                // A key that passes on may bring another to the head of its line.
                may_have_expired = Locked::new(self, control).give_up_expired();
            } else if let (None, Rejection::Handler(handler)) = (chosen, &control.rejection) {
                let handler = handler.clone();
                let stats = Locked::new(self, control).stats();
                let policy = chosen.insert(Policy::Abort);
                let info = task.info();
                self.call_back(move || *policy = handler(info, &stats));
            } else {
                match self.policy_for(&control, &task, chosen) {
                    Policy::Abort => return Self::reject(control, task),
                    Policy::CallerRuns | Policy::Block { .. } if terms.never_wait => {
                        return Err(Refused { error: Error::TimedOut, task });
                    }
                    Policy::CallerRuns => return self.run_on_caller(control, task),
                    Policy::Discard => return Locked::new(self, control).discard(task),
                    Policy::DiscardOldest => {
                        return Locked::new(self, control).replace_oldest(task);
                    }
                    Policy::Block { timeout } => {
                        may_have_expired = control.has_expiring_tasks;
                        let gap = retry_gap(control.limits.capacity);
                        let rule_changes = control.rule_changes;
                        drop(control);
                        let wait = wait.get_or_insert_with(|| RoomWait::new(self, timeout));
                        match wait.wait(task.cell(), gap, rule_changes, terms.deadline) {
                            Ok(()) => {}
                            Err(Error::Rejected) => chosen = Some(Policy::Abort),
                            Err(error) => return Err(Refused { error, task }),
                        }
                    }
                }
            }
            control = self.control.lock();
            match self.route_for(&mut control, task.cell()) {
                Route::Full => {}
                route => return self.admit(control, route, task, terms),
            }
        }
    }

    /// The policy, adjusted to what this task and this thread allow.
    #[inline]
    fn policy_for(&self, control: &Control, task: &Task, chosen: Option<Policy>) -> Policy {
        let mut policy = match (chosen, &control.rejection) {
            (Some(policy), _) | (None, &Rejection::Policy(policy)) => policy,
            (None, Rejection::Handler(_)) => unreachable!("the handler has been asked"),
        };
        if task.kind() == Kind::Entry && !matches!(policy, Policy::Abort | Policy::Block { .. }) {
            policy = Policy::Block { timeout: FOREVER };
        }
        // A worker that waited for room might be the one that has to make it.
        if matches!(policy, Policy::Block { .. }) && self.is_own_thread() {
            policy = Policy::CallerRuns;
        }
        if policy == Policy::CallerRuns && control.is_behind_key(task.cell()) {
            policy = Policy::Abort;
        }
        policy
    }

    fn reject(mut control: MutexGuard<'_, Control>, task: Task) -> Admitted {
        control.rejected += 1;
        Err(Refused { error: Error::Rejected, task })
    }

    fn run_on_caller(&self, mut control: MutexGuard<'_, Control>, task: Task) -> Admitted {
        control.accepted += 1;
        control.ran_on_caller += 1;
        control.outsiders += 1;
        control.hold_key(&task);
        let calls_for_shortcut = task.cell().is_none() && self.prepare_shortcut(&control);
        drop(control);
        if calls_for_shortcut {
            self.open_shortcut();
        }
        self.run_as_outsider(task);
        Ok(())
    }

    /// Wakes `waker` once, as soon as a submission would not find the pool full.
    pub(crate) fn notify_when_room(&self, key: Option<&crate::Key>, waker: Waker) {
        let control = &mut self.lock().control;
        match key.is_some_and(|key| control.ranked.is_held(key)) {
            true => control.key_watchers.add(waker),
            false => control.room_watchers.add(waker),
        }
    }
}

impl Locked<'_> {
    fn discard(mut self, task: Task) -> Admitted {
        self.control.accepted += 1;
        self.give_up(task, &Error::Discarded).finish();
        Ok(())
    }

    fn replace_oldest(mut self, task: Task) -> Admitted {
        if !self.control.reserve_for(&task) {
            return Err(Refused { error: Error::NoMemory, task });
        }
        // Workers may have made room before the second lock was taken.
        let is_full = self.engine.route_for(&mut self.control, task.cell()) == Route::Full;
        let priority = task.tag().map_or(0, |tag| tag.priority);
        let oldest = if is_full { self.evict(priority) } else { None };
        if is_full && oldest.is_none() {
            return self.discard(task);
        }
        self.control.accepted += 1;
        self.control.add_waiting(task);
        if let Some(oldest) = oldest {
            self.give_up(oldest, &Error::Discarded).finish();
        }
        Ok(())
    }

    /// Says whether there were any.
    fn give_up_expired(mut self) -> bool {
        let expired = self.take_expired();
        let count = expired.len();
        if count > 0 {
            self.give_up_all(expired, count, &Error::Expired).finish();
        }
        count > 0
    }

    /// Wakes one blocked submitter at a time. It passes the offer on if room is left.
    #[inline]
    pub(super) fn offer_room(&mut self) {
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
        if !control.key_watchers.is_empty()
            && (control.check_open().is_err() || self.engine.has_slot(control))
        {
            self.after.wake_all(control.key_watchers.take_all());
        }
    }

    /// Makes every blocked submitter try again, since the rules have changed.
    pub(super) fn release_blocked_submitters(&mut self) {
        self.control.rule_changes += 1;
        self.control.offers += self.control.blocked_submitters.len();
        self.after.wake_all(self.control.blocked_submitters.take_all());
        self.after.wake_all(self.control.key_watchers.take_all());
    }
}

/// A blocked submitter.
struct RoomWait<'a> {
    engine: &'a Engine,
    gives_up: Deadline,
    patience: Patience,
    offer: Option<Offer<'a>>,
}

/// Held by the one blocked submitter that was woken for new room, until it has tried to take it.
struct Offer<'a>(&'a Engine);

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        self.0.lock().control.offers -= 1;
    }
}

impl<'a> RoomWait<'a> {
    fn new(engine: &'a Engine, timeout: Duration) -> Self {
        Self { engine, gives_up: Deadline::after(timeout), patience: Patience::new(), offer: None }
    }

    /// Returns when it is worth trying again. The policy's timeout is `Rejected`.
    /// `rule_changes` is [`Control::rule_changes`] when it was told to wait.
    fn wait(
        &mut self,
        cell: Option<&CellRef>,
        gap: u32,
        rule_changes: u64,
        deadline: Deadline,
    ) -> Result<(), Error> {
        let engine = self.engine;
        let has_room = || engine.route_for(&mut engine.control.lock(), cell) != Route::Full;
        let waited = wait_sliced(deadline.min(self.gives_up), Interrupts::Allowed, |slice| {
            (self.patience.spin_with_gap(slice, gap, has_room)
                || self.sleep(cell, rule_changes, slice))
            .then_some(())
        });
        match waited {
            Err(Error::TimedOut) if self.gives_up.has_passed() => Err(Error::Rejected),
            waited => waited,
        }
    }

    /// False if the deadline passed.
    fn sleep(&mut self, cell: Option<&CellRef>, rule_changes: u64, deadline: Deadline) -> bool {
        let Some(parker) = Parker::for_wait(deadline) else { return !deadline.has_passed() };
        let mut locked = self.engine.lock();
        if self.engine.route_for(&mut locked.control, cell) != Route::Full {
            return true;
        }
        if locked.control.rule_changes != rule_changes {
            return true;
        }
        // A free worker is no use to a task whose key is held, so it must not get the one offer.
        let is_behind_key = locked.control.is_behind_key(cell);
        let list: fn(&mut Control) -> &mut _ = match is_behind_key {
            true => |control| &mut control.key_watchers,
            false => |control| &mut control.blocked_submitters,
        };
        list(&mut locked.control).add(parker.waker());
        drop(locked);
        let woken =
            parker.park(deadline) || !list(&mut self.engine.lock().control).remove(&parker.waker());
        self.offer = (woken && !is_behind_key).then(|| Offer(self.engine));
        woken
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;
    use crate::Config;
    use crate::effort::{Step, pauses, steps_with};
    use crate::engine::rig::{Rig, fill};

    #[test]
    fn a_blocked_submitter_looks_less_often_at_a_longer_queue() {
        assert_eq!([0, 100, 1000, 100_000].map(retry_gap), [2, 12, 125, 128]);
    }

    #[test]
    fn a_blocked_submitter_spins_until_there_is_room() {
        let rig = Rig::new(Config::new(1, 1, 1));
        fill(&rig.pool, 1);
        let mut wait = RoomWait { patience: Patience::endless(), ..RoomWait::new(&rig, FOREVER) };
        let mut looks = 0;
        let work = |step| {
            looks += u32::from(step == Step::Pause(7));
            if (step, looks) == (Step::Pause(7), 3) {
                rig.take();
            }
        };
        let steps = steps_with(work, || wait.wait(None, 7, 0, Deadline::NEVER).unwrap());
        assert_eq!(pauses(&steps), [7; 3]);
    }
}

#[cfg(test)]
#[cfg(loom)]
mod models {
    use super::*;
    use crate::Config;

    #[test]
    fn room_that_appears_before_a_submitter_sleeps_does_not_wait_for_the_offer_of_another() {
        let scenario = || {
            let engine = Engine::new(Config::new(1, 1, 0)).unwrap();
            engine.control.lock().offers = 1;
            assert!(RoomWait::new(&engine, FOREVER).sleep(None, 0, Deadline::NEVER));
        };
        loom::model(move || {
            let thread = loom::thread::Builder::new().stack_size(1 << 15);
            thread.spawn(scenario).unwrap().join().unwrap();
        });
    }
}
