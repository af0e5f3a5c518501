//! A work-stealing deque whose owner usually needs no fence.
//!
//! The owner pushes and pops at `bottom`. Thieves take turns behind a lock and take from `top`.
//! A thief announces its claim, fences and reads `bottom`; the owner lowers `bottom`, fences and
//! reads the claim. So at least one sees the other, and the lock decides a tie.
//!
//! Those fences would be most of the cost of a join, and nearly all joins happen far from the top,
//! where no thief comes. So the owner fences only below the index `exposed`. A thief that needs to
//! go further first raises `exposed`, then makes the kernel fence every thread. Either the owner
//! sees the new bound, or the thief sees all that the owner did under the old one. Every entry can
//! thus be stolen at any time, with no help from its owner. A library deque offers neither this
//! nor a look at an entry before taking it.
//!
//! `top` always stays below `exposed`. A push at or above `exposed` therefore lands on a deque
//! that nobody can have seen empty, and need not look for sleepers.

#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::ptr;

use crossbeam_utils::CachePadded;

use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, fence};
use crate::sync::{Mutex, asymmetric};
use crate::sys::sanitizer;

pub(crate) type Entry = *mut ();

/// How far `exposed` is put beyond `top`.
const REACH: usize = if cfg!(loom) { 1 } else { 5 };
const FIRST_CAPACITY: usize = if cfg!(loom) { 2 } else { 64 };

struct Ring {
    /// The length is a power of two.
    slots: Box<[AtomicPtr<()>]>,
    mask: usize,
}

impl Ring {
    /// `None` if memory is short.
    fn new(capacity: usize) -> Option<Self> {
        let mut slots = Vec::new();
        slots.try_reserve_exact(capacity).ok()?;
        slots.resize_with(capacity, || AtomicPtr::new(ptr::null_mut()));
        Some(Self { slots: slots.into(), mask: capacity - 1 })
    }

    #[inline(always)]
    fn slot(&self, index: usize) -> &AtomicPtr<()> {
        // SAFETY: the mask keeps the index below the length.
        unsafe { self.slots.get_unchecked(index & self.mask) }
    }
}

pub(crate) struct Deque {
    bottom: AtomicUsize,
    exposed: AtomicUsize,
    /// `top`, or one more while a thief decides.
    claimed: AtomicUsize,
    top: AtomicUsize,
    /// Somebody wants to hear of the next push.
    wanted: AtomicBool,
    /// Replaced only by the owner, with `thieves` locked.
    ring: UnsafeCell<Ring>,
    /// A push below this index needs no preparation. Only the owner uses it.
    clear_until: Cell<usize>,
    reach: usize,
    thieves: CachePadded<Mutex<()>>,
}

// SAFETY: see `ring` and `clear_until`. Entries are opaque here.
unsafe impl Sync for Deque {}

/// Anyone may call these.
impl Deque {
    pub(crate) fn new() -> Self {
        let reach = if asymmetric::available() { REACH } else { usize::MAX / 2 };
        Self {
            bottom: AtomicUsize::new(1),
            exposed: AtomicUsize::new(1 + reach),
            claimed: AtomicUsize::new(1),
            top: AtomicUsize::new(1),
            wanted: AtomicBool::new(false),
            ring: UnsafeCell::new(Ring::new(FIRST_CAPACITY).expect("the caller has headroom")),
            clear_until: Cell::new(0),
            reach,
            thieves: CachePadded::default(),
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.top.load(Relaxed) >= self.bottom.load(Relaxed)
    }

    /// After `set_wanted(true)` and a `SeqCst` fence, either the deque is seen non-empty or the
    /// push that makes it so returns true.
    pub(crate) fn set_wanted(&self, wanted: bool) {
        if self.wanted.load(Relaxed) != wanted {
            self.wanted.store(wanted, Relaxed);
        }
    }

    /// Takes the oldest entry if `accept` agrees. The owner cannot pop it in the meantime.
    pub(crate) fn steal(&self, accept: impl FnOnce(Entry) -> bool) -> Option<Entry> {
        if self.is_empty() {
            return None;
        }
        let _turn = self.thieves.lock();
        if self.is_empty() {
            return None;
        }
        let top = self.top.load(Relaxed);
        if top + 1 >= self.exposed.load(Acquire) {
            self.exposed.fetch_max(top + 1 + self.reach, Relaxed);
            asymmetric::heavy();
        }
        self.claimed.store(top + 1, Release);
        fence(SeqCst);
        let present = top < self.bottom.load(Acquire);
        sanitizer::acquire(self);
        // SAFETY: the ring is not replaced while the lock is held.
        let entry = present.then(|| unsafe { self.ring() }.slot(top).load(Relaxed));
        let stolen = entry.filter(|&entry| accept(entry));
        match stolen {
            Some(_) => self.top.store(top + 1, Release),
            None => self.claimed.store(top, Release),
        }
        stolen
    }

    /// # Safety
    /// The caller is the owner or holds `thieves`.
    #[inline(always)]
    unsafe fn ring(&self) -> &Ring {
        // SAFETY: by the contract above, nobody is replacing it.
        unsafe { &*self.ring.get() }
    }
}

/// # Safety
/// Only the one thread that owns the deque may call these.
impl Deque {
    /// Adds an entry, for which there is memory, and says whether it was
    /// [wanted](Self::set_wanted).
    #[inline(always)]
    pub(crate) unsafe fn push(&self, entry: Entry, is_dead: fn(Entry) -> bool) -> bool {
        // SAFETY: the caller is the owner.
        unsafe {
            assert!(self.make_room(is_dead));
            self.push_into_room(entry)
        }
    }

    #[inline(always)]
    pub(crate) unsafe fn has_room(&self) -> bool {
        // SAFETY: the caller is the owner.
        unsafe { self.own_bottom() < self.clear_until.get() }
    }

    /// If room is short, entries that `is_dead` claims are forgotten. False if there is no memory.
    #[inline(always)]
    pub(crate) unsafe fn make_room(&self, is_dead: fn(Entry) -> bool) -> bool {
        // SAFETY: the caller is the owner.
        unsafe { self.has_room() || self.prepare_push(is_dead) }
    }

    /// As [`push`](Self::push), straight after `has_room` or `make_room` has said so.
    #[inline(always)]
    pub(crate) unsafe fn push_into_room(&self, entry: Entry) -> bool {
        // SAFETY: the caller is the owner.
        let (bottom, ring) = unsafe { (self.own_bottom(), self.ring()) };
        ring.slot(bottom).store(entry, Relaxed);
        self.bottom.store(bottom + 1, Release);
        asymmetric::light();
        if bottom >= self.exposed.load(Relaxed) {
            return false;
        }
        std::hint::cold_path();
        fence(SeqCst);
        self.wanted.load(Relaxed)
    }

    /// A plain read, which the compiler can merge with the next.
    #[inline(always)]
    unsafe fn own_bottom(&self) -> usize {
        // SAFETY: the caller is the owner, and nobody else writes it.
        unsafe {
            cfg_select! {
                loom => { self.bottom.unsync_load() }
                _ => { *self.bottom.as_ptr() }
            }
        }
    }

    #[cold]
    unsafe fn prepare_push(&self, is_dead: fn(Entry) -> bool) -> bool {
        // SAFETY: the caller is the owner.
        let end = || self.top.load(Acquire) + unsafe { self.ring() }.slots.len();
        if self.bottom.load(Relaxed) >= end() {
            // SAFETY: the same.
            unsafe { self.rebuild(is_dead) };
        }
        // Under a sanitizer every push comes here, so that no other push has to check for one.
        self.clear_until.set(if sanitizer::is_present() { 0 } else { end() });
        sanitizer::release(self);
        self.bottom.load(Relaxed) < end()
    }

    /// Lets thieves take the next entry without the kernel's help. For forks that come in rows.
    pub(crate) unsafe fn expose_next(&self) {
        let needed = self.bottom.load(Relaxed) + 2;
        if self.exposed.load(Relaxed) < needed {
            self.exposed.fetch_max(needed + self.reach, Release);
        }
    }

    #[inline(always)]
    pub(crate) unsafe fn pop(&self) -> Option<Entry> {
        let newest = self.bottom.load(Relaxed) - 1;
        self.bottom.store(newest, Release);
        asymmetric::light();
        if newest < self.exposed.load(Relaxed) {
            std::hint::cold_path();
            fence(SeqCst);
            if self.claimed.load(Acquire) > newest && !self.wins_tie(newest) {
                return None;
            }
        }
        // SAFETY: the caller is the owner.
        Some(unsafe { self.ring() }.slot(newest).load(Relaxed))
    }

    #[cold]
    fn wins_tie(&self, newest: usize) -> bool {
        let _turn = self.thieves.lock();
        let top = self.top.load(Relaxed);
        if top > newest {
            self.bottom.store(top, Release);
            self.exposed.store(top + self.reach, Release);
        }
        top <= newest
    }

    /// Takes the newest entry that `accept` agrees to, wherever it is.
    pub(crate) unsafe fn take_newest(
        &self,
        mut accept: impl FnMut(Entry) -> bool,
    ) -> Option<Entry> {
        let _turn = self.thieves.lock();
        // SAFETY: the caller is the owner.
        let ring = unsafe { self.ring() };
        let (top, bottom) = (self.top.load(Relaxed), self.bottom.load(Relaxed));
        let found = (top..bottom).rfind(|&index| accept(ring.slot(index).load(Relaxed)))?;
        let entry = ring.slot(found).load(Relaxed);
        for index in found + 1..bottom {
            ring.slot(index - 1).store(ring.slot(index).load(Relaxed), Relaxed);
        }
        self.bottom.store(bottom - 1, Release);
        Some(entry)
    }

    /// Takes the newest entry, if it is the one that `accept` agrees to.
    pub(crate) unsafe fn pop_if(&self, accept: impl FnOnce(Entry) -> bool) -> Option<Entry> {
        let _turn = (!self.is_empty()).then(|| self.thieves.lock())?;
        let newest = self.bottom.load(Relaxed) - 1;
        // SAFETY: the caller is the owner.
        let entry = unsafe { self.ring() }.slot(newest).load(Relaxed);
        (!self.is_empty() && accept(entry)).then(|| {
            self.bottom.store(newest, Release);
            entry
        })
    }

    /// Gives back the memory of a burst, once the deque is empty.
    pub(crate) unsafe fn shrink(&self) {
        // SAFETY: the caller is the owner.
        unsafe {
            if self.ring().slots.len() > FIRST_CAPACITY {
                self.rebuild(|_| false);
                let _turn = self.thieves.lock();
                self.exposed.store(self.top.load(Relaxed) + self.reach, Release);
            }
        }
    }

    /// Moves the live entries to a ring with as much room again, if there is memory for one.
    #[cold]
    unsafe fn rebuild(&self, is_dead: fn(Entry) -> bool) {
        self.clear_until.set(0);
        let _turn = self.thieves.lock();
        // SAFETY: the caller is the owner, and the lock keeps thieves out.
        let ring = unsafe { &mut *self.ring.get() };
        let (top, bottom) = (self.top.load(Relaxed), self.bottom.load(Relaxed));
        let entry_at = |index| ring.slot(index).load(Relaxed);
        let mut end = top;
        for entry in (top..bottom).map(entry_at).filter(|&entry| !is_dead(entry)) {
            ring.slot(end).store(entry, Relaxed);
            end += 1;
        }
        self.bottom.store(end, Release);
        if let Some(new) = Ring::new((2 * (end - top)).next_power_of_two().max(FIRST_CAPACITY)) {
            (top..end).for_each(|index| new.slot(index).store(entry_at(index), Relaxed));
            *ring = new;
        }
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;

    #[test]
    fn the_owner_fences_only_within_reach_of_where_thieves_have_been() {
        let deque = Deque { reach: 5, exposed: 6.into(), ..Deque::new() };
        let exposed = || deque.exposed.load(Relaxed);
        // SAFETY: this thread is the owner.
        (0..6).for_each(|_| _ = unsafe { deque.push(ptr::null_mut(), |_| false) });
        let after_steals = [(); 5].map(|()| (deque.steal(|_| true).unwrap(), exposed()).1);
        assert_eq!(after_steals, [6, 6, 6, 6, 11]);
        // A thief has had a look at the last entry, and left it.
        deque.claimed.store(7, Relaxed);
        deque.exposed.store(20, Relaxed);
        // SAFETY: the same.
        let after_pops = [(); 2].map(|()| (unsafe { deque.pop() }.is_some(), exposed()));
        assert_eq!(after_pops, [(true, 20), (false, 11)]);
    }
}

#[cfg(test)]
#[cfg(loom)]
mod models {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;

    fn entry(number: usize) -> Entry {
        ptr::without_provenance_mut(number)
    }

    /// Runs the owner's steps beside a thief, and checks that each entry is taken exactly once.
    fn check(entries: usize, thief_accepts: bool, owner: fn(&Deque) -> Vec<Option<Entry>>) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound.get_or_insert(3);
        model.check(move || {
            let deque = Arc::new(Deque::new());
            assert_eq!(deque.reach, REACH, "the owner must be able to do without fences");
            let shared = deque.clone();
            let thief = thread::spawn(move || {
                [true, thief_accepts].map(|accepts| shared.steal(|_| accepts).map(Entry::addr))
            });
            let mut taken: Vec<_> = owner(&deque).into_iter().flatten().map(Entry::addr).collect();
            taken.extend(thief.join().unwrap().into_iter().flatten());
            taken.sort_unstable();
            assert_eq!(taken, (1..=entries).collect::<Vec<_>>());
        });
    }

    #[test]
    fn each_entry_is_taken_once_across_growth_and_the_exposed_bound() {
        for thief_accepts in [true, false] {
            // SAFETY: one thread is the owner.
            check(3, thief_accepts, |deque| unsafe {
                (1..=3).for_each(|number| _ = deque.push(entry(number), |_| false));
                (0..3).map(|_| deque.pop()).collect()
            });
        }
    }

    #[test]
    fn a_slot_that_is_used_again_is_not_stolen_twice() {
        // SAFETY: one thread is the owner.
        check(3, true, |deque| unsafe {
            deque.push(entry(1), |_| false);
            deque.push(entry(2), |_| false);
            let first = deque.pop();
            deque.push(entry(3), |_| false);
            vec![first, deque.take_newest(|entry| entry.addr() == 1), deque.pop()]
        });
    }

    #[test]
    fn a_watcher_sees_the_entry_or_the_owner_sees_the_watcher() {
        loom::model(|| {
            let deque = Arc::new(Deque::new());
            let shared = deque.clone();
            let watcher = thread::spawn(move || {
                shared.set_wanted(true);
                fence(SeqCst);
                !shared.is_empty()
            });
            // SAFETY: one thread is the owner.
            let saw_watcher = unsafe { deque.push(entry(1), |_| false) };
            assert!(watcher.join().unwrap() || saw_watcher);
        });
    }
}
