//! Running a task, and ending one that ran or never will.

use super::{Engine, Frame, Locked};
use crate::metrics::Total;
use crate::task::{Bare, CellRef, Place, Sealed, Tag, Task};
use crate::{CatchUp, Error, Failure, Outcome, State};

/// What is left to do for a task whose user code is over. A periodic timer that goes on leaves
/// nothing.
#[derive(Default)]
pub(super) struct Ended {
    pub(super) total: Option<Total>,
    pub(super) cell: Option<CellRef>,
}

impl Engine {
    /// `now` is the time if the caller has just read it. A timed run leaves the time of its end.
    #[inline(always)]
    pub(super) fn run(&self, frame: &Frame, task: Task, now: &mut Option<u64>) -> Ended {
        let is_observed = |tag: &Tag| tag.lifetime.is_some() || self.observes_tasks();
        match task {
            Task::Cell(cell) if cell.tag().is_some_and(is_observed) => {
                self.run_observed(frame, cell, now)
            }
            task => self.run_now(frame, task),
        }
    }

    /// What [`run`](Self::run) comes to for a bare task in a pool without task hooks. It leaves the
    /// task where it is, since moving it about would cost more than all the rest.
    #[inline(always)]
    pub(super) fn run_in_place(&self, frame: &Frame, task: &mut Bare) -> Total {
        let result = frame.call(|| task.run());
        if let Err(failure) = result {
            return self.fail_in_place(frame, task, failure);
        }
        frame.guard(|| task.end(Ok(())));
        Total::Completed
    }

    #[cold]
    fn fail_in_place(&self, frame: &Frame, task: &mut Bare, failure: Failure) -> Total {
        self.end_reporting(frame, Task::Bare(task.take()), Err(&Error::Failed(failure)));
        Total::Failed
    }

    /// Runs the hooks, the body and the job's `end`.
    #[inline(always)]
    pub(super) fn run_now(&self, frame: &Frame, mut task: Task) -> Ended {
        frame.set_cell(task.cell());
        frame.report_stray_failure();
        if let Some(hook) = &self.hooks.before_task {
            frame.guard(|| hook(task.info()));
        }
        let result = frame.call(|| task.run());
        let ended =
            if result.is_ok() && self.hooks.after_task.is_none() && !task.kind().is_periodic() {
                self.end(frame, task, Ok(()))
            } else {
                self.conclude(frame, task, result.map_err(Error::Failed))
            };
        frame.set_cell(None);
        ended
    }

    #[inline(never)]
    fn conclude(&self, frame: &Frame, mut task: Task, result: Result<(), Error>) -> Ended {
        let outcome = result.as_ref().copied();
        if let Some(hook) = &self.hooks.after_task {
            frame.guard(|| hook(task.info(), outcome));
        }
        if !task.kind().is_periodic() {
            return self.end_reporting(frame, task, outcome);
        }
        if let Err(Error::Failed(failure)) = outcome {
            self.hooks.error_handler.report(failure, Some(task.info()));
            if !self.timer_rules.continue_after_failure {
                return self.end(frame, task, outcome);
            }
        }
        self.continue_series(frame, task, self.timer_rules.catch_up)
    }

    pub(super) fn continue_series(&self, frame: &Frame, task: Task, rule: CatchUp) -> Ended {
        match self.schedule_next_run(task, rule) {
            Ok(()) => Ended::default(),
            Err(task) => self.end(frame, task, Err(&Error::Cancelled)),
        }
    }

    #[inline(always)]
    fn end(&self, frame: &Frame, task: Task, outcome: Outcome<'_>) -> Ended {
        Ended { total: Some(Total::of(outcome)), cell: task.end(outcome, |code| frame.guard(code)) }
    }

    /// Ends a task, and sees to it that a failure reaches the future's owner or the error handler.
    #[inline(always)]
    pub(super) fn end_reporting(
        &self,
        frame: &Frame,
        mut task: Task,
        outcome: Outcome<'_>,
    ) -> Ended {
        if let (Err(error), Total::Failed) = (outcome, Total::of(outcome)) {
            self.report_failure(&mut task, error);
        }
        self.end(frame, task, outcome)
    }

    #[cold]
    fn report_failure(&self, task: &mut Task, error: &Error) {
        let failure = match error {
            Error::Failed(failure) => failure.clone(),
            other => Failure::new(other.to_string()),
        };
        let errors = &self.hooks.error_handler;
        match task.cell().filter(|cell| !cell.is_abandoned()) {
            Some(cell) => cell.report_if_unread(errors.clone(), failure),
            None => errors.report(&failure, Some(task.info())),
        }
    }

    /// Settles the future of a task that has ended, on a thread that stays busy for it.
    #[inline(always)]
    pub(super) fn settle(&self, frame: &Frame, cell: Option<CellRef>) {
        if let Some(Err(cell)) = cell.map(CellRef::settle_quietly) {
            self.release_key(cell.tag());
            self.settle_with_callbacks(frame, cell.seal());
        }
    }

    /// The callbacks of a group's member count as inside it.
    pub(super) fn settle_with_callbacks(&self, frame: &Frame, sealed: Sealed) {
        let member =
            sealed.cell().tag().and_then(|tag| tag.group.as_ref()).map(|_| sealed.cell().clone());
        frame.set_cell(member.as_ref());
        frame.guard(|| sealed.settle(&self.hooks.error_handler));
        frame.set_cell(None);
    }

    /// Settles a future that has no user code to run, for a worker that has moved on.
    #[inline]
    pub(super) fn settle_after_task(&self, sealed: Sealed, is_searcher: bool) {
        sealed.settle(&self.hooks.error_handler);
        if is_searcher {
            self.searchers.settled();
        }
    }

    /// Ends a task that will not run, and that has been counted.
    #[inline(always)]
    pub(super) fn end_unrun(&self, task: Task, error: &Error) {
        self.enter_callback(
            #[inline(always)]
            |frame| {
                frame.set_cell(task.cell());
                let ended = self.end_reporting(frame, task, Err(error));
                frame.set_cell(None);
                self.settle(frame, ended.cell);
            },
        );
    }

    #[inline(never)]
    fn end_given_up(&self, tasks: &mut dyn Iterator<Item = Task>, error: &Error) {
        tasks.for_each(|task| self.end_unrun(task, error));
        self.leave_as_outsider(None);
    }

    /// Runs a task on this thread, which has been counted as an outsider for it.
    pub(super) fn run_as_outsider(&self, task: Task) {
        let uncounted = self.enter_task(None, |frame| {
            let ended = self.run(frame, task, &mut None);
            if ended.cell.is_none() || self.check_process().is_err() {
                return ended.total;
            }
            ended.total.into_iter().for_each(|total| self.control.lock().tally.add(total, 1));
            self.settle(frame, ended.cell);
            None
        });
        self.leave_as_outsider(uncounted);
    }

    #[inline(always)]
    pub(super) fn leave_as_outsider(&self, uncounted: Option<Total>) {
        if self.check_process().is_err() {
            return;
        }
        let mut control = self.control.lock();
        uncounted.into_iter().for_each(|total| control.tally.add(total, 1));
        control.outsiders -= 1;
        if control.state != State::Running || !control.idle_watchers.is_empty() {
            // The pool may terminate here, and nothing else may be holding it.
            let _alive = self.share();
            drop(Locked::new(self, control));
        }
    }

    /// The usual fate of a timeout, on which nothing else in a running pool depends. If this gives
    /// a task, the pool lives until [`end_withdrawn_timer`](Self::end_withdrawn_timer): the clock
    /// thread holds it, and leaves only when there is no outsider.
    #[inline]
    pub(crate) fn withdraw_pending_timer(&self, cell: &CellRef) -> Option<CellRef> {
        let mut control = cell.kind.is_timer().then(|| self.control.lock())?;
        let is_routine = control.state == State::Running && control.timers.clock_is_running;
        (is_routine && cell.place() == Place::PendingTimers).then(|| {
            control.tally.add(Total::Cancelled, 1);
            control.outsiders += 1;
            cell.move_to(Place::Nowhere);
            control.timers.pending.remove(cell)
        })
    }

    #[inline]
    pub(crate) fn end_withdrawn_timer(&self, timer: CellRef) {
        self.end_unrun(Task::Cell(timer), &Error::Cancelled);
        self.leave_as_outsider(None);
    }

    /// Ends the task now if it is waiting. Otherwise asks it to stop, and returns false.
    pub(crate) fn cancel(&self, cell: &CellRef) -> bool {
        let mut locked = self.lock();
        if cell.claim_fork() {
            locked.give_up_all([Task::Cell(cell.clone())], 0, &Error::Cancelled).finish();
        } else if let Some(task) = locked.withdraw(cell) {
            locked.give_up(task, &Error::Cancelled).finish();
        } else {
            // Under the lock, so that a periodic timer cannot be scheduled again without seeing it.
            cell.request_stop();
            drop(locked);
            cell.wake_sleepers();
            return false;
        }
        true
    }
}

impl<'a> Locked<'a> {
    pub(super) fn give_up<'e>(self, task: Task, error: &'e Error) -> GivenUp<'a, 'e, [Task; 1]> {
        self.give_up_all([task], 1, error)
    }

    /// Counts tasks that will never run, and unlocks. The pool is not idle until they have ended.
    pub(super) fn give_up_all<'e, T>(
        mut self,
        tasks: T,
        count: usize,
        error: &'e Error,
    ) -> GivenUp<'a, 'e, T> {
        self.control.tally.add(Total::of(Err(error)), count);
        self.control.outsiders += 1;
        GivenUp { engine: self.engine, tasks, error }
    }
}

#[must_use]
pub(super) struct GivenUp<'a, 'e, T> {
    engine: &'a Engine,
    tasks: T,
    error: &'e Error,
}

impl<T: IntoIterator<Item = Task>> GivenUp<'_, '_, T> {
    pub(super) fn finish(self) {
        self.engine.end_given_up(&mut self.tasks.into_iter(), self.error);
    }
}
