//! The part of a cell that does not depend on the job's type.
//!
//! | Field | Who may touch it |
//! |---|---|
//! | job | the owner of the `Task` |
//! | result | the owner of the `Task` until `SEALED`; then the handle, or whoever settles the cell if the handle was `ABANDONED` before that |
//! | `place` | holders of the pool's locks; a fork's by compare-and-swap |
//! | `watchers` | holders of `lock` |
//!
//! Ending takes two steps. *Sealing* fixes whether user code (callbacks, dropping an abandoned
//! result) is left for the ending thread. If none is, a worker can count itself free first and
//! *settle* afterwards, so whoever sees the future settled also sees the worker free.

use std::cell::UnsafeCell;

use super::body::Body;
use super::slab::Slot;
use super::watchers::Watchers;
use crate::sync::Mutex;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU8, AtomicU64};
use crate::sys::{self, sanitizer};

pub(super) const SEALED: u64 = 1;
pub(super) const SETTLED: u64 = 1 << 1;
const STOP_REQUESTED: u64 = 1 << 2;
/// Whoever settles the cell must take `lock`.
pub(super) const WATCHED: u64 = 1 << 3;
pub(super) const HAS_CALLBACKS: u64 = 1 << 4;
/// There is no handle.
pub(super) const ABANDONED: u64 = 1 << 5;
/// The handle's owner has seen the result.
pub(super) const DELIVERED: u64 = 1 << 6;
/// A thread is using `pool`, so the thread that seals the cell must wait.
pub(super) const PINNED: u64 = 1 << 7;
/// One reference. The count fills the rest of the word.
pub(super) const REFERENCE: u64 = 1 << 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Task,
    /// A task that is never discarded, such as a join that enters from outside.
    Entry,
    OneShot,
    FixedRate,
    FixedDelay,
    Fork,
}

impl Kind {
    #[inline]
    pub(crate) fn is_timer(self) -> bool {
        self == Self::OneShot || self.is_periodic()
    }

    #[inline]
    pub(crate) fn is_periodic(self) -> bool {
        matches!(self, Self::FixedRate | Self::FixedDelay)
    }
}

/// Where a cell waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Not yet admitted, or taken by a thread.
    Nowhere,
    Fifo,
    /// Among the tasks of a priority other than 0.
    Level,
    BehindKey,
    /// Taken out of turn. The queue or deque still holds a dead entry for it.
    Withdrawn,
    PendingTimers,
    DueTimers,
    Deque,
}

/// What a cell's type says about it.
#[derive(Clone, Copy)]
pub(super) struct Traits(u8);

impl Traits {
    #[inline]
    pub(super) const fn new(tag_offset: Option<usize>, result_has_drop: bool) -> Self {
        let offset = if let Some(offset) = tag_offset { offset } else { 0 };
        assert!(offset % 2 == 0 && offset <= u8::MAX as usize);
        Self(offset as u8 | result_has_drop as u8)
    }

    /// Where in the cell its tag is.
    #[inline]
    pub(super) fn tag_offset(self) -> Option<usize> {
        Some(usize::from(self.0 & !1)).filter(|&offset| offset != 0)
    }

    /// Whether dropping a successful result would run user code.
    #[inline]
    pub(super) fn result_has_drop(self) -> bool {
        self.0 & 1 != 0
    }
}

#[repr(C)]
pub(crate) struct Header {
    pub(super) state: AtomicU64,
    place: AtomicU8,
    pub(crate) kind: Kind,
    pub(super) traits: Traits,
    pub(super) slot: Slot,
    generation: u16,
    pub(super) lock: Mutex<()>,
    pub(super) watchers: UnsafeCell<Watchers>,
    pub(super) body: &'static Body,
    /// Names the pool, which is alive at least until the cell has settled.
    pub(crate) pool: *const (),
}

impl Header {
    #[inline]
    pub(super) fn new(
        kind: Kind,
        traits: Traits,
        slot: Slot,
        pool: *const (),
        body: &'static Body,
    ) -> Self {
        Self {
            state: AtomicU64::new(REFERENCE | ABANDONED),
            place: AtomicU8::new(Place::Nowhere as u8),
            kind,
            traits,
            slot,
            generation: sys::generation(),
            lock: Mutex::new(()),
            watchers: UnsafeCell::default(),
            body,
            pool,
        }
    }

    #[inline]
    pub(super) fn load(&self) -> u64 {
        let state = self.state.load(Acquire);
        sanitizer::acquire(self);
        state
    }

    /// Sets flags and returns the state before.
    #[inline]
    pub(super) fn set(&self, flags: u64) -> u64 {
        sanitizer::release(self);
        let before = self.state.fetch_or(flags, AcqRel);
        sanitizer::acquire(self);
        before
    }

    #[inline]
    pub(crate) fn is_settled(&self) -> bool {
        self.load() & SETTLED != 0
    }

    #[cfg(all(test, not(loom)))]
    pub(crate) fn references(&self) -> u64 {
        self.load() / REFERENCE
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.load() & ABANDONED != 0
    }

    /// Whether it came into this process through `fork`.
    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        self.generation != sys::generation()
    }

    #[inline]
    pub(crate) fn stop_requested(&self) -> bool {
        self.load() & STOP_REQUESTED != 0
    }

    /// Raises the flag. [`wake_sleepers`](Self::wake_sleepers) should follow.
    pub(crate) fn request_stop(&self) {
        self.set(STOP_REQUESTED);
    }

    #[inline]
    pub(crate) fn place(&self) -> Place {
        use Place::*;
        const PLACES: [Place; 8] =
            [Nowhere, Fifo, Level, BehindKey, Withdrawn, PendingTimers, DueTimers, Deque];
        PLACES[usize::from(self.place.load(Acquire)) % PLACES.len()]
    }

    #[inline]
    pub(crate) fn move_to(&self, place: Place) {
        self.place.store(place as u8, Release);
    }

    /// Whether this thread is the one that gets to end the fork.
    pub(crate) fn claim_fork(&self) -> bool {
        let (from, to) = (Place::Deque as u8, Place::Withdrawn as u8);
        self.place.compare_exchange(from, to, Acquire, Relaxed).is_ok()
    }
}
