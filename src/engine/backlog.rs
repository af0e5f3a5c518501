//! The queue, the priority levels, the keys and the due timers, seen as one body of waiting work.

use std::sync::atomic::Ordering::Relaxed;

use super::admission::Route;
use super::{Control, Dispatch, Engine, Locked};
use crate::queue::{Fifo, Spot};
use crate::sys;
use crate::task::{CellRef, Kind, Place, Tag, Task};
use crate::timer::Timing;

/// A choice among the work that waits in a pool.
#[derive(Clone, Copy)]
pub(crate) enum Waiting {
    Nothing,
    /// The queued task that is next to run.
    Next,
    Queued,
    /// Queued tasks and due timers.
    Runnable,
    /// Timers that are not due.
    Pending,
    Timers,
    All,
}

/// When a task's wait for a worker began.
pub(super) fn waiting_since(cell: &CellRef, tag: &Tag) -> u64 {
    Timing::of(cell).map_or(tag.submitted, Timing::due)
}

pub(super) fn has_expired(cell: &CellRef, now: u64) -> bool {
    let deadline = |tag: &Tag| Some(waiting_since(cell, tag).saturating_add(tag.lifetime?));
    cell.tag().and_then(deadline).is_some_and(|deadline| now > deadline)
}

impl Control {
    /// Due timers that could start now.
    #[inline]
    pub(super) fn runnable_timers(&self) -> usize {
        self.timers.due.len() + self.ranked.runnable.timers
    }

    /// Queued tasks outside the FIFO.
    #[inline]
    pub(super) fn ranked_tasks(&self) -> usize {
        self.ranked.runnable.tasks + self.ranked.behind_keys.tasks
    }

    /// Makes sure that there is memory for [`add_waiting`](Self::add_waiting).
    #[inline]
    pub(super) fn reserve_for(&mut self, task: &Task) -> bool {
        match task {
            Task::Bare(_) => self.inbox.reserve(),
            Task::Cell(cell) => self.reserve_for_cell(cell),
        }
    }

    #[inline]
    pub(super) fn reserve_for_cell(&mut self, cell: &CellRef) -> bool {
        (if cell.kind.is_timer() { self.timers.due.reserve() } else { self.inbox.reserve() })
            && cell.tag().is_none_or(|tag| self.ranked.reserve(tag.priority, tag.wanted_key()))
    }

    /// As [`add_waiting`](Self::add_waiting), for a task that cannot be refused: a due timer, or
    /// one that has been given its key.
    #[inline]
    pub(super) fn requeue(&mut self, cell: CellRef) -> bool {
        sys::insist(|| self.reserve_for_cell(&cell));
        self.add_waiting_cell(cell)
    }

    /// Puts a task, or a timer that is due, where it has to wait. False if that is behind its key.
    #[inline(always)]
    pub(super) fn add_waiting(&mut self, task: Task) -> bool {
        match task {
            Task::Cell(cell) => return self.add_waiting_cell(cell),
            bare => self.inbox.push(bare),
        }
        true
    }

    fn add_waiting_cell(&mut self, cell: CellRef) -> bool {
        let priority = cell.tag().map(|tag| tag.priority);
        // Harmless if it goes elsewhere, since this is only an upper bound.
        self.outlet_bound = self.outlet_bound.wrapping_add(usize::from(priority.is_some()));
        let Some(cell) = (if priority.is_some() { self.ranked.take_key(cell) } else { Some(cell) })
        else {
            return false;
        };
        if let Some(priority) = priority.filter(|&priority| priority != 0) {
            self.ranked.push_to_level(priority, Task::Cell(cell));
        } else if cell.kind.is_timer() {
            self.timers.add_due(cell);
        } else {
            self.inbox.push(Task::Cell(cell));
        }
        true
    }

    /// Gives its key, which is free, to a task that is about to run without waiting.
    pub(super) fn hold_key(&mut self, task: &Task) {
        if let Some(cell) =
            task.cell().filter(|cell| cell.tag().is_some_and(|tag| tag.key.is_some()))
        {
            self.ranked.take_key(cell.clone());
        }
    }
}

impl Engine {
    #[inline(always)]
    pub(super) fn publish_balance(&self, dispatch: &mut Dispatch) {
        dispatch.published_balance = dispatch.outlet.balance();
        self.outlet_balance.store(dispatch.published_balance, Relaxed);
    }

    /// Releases the key of a task that has ended on a thread which will not take the next one.
    pub(super) fn release_key(&self, tag: Option<&Tag>) {
        if let Some(tag) =
            tag.filter(|tag| tag.held_key().is_some() && self.check_process().is_ok())
        {
            self.lock().release_key(tag, true);
        }
    }
}

impl Locked<'_> {
    pub(super) fn fifo(&mut self) -> Fifo<'_> {
        Fifo(&mut self.control.inbox, &mut self.dispatch.outlet)
    }

    pub(super) fn tasks_in_fifo(&self) -> usize {
        self.control.inbox.len().wrapping_add(self.dispatch.outlet.balance())
    }

    /// Tasks that could start now, with those that a free worker is about to take.
    pub(super) fn runnable_tasks(&self) -> usize {
        self.tasks_in_fifo() + self.control.ranked.runnable.tasks
    }

    /// Tasks and timer runs that could start now.
    pub(super) fn runnable(&self) -> usize {
        self.runnable_tasks() + self.control.runnable_timers()
    }

    /// Lets submitters see how much is queued. Until this, a `Locked` must not ask for a route.
    pub(super) fn publish_length(&mut self) {
        let balance = self.dispatch.outlet.balance();
        self.control.outlet_bound = balance.wrapping_add(self.control.ranked_tasks());
        if self.dispatch.published_balance != balance {
            self.engine.publish_balance(&mut self.dispatch);
        }
    }

    /// Passes a key on, and returns the task that now holds it.
    fn pass_key(&mut self, holder: &Tag) -> Option<CellRef> {
        if !self.control.key_watchers.is_empty() && holder.held_key().is_some() {
            self.after.wake_all(self.control.key_watchers.take_all());
        }
        self.control.ranked.release_key(holder)
    }

    /// Releases the key of a worker's last task, and takes its next one.
    #[inline(always)]
    pub(super) fn take_runnable_after(&mut self, last: Option<&Tag>) -> Option<Task> {
        if let Some(next) = last.and_then(|holder| self.pass_key(holder)) {
            if self.runnable() == 0 {
                next.move_to(Place::Nowhere);
                return Some(Task::Cell(next));
            }
            self.control.requeue(next);
        }
        self.take_runnable()
    }

    /// Makes the next task of a key runnable. Unless the caller is a worker that is about to be
    /// free, that task gets a new worker where a hand-off would.
    pub(super) fn release_key(&mut self, holder: &Tag, may_grow: bool) {
        let Some(next) = self.pass_key(holder) else { return };
        self.control.requeue(next);
        let control = &*self.control;
        if may_grow
            && control.limits.hands_off()
            && control.crew.workers < control.limits.max
            && self.runnable() > self.free_workers()
        {
            self.start_worker();
        }
    }

    /// Adds a timer that is due. It gets a new worker wherever a submission would.
    pub(super) fn add_due_timer(&mut self, cell: CellRef) {
        let grows = self.engine.route_while_open(&mut self.control) == Route::NewWorker;
        if self.control.requeue(cell) && grows {
            self.start_worker();
        }
    }

    /// Due timers come first, but the queue gets a turn after each periodic run, so that a timer
    /// that is always behind cannot starve it.
    #[inline(always)]
    pub(super) fn take_runnable(&mut self) -> Option<Task> {
        let is_queues_turn = std::mem::take(&mut self.control.timers.queues_turn);
        let has_timers = !self.control.timers.due.is_empty();
        if has_timers && !(is_queues_turn && self.runnable() > self.control.timers.due.len()) {
            return self.control.timers.take_due();
        }
        self.take_queued()
    }

    #[inline(always)]
    fn take_queued(&mut self) -> Option<Task> {
        let task = if self.control.ranked.has_urgent() { None } else { self.fifo().pop() };
        self.dispatch.streaming = self.control.inbox.len() == 0 && self.tasks_in_fifo() > 0;
        if task.is_some() { task } else { self.control.ranked.pop() }
    }

    /// Takes a task out of turn, if it is waiting.
    pub(super) fn withdraw(&mut self, cell: &CellRef) -> Option<Task> {
        match cell.place() {
            Place::Fifo => Some(self.fifo().withdraw(cell)),
            Place::Level | Place::BehindKey => self.control.ranked.remove(&Spot::of(cell)),
            Place::PendingTimers => Some(self.control.timers.withdraw_pending(cell)),
            Place::DueTimers => Some(self.control.timers.withdraw_due(cell)),
            Place::Nowhere | Place::Withdrawn | Place::Deque => None,
        }
    }

    /// The runnable task that this one waits behind, or itself if it is runnable.
    pub(super) fn first_in_line(&mut self, cell: &CellRef) -> Option<CellRef> {
        match cell.place() {
            Place::Fifo | Place::Level | Place::DueTimers => Some(cell.clone()),
            Place::BehindKey => {
                let key = cell.tag()?.key.as_ref();
                let holds = |other: &&CellRef| other.tag().is_some_and(|tag| tag.held_key() == key);
                let Control { ranked, timers, .. } = &*self.control;
                let in_levels = ranked.in_levels().filter_map(|(_, task)| task.cell());
                let elsewhere = in_levels.chain(timers.due.cells()).find(holds).cloned();
                elsewhere.or_else(|| self.fifo().cells().find(holds).cloned())
            }
            _ => None,
        }
    }

    /// Takes out the oldest task of the lowest priority, unless that is above `priority`.
    pub(super) fn evict(&mut self, priority: i32) -> Option<Task> {
        let (claimed, in_fifo) =
            (self.engine.workers_for_queue(&self.control), self.tasks_in_fifo());
        let ranked = &self.control.ranked;
        let claimed_in = |level: i32| match claimed {
            0 => 0,
            _ => claimed
                .saturating_sub(ranked.count_above(level) + if level < 0 { in_fifo } else { 0 }),
        };
        let claimed_in_fifo = claimed_in(0);
        let other = ranked.eviction_candidate(claimed_in);
        let other_priority = other.as_ref().map_or(i32::MAX, |spot| spot.priority);
        if priority >= 0
            && other_priority >= 0
            && let Some(oldest) = self.fifo().evict(claimed_in_fifo)
        {
            return Some(oldest);
        }
        other
            .filter(|spot| spot.priority <= priority)
            .and_then(|spot| self.control.ranked.remove(&spot))
    }

    /// Takes out the queued tasks that have expired and that nothing else is ahead of.
    pub(super) fn take_expired(&mut self) -> Vec<Task> {
        let now = self.engine.now();
        let is_expired = |cell: &&CellRef| !cell.kind.is_timer() && has_expired(cell, now);
        let mut expired = Vec::new();
        loop {
            let first = self.fifo().head().and_then(Task::cell).cloned();
            let others = self.control.ranked.heads().filter_map(Task::cell);
            let mut heads = Vec::new();
            for cell in others.chain(&first).filter(is_expired) {
                if heads.try_reserve(1).is_ok() {
                    heads.push(cell.clone());
                }
            }
            if heads.is_empty() || expired.try_reserve(heads.len()).is_err() {
                return expired;
            }
            expired.extend(heads.iter().filter_map(|cell| self.withdraw(cell)));
        }
    }

    /// Takes out the due timers whose kind is `wanted`.
    pub(super) fn take_due_timers(&mut self, wanted: impl Fn(Kind) -> bool) -> Vec<Task> {
        let mut taken = self.control.timers.take_all_due(&wanted);
        taken.append(&mut self.control.ranked.take_if(|kind| kind.is_timer() && wanted(kind)));
        taken
    }

    /// Whether there is memory for the lists that [`take_waiting`](Self::take_waiting) would make.
    pub(super) fn can_take_waiting(&self, which: Waiting) -> bool {
        /// Each is in up to three lists, which grow by doubling.
        const BYTES_FOR_EACH: usize = 192;
        let Control { ranked, timers, .. } = &*self.control;
        let listed = match which {
            Waiting::Nothing | Waiting::Next | Waiting::All => 0,
            Waiting::Queued => ranked.len(),
            _ => ranked.len() + timers.due.len() + timers.pending.len(),
        };
        sys::secure_memory(listed.saturating_mul(BYTES_FOR_EACH))
    }

    /// Takes out everything that waits in the chosen places, and says how much that is.
    pub(super) fn take_waiting(
        &mut self,
        which: Waiting,
    ) -> (impl Iterator<Item = Task> + use<>, usize) {
        use Waiting::*;
        sys::secure_headroom();
        let takes_queue = matches!(which, Queued | Runnable | All);
        let (mut taken, mut rest, mut count) = (Vec::new(), None, 0);
        if let All = which {
            let Control { ranked, timers, .. } = &mut *self.control;
            count += ranked.len() + timers.due.len() + timers.pending.len();
            rest = Some(ranked.drain().chain(timers.drain()));
        }
        if let Next = which {
            taken.extend(self.take_queued());
        }
        if let Queued | Runnable = which {
            taken.append(&mut self.control.ranked.take_if(|kind| !kind.is_timer()));
        }
        if let Runnable | Timers = which {
            taken.append(&mut self.take_due_timers(|_| true));
        }
        if let Pending | Timers = which {
            taken.append(&mut self.control.timers.take_pending(|_| true));
        }
        count += taken.len() + if takes_queue { self.tasks_in_fifo() } else { 0 };
        let fifo = takes_queue.then(|| self.fifo().drain());
        (fifo.into_iter().flatten().chain(taken).chain(rest.into_iter().flatten()), count)
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use std::task::Waker;
    use std::time::Duration;

    use super::*;
    use crate::effort::{Step, steps_of};
    use crate::engine::rig::{Rig, fill};
    use crate::support::allocator::with_budget;
    use crate::{Config, TaskOptions};

    #[test]
    fn a_task_may_still_start_in_the_last_instant_of_its_lifetime() {
        let rig = Rig::new(Config::fixed(1));
        fill(&rig.pool.with_options(TaskOptions::new().expires_after(Duration::from_nanos(9))), 1);
        let cell = rig.take_cell();
        let submitted = cell.tag().unwrap().submitted;
        assert_eq!([9, 10].map(|age| has_expired(&cell, submitted + age)), [false, true]);
    }

    #[test]
    fn the_end_of_a_task_without_a_key_wakes_nobody_who_waits_for_one() {
        let rig = Rig::new(Config::new(1, 1, 0));
        let mut locked = rig.lock();
        locked.control.key_watchers.add(Waker::noop().clone());
        locked.release_key(&Tag::default(), false);
        assert_eq!(locked.control.key_watchers.len(), 1);
    }

    #[test]
    fn an_eviction_does_not_count_the_levels_unless_workers_are_coming_for_tasks() {
        let rig = Rig::new(Config::fixed(1));
        fill(&rig.with_priority(1), 1);
        assert!(!steps_of(|| rig.lock().evict(1).unwrap()).contains(&Step::SlowPath));
    }

    #[test]
    fn listing_timers_needs_room_for_each_task_in_the_levels() {
        let rig = Rig::new(Config::fixed(1));
        fill(&rig.with_priority(1), 5000);
        let locked = rig.lock();
        assert!(!with_budget(0, || locked.can_take_waiting(Waiting::Timers)));
    }
}
