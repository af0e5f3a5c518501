//! What a task carries if it has options, belongs to a group, or is timed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::{CellRef, Unsettled};
use crate::sync::{Mutex, WaitList};
use crate::{Error, Key};

/// The atomics are written under the pool's lock, or before the task is admitted.
#[derive(Default)]
pub(crate) struct Tag {
    pub(crate) priority: i32,
    pub(crate) key: Option<Key>,
    /// How long it may wait to start.
    pub(crate) lifetime: Option<u64>,
    /// When it was submitted, if that matters.
    pub(crate) submitted: u64,
    pub(crate) group: Option<Arc<Members>>,
    /// It is the one task of its key that is runnable, running or ending.
    pub(crate) holds_key: AtomicBool,
    /// Its position in a lane.
    pub(crate) ticket: AtomicU64,
    pub(crate) member_number: AtomicU64,
}

impl Tag {
    #[inline]
    pub(crate) fn held_key(&self) -> Option<&Key> {
        self.key.as_ref().filter(|_| self.holds_key.load(Relaxed))
    }

    /// The key, if the task has yet to get it.
    #[inline]
    pub(crate) fn wanted_key(&self) -> Option<&Key> {
        self.key.as_ref().filter(|_| !self.holds_key.load(Relaxed))
    }

    pub(super) fn leave_group(&self) {
        if let (Some(group), number @ 1..) = (&self.group, self.member_number.load(Relaxed)) {
            group.leave(number);
        }
    }
}

/// Lets cells without a tag spend nothing on one.
pub(crate) trait MaybeTag: 'static {
    /// True only for [`Tag`] itself.
    const IS_TAG: bool = false;
}

impl MaybeTag for () {}

impl MaybeTag for Tag {
    const IS_TAG: bool = true;
}

/// The tasks of a group. Each stays until its future's callbacks have run.
#[derive(Default)]
pub(crate) struct Members(pub(crate) Mutex<Roll>);

#[derive(Default)]
pub(crate) struct Roll {
    pub(crate) tasks: Unsettled,
    pub(crate) is_cancelled: bool,
    pub(crate) waiters: WaitList,
}

impl Members {
    pub(crate) fn join(&self, cell: &CellRef, tag: &Tag) -> Result<(), Error> {
        let mut roll = self.0.lock();
        if roll.is_cancelled {
            return Err(Error::GroupCancelled);
        }
        if !roll.tasks.reserve() {
            return Err(Error::NoMemory);
        }
        tag.member_number.store(roll.tasks.add(cell.clone()), Relaxed);
        Ok(())
    }

    fn leave(&self, number: u64) {
        let mut roll = self.0.lock();
        roll.tasks.remove(number);
        if roll.tasks.len() == 0 {
            let waiters = std::mem::take(&mut roll.waiters);
            drop(roll);
            waiters.wake_all();
        }
    }
}
