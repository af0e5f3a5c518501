//! Timers by due time, then by submission.
//!
//! A library heap cannot remove an entry from its middle. Here each timer knows its index, so
//! cancelling removes it at once.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::task::{CellRef, Kind};

/// A wide heap is shallow, and most of its entries are leaves, which are cheap to remove.
const ARITY: usize = 8;

/// The extra of a timer's cell. It is written under the pool's lock.
pub(crate) struct Timing {
    due: AtomicU64,
    pub(crate) period: u64,
    index: AtomicU32,
    sequence: AtomicU32,
}

impl Timing {
    pub(crate) fn new(due: u64, period: u64) -> Self {
        Self { due: due.into(), period, index: 0.into(), sequence: 0.into() }
    }

    #[inline]
    pub(crate) fn of(cell: &CellRef) -> Option<&Self> {
        // SAFETY: cells of these kinds are made with a `Timing`.
        cell.kind.is_timer().then(|| unsafe { cell.extra() })
    }

    pub(crate) fn due(&self) -> u64 {
        self.due.load(Relaxed)
    }

    pub(crate) fn set_due(&self, due: u64) {
        self.due.store(due, Relaxed);
    }

    pub(crate) fn set_sequence(&self, sequence: u32) {
        self.sequence.store(sequence, Relaxed);
    }
}

struct Entry {
    due: u64,
    cell: CellRef,
}

impl Entry {
    #[inline]
    fn timing(&self) -> &Timing {
        // SAFETY: `push` admits only timers. Checking the kind again would cost a cache miss.
        unsafe { self.cell.extra() }
    }

    #[inline]
    fn precedes(&self, other: &Self) -> bool {
        if self.due != other.due {
            return self.due < other.due;
        }
        let [own, theirs] = [self, other].map(|entry| entry.timing().sequence.load(Relaxed));
        own.wrapping_sub(theirs).cast_signed() < 0
    }
}

#[derive(Default)]
pub(crate) struct TimerHeap(Vec<Entry>);

impl TimerHeap {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = &CellRef> {
        self.0.iter().map(|entry| &entry.cell)
    }

    pub(crate) fn next_due(&self) -> Option<u64> {
        self.0.first().map(|entry| entry.due)
    }

    /// Makes sure that the next push needs no memory. False if there is none.
    pub(crate) fn reserve(&mut self) -> bool {
        self.len() < u32::MAX as usize && self.0.try_reserve(1).is_ok()
    }

    pub(crate) fn push(&mut self, cell: CellRef) {
        let due = Timing::of(&cell).expect("only timers are scheduled").due();
        self.0.push(Entry { due, cell });
        self.restore(self.len() - 1);
    }

    pub(crate) fn pop(&mut self) -> Option<CellRef> {
        (!self.is_empty()).then(|| self.remove_at(0))
    }

    pub(crate) fn pop_due(&mut self, now: u64) -> Option<CellRef> {
        (self.next_due()? <= now).then(|| self.remove_at(0))
    }

    /// Takes out a timer that is in this heap.
    pub(crate) fn remove(&mut self, cell: &CellRef) -> CellRef {
        let timing = Timing::of(cell).expect("only timers are scheduled");
        self.remove_at(timing.index.load(Relaxed) as usize)
    }

    /// Takes out the timers whose kind is `wanted`.
    pub(crate) fn take_if(&mut self, wanted: impl Fn(Kind) -> bool) -> Vec<CellRef> {
        let taken = self.0.extract_if(.., |entry| wanted(entry.cell.kind));
        let taken: Vec<_> = taken.map(|entry| entry.cell).collect();
        if !taken.is_empty() {
            for index in 0..self.len() {
                let index = self.sift_up(index);
                self.note_index(index);
            }
            self.0.shrink_to_fit();
        }
        taken
    }

    fn remove_at(&mut self, index: usize) -> CellRef {
        let removed = self.0.swap_remove(index);
        if index < self.len() {
            self.restore(index);
        }
        if self.0.capacity() > 64 && self.len() < self.0.capacity() / 4 {
            self.0.shrink_to(self.0.capacity() / 2);
        }
        removed.cell
    }

    /// Moves the entry at `index` to where it belongs.
    fn restore(&mut self, index: usize) {
        let raised = self.sift_up(index);
        let index = if raised == index { self.sift_down(index) } else { raised };
        self.note_index(index);
    }

    fn sift_up(&mut self, mut index: usize) -> usize {
        while index > 0 && self.0[index].precedes(&self.0[(index - 1) / ARITY]) {
            index = self.trade(index, (index - 1) / ARITY);
        }
        index
    }

    fn sift_down(&mut self, mut index: usize) -> usize {
        loop {
            let children = index * ARITY + 1..self.len().min(index * ARITY + 1 + ARITY);
            let earliest = children.fold(index, |earliest, child| {
                if self.0[child].precedes(&self.0[earliest]) { child } else { earliest }
            });
            if earliest == index {
                return index;
            }
            index = self.trade(index, earliest);
        }
    }

    /// Moves the travelling entry to `to`, and settles the one from there at `from`.
    fn trade(&mut self, from: usize, to: usize) -> usize {
        self.0.swap(from, to);
        self.note_index(from);
        to
    }

    fn note_index(&self, index: usize) {
        self.0[index].timing().index.store(index as u32, Relaxed);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::job::Repeated;

    fn timer(kind: Kind, due: u64, sequence: u32) -> CellRef {
        let timing = Timing::new(due, 0);
        timing.set_sequence(sequence);
        CellRef::new(Repeated(|| ()), kind, timing, (), std::ptr::null()).unwrap()
    }

    #[test]
    fn it_agrees_with_a_sorted_map_under_pushes_removals_and_ties() {
        let (mut heap, mut model) = (TimerHeap::default(), BTreeMap::new());
        let mut random = 1u64;
        for step in 0..20_000u32 {
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let due = (random >> 33) % 500;
            let kind = if step % 5 == 0 { Kind::FixedRate } else { Kind::OneShot };
            // The sequence wraps half-way through.
            let cell = timer(kind, due, step.wrapping_sub(10_000));
            model.insert((due, step), cell.clone());
            heap.push(cell);
            let victim = model.range((random >> 55, 0)..).next().map(|(key, _)| *key);
            if let Some(cell) = victim.filter(|_| step % 3 == 0).and_then(|k| model.remove(&k)) {
                assert_eq!(heap.remove(&cell).as_ptr(), cell.as_ptr());
            }
            if step == 15_000 {
                let periodic = model.extract_if(.., |_, cell| cell.kind.is_periodic()).count();
                assert_eq!(heap.take_if(Kind::is_periodic).len(), periodic);
            }
        }
        for ((due, _), cell) in model {
            assert_eq!(heap.next_due(), Some(due));
            assert_eq!(heap.pop().unwrap().as_ptr(), cell.as_ptr());
        }
        assert!(heap.is_empty());
        assert!(heap.0.capacity() <= 64);
    }
}
