//! The public pool: its handles, its lifecycle and its live options.

mod bulk;
mod completion;
mod future;
mod group;
mod join;
mod loops;
mod scope;
mod submit;

use std::fmt;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

pub use completion::CompletionQueue;
pub use future::TaskFuture;
pub use group::Group;
pub use join::join;
pub use scope::Scope;

use crate::config::Rejection;
use crate::engine::{Engine, QueueNeed, Submission, Waiting};
use crate::sync::{Deadline, Interrupts};
use crate::task::Members;
use crate::{Config, Error, FOREVER, Policy, Stats, TaskInfo, TaskOptions, metrics};

/// A pool of threads. Its methods are those of [`PoolHandle`].
///
/// Dropping it shuts the pool down and waits for it to terminate. On one of the pool's own threads
/// it does not wait.
#[derive(Debug)]
pub struct ThreadPool(PoolHandle);

impl ThreadPool {
    /// Makes a pool, with no threads yet.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`], naming the option that is wrong, or [`Error::NoMemory`].
    pub fn new(config: Config) -> Result<Self, Error> {
        let engine = Engine::new(config)?;
        Ok(Self(PoolHandle::new(engine, TaskOptions::default(), None)))
    }

    /// A handle for tasks and other threads to keep.
    pub fn handle(&self) -> PoolHandle {
        self.0.clone()
    }

    /// Gives up ownership without shutting down. The workers stay until a handle shuts it down.
    #[allow(unsafe_code)]
    pub fn into_handle(self) -> PoolHandle {
        // SAFETY: `self` is not dropped, so its field is moved rather than copied.
        unsafe { std::ptr::read(&std::mem::ManuallyDrop::new(self).0) }
    }
}

impl Deref for ThreadPool {
    type Target = PoolHandle;

    #[inline]
    fn deref(&self) -> &PoolHandle {
        &self.0
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        // These fail only in a forked child and on the pool's own threads, which must not wait.
        let _ = self
            .shutdown()
            .and_then(|()| self.engine.await_termination(FOREVER, Interrupts::Ignored));
    }
}

/// Access to a pool that does not own it: dropping a handle leaves the pool running.
///
/// Every method is safe on any thread, the pool's own included. In the child of a `fork`, each
/// fails as [`Error::WrongProcess`].
#[derive(Clone)]
pub struct PoolHandle {
    engine: Arc<Engine>,
    /// Whether its tasks need more than a queue slot has room for.
    needs_cell: bool,
    needs_tag: bool,
    /// Set if the tag would hold nothing else.
    queue_need: Option<QueueNeed>,
    terms: Submission,
    options: TaskOptions,
    group: Option<Arc<Members>>,
}

impl PoolHandle {
    fn new(engine: Arc<Engine>, options: TaskOptions, group: Option<Arc<Members>>) -> Self {
        let TaskOptions { rejection, never_wait, never_discard, priority, key, expires_after } =
            &options;
        let level = priority.filter(|&priority| priority != 0);
        let has_more = key.is_some() || expires_after.is_some() || group.is_some();
        let needs_tag = level.is_some() || has_more || engine.observes_tasks();
        let queue_need = engine.queue_need(level).filter(|_| !has_more && !never_discard);
        let terms =
            Submission { policy: *rejection, deadline: Deadline::NEVER, never_wait: *never_wait };
        let needs_cell = needs_tag || *never_discard;
        Self { engine, needs_cell, needs_tag, queue_need, terms, options, group }
    }

    #[cfg(test)]
    #[cfg(not(loom))]
    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
    }

    /// A handle whose submissions get these options, on top of this handle's own.
    pub fn with_options(&self, options: TaskOptions) -> Self {
        Self::new(Arc::clone(&self.engine), options.over(&self.options), self.group.clone())
    }

    /// Fails as [`Error::WrongProcess`] in the child of a `fork`.
    #[inline]
    pub fn check_process(&self) -> Result<(), Error> {
        self.engine.check_process()
    }

    /// The pool's [name](Config::name).
    pub fn name(&self) -> &str {
        self.engine.name()
    }

    /// A consistent snapshot of the pool.
    pub fn stats(&self) -> Result<Stats, Error> {
        self.engine.stats()
    }

    /// Whether this thread is a worker of the pool, or inside one of its tasks or callbacks.
    pub fn is_own_thread(&self) -> bool {
        self.engine.is_own_thread()
    }

    /// Starts every missing core worker, and says how many that was.
    pub fn prestart(&self) -> Result<usize, Error> {
        self.engine.prestart()
    }

    /// Sets both sizes in one step. Raising core starts a worker for each queued task, up to core.
    pub fn resize(&self, core_workers: usize, max_workers: usize) -> Result<(), Error> {
        self.engine.change_limits(|limits| (limits.core, limits.max) = (core_workers, max_workers))
    }

    /// Sets how many tasks may be queued. A lower capacity drops nothing.
    pub fn set_queue_capacity(&self, capacity: usize) -> Result<(), Error> {
        self.engine.change_limits(|limits| limits.capacity = capacity)
    }

    /// Sets the keep-alive, also for workers that are idle now.
    pub fn set_keep_alive(&self, keep_alive: Duration) -> Result<(), Error> {
        self.engine.change_limits(|limits| limits.keep_alive = keep_alive)
    }

    /// Sets whether idle workers retire below core.
    pub fn set_core_timeout(&self, enabled: bool) -> Result<(), Error> {
        self.engine.change_limits(|limits| limits.core_timeout = enabled)
    }

    /// Replaces the rejection policy or handler, also for submitters that are blocked now.
    pub fn set_rejection(&self, policy: Policy) -> Result<(), Error> {
        self.engine.set_rejection(Rejection::Policy(policy))
    }

    /// Replaces the rejection policy with a [handler](Config::rejection_handler).
    pub fn set_rejection_handler(
        &self,
        handler: impl Fn(TaskInfo<'_>, &Stats) -> Policy + Send + Sync + 'static,
    ) -> Result<(), Error> {
        self.engine.set_rejection(Rejection::Handler(Arc::new(handler)))
    }

    /// Wakes `waker` once, as soon as a submission would not find the pool full. That may be
    /// during this call. Async code uses it to wait for room without blocking.
    pub fn notify_when_room(&self, waker: Waker) -> Result<(), Error> {
        self.engine
            .check_process()
            .map(|()| self.engine.notify_when_room(self.options.key.as_ref(), waker))
    }

    /// Waits until every accepted task has ended, timers that are not due aside.
    ///
    /// # Errors
    /// [`Error::TimedOut`], or [`Error::WouldDeadlock`] on one of the pool's own threads.
    pub fn wait_idle(&self, timeout: Duration) -> Result<(), Error> {
        self.engine.wait_idle(timeout)
    }

    /// Stops accepting work, and returns at once. Queued and running tasks finish.
    pub fn shutdown(&self) -> Result<(), Error> {
        self.engine.shutdown()
    }

    /// Shuts down, cancels all queued tasks and timers, and asks running tasks to stop. Returns how
    /// many it cancelled.
    pub fn shutdown_now(&self) -> Result<usize, Error> {
        self.shutdown_now_with(|_| ())
    }

    /// As [`shutdown_now`](Self::shutdown_now), and shows `visit` each task before it ends.
    pub fn shutdown_now_with(&self, visit: impl FnMut(TaskInfo<'_>)) -> Result<usize, Error> {
        self.engine.cancel_waiting(Waiting::All, visit)
    }

    /// Cancels the queued tasks and does nothing else. Returns how many.
    ///
    /// # Errors
    /// [`Error::NoMemory`] if they cannot be listed, which `shutdown_now` has no need to do.
    pub fn cancel_queued(&self) -> Result<usize, Error> {
        self.engine.cancel_waiting(Waiting::Queued, |_| ())
    }

    /// Cancels the queued task that is next to run, after showing it to `visit`. False if there is
    /// none.
    pub fn cancel_oldest_with(&self, visit: impl FnOnce(TaskInfo<'_>)) -> Result<bool, Error> {
        let mut visit = Some(visit);
        let visit = |task: TaskInfo<'_>| visit.take().into_iter().for_each(|visit| visit(task));
        Ok(self.engine.cancel_waiting(Waiting::Next, visit)? > 0)
    }

    /// Cancels the timers that wait for a run, as [`cancel_queued`](Self::cancel_queued) does tasks.
    pub fn cancel_timers(&self) -> Result<usize, Error> {
        self.engine.cancel_waiting(Waiting::Timers, |_| ())
    }

    /// Waits until the pool has terminated and all its threads have exited. It does not begin a
    /// shutdown.
    ///
    /// # Errors
    /// [`Error::TimedOut`], or [`Error::WouldDeadlock`] on one of the pool's own threads.
    pub fn await_termination(&self, timeout: Duration) -> Result<(), Error> {
        self.engine.await_termination(timeout, Interrupts::Allowed)
    }
}

/// The statistics of these pools in the Prometheus text format, labelled `pool="NAME"`.
///
/// # Errors
/// [`Error::InvalidArgument`] if two of them have the same [name](Config::name), or
/// [`Error::NoMemory`].
pub fn prometheus_text(pools: &[&PoolHandle]) -> Result<String, Error> {
    /// For a pool's histograms and text, with its name on each line.
    const AMPLE: usize = 64 << 10;
    crate::sys::check_memory(pools.iter().map(|pool| AMPLE + 1000 * pool.name().len()).sum())?;
    let snapshots: Result<Vec<_>, _> = pools.iter().map(|pool| pool.engine.snapshot()).collect();
    Ok(metrics::render(&snapshots?)?)
}

impl Drop for PoolHandle {
    fn drop(&mut self) {
        // In a forked child the engine may be half-way through a change, and is left alone.
        if self.engine.check_process().is_err() {
            std::mem::forget((Arc::clone(&self.engine), self.group.take()));
        }
    }
}

impl fmt::Debug for PoolHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PoolHandle").field(&self.stats()).finish()
    }
}

// No user code runs while the pool is half-way through a change.
impl UnwindSafe for PoolHandle {}
impl RefUnwindSafe for PoolHandle {}
