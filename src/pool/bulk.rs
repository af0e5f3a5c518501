//! Running many tasks as one call.

use std::time::Duration;

use super::submit::future_of;
use super::{CompletionQueue, PoolHandle, TaskFuture};
use crate::job::Once;
use crate::sync::Deadline;
use crate::{Error, FOREVER, Invalid, Job};

impl PoolHandle {
    /// Runs all the closures, and returns their results in input order.
    ///
    /// When the timeout passes, the tasks that have not ended are cancelled, and their results are
    /// [`Error::TimedOut`]. The call does not wait for those that are running.
    ///
    /// # Errors
    /// If the pool refuses a task or a wait fails, all the others are cancelled.
    pub fn run_all<F, T>(
        &self,
        tasks: impl IntoIterator<Item = F>,
        timeout: Duration,
    ) -> Result<Vec<Result<T, Error>>, Error>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.run_all_jobs(tasks.into_iter().map(Once::new), timeout)
    }

    /// Runs the closures until one succeeds, cancels the rest, and returns its result. The call
    /// does not wait for the losers that are running.
    ///
    /// # Errors
    /// The last error if all fail, [`Error::TimedOut`], or why the pool refused a task.
    pub fn run_any<F, T>(
        &self,
        tasks: impl IntoIterator<Item = F>,
        timeout: Duration,
    ) -> Result<T, Error>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.run_any_jobs(tasks.into_iter().map(Once::new), timeout)
    }

    /// As [`run_all`](Self::run_all). Every job is [ended](Job::end), whatever is returned.
    pub fn run_all_jobs<J: Job>(
        &self,
        jobs: impl IntoIterator<Item = J>,
        timeout: Duration,
    ) -> Result<Vec<Result<J::Output, Error>>, Error> {
        let mut batch = Batch::new(self, jobs, timeout);
        let (mut futures, mut results) = (Vec::new(), Vec::new());
        let mut run = || {
            loop {
                let room = futures.try_reserve(1).and(results.try_reserve(futures.len() + 1));
                room.map_err(|_| Error::NoMemory)?;
                let Some(future) = batch.submit_next()? else { break };
                futures.push(future);
            }
            futures.iter().try_for_each(|future| future.wait_settled(batch.time_left()))
        };
        let ran = run();
        // Newest first, so that no worker goes on to a task that is about to be cancelled.
        results.extend(futures.into_iter().rev().map(|future| {
            if future.is_settled() && matches!(ran, Ok(()) | Err(Error::TimedOut)) {
                return future.wait();
            }
            future.cancel();
            Err(Error::TimedOut)
        }));
        results.reverse();
        let unsubmitted = batch.end_the_rest();
        ran.or_else(|error| if error == Error::TimedOut { Ok(()) } else { Err(error) })?;
        results.try_reserve(unsubmitted).map_err(|_| Error::NoMemory)?;
        results.resize_with(results.len() + unsubmitted, || Err(Error::TimedOut));
        Ok(results)
    }

    /// As [`run_any`](Self::run_any). Every job is [ended](Job::end), whatever is returned.
    pub fn run_any_jobs<J: Job>(
        &self,
        jobs: impl IntoIterator<Item = J>,
        timeout: Duration,
    ) -> Result<J::Output, Error> {
        let mut batch = Batch::new(self, jobs, timeout);
        let running = CompletionQueue::new();
        let mut race = || {
            let mut last = Err(Invalid(&c"tasks must not be empty").into());
            while last.is_err() {
                if let Ok(future) = running.pop(Duration::ZERO) {
                    last = TaskFuture::wait(future);
                } else if let Some(future) = batch.submit_next()? {
                    running.push(future).inspect_err(|refused| _ = refused.task.cancel())?;
                } else if running.is_empty() {
                    break;
                } else {
                    last = running.pop(batch.time_left())?.wait();
                }
            }
            last
        };
        let result = race();
        for loser in running.into_items().rev() {
            loser.cancel();
        }
        batch.end_the_rest();
        result
    }
}

/// Jobs that share one deadline.
struct Batch<I> {
    pool: PoolHandle,
    jobs: std::iter::Fuse<I>,
    refused: usize,
}

impl<J: Job, I: Iterator<Item = J>> Batch<I> {
    fn new(pool: &PoolHandle, jobs: impl IntoIterator<IntoIter = I>, timeout: Duration) -> Self {
        let mut pool = pool.clone();
        pool.terms.deadline = Deadline::after(timeout);
        Self { pool, jobs: jobs.into_iter().fuse(), refused: 0 }
    }

    fn time_left(&self) -> Duration {
        self.pool.terms.deadline.left().unwrap_or(FOREVER)
    }

    fn submit_next(&mut self) -> Result<Option<TaskFuture<J::Output>>, Error> {
        let Some(job) = self.jobs.next() else { return Ok(None) };
        // Under caller_runs, submitting is what takes the time.
        let submitted = match self.pool.terms.deadline.has_passed() {
            true => Err(crate::Refused { error: Error::TimedOut, task: job }),
            false => future_of(|keep| self.pool.submit_job(job, keep), |job| job),
        };
        submitted.map(Some).map_err(|refused| {
            self.refused += 1;
            self.end(refused.task);
            refused.error
        })
    }

    fn end(&self, job: J) {
        self.pool.engine.hooks.error_handler.guard(|| job.end(Err(&Error::Cancelled)));
    }

    /// Ends the jobs that were not accepted, and says how many there were in all.
    fn end_the_rest(&mut self) -> usize {
        while let Some(job) = self.jobs.next() {
            self.refused += 1;
            self.end(job);
        }
        self.refused
    }
}
