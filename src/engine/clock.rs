//! Timers, and the thread that notices when they are due.
//!
//! The clock thread only moves timers from `pending` to `due`, where workers find them. Since it
//! runs no task, a timer is noticed on time whatever the workers are doing.
//!
//! Waking the clock and then a worker would make a run late by two wake-ups. So the clock rouses a
//! sleeping worker shortly before, and that worker sleeps the rest of the way itself. The clock
//! then only stands by in case the worker finds other work.

use std::task::Waker;
use std::time::Duration;

use super::spawn::Purpose;
use super::{Engine, Locked};
use crate::sync::{Deadline, Parker};
use crate::task::{CellRef, Kind, Place, Task};
use crate::timer::{TimerHeap, Timing, nanos, next_due};
use crate::{CatchUp, Error, Refused, State, host, sys};

/// How long before a due time a worker takes over the wait. It covers two slow wake-ups.
const LEAD: u64 = 150_000;
/// How long after a due time the clock checks on that worker.
const GRACE: u64 = 50_000;
/// How often the clock tries again while there is no memory to make a timer runnable.
const RETRY: u64 = 1_000_000;

#[derive(Default)]
pub(super) struct Timers {
    pub(super) pending: TimerHeap,
    pub(super) due: TimerHeap,
    pub(super) queues_turn: bool,
    /// A timer is due, but stays pending for lack of memory.
    lacks_memory: bool,
    pub(super) clock: Option<Waker>,
    pub(super) clock_is_running: bool,
    /// The due time that the clock is waiting for.
    clock_wakes_at: u64,
    /// The due time for which a worker has last gone to sleep.
    awaited: u64,
    last_sequence: u32,
}

impl Timers {
    fn add_pending(&mut self, cell: CellRef, now: u64) {
        cell.move_to(Place::PendingTimers);
        self.pending.push(cell, now);
    }

    /// Returns the clock if it must be woken to notice a new timer in time.
    #[inline]
    fn alert_clock(&mut self) -> Option<Waker> {
        self.clock_wakes_at =
            self.pending.next_event().filter(|&next| next < self.clock_wakes_at)?;
        self.clock.clone()
    }

    pub(super) fn is_held_up(&self) -> bool {
        self.lacks_memory && !self.pending.is_empty()
    }

    pub(super) fn add_due(&mut self, cell: CellRef) {
        cell.move_to(Place::DueTimers);
        self.due.push(cell, u64::MAX);
    }

    pub(super) fn withdraw_pending(&mut self, cell: &CellRef) -> Task {
        leaving(self.pending.remove(cell))
    }

    pub(super) fn withdraw_due(&mut self, cell: &CellRef) -> Task {
        leaving(self.due.remove(cell))
    }

    pub(super) fn take_due(&mut self) -> Option<Task> {
        self.due.pop_due(u64::MAX).map(leaving)
    }

    pub(super) fn take_all_due(&mut self, wanted: impl Fn(Kind) -> bool) -> Vec<Task> {
        self.due.take_if(wanted).into_iter().map(leaving).collect()
    }

    /// Takes out every timer, which needs no memory.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = Task> + use<> {
        self.due.cells().chain(self.pending.cells()).for_each(|cell| cell.move_to(Place::Nowhere));
        self.due.drain().chain(self.pending.drain()).map(Task::Cell)
    }

    pub(super) fn take_pending(&mut self, wanted: impl Fn(Kind) -> bool) -> Vec<Task> {
        self.pending.take_if(wanted).into_iter().map(leaving).collect()
    }
}

fn leaving(cell: CellRef) -> Task {
    cell.move_to(Place::Nowhere);
    Task::Cell(cell)
}

/// The parts of a timer's task.
fn timer(task: &Task) -> (&CellRef, &Timing) {
    task.cell().and_then(|cell| Some((cell, Timing::of(cell)?))).expect("the task is a timer")
}

impl Engine {
    /// The time on the scale that timers use.
    #[inline]
    pub(crate) fn now(&self) -> u64 {
        nanos(self.epoch.elapsed())
    }

    pub(super) fn deadline_at(&self, time: u64) -> Deadline {
        Deadline::since(self.epoch, Duration::from_nanos(time))
    }

    /// Accepts a timer. `now` is the time from which its delay was counted.
    #[inline(always)]
    pub(crate) fn schedule(&self, task: CellRef, now: u64) -> Result<(), Refused<CellRef>> {
        let mut control = loop {
            if let Err(error) = self.check_process() {
                return Err(Refused { error, task });
            }
            let mut control = self.control.lock();
            let ready = control
                .check_open_to(Some(&task))
                .and_then(|()| control.timers.pending.reserve().ok_or(Error::NoMemory));
            if ready.is_ok() && control.timers.clock.is_some() {
                break control;
            }
            let started = ready.and_then(|()| {
                // It looks at the timers as soon as it runs, so it needs no waking before that.
                (control.timers.clock, control.timers.clock_wakes_at) =
                    (Some(Waker::noop().clone()), 0);
                control.crew.unjoined += 1;
                drop(control);
                self.spawn(Purpose::Clock, None).map_err(|_| Error::NoThread)
            });
            if let Err(error) = started {
                return Err(Refused { error, task });
            }
        };

        let timing = Timing::of(&task).expect("the task is a timer");
        let due = timing.due();
        control.accepted += 1;
        control.timers.last_sequence = control.timers.last_sequence.wrapping_add(1);
        timing.set_sequence(control.timers.last_sequence);
        control.timers.add_pending(task, now);
        if due <= now {
            Locked::new(self, control).promote_timers(now);
            return Ok(());
        }
        let clock = control.timers.alert_clock();
        if control.crew.workers < control.limits.core {
            // Now rather than when it is due, which would make it late.
            Locked::new(self, control).start_worker();
        } else {
            drop(control);
        }
        clock.into_iter().for_each(Waker::wake);
        Ok(())
    }

    /// Schedules a periodic timer again, or gives it back if its series is over.
    pub(super) fn schedule_next_run(&self, task: Task, rule: CatchUp) -> Result<(), Task> {
        if self.check_process().is_err() {
            return Err(task);
        }
        let ((cell, timing), now) = (timer(&task), self.now());
        let due = next_due(cell.kind, rule, timing.period, timing.due(), now);
        let mut locked = self.lock();
        let goes_on = match locked.control.state {
            State::Running => !locked.control.broken,
            State::Shutdown => self.timer_rules.periodic_after_shutdown,
            _ => false,
        };
        if !goes_on || cell.stop_requested() {
            return Err(task);
        }
        timing.set_due(due);
        task.tag().into_iter().for_each(|tag| locked.release_key(tag, false));
        let Task::Cell(cell) = task else { unreachable!("a timer has a cell") };
        locked.control.timers.queues_turn = true;
        if due <= now {
            // It needs no new worker, since this one is about to be free.
            locked.promote_timers(due);
            locked.control.requeue(cell);
        } else {
            sys::insist(|| locked.control.timers.pending.reserve());
            locked.control.timers.add_pending(cell, now);
            locked.after.wake_all(locked.control.timers.alert_clock());
        }
        Ok(())
    }

    /// The whole of the clock thread.
    pub(super) fn keep_time(&self) {
        let parker = Parker::new();
        {
            let timers = &mut self.control.lock().timers;
            (timers.clock, timers.clock_is_running) = (Some(parker.waker()), true);
        }
        host::detached(|| {
            loop {
                let mut locked = self.lock();
                if locked.control.state >= State::Tidying {
                    return;
                }
                let alarm = locked.tick(self.now());
                drop(locked);
                sys::punctually(|| {
                    parker.park(alarm.map_or(Deadline::NEVER, |at| self.deadline_at(at)))
                });
            }
        });
    }
}

impl Locked<'_> {
    /// One turn of the clock. Returns when it must next wake.
    fn tick(&mut self, now: u64) -> Option<u64> {
        self.control.timers.pending.order_some(now);
        self.promote_timers(now);
        let next = self.control.timers.pending.next_event();
        self.control.timers.clock_wakes_at = next.unwrap_or(u64::MAX);
        let due = next?;
        if due <= now {
            return Some(if self.control.timers.is_held_up() { now + RETRY } else { now });
        }
        if due - now > LEAD {
            return Some(due - LEAD);
        }
        if self.control.timers.awaited == due {
            return Some(due + GRACE);
        }
        let roused = self.engine.call_searcher(&mut self.control);
        let grace = if roused.is_some() { GRACE } else { 0 };
        self.after.wake_all(roused);
        Some(due + grace)
    }

    /// The due time that a worker about to sleep should wake for, if one is near.
    pub(super) fn take_over_from_clock(&mut self, now: impl Fn() -> u64) -> Option<Deadline> {
        let timers = &mut self.control.timers;
        let is_near = |due: &u64| due.checked_sub(now()).is_some_and(|left| left <= LEAD);
        timers.awaited =
            timers.pending.next_event().filter(|&due| due != timers.awaited).filter(is_near)?;
        Some(self.engine.deadline_at(timers.awaited))
    }

    /// Makes the timers that are due at `now` runnable.
    pub(super) fn promote_timers(&mut self, now: u64) {
        let was_held_up = std::mem::take(&mut self.control.timers.lacks_memory);
        while let Some(cell) = self.control.timers.pending.pop_due(now) {
            // Work that waits will make room when it ends. If there is none, the reserve does.
            if !self.control.reserve_for_cell(&cell) && !self.has_nothing_waiting() {
                self.control.timers.pending.push(cell, now);
                self.control.timers.lacks_memory = true;
                return self
                    .after
                    .wake_all(self.control.timers.clock.clone().filter(|_| !was_held_up));
            }
            self.add_due_timer(cell);
        }
    }

    /// Promotes what the clock thread has not got round to.
    pub(super) fn promote_due_timers(&mut self) {
        if !self.control.timers.pending.is_empty() {
            self.promote_timers(self.engine.now());
        }
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests;
