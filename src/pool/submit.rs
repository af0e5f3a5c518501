//! The ways to give a pool one task: now, later, or as a fork.

#![allow(unsafe_code)]

use std::time::Duration;

use super::{PoolHandle, TaskFuture};
use crate::engine::Frame;
use crate::job::{Once, Repeated};
use crate::sys::holds_reserve;
use crate::task::{CellRef, Kind, MaybeTag, Tag, Task};
use crate::timer::{Timing, nanos};
use crate::{Error, Invalid, Job, Refused, Repeat};

/// Closures.
impl PoolHandle {
    /// Runs a closure with no future. If it panics, that goes to the error handler.
    ///
    /// # Errors
    /// The closure comes back if the pool is shut down, rejects it, or lacks a thread or memory.
    #[inline]
    pub fn execute<F>(&self, task: F) -> Result<(), Refused<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        self.execute_job(Once::new(task)).map_err(|refused| refused.map(Once::into_inner))
    }

    /// Runs a closure, and returns the future of its result.
    ///
    /// # Errors
    /// As for [`execute`](Self::execute).
    #[inline]
    pub fn submit<F, T>(&self, task: F) -> Result<TaskFuture<T>, Refused<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        future_of(|keep| self.submit_job(Once::new(task), keep), Once::into_inner)
    }

    /// Inside a task of this pool, makes a fork: it bypasses the queue, any idle worker may steal
    /// it, and waiting for its future joins it. Anywhere else this is [`submit`](Self::submit).
    pub fn fork<F, T>(&self, task: F) -> Result<TaskFuture<T>, Refused<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        future_of(|keep| self.fork_job(Once::new(task), keep), Once::into_inner)
    }

    /// Runs a closure once, after a delay. A full queue never rejects it.
    pub fn schedule<F, T>(&self, delay: Duration, task: F) -> Result<TaskFuture<T>, Refused<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let schedule =
            |keep: &mut Keep<T>| self.schedule_job(delay, Repeat::Never, Once::new(task), keep);
        future_of(schedule, Once::into_inner)
    }

    /// Runs a closure after `delay` and then every `period`. Its future settles when the series
    /// is cancelled or fails. Dropping the future leaves the series running.
    pub fn schedule_at_fixed_rate<F>(
        &self,
        delay: Duration,
        period: Duration,
        task: F,
    ) -> Result<TaskFuture<()>, Refused<F>>
    where
        F: FnMut() + Send + 'static,
    {
        self.schedule_series(delay, Repeat::FixedRate(period), task)
    }

    /// As [`schedule_at_fixed_rate`](Self::schedule_at_fixed_rate), but each `period` counts from
    /// the end of a run.
    pub fn schedule_with_fixed_delay<F>(
        &self,
        delay: Duration,
        period: Duration,
        task: F,
    ) -> Result<TaskFuture<()>, Refused<F>>
    where
        F: FnMut() + Send + 'static,
    {
        self.schedule_series(delay, Repeat::FixedDelay(period), task)
    }

    fn schedule_series<F>(
        &self,
        delay: Duration,
        repeat: Repeat,
        task: F,
    ) -> Result<TaskFuture<()>, Refused<F>>
    where
        F: FnMut() + Send + 'static,
    {
        future_of(|keep| self.schedule_job(delay, repeat, Repeated(task), keep), |job| job.0)
    }
}

pub(super) type Keep<'a, T> = dyn FnMut(TaskFuture<T>) + 'a;

/// Turns a call that publishes its future into one that returns it.
#[inline(always)]
pub(super) fn future_of<J, F, T>(
    submit: impl FnOnce(&mut Keep<'_, T>) -> Result<(), Refused<J>>,
    unwrap: impl FnOnce(J) -> F,
) -> Result<TaskFuture<T>, Refused<F>> {
    let mut kept = None;
    submit(&mut |future| kept = Some(future)).map_err(|refused| refused.map(unwrap))?;
    Ok(kept.expect("an accepted task has published its future"))
}

/// [`Job`]s.
///
/// Where there is a future, `publish` gets it before the task can start, so that the task can
/// find it. If the job is then refused, that future settles with the same error.
impl PoolHandle {
    /// As [`execute`](Self::execute).
    #[inline(always)]
    pub fn execute_job<J: Job>(&self, job: J) -> Result<(), Refused<J>> {
        if self.needs_cell {
            return self.execute_with_options(job);
        }
        // SAFETY: the task is made from a `J`.
        unsafe { give_back(self.engine.submit(Task::bare(job)?, &self.terms)) }
    }

    #[inline(never)]
    fn execute_with_options<J: Job>(&self, mut job: J) -> Result<(), Refused<J>> {
        if let Some(need) = self.queue_need.filter(|_| Task::fits_inline::<J>()) {
            let Err(task) = self.engine.queue_untagged(Task::bare(job)?, need) else {
                return Ok(());
            };
            // SAFETY: the task is made from a `J`. Being bare, it has no future to get the error.
            job = unsafe { task.into_job(&Error::Rejected) };
        }
        self.submit_as(Kind::Task, job, None::<fn(_)>)
    }

    /// As [`submit`](Self::submit).
    #[inline(always)]
    pub fn submit_job<J: Job>(
        &self,
        job: J,
        publish: impl FnOnce(TaskFuture<J::Output>),
    ) -> Result<(), Refused<J>> {
        self.submit_as(Kind::Task, job, Some(publish))
    }

    #[inline(always)]
    pub(super) fn submit_as<J: Job>(
        &self,
        kind: Kind,
        job: J,
        publish: Option<impl FnOnce(TaskFuture<J::Output>)>,
    ) -> Result<(), Refused<J>> {
        let kind = if self.options.never_discard { Kind::Entry } else { kind };
        if self.needs_tag {
            return self.submit_tagged(kind, job, publish);
        }
        let cell = self.new_cell(job, kind, (), (), publish)?;
        // SAFETY: the task is made from a `J`.
        unsafe { give_back(self.engine.submit(Task::Cell(cell), &self.terms)) }
    }

    #[inline(never)]
    fn submit_tagged<J: Job>(
        &self,
        kind: Kind,
        job: J,
        publish: Option<impl FnOnce(TaskFuture<J::Output>)>,
    ) -> Result<(), Refused<J>> {
        let is_timed = self.options.expires_after.is_some() || self.engine.times_tasks();
        let tag = self.new_tag(if is_timed { self.engine.now() } else { 0 });
        let cell = self.new_cell(job, kind, (), tag, publish)?;
        let admitted = self
            .join_group(cell)
            .map_err(|refused| refused.map(Task::Cell))
            .and_then(|cell| self.engine.submit_tagged(cell, &self.terms));
        // SAFETY: the task is made from a `J`.
        unsafe { give_back(admitted) }
    }

    /// As [`fork`](Self::fork).
    pub fn fork_job<J: Job>(
        &self,
        job: J,
        publish: impl FnOnce(TaskFuture<J::Output>),
    ) -> Result<(), Refused<J>> {
        Frame::with_current(|frame| match self.forking(frame) {
            Some(frame) if self.engine.check_process().is_ok() => {
                let cell =
                    self.new_cell(job, Kind::Fork, frame.new_lineage(), (), Some(publish))?;
                if !holds_reserve() || frame.deque_with_room().is_none() {
                    let refused = Refused { error: Error::NoMemory, task: Task::Cell(cell) };
                    // SAFETY: the task is made from a `J`.
                    return unsafe { give_back(Err(refused)) };
                }
                frame.push_fork_cell(cell);
                Ok(())
            }
            _ => self.submit_job(job, publish),
        })
    }

    /// As [`schedule`](Self::schedule) and its periodic forms.
    ///
    /// # Errors
    /// Also [`InvalidArgument`](crate::Error::InvalidArgument) if the period is zero.
    pub fn schedule_job<J: Job>(
        &self,
        delay: Duration,
        repeat: Repeat,
        job: J,
        publish: impl FnOnce(TaskFuture<J::Output>),
    ) -> Result<(), Refused<J>> {
        let (kind, period) = repeat.kind_and_period();
        if kind.is_periodic() && period == 0 {
            return Err(Refused {
                error: Invalid(&c"period must be above zero").into(),
                task: job,
            });
        }
        let now = self.engine.now();
        let timing = Timing::new(now.saturating_add(nanos(delay)), period);
        let cell = match self.needs_tag {
            true => self.new_cell(job, kind, timing, self.new_tag(now), Some(publish))?,
            false => self.new_cell(job, kind, timing, (), Some(publish))?,
        };
        let scheduled = self.join_group(cell).and_then(|cell| self.engine.schedule(cell, now));
        // SAFETY: the task is made from a `J`.
        unsafe { give_back(scheduled.map_err(|refused| refused.map(Task::Cell))) }
    }

    #[inline(always)]
    fn new_cell<J: Job, X: 'static>(
        &self,
        job: J,
        kind: Kind,
        extra: X,
        tag: impl MaybeTag,
        publish: Option<impl FnOnce(TaskFuture<J::Output>)>,
    ) -> Result<CellRef, Refused<J>> {
        let cell = CellRef::new(job, kind, extra, tag, self.engine.id())?;
        if let Some(publish) = publish {
            // SAFETY: the cell has just been made from a `J`.
            let future = TaskFuture::new(unsafe { cell.new_handle() });
            // If this unwound, a future could outlive its pool without ever settling.
            self.engine.hooks.error_handler.guard(|| publish(future));
        }
        Ok(cell)
    }

    fn new_tag(&self, submitted: u64) -> Tag {
        Tag {
            priority: self.options.priority.unwrap_or(0),
            key: self.options.key.clone(),
            lifetime: self.options.expires_after.map(nanos),
            submitted,
            group: self.group.clone(),
            ..Tag::default()
        }
    }

    #[inline(always)]
    fn join_group(&self, cell: CellRef) -> Result<CellRef, Refused<CellRef>> {
        let joined = match self.group.as_ref().zip(cell.tag()) {
            Some((group, tag)) if self.engine.check_process().is_ok() => group.join(&cell, tag),
            _ => Ok(()),
        };
        match joined {
            Ok(()) => Ok(cell),
            Err(error) => Err(Refused { error, task: cell }),
        }
    }

    /// The frame, if it is that of a task of this pool.
    #[inline(always)]
    pub(super) fn forking<'a>(&self, frame: Option<&'a Frame>) -> Option<&'a Frame> {
        frame.filter(|frame| frame.serves(&self.engine) && frame.may_fork())
    }
}

/// Turns a refused task back into its job.
///
/// # Safety
/// The task was made from a `J`.
#[inline(always)]
unsafe fn give_back<J: Job>(admitted: Result<(), Refused<Task>>) -> Result<(), Refused<J>> {
    admitted.map_err(|Refused { error, task }| {
        // SAFETY: by the contract above.
        let task = unsafe { task.into_job(&error) };
        Refused { error, task }
    })
}
