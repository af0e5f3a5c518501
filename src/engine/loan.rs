//! How a worker goes through one busy key without the control lock.
//!
//! Passing a key on takes both locks, so a key's worker and its submitter would take turns rather
//! than run side by side. While nothing else is runnable, the tasks behind the key are therefore
//! lent to the dispatch side, much as a chunk of the FIFO is. Whoever takes both locks recalls them
//! first, so nothing else need know of it. In between, the count of tasks behind keys is too high,
//! which is why only a pool with no capacity to judge lends.

use std::sync::atomic::Ordering::Relaxed;

use super::{Control, Dispatch, Locked};
use crate::queue::pop_first;
use crate::task::{CellRef, Lane, Place, Tag, Task};
use crate::{Key, UNBOUNDED};

/// Fewer are not worth the trouble.
const SMALLEST_LOAN: usize = if cfg!(loom) { 1 } else { 2 };

pub(super) struct Loan {
    key: Key,
    tasks: Lane<Task>,
    lent: usize,
}

impl Locked<'_> {
    /// For a worker that has just been given this task's key. Says whether there is a loan.
    pub(super) fn lend_tasks_behind(&mut self, holder: &Tag) -> bool {
        let may_lend = self.control.limits.capacity == UNBOUNDED
            && self.control.ranked.behind_keys.timers == 0
            && self.runnable() == 0;
        if let Some(key) = holder.held_key().filter(|_| may_lend)
            && let Some(tasks) = self.control.ranked.lend(key, SMALLEST_LOAN)
        {
            self.dispatch.loan = Some(Loan { key: key.clone(), lent: tasks.len(), tasks });
            self.control.has_loan = true;
        }
        self.control.has_loan
    }
}

impl Control {
    /// Comes before anything looks at the queue under both locks.
    #[cold]
    pub(super) fn recall_loan(&mut self, dispatch: &mut Dispatch) {
        self.has_loan = false;
        if let Some(Loan { key, tasks, lent }) = dispatch.loan.take() {
            self.ranked.take_back(&key, lent - tasks.len(), tasks);
        }
    }
}

impl Dispatch {
    /// Passes a key to the next task on loan. Any runnable task makes the pool need attention.
    #[inline]
    pub(super) fn pass_lent_key(&mut self, holder: &Tag) -> Option<CellRef> {
        let loan = self.loan.as_mut().filter(|loan| holder.held_key() == Some(&loan.key))?;
        if self.needs_attention {
            return None;
        }
        let Task::Cell(next) = pop_first(&mut loan.tasks)? else {
            unreachable!("a key is in a tag")
        };
        holder.holds_key.store(false, Relaxed);
        next.tag()?.holds_key.store(true, Relaxed);
        next.move_to(Place::Nowhere);
        Some(next)
    }
}
