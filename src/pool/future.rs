//! The result of a task, to wait for or to await.

#![allow(unsafe_code)]

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::engine::{Awaited, Engine, Frame, wait_for};
use crate::sync::{Deadline, Interrupts};
use crate::task::{CellRef, Handle, Kind, Place, Tag, Watcher};
use crate::timer::Timing;
use crate::{Error, FOREVER};

/// The result of a task. It settles once, when the task has stopped touching its data.
///
/// Any number of threads may wait for it by reference. Dropping it does not cancel the task; if
/// the task fails and nobody has read that, the failure goes to the pool's error handler. It may
/// outlive its pool.
pub struct TaskFuture<T>(Handle<T>);

impl<T> TaskFuture<T> {
    #[inline]
    pub(super) fn new(handle: Handle<T>) -> Self {
        Self(handle)
    }

    #[inline]
    pub(super) fn cell(&self) -> &CellRef {
        self.0.cell()
    }

    /// Waits for the result and takes it.
    ///
    /// # Errors
    /// Why the task has no result, or why the wait failed, as in
    /// [`wait_settled`](Self::wait_settled).
    #[inline]
    pub fn wait(mut self) -> Result<T, Error> {
        self.wait_settled(FOREVER)?;
        self.take()
    }

    /// Waits for the result and borrows it.
    ///
    /// # Errors
    /// As for [`wait`](Self::wait).
    #[inline]
    pub fn get(&self, timeout: Duration) -> Result<&T, Error> {
        self.wait_settled(timeout)?;
        self.peek().expect("the result has been taken").as_ref().map_err(|error| {
            self.0.mark_delivered();
            error.clone()
        })
    }

    /// Waits until the future has settled, in whichever way. A timeout of zero is a poll.
    ///
    /// Inside a task of the same pool, this joins a fork. If every worker is in such a wait with no
    /// timeout, it runs a task that is still queued.
    ///
    /// # Errors
    /// [`Error::TimedOut`], or [`Error::WouldDeadlock`] if this thread is what the task waits for.
    #[inline]
    pub fn wait_settled(&self, timeout: Duration) -> Result<(), Error> {
        self.check_process()?;
        if self.is_settled() { Ok(()) } else { self.block(timeout, Interrupts::Allowed) }
    }

    #[inline(never)]
    pub(super) fn block(&self, timeout: Duration, interrupts: Interrupts) -> Result<(), Error> {
        if timeout.is_zero() {
            return Err(Error::TimedOut);
        }
        let (cell, deadline) = (self.cell(), Deadline::after(timeout));
        Frame::with_current(|frame| {
            let Some(frame) = frame else { return Ok(()) };
            if cell.kind == Kind::Fork && frame.may_fork() && cell.belongs_to(frame.engine()) {
                frame.join_inline(cell);
            }
            let key =
                cell.tag().and_then(Tag::wanted_key).filter(|_| cell.place() == Place::BehindKey);
            let is_in_the_way = |running: &CellRef| {
                let holds_its_key = key.is_some() && running.tag().and_then(Tag::held_key) == key;
                running.as_ptr() == cell.as_ptr() || (holds_its_key && running.pool == cell.pool)
            };
            if !cell.is_settled() && frame.is_inside_any(is_in_the_way) {
                Err(Error::WouldDeadlock)
            } else {
                Ok(())
            }
        })?;
        wait_for(cell, deadline, interrupts)
    }

    #[inline]
    pub(super) fn take(&mut self) -> Result<T, Error> {
        self.0.take().expect("the result has been taken")
    }

    /// The result, if the future has settled. A failure seen only this way still counts as unread.
    #[inline]
    pub fn peek(&self) -> Option<&Result<T, Error>> {
        self.0.peek()
    }

    /// Whether the task has ended.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.cell().is_settled()
    }

    /// Whether a thread has taken the task and not yet ended it.
    pub fn is_running(&self) -> bool {
        matches!(self.cell().place(), Place::Nowhere | Place::Withdrawn) && !self.is_settled()
    }

    /// Fails as [`Error::WrongProcess`] in the child of a `fork`, where the task will never end.
    #[inline]
    pub fn check_process(&self) -> Result<(), Error> {
        if self.cell().is_inherited() { Err(Error::WrongProcess) } else { Ok(()) }
    }

    /// Ends a task that has not started, before it returns true.
    ///
    /// A running task gets a [stop request](crate::stop_requested) instead, and this returns false.
    /// A periodic series ends either way.
    pub fn cancel(&self) -> bool {
        let cell = self.cell();
        cell.prefetch();
        let withdraw =
            |engine: &Engine| engine.withdraw_pending_timer(cell).ok_or_else(|| engine.share());
        match self.with_engine(withdraw) {
            // SAFETY: withdrawing the timer keeps the engine alive for this call.
            Some(Ok(timer)) => unsafe { &*cell.pool.cast::<Engine>() }.end_withdrawn_timer(timer),
            Some(Err(engine)) => return engine.cancel(cell),
            None => return false,
        }
        true
    }

    /// How long until a timer's next run is due: zero if it is due, running or settled. `None` if
    /// the task is not a timer.
    pub fn time_left(&self) -> Option<Duration> {
        let due = Timing::of(self.cell())?.due();
        Some(Duration::from_nanos(
            self.with_engine(Engine::now).map_or(0, |now| due.saturating_sub(now)),
        ))
    }

    /// Calls `code` with the pool, unless the task has ended. It must be quick.
    #[inline]
    fn with_engine<R>(&self, code: impl FnOnce(&Engine) -> R) -> Option<R> {
        self.check_process().ok()?;
        // SAFETY: a cell names its engine, which `with_pool` keeps alive during the call.
        self.cell().with_pool(|pool| code(unsafe { &*pool.cast::<Engine>() }))
    }

    /// Calls `callback` once the future has settled: on the thread that ends the task, which stays
    /// busy for it, or here and now if the task has ended.
    pub fn on_settled(&self, callback: impl FnOnce() + Send + 'static) {
        if let Err(Watcher::Callback(callback)) = self.watch(Watcher::Callback(Box::new(callback)))
        {
            callback();
        }
    }

    /// Wakes `waker` once the future has settled, which may be during this call. Waking must be
    /// quick and must not wait, since the worker already counts as free.
    pub fn notify_when_settled(&self, waker: Waker) {
        if let Err(Watcher::Waiter(waker)) = self.watch(Watcher::Waiter(waker)) {
            waker.wake();
        }
    }

    /// Forgets a waker given to [`notify_when_settled`](Self::notify_when_settled).
    pub fn stop_notifying(&self, waker: &Waker) {
        if self.check_process().is_ok() {
            self.cell().unwatch(waker);
        }
    }

    fn watch(&self, watcher: Watcher) -> Result<(), Watcher> {
        if self.check_process().is_ok() { (**self.cell()).watch(watcher) } else { Err(watcher) }
    }

    /// The future as a pointer, for foreign callers.
    pub fn into_raw(self) -> NonNull<()> {
        self.0.into_raw().cast()
    }

    /// Takes back a future from [`into_raw`](Self::into_raw).
    ///
    /// # Safety
    /// `T` is the same as it was. Of the futures made from one pointer, at most one is dropped or
    /// consumed, and it is the last to be used.
    pub unsafe fn from_raw(pointer: NonNull<()>) -> Self {
        // SAFETY: by the contract above.
        Self(unsafe { Handle::from_raw(pointer.cast()) })
    }
}

impl<T> Future for TaskFuture<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if !self.is_settled() && self.watch(Watcher::Poller(context.waker().clone())).is_ok() {
            return Poll::Pending;
        }
        Poll::Ready(self.check_process().and_then(|()| self.take()))
    }
}

impl<T> Unpin for TaskFuture<T> {}
impl<T: UnwindSafe> UnwindSafe for TaskFuture<T> {}
impl<T: RefUnwindSafe> RefUnwindSafe for TaskFuture<T> {}

impl<T> fmt::Debug for TaskFuture<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskFuture").field("settled", &self.is_settled()).finish()
    }
}
