//! The queue for priority 0: one FIFO in two halves, each behind its own lock.
//!
//! Submitters append to the [`Inbox`]. Workers share the [`Outlet`], and move the oldest chunk
//! into it when it is empty. So the two sides meet once a chunk rather than once a task, and no
//! task is ever hidden in one worker's private batch.
//!
//! A cancelled task leaves a dead entry behind, which is skipped, and swept when they outnumber
//! the live ones.
//!
//! In a pool that times its tasks, each bare task has a stamp. They travel beside the chunks, so
//! that no other pool's slots are larger for it.

use std::collections::VecDeque;
use std::{mem, ptr};

use crate::sys::{self, prefetch};
use crate::task::{Bare, CellRef, Kind, Place, Task};

/// Tasks in a chunk: 32 KiB. Between distant cores, handing one over takes as long as 150 tasks.
pub(crate) const CHUNK: usize = 1024;
/// The same until one has overflowed, so that a quiet pool stays small.
const SMALL_CHUNK: usize = 256;
/// Tasks that may pile up before a submitter yields.
const BACKLOG: usize = 8 * CHUNK;
/// How many tasks ahead their slots are fetched. Their cells follow at half that distance.
const AHEAD: usize = 32;

/// What a push touches comes first.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Inbox {
    newest: Vec<Task>,
    /// Entries here, dead ones included.
    len: usize,
    older: VecDeque<Vec<Task>>,
    spare: Vec<Task>,
    /// Whether chunks have piled up since the buffers were last released.
    had_backlog: bool,
    /// How many times a yield has proved too slow to be worth it.
    slow_yields: u32,
    stamps: VecDeque<u64>,
}

#[derive(Default)]
pub(crate) struct Outlet {
    tasks: VecDeque<Task>,
    /// Dead entries in both halves.
    dead: usize,
    stamps: VecDeque<u64>,
    /// That of the last bare task to leave.
    pub(crate) last_stamp: u64,
}

fn is_dead(task: &Task) -> bool {
    task.cell().is_some_and(|cell| cell.place() == Place::Withdrawn)
}

impl Inbox {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Makes sure that the next push needs no memory. False if there is none.
    #[inline]
    pub(crate) fn reserve(&mut self) -> bool {
        self.has_space() || (sys::holds_reserve() && self.start_chunk())
    }

    #[inline(always)]
    pub(crate) fn has_space(&self) -> bool {
        self.newest.len() < self.newest.capacity()
    }

    /// Whether so many tasks wait, here and `elsewhere`, that the submitter should let the workers
    /// have its CPU. Fresh memory costs more than a tiny task does.
    pub(crate) fn calls_for_yield(&self, elsewhere: usize) -> bool {
        (self.len + elsewhere).checked_shr(self.slow_yields).is_some_and(|tasks| tasks >= BACKLOG)
    }

    /// The tasks are long or the machine is busy, so the backlog may double before the next yield.
    pub(crate) fn note_slow_yield(&mut self) {
        self.slow_yields += 1;
    }

    #[cold]
    fn start_chunk(&mut self) -> bool {
        let size = if self.newest.is_empty() && !self.had_backlog { SMALL_CHUNK } else { CHUNK };
        if self.spare.try_reserve_exact(size).is_err() {
            return false;
        }
        if !self.newest.is_empty() {
            if self.older.try_reserve(1).is_err() {
                return false;
            }
            self.older.push_back(mem::take(&mut self.newest));
            self.had_backlog = true;
        }
        self.newest = mem::take(&mut self.spare);
        (0..AHEAD)
            .step_by(2)
            .for_each(|ahead| prefetch::for_writing(self.newest.as_ptr().wrapping_add(ahead)));
        true
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, task: Task) {
        task.move_to(Place::Fifo);
        self.len += 1;
        let filled = self.newest.len();
        let Some(slot) = self.newest.spare_capacity_mut().first_mut() else {
            return self.push_unreserved(task);
        };
        prefetch::for_writing(slot.as_ptr().wrapping_add(AHEAD));
        // `Vec::push` would be a call.
        slot.write(task);
        // SAFETY: the next slot has just been written.
        #[allow(unsafe_code)]
        unsafe {
            self.newest.set_len(filled + 1)
        };
    }

    /// For callers that could not refuse the task.
    #[cold]
    fn push_unreserved(&mut self, task: Task) {
        self.start_chunk();
        self.newest.push(task);
    }

    /// Notes when the bare task that is pushed next was submitted. False if there is no memory.
    #[inline]
    pub(crate) fn stamp_next(&mut self, now: u64) -> bool {
        if let Some(last) = self.stamps.back() {
            prefetch::for_writing(ptr::from_ref(last).wrapping_add(AHEAD));
        }
        // `refill` may put a chunk's worth in front.
        self.stamps.try_reserve(CHUNK).map(|()| self.stamps.push_back(now)).is_ok()
    }

    fn chunks(&mut self) -> impl Iterator<Item = &mut Vec<Task>> {
        self.older.iter_mut().chain([&mut self.newest])
    }
}

impl Outlet {
    /// What to add, wrapping, to the inbox's length to get the number of queued tasks.
    #[inline]
    pub(crate) fn balance(&self) -> usize {
        self.tasks.len().wrapping_sub(self.dead)
    }

    fn pop(&mut self) -> Option<Task> {
        let mut bare = Bare::spent();
        self.pop_cell()
            .map(Task::Cell)
            .or_else(|| self.pop_bare(&mut bare).then_some(Task::Bare(bare)))
    }

    /// Replaces a spent task with the next one, if that is bare too.
    #[inline(always)]
    pub(crate) fn pop_bare(&mut self, into: &mut Bare) -> bool {
        self.tasks.get(AHEAD).into_iter().for_each(|task| prefetch::for_reading(task));
        let next = self.tasks.pop_front_if(|task| task.cell().is_none());
        let Some(Task::Bare(next)) = next else { return false };
        *into = next;
        if let Some(stamp) = self.stamps.pop_front() {
            self.last_stamp = stamp;
            self.stamps.get(AHEAD).into_iter().for_each(|stamp| prefetch::for_reading(stamp));
        }
        true
    }

    #[inline(always)]
    pub(crate) fn has_cell_next(&self) -> bool {
        self.tasks.front().is_some_and(|task| task.cell().is_some() && !is_dead(task))
    }

    /// Skips dead entries, and takes the next task if it has a cell.
    #[inline(always)]
    pub(crate) fn pop_cell(&mut self) -> Option<CellRef> {
        self.tasks.get(AHEAD).into_iter().for_each(|task| prefetch::for_reading(task));
        self.tasks.get(AHEAD / 2).and_then(Task::cell).into_iter().for_each(CellRef::prefetch);
        while let Some(Task::Cell(cell)) = self.tasks.pop_front_if(|task| task.cell().is_some()) {
            if cell.place() != Place::Withdrawn {
                cell.move_to(Place::Nowhere);
                return Some(cell);
            }
            self.dead -= 1;
        }
        None
    }
}

/// Both halves, for those who hold both locks.
pub(crate) struct Fifo<'a>(pub(crate) &'a mut Inbox, pub(crate) &'a mut Outlet);

impl Fifo<'_> {
    fn len(&self) -> usize {
        self.0.len.wrapping_add(self.1.balance())
    }

    /// Moves the oldest chunk into the outlet, if that is empty. False if nothing is left.
    fn refill(&mut self) -> bool {
        let Self(inbox, outlet) = self;
        while outlet.tasks.is_empty() && inbox.len > 0 {
            let chunk = match inbox.older.pop_front() {
                Some(chunk) => chunk,
                None => mem::replace(&mut inbox.newest, mem::take(&mut inbox.spare)),
            };
            inbox.len -= chunk.len();
            if !inbox.stamps.is_empty() && outlet.stamps.len() < chunk.len() {
                // All of them, which saves counting the chunk's bare tasks and copying theirs.
                outlet.stamps.drain(..).rev().for_each(|stamp| inbox.stamps.push_front(stamp));
                mem::swap(&mut inbox.stamps, &mut outlet.stamps);
            }
            chunk.iter().take(AHEAD).for_each(|task| prefetch::for_reading(task));
            chunk.iter().take(AHEAD / 2).skip(1).filter_map(Task::cell).for_each(CellRef::prefetch);
            let used = Vec::from(mem::replace(&mut outlet.tasks, chunk.into()));
            if inbox.newest.capacity() == 0 {
                inbox.newest = used;
            } else if inbox.spare.capacity() == 0 {
                inbox.spare = used;
            }
        }
        !outlet.tasks.is_empty()
    }

    pub(crate) fn pop(&mut self) -> Option<Task> {
        while self.refill() {
            if let Some(task) = self.1.pop() {
                return Some(task);
            }
        }
        None
    }

    pub(crate) fn head(&mut self) -> Option<&Task> {
        while self.refill() && self.1.tasks.pop_front_if(|task| is_dead(task)).is_some() {
            self.1.dead -= 1;
        }
        self.1.tasks.front()
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = &CellRef> {
        let tasks = self.1.tasks.iter().chain(self.0.older.iter().flatten()).chain(&self.0.newest);
        tasks.filter(|task| !is_dead(task)).filter_map(Task::cell)
    }

    /// Takes out the oldest task that may be discarded, after the first `claimed`.
    pub(crate) fn evict(&mut self, mut claimed: usize) -> Option<Task> {
        self.head()?;
        let mut bare_ahead = 0;
        let mut is_victim = |task: &Task| {
            if is_dead(task) {
                return false;
            }
            let is_claimed = claimed > 0;
            claimed -= usize::from(is_claimed);
            bare_ahead += usize::from(is_claimed && task.cell().is_none());
            !is_claimed && task.kind() != Kind::Entry
        };
        let Self(inbox, outlet) = self;
        let victim = match outlet.tasks.iter().position(&mut is_victim) {
            Some(position) => outlet.tasks.remove(position)?,
            None => {
                let victim = inbox.chunks().find_map(|chunk| {
                    chunk.iter().position(&mut is_victim).map(|position| chunk.remove(position))
                })?;
                inbox.len -= 1;
                victim
            }
        };
        if victim.cell().is_none() && outlet.stamps.remove(bare_ahead).is_none() {
            inbox.stamps.remove(bare_ahead - outlet.stamps.len());
        }
        victim.move_to(Place::Nowhere);
        Some(victim)
    }

    /// Takes out a task that is in this queue.
    pub(crate) fn withdraw(&mut self, cell: &CellRef) -> Task {
        cell.move_to(Place::Withdrawn);
        self.1.dead += 1;
        if self.1.dead > self.len() {
            self.sweep();
        }
        Task::Cell(cell.clone())
    }

    fn sweep(&mut self) {
        let Self(inbox, outlet) = self;
        outlet.tasks.retain(|task| !is_dead(task));
        outlet.dead = 0;
        inbox.chunks().for_each(|chunk| chunk.retain(|task| !is_dead(task)));
        // Merge neighbours, or a few survivors could each keep a whole chunk.
        for index in 1..inbox.older.len() {
            let mut before = mem::take(&mut inbox.older[index - 1]);
            if before.len() + inbox.older[index].len() <= before.capacity() {
                before.append(&mut inbox.older[index]);
                inbox.older[index] = before;
            } else {
                inbox.older[index - 1] = before;
            }
        }
        inbox.older.retain(|chunk| !chunk.is_empty());
        inbox.len = inbox.chunks().map(|chunk| chunk.len()).sum();
    }

    /// Takes out every task, oldest first.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Task> + use<> {
        self.sweep();
        self.cells().for_each(|cell| cell.move_to(Place::Nowhere));
        let (inbox, outlet) = (mem::take(self.0), mem::take(self.1));
        outlet.tasks.into_iter().chain(inbox.older.into_iter().flatten()).chain(inbox.newest)
    }

    /// Frees the buffers of an empty queue after a burst. They were the last to be allocated, and
    /// would keep the allocator from returning what lies below them.
    pub(crate) fn release_buffers(&mut self) {
        if self.0.had_backlog && self.len() == 0 {
            (*self.0, *self.1) = Default::default();
        }
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests;
