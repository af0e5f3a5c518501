//! Timers by due time, then by submission.
//!
//! A library heap cannot remove an entry from its middle. Here each timer knows its index, so
//! cancelling removes it at once.
//!
//! Most distant timers are timeouts that will be cancelled. They stay out of the heap until one of
//! them gets near, so scheduling and cancelling them takes constant time.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::sys::prefetch;
use crate::task::{CellRef, Kind};

/// A wide heap is shallow, and most of its entries are leaves, which are cheap to remove.
const ARITY: usize = 8;
/// How long before a distant timer is due the ordering begins. Ten million take less.
const NOTICE: u64 = 1_000_000_000;
/// How many are ordered under one hold of the pool's lock.
const BATCH: usize = 256;
/// With this many distant timers, the entry of one is unlikely to be in the nearest cache.
const UNCACHED: usize = 1024;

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
pub(crate) struct TimerHeap {
    /// The heap, and after it the distant timers in no order.
    entries: Vec<Entry>,
    ordered: usize,
    /// No timer outside the heap is due before this.
    earliest_distant: Option<u64>,
    /// The index of a distant entry whose reference has been taken out. It is removed next time,
    /// when its cache line has arrived, or before any entry moves.
    gap: Option<usize>,
}

impl Drop for TimerHeap {
    fn drop(&mut self) {
        self.close_gap();
    }
}

impl TimerHeap {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len() - usize::from(self.gap.is_some())
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = &CellRef> {
        let entries = self.entries.iter().enumerate();
        entries.filter(|(index, _)| Some(*index) != self.gap).map(|(_, entry)| &entry.cell)
    }

    fn first_due(&self) -> Option<u64> {
        self.entries[..self.ordered].first().map(|entry| entry.due)
    }

    /// When a timer is next due, or [`order_some`](Self::order_some) has work to do.
    #[inline]
    pub(crate) fn next_event(&self) -> Option<u64> {
        let ordering = self.earliest_distant.map(|due| due.saturating_sub(NOTICE));
        self.first_due().into_iter().chain(ordering).min()
    }

    /// Makes sure that the next push needs no memory. False if there is none.
    #[inline]
    pub(crate) fn reserve(&mut self) -> bool {
        self.entries.len() < u32::MAX as usize && self.entries.try_reserve(1).is_ok()
    }

    #[inline]
    pub(crate) fn push(&mut self, cell: CellRef, now: u64) {
        let due = Timing::of(&cell).expect("only timers are scheduled").due();
        let is_distant = due.saturating_sub(now) > 2 * NOTICE;
        if !is_distant {
            self.close_gap();
        }
        let last = self.entries.len();
        self.entries.push(Entry { due, cell });
        if is_distant {
            self.earliest_distant = Some(self.earliest_distant.map_or(due, |other| other.min(due)));
            self.note_index(last);
        } else {
            self.trade(last, self.ordered);
            self.order(1);
        }
    }

    /// Moves a batch of distant timers into the heap, if one of them is getting near.
    pub(crate) fn order_some(&mut self, now: u64) {
        if self.earliest_distant.is_some_and(|due| due.saturating_sub(NOTICE) <= now) {
            self.order(BATCH);
        }
    }

    fn order(&mut self, count: usize) {
        self.close_gap();
        for _ in 0..count.min(self.len() - self.ordered) {
            self.ordered += 1;
            self.restore(self.ordered - 1);
        }
        self.earliest_distant.take_if(|_| self.ordered == self.entries.len());
    }

    pub(crate) fn pop_due(&mut self, now: u64) -> Option<CellRef> {
        self.close_gap();
        if self.earliest_distant.is_some_and(|due| due <= now) {
            self.order(usize::MAX);
        }
        (self.first_due()? <= now).then(|| self.remove_at(0))
    }

    /// Takes out a timer that is in this heap.
    #[inline]
    pub(crate) fn remove(&mut self, cell: &CellRef) -> CellRef {
        let timing = Timing::of(cell).expect("only timers are scheduled");
        self.close_gap();
        let index = timing.index.load(Relaxed) as usize;
        if index < self.ordered || self.len() - self.ordered < UNCACHED {
            return self.remove_at(index);
        }
        prefetch::for_writing(&self.entries[index]);
        self.gap = Some(index);
        // SAFETY: this is the entry's reference, which `close_gap` neither uses nor drops.
        unsafe { CellRef::from_raw(cell.as_ptr()) }
    }

    #[inline]
    fn close_gap(&mut self) {
        if let Some(index) = self.gap.take() {
            std::mem::forget(self.remove_at(index));
        }
    }

    /// Takes out every timer, in no order, which needs no memory.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = CellRef> + use<> {
        self.close_gap();
        let entries = std::mem::take(&mut self.entries);
        *self = Self::default();
        entries.into_iter().map(|entry| entry.cell)
    }

    /// Takes out the timers whose kind is `wanted`.
    pub(crate) fn take_if(&mut self, wanted: impl Fn(Kind) -> bool) -> Vec<CellRef> {
        self.close_gap();
        let taken = self.entries.extract_if(.., |entry| wanted(entry.cell.kind));
        let taken: Vec<_> = taken.map(|entry| entry.cell).collect();
        if !taken.is_empty() {
            self.ordered = 0;
            self.order(usize::MAX);
            self.entries.shrink_to_fit();
        }
        taken
    }

    #[inline]
    fn remove_at(&mut self, mut index: usize) -> CellRef {
        if index < self.ordered {
            self.ordered -= 1;
            self.entries.swap(index, self.ordered);
            self.restore(index);
            index = self.ordered;
        }
        let removed = self.entries.swap_remove(index);
        if index < self.len() {
            self.note_index(index);
        }
        self.earliest_distant.take_if(|_| self.ordered == self.entries.len());
        if self.entries.capacity() > 64 && self.len() < self.entries.capacity() / 4 {
            self.entries.shrink_to(self.entries.capacity() / 2);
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
        while index > 0 && self.entries[index].precedes(&self.entries[(index - 1) / ARITY]) {
            index = self.trade(index, (index - 1) / ARITY);
        }
        index
    }

    fn sift_down(&mut self, mut index: usize) -> usize {
        loop {
            let children = index * ARITY + 1..self.ordered.min(index * ARITY + 1 + ARITY);
            let earliest = children.fold(index, |earliest, child| {
                if self.entries[child].precedes(&self.entries[earliest]) { child } else { earliest }
            });
            if earliest == index {
                return index;
            }
            index = self.trade(index, earliest);
        }
    }

    /// Moves the travelling entry to `to`, and settles the one from there at `from`.
    fn trade(&mut self, from: usize, to: usize) -> usize {
        self.entries.swap(from, to);
        self.note_index(from);
        to
    }

    fn note_index(&self, index: usize) {
        self.entries[index].timing().index.store(index as u32, Relaxed);
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::job::Repeated;

    fn timer(kind: Kind, due: u64, sequence: u32) -> CellRef {
        let timing = Timing::new(due, 0);
        timing.set_sequence(sequence);
        CellRef::new(Repeated(|| ()), kind, timing, (), std::ptr::null()).unwrap()
    }

    fn is_in_order(heap: &TimerHeap) -> bool {
        let entries = &heap.entries[..heap.ordered];
        (1..entries.len()).all(|index| !entries[index].precedes(&entries[(index - 1) / ARITY]))
    }

    #[test]
    fn a_timer_that_sinks_trades_places_only_with_its_own_children() {
        // Entry 17 is the first child of entry 2. The last child of entry 16 is due before both.
        let due = |index| match index {
            2 | 17..=24 => 50,
            137.. => 99,
            _ => 1,
        };
        let mut heap = TimerHeap::default();
        let cells = Vec::from_iter((0..140).map(|index| timer(Kind::OneShot, due(index), index)));
        cells.iter().for_each(|cell| heap.push(cell.clone(), 0));
        heap.remove(&cells[17]);
        assert!(is_in_order(&heap));
    }

    #[test]
    fn it_agrees_with_a_sorted_map_under_pushes_removals_and_ties() {
        let (mut heap, mut model) = (TimerHeap::default(), BTreeMap::new());
        let mut random = 1u64;
        for step in 0..20_000u32 {
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            // Most are distant.
            let due = (random >> 33) % 500 * (NOTICE / 50);
            let kind = if step % 5 == 0 { Kind::FixedRate } else { Kind::OneShot };
            // The sequence wraps half-way through.
            let cell = timer(kind, due, step.wrapping_sub(10_000));
            model.insert((due, step), cell.clone());
            heap.push(cell, 0);
            if step % 1000 == 0 {
                heap.order_some(2 * NOTICE);
            }
            let victim =
                model.range(((random >> 55) * (NOTICE / 50), 0)..).next().map(|(key, _)| *key);
            if let Some(cell) = victim.filter(|_| step % 3 == 0).and_then(|k| model.remove(&k)) {
                assert_eq!(heap.remove(&cell).as_ptr(), cell.as_ptr());
            }
            assert_eq!(heap.len(), model.len());
            if step % 999 == 0 {
                assert!(is_in_order(&heap));
                assert_eq!(heap.cells().count(), model.len());
            }
            if step == 15_000 {
                let periodic = model.extract_if(.., |_, cell| cell.kind.is_periodic()).count();
                assert_eq!(heap.take_if(Kind::is_periodic).len(), periodic);
            }
        }
        for ((due, _), cell) in model {
            assert!(heap.next_event() <= Some(due));
            assert!(due == 0 || heap.pop_due(due - 1).is_none());
            assert_eq!(heap.pop_due(due).unwrap().as_ptr(), cell.as_ptr());
        }
        assert!(heap.is_empty());
        assert!(heap.entries.capacity() <= 64);
    }

    #[test]
    fn whatever_follows_the_removal_of_one_of_many_distant_timers_leaves_it_out() {
        let follow_ups: [fn(&mut TimerHeap); 6] = [
            |heap| heap.push(timer(Kind::OneShot, 1, 0), 0),
            |heap| heap.push(timer(Kind::OneShot, 9 * NOTICE, 0), 0),
            |heap| heap.order_some(u64::MAX),
            |heap| drop(heap.take_if(|_| true)),
            |heap| drop(heap.drain()),
            |heap| drop(std::mem::take(heap)),
        ];
        for (victim, follow_up) in [0, 7, 1999].into_iter().flat_map(|n| follow_ups.map(|f| (n, f)))
        {
            let mut heap = TimerHeap::default();
            let cells = Vec::from_iter((0..2000).map(|n| timer(Kind::OneShot, 9 * NOTICE, n)));
            cells.iter().for_each(|cell| heap.push(cell.clone(), 0));
            let removed = heap.remove(&cells[victim]);
            follow_up(&mut heap);
            let mut rest = std::iter::from_fn(|| heap.pop_due(u64::MAX));
            assert!(rest.all(|cell| cell.as_ptr() != removed.as_ptr()));
            assert_eq!(removed.references(), 2);
        }
    }

    #[test]
    fn a_near_timer_is_gone_at_once_however_many_are_distant() {
        let mut heap = TimerHeap::default();
        (0..2000).for_each(|n| heap.push(timer(Kind::OneShot, 9 * NOTICE, n), 0));
        let near = [1, 2].map(|due| timer(Kind::OneShot, due, 0));
        near.iter().for_each(|cell| heap.push(cell.clone(), 0));
        for (cell, next) in near.iter().zip([2, 8 * NOTICE]) {
            heap.remove(cell);
            assert_eq!(heap.next_event(), Some(next));
        }
    }

    #[test]
    fn a_distant_timer_comes_out_even_if_nobody_has_ordered_it() {
        let mut heap = TimerHeap::default();
        heap.push(timer(Kind::OneShot, 10 * NOTICE, 0), 0);
        assert!(heap.pop_due(10 * NOTICE).is_some());
    }

    #[test]
    fn distant_timers_are_ordered_in_batches_before_the_first_is_due() {
        let mut heap = TimerHeap::default();
        (0..600).for_each(|n| heap.push(timer(Kind::OneShot, 10 * NOTICE - u64::from(n), n), 0));
        let first = 10 * NOTICE - 599;
        heap.order_some(first - NOTICE - 1);
        for _ in 0..3 {
            assert_eq!(heap.next_event(), Some(first - NOTICE));
            heap.order_some(first - NOTICE);
        }
        assert_eq!(heap.next_event(), Some(first));
    }

    #[test]
    fn no_timer_precedes_itself() {
        let entry = Entry { due: 1, cell: timer(Kind::OneShot, 1, 7) };
        assert!(!entry.precedes(&entry));
    }

    #[test]
    fn a_timer_is_left_unordered_only_if_it_is_more_than_twice_the_notice_away() {
        let mut heap = TimerHeap::default();
        [0, 1]
            .into_iter()
            .for_each(|more| heap.push(timer(Kind::OneShot, 2 * NOTICE + more, 0), 0));
        assert_eq!(heap.ordered, 1);
    }

    #[test]
    fn a_removal_is_put_off_only_if_many_timers_are_distant() {
        for (distant, is_put_off) in [(1, false), (UNCACHED - 1, false), (UNCACHED, true)] {
            let mut heap = TimerHeap::default();
            heap.push(timer(Kind::OneShot, 1, 0), 0);
            let cells = Vec::from_iter((0..distant).map(|_| timer(Kind::OneShot, 9 * NOTICE, 0)));
            cells.iter().for_each(|cell| heap.push(cell.clone(), 0));
            heap.remove(&cells[0]);
            assert_eq!(heap.gap.is_some(), is_put_off, "{distant}");
        }
    }

    #[test]
    fn it_halves_when_it_is_less_than_a_quarter_full_unless_it_is_small() {
        let mut heap = TimerHeap::default();
        (0..256).for_each(|n| heap.push(timer(Kind::OneShot, 1, n), 0));
        let sizes =
            std::iter::from_fn(|| heap.pop_due(1).map(|_| (heap.len(), heap.entries.capacity())));
        let mut sizes = Vec::from_iter(sizes);
        sizes.dedup_by_key(|(_, capacity)| *capacity);
        assert_eq!(sizes, [(255, 256), (63, 128), (31, 64)]);
    }
}
