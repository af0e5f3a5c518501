//! A set of tasks and timers on a shared pool.

use std::ops::Deref;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::PoolHandle;
use crate::engine::{Awaited, Engine, Frame, wait_for};
use crate::sync::{Deadline, Interrupts};
use crate::task::{CellRef, Members};
use crate::{Error, sys};

/// The tasks and timers of one request, say, or of a plugin that must stop before it unloads.
///
/// It is a [`PoolHandle`] whose submissions are members, as are those of handles made from it.
/// Clones are the same group, and dropping one does nothing. Only the three methods here are about
/// the members alone: `shutdown`, `cancel_queued` and the like act on the whole pool.
///
/// ```
/// # use oxpool::{Config, FOREVER, ThreadPool};
/// # let pool = ThreadPool::new(Config::fixed(2))?;
/// let request = pool.group();
/// request.execute(|| println!("a part of the request"))?;
/// request.schedule(FOREVER, || println!("too late"))?;
/// request.cancel()?;
/// request.wait(FOREVER)?;
/// # Ok::<(), oxpool::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Group(PoolHandle);

impl PoolHandle {
    /// A new, empty group whose members get this handle's options. Groups do not nest.
    pub fn group(&self) -> Group {
        Group(Self::new(Arc::clone(&self.engine), self.options.clone(), Some(Arc::default())))
    }
}

impl Group {
    fn members(&self) -> Result<&Arc<Members>, Error> {
        self.engine.check_process().map(|()| self.group.as_ref().expect("a group has members"))
    }

    /// How many members have not ended.
    pub fn unfinished(&self) -> Result<usize, Error> {
        Ok(self.members()?.0.lock().tasks.len())
    }

    /// Cancels every member as [`TaskFuture::cancel`](crate::TaskFuture::cancel) does, and says how
    /// many had not started. Later submissions fail as [`Error::GroupCancelled`].
    ///
    /// # Errors
    /// [`Error::NoMemory`] if the members cannot be listed, which changes nothing.
    pub fn cancel(&self) -> Result<usize, Error> {
        let mut roll = self.members()?.0.lock();
        let mut members = Vec::new();
        if !sys::insist(|| members.try_reserve_exact(roll.tasks.len()).is_ok()) {
            return Err(Error::NoMemory);
        }
        roll.is_cancelled = true;
        members.extend(roll.tasks.cells().cloned());
        drop(roll);
        // Newest first, so that no worker goes on to a task that is about to be cancelled.
        let cancelled = members.iter().rev().filter(|member| self.engine.cancel(member)).count();
        self.engine.recheck_blocked_submitters();
        Ok(cancelled)
    }

    /// Waits until every member has ended and its future's callbacks have run. A periodic timer
    /// ends only when it is cancelled or fails.
    ///
    /// # Errors
    /// [`Error::TimedOut`], or [`Error::WouldDeadlock`] inside a member.
    pub fn wait(&self, timeout: Duration) -> Result<(), Error> {
        let members = self.members()?;
        let is_member = |cell: &CellRef| {
            cell.tag()
                .and_then(|tag| tag.group.as_ref())
                .is_some_and(|group| Arc::ptr_eq(group, members))
        };
        if Frame::with_current(|frame| frame.is_some_and(|frame| frame.is_inside_any(is_member))) {
            return Err(Error::WouldDeadlock);
        }
        wait_for(&**members, Deadline::after(timeout), Interrupts::Allowed)
    }
}

impl Deref for Group {
    type Target = PoolHandle;

    fn deref(&self) -> &PoolHandle {
        &self.0
    }
}

impl Awaited for Members {
    fn is_ready(&self) -> bool {
        self.0.lock().tasks.len() == 0
    }

    fn watch(&self, waker: &Waker) {
        self.0.lock().waiters.add(waker.clone());
    }

    fn unwatch(&self, waker: &Waker) {
        self.0.lock().waiters.remove(waker);
    }

    fn belongs_to(&self, engine: &Engine) -> bool {
        self.0.lock().tasks.of_pool(engine.id()).next().is_some()
    }

    fn tasks(&self, engine: &Engine) -> Vec<CellRef> {
        self.0.lock().tasks.waiting_ends(engine.id())
    }
}
