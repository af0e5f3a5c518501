//! Memory for small cells, in blocks of 64.
//!
//! `malloc` and `free` were most of the cost of a future, and scattered the cells of a burst so
//! that nothing could prefetch them. Here each costs one atomic instruction, and successive cells
//! are neighbours. A block is reused once a quarter of it is free, and freed once all of it is.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crossbeam_utils::CachePadded;

use crate::sync::StaticMutex;
use crate::sys::{self, prefetch, sanitizer};

const SLOTS: usize = 64;
const REUSABLE: u32 = 16;
const GRAIN: usize = 8;
const LARGEST: usize = 256;
const SHARDS: usize = 8;
/// How many slots ahead memory is fetched.
const AHEAD: usize = 8;

/// A cell's position in its block, or that it has an allocation of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Slot(u8);

const OWN_ALLOCATION: Slot = Slot(u8::MAX);

/// The slots follow it.
#[repr(C, align(8))]
struct Block {
    /// Slots that have been given back. The block is in its shelf's list exactly while there are
    /// at least `REUSABLE`, so a change across that number is made under the shelf's lock.
    freed: AtomicU64,
    shelf: &'static StaticMutex<Shelf>,
    previous: *mut Block,
    next: *mut Block,
}

/// The blocks of one slot size.
struct Shelf {
    current: *mut Block,
    /// Slots of `current` that have not been handed out.
    unused: u64,
    reusable: *mut Block,
}

// SAFETY: the blocks belong to no thread.
unsafe impl Send for Shelf {}

type Shard = [StaticMutex<Shelf>; LARGEST / GRAIN];

static SHELVES: [CachePadded<Shard>; SHARDS] = [const {
    const EMPTY: Shelf = Shelf { current: ptr::null_mut(), unused: 0, reusable: ptr::null_mut() };
    CachePadded::new([const { StaticMutex::new(EMPTY) }; LARGEST / GRAIN])
}; SHARDS];

fn block_layout(slot_size: usize) -> Layout {
    Layout::from_size_align(size_of::<Block>() + SLOTS * slot_size, GRAIN)
        .expect("a block is small")
}

/// `None` if memory is short. The layout is that of a cell, so its size is not zero.
#[inline(always)]
pub(super) fn allocate(layout: Layout) -> Option<(NonNull<u8>, Slot)> {
    // After `fork` a shelf may be locked for ever. Loom's models run side by side, and must not meet.
    if cfg!(loom) || layout.size() > LARGEST || layout.align() != GRAIN || sys::generation() != 0 {
        // SAFETY: the size is not zero.
        return NonNull::new(unsafe { alloc::alloc(layout) }).map(|cell| (cell, OWN_ALLOCATION));
    }
    // Threads mostly differ in these bits of their stack's address.
    let shard = ((&raw const layout).addr() >> 23) % SHARDS;
    let shelf = &SHELVES[shard][layout.size() / GRAIN - 1];
    let mut locked = shelf.lock();
    if locked.unused == 0 {
        locked.restock(shelf, layout.size())?;
    }
    let index = locked.unused.trailing_zeros() as usize;
    locked.unused &= locked.unused - 1;
    let cell = locked.current.wrapping_add(1).cast::<u8>().wrapping_add(index * layout.size());
    if locked.unused == u64::MAX << index << 1 {
        // A new block, which the next one is likely to follow. `restock` fetches a reused one.
        fetch(cell.wrapping_add(AHEAD * layout.size()), layout.size());
    }
    Some((NonNull::new(cell)?, Slot(index as u8)))
}

#[inline(always)]
pub(super) fn fetch(cell: *const u8, size: usize) {
    (0..size).step_by(64).for_each(|offset| prefetch::for_writing(cell.wrapping_add(offset)));
}

#[inline(always)]
fn block_of(cell: NonNull<u8>, size: usize, slot: Slot) -> *mut Block {
    cell.as_ptr().wrapping_sub(usize::from(slot.0) * size).cast::<Block>().wrapping_sub(1)
}

/// Starts fetching what [`free`] will touch.
#[inline]
pub(super) fn expect_free(cell: NonNull<u8>, size: usize, slot: Slot) {
    prefetch::for_writing(block_of(cell, size, slot));
}

/// # Safety
/// The memory came from [`allocate`] with this layout and slot, and is not used again.
#[inline]
pub(super) unsafe fn free(cell: NonNull<u8>, layout: Layout, slot: Slot) {
    if slot == OWN_ALLOCATION {
        // SAFETY: by the contract above.
        return unsafe { alloc::dealloc(cell.as_ptr(), layout) };
    }
    let (bit, size) = (1 << slot.0, layout.size());
    // SAFETY: the slot lies in a block, which lives until the slot's bit is set.
    unsafe {
        let block = block_of(cell, size, slot);
        sanitizer::release(block);
        // Cells that are used up in the order in which they were made go faster than they came.
        if (*block).freed.load(Relaxed) & (bit - 1) == bit - 1 {
            fetch(cell.as_ptr().wrapping_add(4 * AHEAD * size), size);
        }
        let is_routine = |after: &u64| after.count_ones() != REUSABLE && *after != u64::MAX;
        let add = |before: u64| Some(before | bit).filter(is_routine);
        if (*block).freed.try_update(AcqRel, Relaxed, add).is_err() && sys::generation() == 0 {
            (*block).shelf.lock().take_back(block, bit, size);
        }
    }
}

impl Shelf {
    #[cold]
    fn restock(&mut self, shelf: &'static StaticMutex<Shelf>, slot_size: usize) -> Option<()> {
        // SAFETY: listed blocks are alive, and a new one has room for its header.
        unsafe {
            // The block that was listed last is left alone, as its other slots may be on their way.
            let older =
                if self.reusable.is_null() { ptr::null_mut() } else { (*self.reusable).next };
            if older.is_null() {
                let block = NonNull::new(alloc::alloc(block_layout(slot_size)))?.cast();
                let (previous, next) = (ptr::null_mut(), ptr::null_mut());
                block.write(Block { freed: AtomicU64::new(0), shelf, previous, next });
                (self.current, self.unused) = (block.as_ptr(), u64::MAX);
            } else {
                self.current = older;
                self.unlist(self.current);
                self.unused = (*self.current).freed.swap(0, Acquire);
                sanitizer::acquire(self.current);
            }
        }
        let slots = self.current.wrapping_add(1).cast::<u8>();
        let wanted = if self.unused == u64::MAX { AHEAD } else { SLOTS };
        for index in (0..wanted).filter(|index| self.unused >> index & 1 != 0) {
            fetch(slots.wrapping_add(index * slot_size), slot_size);
        }
        Some(())
    }

    /// # Safety
    /// The block is this shelf's, and the caller owns the slot.
    #[cold]
    unsafe fn take_back(&mut self, block: *mut Block, bit: u64, slot_size: usize) {
        // SAFETY: the block is alive, and if all its slots are free nobody else can reach it.
        unsafe {
            let after = (*block).freed.fetch_or(bit, AcqRel) | bit;
            if after == u64::MAX {
                sanitizer::acquire(block);
                self.unlist(block);
                alloc::dealloc(block.cast(), block_layout(slot_size));
            } else if after.count_ones() == REUSABLE {
                ((*block).previous, (*block).next) = (ptr::null_mut(), self.reusable);
                if !self.reusable.is_null() {
                    (*self.reusable).previous = block;
                }
                self.reusable = block;
            }
        }
    }

    /// # Safety
    /// The block is in this shelf's list.
    unsafe fn unlist(&mut self, block: *mut Block) {
        // SAFETY: listed blocks are alive, and their links are guarded by the shelf's lock.
        unsafe {
            let (previous, next) = ((*block).previous, (*block).next);
            if !next.is_null() {
                (*next).previous = previous;
            }
            if previous.is_null() { self.reusable = next } else { (*previous).next = next }
        }
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;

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
                            NonNull::new(ptr::with_exposed_provenance_mut::<u8>(address)).unwrap();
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
}
