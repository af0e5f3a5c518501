//! Reconfiguring, shutting down, and waiting for a pool.

use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use super::{Engine, Locked, Waiting};
use crate::config::{Limits, Rejection};
use crate::metrics::{Snapshot, Total};
use crate::sync::{Deadline, Interrupts, Parker, Patience, back_off, wait_sliced};
use crate::task::Kind;
use crate::{Error, FOREVER, Invalid, State, Stats, TaskInfo};

const IS_SERIAL: Invalid =
    Invalid(&c"the sizes, capacity and policy of a single pool cannot be changed");

impl Engine {
    fn lock_in_process(&self) -> Result<Locked<'_>, Error> {
        self.check_process().map(|()| self.lock())
    }

    pub(crate) fn stats(&self) -> Result<Stats, Error> {
        Ok(self.lock_in_process()?.stats())
    }

    pub(crate) fn snapshot(&self) -> Result<Snapshot, Error> {
        let mut locked = self.lock_in_process()?;
        Ok(Snapshot {
            name: self.name.clone(),
            stats: locked.stats(),
            timings: locked.dispatch.timings.clone(),
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn recheck_blocked_submitters(&self) {
        self.lock().release_blocked_submitters();
    }

    /// Changes the limits in one step, or not at all.
    pub(crate) fn change_limits(&self, change: impl FnOnce(&mut Limits)) -> Result<(), Error> {
        let mut locked = self.lock_in_process()?;
        let old = locked.control.limits;
        let mut new = old;
        change(&mut new);
        new.check()?;
        if self.serial && (new.core, new.max, new.capacity) != (old.core, old.max, old.capacity) {
            return Err(IS_SERIAL.into());
        }
        locked.control.limits = new;
        locked.control.recount_spares();
        if new.keep_alive != old.keep_alive {
            locked.wake_sleepers();
        }
        Ok(())
    }

    pub(crate) fn set_rejection(&self, rejection: Rejection) -> Result<(), Error> {
        let mut locked = self.lock_in_process()?;
        if self.serial {
            return Err(IS_SERIAL.into());
        }
        let old = std::mem::replace(&mut locked.control.rejection, rejection);
        locked.release_blocked_submitters();
        drop(locked);
        self.call_back(|| drop(old));
        Ok(())
    }

    pub(crate) fn prestart(&self) -> Result<usize, Error> {
        for started in 0.. {
            let mut locked = self.lock_in_process()?;
            let has_use = locked.control.state == State::Running || locked.runnable() > 0;
            if !has_use || locked.control.crew.workers >= locked.control.limits.core {
                return Ok(started);
            }
            let needs_thread = locked.add_worker(None).is_err();
            drop(locked);
            if needs_thread && self.spawn_worker(None).is_err() {
                break;
            }
            // Workers with a short keep-alive may leave as fast as they come.
            if started + 1 >= self.control.lock().limits.core {
                return Ok(started + 1);
            }
        }
        Err(Error::NoThread)
    }

    pub(crate) fn shutdown(&self) -> Result<(), Error> {
        let mut locked = self.lock_in_process()?;
        if locked.control.state == State::Running {
            crate::sys::secure_headroom();
            locked.close(State::Shutdown);
            let rules = self.timer_rules;
            let ends = |kind: Kind| match kind.is_periodic() {
                true => !rules.periodic_after_shutdown,
                false => !rules.one_shots_after_shutdown,
            };
            // A one-shot that is due is no longer pending.
            locked.promote_due_timers();
            let mut timers = locked.control.timers.take_pending(ends);
            timers.extend(locked.take_due_timers(|kind| kind.is_periodic() && ends(kind)));
            if !timers.is_empty() {
                let count = timers.len();
                locked.give_up_all(timers, count, &Error::Cancelled).finish();
            }
        }
        Ok(())
    }

    /// Cancels waiting work. Cancelling all of it also stops the pool.
    pub(crate) fn cancel_waiting(
        &self,
        which: Waiting,
        mut visit: impl FnMut(TaskInfo<'_>),
    ) -> Result<usize, Error> {
        let mut locked = self.lock_in_process()?;
        if !locked.can_take_waiting(which) {
            return Err(Error::NoMemory);
        }
        if let Waiting::All = which {
            locked.close(State::Stop);
            self.stopping.store(true, Release);
            locked.after.wake_all(locked.control.stop_watchers.take_all());
        }
        let (tasks, count) = locked.take_waiting(which);
        let tasks = tasks.map(|mut task| {
            self.call_back(|| visit(task.info()));
            task
        });
        if count > 0 {
            locked.give_up_all(tasks, count, &Error::Cancelled).finish();
        }
        Ok(count)
    }

    pub(super) fn break_pool(&self) {
        let mut locked = self.lock();
        locked.control.broken = true;
        locked.release_blocked_submitters();
        let (tasks, count) = locked.take_waiting(Waiting::All);
        locked.give_up_all(tasks, count, &Error::Broken).finish();
    }

    /// Takes the pool from tidying to terminated.
    pub(super) fn terminate(&self) {
        // The hook may hold the very handle through which this call came.
        let _alive = self.share();
        self.alarm.iter().for_each(super::Alarm::stop);
        let hook = self.control.lock().terminated_hook.take();
        if let Some(hook) = hook {
            self.call_back(move || hook());
        }
        let mut locked = self.lock();
        locked.control.state = State::Terminated;
        locked.after.wake_all(locked.control.exit_watchers.take_all());
    }

    fn check_may_wait(&self) -> Result<(), Error> {
        self.check_process()?;
        if self.is_own_thread() { Err(Error::WouldDeadlock) } else { Ok(()) }
    }

    pub(crate) fn wait_idle(&self, timeout: Duration) -> Result<(), Error> {
        self.check_may_wait()?;
        wait_sliced(Deadline::after(timeout), Interrupts::Allowed, |slice| {
            let parker = Parker::for_wait(slice);
            let mut locked = self.lock();
            locked.promote_due_timers();
            locked.collect_from_shortcut();
            let waiting = if locked.is_idle() { None } else { Some(parker?) };
            waiting.iter().for_each(|parker| locked.control.idle_watchers.add(parker.waker()));
            drop(locked);
            if let Some(parker) = waiting {
                let woken = Patience::new().spin(slice, || parker.is_woken()) || parker.park(slice);
                if !woken && self.lock().control.idle_watchers.remove(&parker.waker()) {
                    return None;
                }
            }
            back_off(|| self.searchers.all_settled());
            Some(())
        })
    }

    pub(crate) fn await_termination(
        &self,
        timeout: Duration,
        interrupts: Interrupts,
    ) -> Result<(), Error> {
        self.check_may_wait()?;
        wait_sliced(Deadline::after(timeout), interrupts, |slice| {
            loop {
                let parker = Parker::for_wait(slice);
                let mut control = self.control.lock();
                let is_terminated = control.state == State::Terminated;
                if is_terminated && control.crew.unjoined == 0 {
                    return Some(());
                }
                if is_terminated && let Some(thread) = control.crew.exiting.pop() {
                    drop(control);
                    self.join_thread(thread, slice.left().unwrap_or(FOREVER)).then_some(())?;
                    continue;
                }
                let parker = parker?;
                control.exit_watchers.add(parker.waker());
                drop(control);
                if !parker.park(slice) {
                    self.control.lock().exit_watchers.remove(&parker.waker());
                    return None;
                }
            }
        })
    }
}

impl Locked<'_> {
    fn close(&mut self, state: State) {
        self.control.state = self.control.state.max(state);
        self.collect_from_shortcut();
        self.release_blocked_submitters();
    }

    pub(super) fn stats(&mut self) -> Stats {
        self.collect_from_shortcut();
        let queued = self.engine.queued(&mut self.control);
        let (control, dispatch) = (&*self.control, &*self.dispatch);
        let total = |total| control.tally.get(total) + dispatch.tally.get(total);
        let accepted = control.accepted + dispatch.steals;
        let unended = (accepted - control.tally.sum() - dispatch.tally.sum()) as usize;

        let timers = control.timers.pending.len()
            + control.runnable_timers()
            + control.ranked.behind_keys.timers;
        Stats {
            state: control.state,
            core_workers: control.limits.core,
            max_workers: control.limits.max,
            queue_capacity: control.limits.capacity,
            workers: control.visible_workers(),
            largest_workers: control.crew.largest,
            active: unended - queued - timers,
            queued,
            timers,
            accepted,
            completed: total(Total::Completed),
            failed: total(Total::Failed),
            cancelled: total(Total::Cancelled),
            discarded: total(Total::Discarded),
            expired: total(Total::Expired),
            rejected: control.rejected,
            ran_on_caller: control.ran_on_caller,
            steals: dispatch.steals,
            timing: dispatch.timings.as_ref().map(|timings| timings.summary(self.engine.cpus)),
        }
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use crate::Config;
    use crate::effort::{Step, steps_with};
    use crate::engine::rig::Rig;

    #[test]
    fn a_cancel_that_finds_nothing_never_makes_an_idle_pool_look_busy() {
        let rig = Rig::new(Config::cached());
        let control = Step::Lock(std::ptr::from_ref(&*rig.control).addr());
        let look = |step| assert!(step != control || rig.lock().is_idle());
        assert!(steps_with(look, || rig.pool.cancel_queued()).contains(&control));
    }
}
