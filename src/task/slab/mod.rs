//! Memory for small cells, in blocks of 64.
//!
//! `malloc` and `free` were most of the cost of a future, and scattered the cells of a burst so
//! that nothing could prefetch them. Here successive cells are neighbours, and a thread that handles
//! many of them takes and returns a block's worth at a time, with no atomic instruction between.

mod shelf;
mod supply;

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

use crate::sync::{Seat, thread_cell};
use crate::sys::{self, prefetch};
use shelf::{Block, Slots};

const GRAIN: usize = 8;
const LARGEST: usize = 256;
/// How many slots ahead memory is fetched.
const AHEAD: usize = 8;

/// A cell's position in its block, or that it has an allocation of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Slot(u8);

const OWN_ALLOCATION: Slot = Slot(u8::MAX);

/// What a busy thread keeps for itself, which holds on to two blocks at most.
struct Tray {
    unused: Cell<Slots>,
    freed: Cell<Slots>,
}

// SAFETY: only the holder of its seat touches it.
unsafe impl Sync for Tray {}

impl Tray {
    #[inline(always)]
    fn take(&self, size: usize) -> Option<(NonNull<u8>, Slot)> {
        let mut unused =
            Some(self.unused.get()).filter(|slots| slots.size == size && slots.bits != 0)?;
        let cell = unused.take_first();
        self.unused.set(unused);
        cell
    }
}

/// Few, since a thread that has exited leaves its blocks here until another takes its seat.
static TRAYS: [Seat<Tray>; 64] =
    [const { Seat::new(Tray { unused: Cell::new(Slots::NONE), freed: Cell::new(Slots::NONE) }) };
        _];

thread_cell! {
    hot TRAY: Option<&'static Tray> = None
}
thread_cell! {
    /// How often this thread's tray has been of no use to it, wrapping.
    MISSES: u8 = 0
}

/// The tray, on every 256th miss: the thread has then proved busy with whatever missed.
fn count_miss() -> Option<&'static Tray> {
    if MISSES.with(|misses| misses.replace(misses.get().wrapping_add(1))) != u8::MAX {
        return None;
    }
    TRAY.with(|tray| {
        tray.update(|own| own.or_else(|| Some(&TRAYS[Seat::claim(&TRAYS, tray)?])));
        tray.get()
    })
}

/// `None` if memory is short. The layout is that of a cell, so its size is not zero.
#[inline(always)]
pub(super) fn allocate(layout: Layout) -> Option<(NonNull<u8>, Slot)> {
    // After `fork` a shelf may be locked for ever. Loom's models run side by side, and must not meet.
    if cfg!(loom) || layout.size() > LARGEST || layout.align() != GRAIN || sys::generation() != 0 {
        // SAFETY: the size is not zero.
        return NonNull::new(unsafe { alloc::alloc(layout) }).map(|cell| (cell, OWN_ALLOCATION));
    }
    let size = layout.size();
    TRAY.with(Cell::get).and_then(|tray| tray.take(size)).or_else(|| allocate_from_shelf(size))
}

#[inline(never)]
fn allocate_from_shelf(size: usize) -> Option<(NonNull<u8>, Slot)> {
    let tray =
        TRAY.with(Cell::get).filter(|tray| tray.unused.get().size == size).or_else(count_miss);
    let mut slots = Slots::from_shelf(size, tray.is_some())?;
    let cell = slots.take_first();
    if let Some(tray) = tray {
        // SAFETY: the tray owned the slots.
        unsafe { tray.unused.replace(slots).give_back() };
    }
    cell
}

#[inline(always)]
pub(super) fn fetch(cell: *const u8, size: usize) {
    (0..size).step_by(64).for_each(|offset| prefetch::for_writing(cell.wrapping_add(offset)));
}

/// # Safety
/// The memory came from [`allocate`] with this layout and slot, and is not used again.
#[inline(always)]
pub(super) unsafe fn free(cell: NonNull<u8>, layout: Layout, slot: Slot) {
    if slot == OWN_ALLOCATION {
        // SAFETY: by the contract above.
        return unsafe { alloc::dealloc(cell.as_ptr(), layout) };
    }
    if sys::generation() != 0 {
        return;
    }
    let own = Slots::of(cell, layout.size(), slot);
    let Some(tray) = TRAY.with(Cell::get).filter(|tray| tray.freed.get().block == own.block) else {
        // SAFETY: by the contract above.
        return unsafe { free_in_other_block(own.block, own.bits, own.size) };
    };
    // Cells that are used up in the order in which they were made go faster than they came.
    fetch(cell.as_ptr().wrapping_add(4 * AHEAD * own.size), own.size);
    tray.freed.update(|freed| Slots { bits: freed.bits | own.bits, ..freed });
}

/// # Safety
/// As for [`Slots::give_back`].
#[inline(never)]
unsafe fn free_in_other_block(block: *mut Block, bits: u64, size: usize) {
    let mut slots = Slots { block, bits, size };
    if let Some(tray) = TRAY.with(Cell::get).or_else(count_miss) {
        prefetch::for_writing(block);
        slots = tray.freed.replace(slots);
    }
    // SAFETY: by the contract above, or else the tray owned the slots.
    unsafe { slots.give_back() };
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;
    use crate::effort::{fetches, locks, steps_of};
    use crate::support::in_new_process;

    #[test]
    fn no_slot_is_handed_out_twice_while_threads_free_each_others_cells() {
        let layout = Layout::new::<[usize; 31]>();
        let live = std::sync::Mutex::new(Vec::new());
        let churn = |thread: usize| {
            for round in 0..50_000 {
                let (cell, slot) = allocate(layout).unwrap();
                let mark = thread << 32 | round;
                // SAFETY: each cell is written by its allocator, then read and freed by one taker.
                unsafe {
                    cell.cast::<[usize; 31]>().write([mark; 31]);
                    let mut live = live.lock().unwrap();
                    live.push((cell.as_ptr().expose_provenance(), slot, mark));
                    let surplus = live.len().saturating_sub(round % 700);
                    let taken: Vec<_> =
                        (0..surplus).map(|n| live.swap_remove(mark % (surplus - n))).collect();
                    drop(live);
                    for (address, slot, mark) in taken {
                        let cell =
                            NonNull::new(std::ptr::with_exposed_provenance_mut::<u8>(address))
                                .unwrap();
                        assert_eq!(cell.cast::<[usize; 31]>().read(), [mark; 31]);
                        free(cell, layout, slot);
                    }
                }
            }
        };
        std::thread::scope(|scope| {
            (0..4).for_each(|thread| _ = scope.spawn(move || churn(thread)))
        });
    }

    #[test]
    fn only_small_cells_share_blocks() {
        let layouts = [LARGEST, LARGEST + GRAIN].map(|size| Layout::from_size_align(size, GRAIN));
        let slots = layouts.map(|layout| allocate(layout.unwrap()).unwrap().1);
        assert_eq!(slots.map(|slot| slot == OWN_ALLOCATION), [false, true]);
    }

    #[test]
    fn a_thread_takes_single_slots_until_it_has_proved_busy_and_whole_blocks_then() {
        in_new_process(|| {
            let layout = Layout::new::<[u64; 29]>();
            let locks_for =
                |cells| locks(&steps_of(|| (0..cells).for_each(|_| _ = allocate(layout))));
            assert_eq!([256, 640].map(locks_for), [256, 10]);
        });
    }

    #[test]
    fn cells_that_are_freed_in_order_have_later_ones_fetched() {
        in_new_process(|| {
            let layout = Layout::new::<[u64; 28]>();
            let cells = [(); 258].map(|()| allocate(layout).unwrap());
            // SAFETY: each came from `allocate`, and is freed once.
            let [_, steps] =
                [256, 257].map(|n| steps_of(|| unsafe { free(cells[n].0, layout, cells[n].1) }));
            let later = cells[257].0.addr().get() + 4 * AHEAD * layout.size();
            assert_eq!(fetches(&steps), [0, 64, 128, 192].map(|offset| later + offset));
        });
    }
}
