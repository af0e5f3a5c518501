//! Making, finding and running forks.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

use super::{Engine, Frame};
use crate::fork_join::{Deque, Entry, Lineage};
use crate::metrics::Total;
use crate::sync::atomic::{Ordering::SeqCst, fence};
use crate::task::{CellRef, Kind, Place, Task};
use crate::{Error, sys};

/// The deques of the threads that have forked. A copy is cheap, and can be read without a lock.
#[derive(Clone, Default)]
pub(super) struct Deques(Arc<[Arc<Deque>]>);

impl Deques {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn update(&mut self, current: &Self) {
        if !Arc::ptr_eq(&self.0, &current.0) {
            self.clone_from(current);
        }
    }

    pub(super) fn have_forks(&self) -> bool {
        self.0.iter().any(|deque| !deque.is_empty())
    }

    /// Asks to hear of the next fork, and says whether there is one already.
    pub(super) fn watch(&self) -> bool {
        if self.is_empty() {
            return false;
        }
        self.0.iter().for_each(|deque| deque.set_wanted(true));
        fence(SeqCst);
        self.have_forks()
    }

    /// Steals the oldest fork of some deque, if it descends from `ancestor` or none is given.
    // Inlined, its division is moved ahead of a check for `None`, and valgrind reports that.
    #[inline(never)]
    pub(super) fn steal(&self, ancestor: Option<&Lineage>) -> Option<Fork> {
        let stack = if cfg!(loom) { 0 } else { (&raw const ancestor).addr() };
        let (before, after) = self.0.split_at(first_victim(stack, self.0.len()));
        after.iter().chain(before).find_map(|deque| {
            // SAFETY: a deque is locked while it shows an entry, and a stolen one is the thief's.
            unsafe { Fork::first_live(|| deque.steal(|entry| Fork::claim(entry, ancestor))) }
        })
    }
}

/// Thieves start at different places. Their stacks are a source of difference at no cost.
#[inline]
fn first_victim(stack: usize, deques: usize) -> usize {
    stack / 4096 % deques.max(1)
}

/// The start of a fork that borrows from a stack. Its maker waits until it has ended.
pub(crate) struct Borrowed {
    kind: &'static BorrowedKind,
    origin: *const Frame,
    /// For a side of a join, made when it is taken by anyone but its own join.
    lineage: UnsafeCell<ManuallyDrop<Option<Arc<Lineage>>>>,
}

pub(crate) struct BorrowedKind {
    pub(crate) run: unsafe fn(NonNull<Borrowed>, &Frame),
    /// Otherwise it is a fork of the scope that its origin stands for.
    pub(crate) is_side_of_join: bool,
}

impl Borrowed {
    #[inline(always)]
    pub(crate) fn new(kind: &'static BorrowedKind, origin: *const Frame) -> Self {
        Self { kind, origin, lineage: UnsafeCell::new(ManuallyDrop::new(None)) }
    }

    /// What to wait for, once this side of a join was found missing from the deque.
    ///
    /// # Safety
    /// It has been taken from the deque. The caller may drop the result only after it has ended.
    pub(crate) unsafe fn lineage(&self) -> Arc<Lineage> {
        // SAFETY: it was set under the deque's lock, and this copy takes over the field's count.
        ManuallyDrop::into_inner(unsafe { self.lineage.get().read() }).expect("the fork was taken")
    }
}

/// An entry of a deque. Cells are told apart by the lowest bit of the pointer.
pub(super) enum Fork {
    Borrowed(NonNull<Borrowed>),
    Cell(CellRef),
}

pub(super) fn lineage_of(cell: &CellRef) -> Option<&Arc<Lineage>> {
    // SAFETY: cells of this kind are made with their lineage.
    (cell.kind == Kind::Fork).then(|| unsafe { cell.extra() })
}

impl Fork {
    /// # Safety
    /// The entry came from a deque. If it is a cell, its reference is taken over.
    unsafe fn from_entry(entry: Entry) -> Self {
        // SAFETY: entries are not null.
        let pointer = unsafe { NonNull::new_unchecked(entry.map_addr(|address| address & !1)) };
        match entry.addr() & 1 {
            0 => Self::Borrowed(pointer.cast()),
            // SAFETY: by the contract above.
            _ => Self::Cell(unsafe { CellRef::from_raw(pointer.cast()) }),
        }
    }

    /// Takes entries until one is a fork that this thread gets to run.
    ///
    /// # Safety
    /// Each entry has just been taken from a deque.
    unsafe fn first_live(take: impl FnMut() -> Option<Entry>) -> Option<Self> {
        // SAFETY: by the contract above.
        let mut forks = std::iter::from_fn(take).map(|entry| unsafe { Self::from_entry(entry) });
        forks.find(|fork| !matches!(fork, Self::Cell(cell) if !cell.claim_fork()))
    }

    /// Whether the entry is a cell that was taken out of turn.
    ///
    /// # Safety
    /// Nobody else can take the entry during the call.
    unsafe fn is_dead(entry: Entry) -> bool {
        // SAFETY: the reference is only borrowed.
        let fork = ManuallyDrop::new(unsafe { Self::from_entry(entry) });
        matches!(&*fork, Self::Cell(cell) if cell.place() != Place::Deque)
    }

    /// Decides whether to take an entry, and prepares it if so. Dead ones are always taken.
    ///
    /// # Safety
    /// Nobody else can take the entry during the call.
    unsafe fn claim(entry: Entry, ancestor: Option<&Lineage>) -> bool {
        let is_wanted = |lineage: Option<&Arc<Lineage>>| {
            ancestor.is_none_or(|ancestor| lineage.is_some_and(|own| own.descends_from(ancestor)))
        };
        // SAFETY: the reference is only borrowed. A borrowed fork and its origin are alive, and its
        // maker reads the field only after it has found the entry gone.
        unsafe {
            match &*ManuallyDrop::new(Self::from_entry(entry)) {
                Self::Cell(cell) => Self::is_dead(entry) || is_wanted(lineage_of(cell)),
                Self::Borrowed(fork) => {
                    let (fork, origin) = (fork.as_ref(), &*fork.as_ref().origin);
                    let wanted = is_wanted(origin.lineage.as_ref());
                    if wanted && fork.kind.is_side_of_join {
                        **fork.lineage.get() = Some(origin.new_lineage());
                    }
                    wanted
                }
            }
        }
    }
}

/// Lets a deque that is short of room forget a dead entry.
fn release_if_dead(entry: Entry) -> bool {
    // SAFETY: the deque calls this under its lock, and forgets the entry if it returns true.
    unsafe { Fork::is_dead(entry).then(|| Fork::from_entry(entry)).is_some() }
}

impl Frame {
    /// This thread's deque, with room for a push. `None` if there is no memory for that.
    #[inline(always)]
    pub(crate) fn deque_with_room(&self) -> Option<&Deque> {
        let deque = self.deque();
        // SAFETY: a frame's deque belongs to its thread.
        sys::insist(|| unsafe { deque.make_room(release_if_dead) }).then_some(deque)
    }

    /// Follows a push that was wanted. It takes no argument, to keep the join's own code small.
    #[cold]
    pub(crate) fn announce_side(&self) {
        self.announce_fork(self.lineage.as_deref());
    }

    /// Makes one of a scope's forks visible to the other workers.
    ///
    /// # Safety
    /// The fork and its origin stay alive until it has ended.
    pub(crate) unsafe fn push_scoped_fork(&self, fork: NonNull<Borrowed>, scope: &Lineage) {
        self.push_one_of_many(fork.as_ptr().cast(), Some(scope));
    }

    pub(crate) fn push_fork_cell(&self, cell: CellRef) {
        cell.move_to(Place::Deque);
        let entry = cell.into_raw().as_ptr().map_addr(|address| address | 1);
        self.push_one_of_many(entry.cast(), self.lineage.as_deref());
    }

    /// The deque has room.
    fn push_one_of_many(&self, entry: Entry, lineage: Option<&Lineage>) {
        let deque = self.deque();
        // SAFETY: a frame's deque belongs to its thread.
        let is_wanted = unsafe {
            deque.expose_next();
            deque.push(entry, release_if_dead)
        };
        if is_wanted {
            self.announce_fork(lineage);
        }
    }

    #[cold]
    fn announce_fork(&self, lineage: Option<&Lineage>) {
        if self.engine().check_process().is_ok() {
            let deque = self.deque();
            let mut locked = self.engine().lock();
            deque.set_wanted(false);
            lineage.into_iter().for_each(|lineage| locked.wake_joiners_of(lineage));
        }
    }

    /// Takes this thread's newest fork that descends from `ancestor`.
    pub(super) fn take_own_fork(&self, ancestor: &Lineage) -> Option<Fork> {
        let deque = Some(self.deque()).filter(|deque| !deque.is_empty())?;
        // SAFETY: a frame's deque belongs to its thread, and is locked while it shows an entry.
        unsafe {
            Fork::first_live(|| deque.take_newest(|entry| Fork::claim(entry, Some(ancestor))))
        }
    }

    /// Puts back an entry that was popped in the hope of another, and takes `wanted` if it is
    /// still there.
    ///
    /// # Safety
    /// `popped` has just come from this frame's deque.
    #[cold]
    pub(crate) unsafe fn dig_out(&self, popped: Entry, wanted: NonNull<Borrowed>) -> bool {
        self.push_one_of_many(popped, self.lineage.as_deref());
        // SAFETY: a frame's deque belongs to its thread.
        unsafe { self.deque().take_newest(|entry| entry == wanted.as_ptr().cast()).is_some() }
    }

    /// Clears the newest entries of this thread's deque, as far as they were taken out of turn.
    pub(super) fn drop_dead_forks(&self) {
        // SAFETY: a frame's deque belongs to its thread, and is locked while it shows an entry.
        unsafe {
            while let Some(dead) = self.deque().pop_if(|entry| Fork::is_dead(entry)) {
                drop(Fork::from_entry(dead));
            }
        }
    }

    /// Runs a fork with a future here and now, unless somebody has taken it.
    pub(crate) fn join_inline(&self, cell: &CellRef) {
        if cell.claim_fork() {
            self.drop_dead_forks();
            self.engine().run_fork_cell(cell.clone(), false);
        }
    }
}

impl Engine {
    pub(super) fn open_deque(&self, deque: &Arc<Deque>) {
        if self.check_process().is_ok() {
            let deques = &mut self.lock().control.deques;
            deques.0 = deques.0.iter().chain([deque]).cloned().collect();
        }
    }

    #[cold]
    pub(super) fn close_deque(&self, deque: &Arc<Deque>) {
        if self.check_process().is_ok() {
            self.run_leftover_forks(deque);
            sys::secure_headroom();
            let deques = &mut self.lock().control.deques;
            deques.0 =
                deques.0.iter().filter(|other| !Arc::ptr_eq(other, deque)).cloned().collect();
        }
    }

    /// Empties this thread's own deque, newest first.
    pub(super) fn run_leftover_forks(&self, deque: &Deque) {
        // SAFETY: the deque belongs to this thread, and is locked while it shows an entry.
        unsafe {
            while let Some(fork) =
                Fork::first_live(|| deque.pop_if(|entry| Fork::claim(entry, None)))
            {
                self.run_fork(fork, false);
            }
        }
    }

    pub(super) fn run_fork(&self, fork: Fork, stolen: bool) {
        match fork {
            // SAFETY: the fork was claimed, so its maker waits for it.
            Fork::Borrowed(fork) => unsafe { self.run_borrowed(fork, stolen) },
            Fork::Cell(cell) => self.run_fork_cell(cell, stolen),
        }
    }

    /// Runs the body of a fork, and counts it if it was stolen.
    fn count_fork(&self, stolen: bool, run: impl FnOnce() -> Option<Total>) {
        if stolen {
            self.dispatch.lock().steals += 1;
        }
        if let (Some(total), true) = (run(), stolen && self.check_process().is_ok()) {
            self.dispatch.lock().tally.add(total, 1);
        }
    }

    /// # Safety
    /// This thread has claimed the fork.
    unsafe fn run_borrowed(&self, fork: NonNull<Borrowed>, stolen: bool) {
        // SAFETY: the fork and its origin are alive until `run`, and until `finish_fork`.
        let (run, origin, own) = unsafe {
            let fork = fork.as_ref();
            (fork.kind.run, &*fork.origin, (**fork.lineage.get()).clone())
        };
        let lineage = own.or_else(|| origin.lineage.clone()).expect("a scope has a lineage");
        self.count_fork(stolen, || {
            let result = self.enter_task(Some(Arc::clone(&lineage)), |frame| {
                frame.continue_task_of(origin);
                frame.call(|| {
                    // SAFETY: it is called once, with the fork that it belongs to.
                    unsafe { run(fork, frame) };
                    Ok(())
                })
            });
            let Err(failure) = result else { return Some(Total::Completed) };
            if let Some(later) = lineage.fail(failure) {
                self.hooks.error_handler.report(&later, None);
            }
            Some(Total::Failed)
        });
        lineage.finish_fork();
    }

    fn run_fork_cell(&self, cell: CellRef, stolen: bool) {
        self.enter_task(lineage_of(&cell).cloned(), |frame| {
            let mut ended_cell = None;
            self.count_fork(stolen, || {
                frame.set_cell(Some(&cell));
                let mut task = Task::Cell(cell);
                let result = frame.call(|| task.run()).map_err(Error::Failed);
                let ended = self.end_reporting(frame, task, result.as_ref().copied());
                frame.set_cell(None);
                ended_cell = ended.cell;
                ended.total
            });
            self.settle(frame, ended_cell);
        });
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;
    use crate::Config;
    use crate::effort::{locks, steps_of};
    use crate::engine::rig::Rig;

    #[test]
    fn thieves_on_neighbouring_stacks_start_at_different_deques() {
        let stack_and_guard = (8 << 20) + 4096;
        assert_eq!([0, 1, 2, 3].map(|n| first_victim(n * stack_and_guard + 8, 4)), [0, 1, 2, 3]);
    }

    #[test]
    fn a_spinning_searcher_sees_a_fork_only_while_there_is_one() {
        let rig = Rig::new(Config::fixed(1));
        let have_forks = || rig.control.lock().deques.have_forks();
        rig.enter_task(None, |_| {
            let fork = rig.pool.fork(|| ()).unwrap();
            assert!(have_forks());
            fork.wait().unwrap();
            assert!(!have_forks());
        });
    }

    #[test]
    fn a_join_that_nobody_steals_from_takes_no_lock() {
        let rig = Rig::new(Config::fixed(1));
        rig.enter_task(None, |frame| {
            frame.deque();
            assert_eq!(locks(&steps_of(|| crate::join(|| (), || ()))), 0);
        });
    }

    #[test]
    fn a_scope_runs_its_own_forks_without_stealing_them() {
        let rig = Rig::new(Config::fixed(1));
        rig.enter_task(None, |_| rig.pool.scope(|scope| scope.fork(|_| ()))).unwrap();
        assert_eq!(rig.stats().unwrap().steals, 0);
    }
}
