//! The blocks of one slot size. One is reused once a quarter of it is free, and given up once all
//! of it is.

use std::alloc::Layout;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crossbeam_utils::CachePadded;

use super::supply::Supply;
use super::{AHEAD, GRAIN, LARGEST, Slot, fetch};
use crate::sync::StaticMutex;
use crate::sys::sanitizer;

const SLOTS: usize = 64;
const REUSABLE: u32 = 16;
const SHARDS: usize = 8;

/// The slots follow it.
#[repr(C, align(8))]
pub(super) struct Block {
    /// Slots that have been given back. The block is in its shelf's list exactly while there are
    /// at least `REUSABLE`, so a change across that number is made under the shelf's lock.
    freed: AtomicU64,
    shelf: &'static StaticMutex<Shelf>,
    previous: *mut Block,
    next: *mut Block,
}

/// Slots of one block that hold no cell. They keep the block alive.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    pub(super) block: *mut Block,
    pub(super) bits: u64,
    pub(super) size: usize,
}

#[repr(C)]
struct Shelf {
    current: Slots,
    reusable: *mut Block,
    supply: Supply,
}

// SAFETY: the blocks belong to no thread.
unsafe impl Send for Shelf {}

type Shard = [StaticMutex<Shelf>; LARGEST / GRAIN];

static SHELVES: [CachePadded<Shard>; SHARDS] =
    [const { CachePadded::new([const { StaticMutex::new(Shelf::new()) }; _]) }; _];

/// Threads mostly differ in these bits of their stack's address.
fn shard_of(stack: usize) -> usize {
    (stack >> 23) % SHARDS
}

fn block_layout(slot_size: usize) -> Layout {
    Layout::from_size_align(size_of::<Block>() + SLOTS * slot_size, GRAIN)
        .expect("a block is small")
}

impl Slots {
    pub(super) const NONE: Self = Self { block: ptr::null_mut(), bits: 0, size: 0 };

    /// One slot from a shelf, or else all that its block has left. `None` if memory is short.
    pub(super) fn from_shelf(size: usize, wants_many: bool) -> Option<Self> {
        let shelf = &SHELVES[shard_of((&raw const size).addr())][size / GRAIN - 1];
        let mut locked = shelf.lock();
        if locked.current.bits == 0 {
            locked.restock(shelf, size)?;
        }
        let unused = locked.current;
        let bits = if wants_many { unused.bits } else { unused.bits.isolate_lowest_one() };
        locked.current.bits ^= bits;
        Some(Self { bits, ..unused })
    }

    /// The slot of a cell that is no longer used.
    #[inline(always)]
    pub(super) fn of(cell: NonNull<u8>, size: usize, slot: Slot) -> Self {
        let first = cell.as_ptr().wrapping_sub(usize::from(slot.0) * size);
        Self { block: first.cast::<Block>().wrapping_sub(1), bits: 1 << slot.0, size }
    }

    #[inline(always)]
    fn address(&self, index: usize) -> *mut u8 {
        self.block.wrapping_add(1).cast::<u8>().wrapping_add(index * self.size)
    }

    /// Hands out the first, of which there must be one.
    #[inline(always)]
    pub(super) fn take_first(&mut self) -> Option<(NonNull<u8>, Slot)> {
        let index = self.bits.trailing_zeros() as usize;
        if self.bits.wrapping_add(1 << index) == 0 {
            // A new block, which the next one is likely to follow. `restock` fetches a reused one.
            fetch(self.address(index + AHEAD), self.size);
        }
        self.bits &= self.bits - 1;
        Some((NonNull::new(self.address(index))?, Slot(index as u8)))
    }

    /// # Safety
    /// The caller owns these slots, and does not use them again.
    pub(super) unsafe fn give_back(self) {
        if self.bits == 0 {
            return;
        }
        let add = |before: u64| {
            let after = before | self.bits;
            (is_reusable(before) == is_reusable(after) && after != u64::MAX).then_some(after)
        };
        sanitizer::release(self.block);
        // SAFETY: the block lives until these slots' bits are set.
        unsafe {
            if (*self.block).freed.try_update(AcqRel, Relaxed, add).is_err() {
                (*self.block).shelf.lock().take_back(self);
            }
        }
    }
}

fn is_reusable(freed: u64) -> bool {
    freed.count_ones() >= REUSABLE
}

impl Shelf {
    const fn new() -> Self {
        Self { current: Slots::NONE, reusable: ptr::null_mut(), supply: Supply::new() }
    }

    #[cold]
    fn restock(&mut self, shelf: &'static StaticMutex<Shelf>, size: usize) -> Option<()> {
        // SAFETY: listed blocks are alive, and a new one has room for its header.
        unsafe {
            // The block that was listed last is left alone, as its other slots may be on their way.
            let older =
                if self.reusable.is_null() { ptr::null_mut() } else { (*self.reusable).next };
            if older.is_null() {
                let block = self.supply.take(block_layout(size))?.cast();
                let (previous, next) = (ptr::null_mut(), ptr::null_mut());
                block.write(Block { freed: AtomicU64::new(0), shelf, previous, next });
                self.current = Slots { block: block.as_ptr(), bits: u64::MAX, size };
            } else {
                self.unlist(older);
                self.current = Slots { block: older, bits: (*older).freed.swap(0, Acquire), size };
                sanitizer::acquire(older);
            }
        }
        let wanted = if self.current.bits == u64::MAX { AHEAD } else { SLOTS };
        for index in (0..wanted).filter(|index| self.current.bits >> index & 1 != 0) {
            fetch(self.current.address(index), size);
        }
        Some(())
    }

    /// # Safety
    /// The block is this shelf's, and the caller owns the slots.
    #[cold]
    unsafe fn take_back(&mut self, Slots { block, bits, size }: Slots) {
        // SAFETY: the block is alive, and if all its slots are free nobody else can reach it.
        unsafe {
            let before = (*block).freed.fetch_or(bits, AcqRel);
            if before | bits == u64::MAX {
                sanitizer::acquire(block);
                if is_reusable(before) {
                    self.unlist(block);
                }
                self.supply.give_back(NonNull::new_unchecked(block.cast()), block_layout(size));
            } else if is_reusable(before | bits) && !is_reusable(before) {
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
    use crate::effort::{fetches, steps_of};

    /// One cache line, so that each slot is one fetch.
    const SIZE: usize = 64;

    /// A shelf that no other test uses, and its first `N` blocks.
    fn shelf_with<const N: usize>() -> (&'static StaticMutex<Shelf>, [Slots; N]) {
        let shelf = &*Box::leak(Box::new(StaticMutex::new(Shelf::new())));
        (shelf, [(); N].map(|()| restock(shelf)))
    }

    fn restock(shelf: &'static StaticMutex<Shelf>) -> Slots {
        let mut locked = shelf.lock();
        locked.restock(shelf, SIZE).unwrap();
        locked.current
    }

    fn addresses(block: Slots, slots: impl IntoIterator<Item = usize>) -> Vec<usize> {
        slots.into_iter().map(|index| block.address(index).addr()).collect()
    }

    #[test]
    fn each_slot_of_a_new_block_is_fetched_a_little_before_it_is_taken() {
        let (shelf, []) = shelf_with();
        let steps = steps_of(|| {
            let mut slots = restock(shelf);
            (0..SLOTS).for_each(|_| _ = slots.take_first());
        });
        assert_eq!(fetches(&steps), addresses(shelf.lock().current, 0..SLOTS + AHEAD));
    }

    #[test]
    fn the_free_slots_of_a_used_block_are_fetched_at_once() {
        let (shelf, blocks) = shelf_with::<2>();
        let even_slots = u64::MAX / 3;
        // SAFETY: no cell is in them.
        blocks.into_iter().for_each(|all| unsafe { Slots { bits: even_slots, ..all }.give_back() });
        let steps = steps_of(|| restock(shelf).take_first());
        assert_eq!(fetches(&steps), addresses(blocks[0], (0..SLOTS).step_by(2)));
    }

    #[test]
    fn a_thread_that_wants_one_slot_gets_no_more() {
        assert_eq!(Slots::from_shelf(GRAIN, false).unwrap().bits.count_ones(), 1);
    }

    #[test]
    fn threads_with_neighbouring_stacks_have_their_own_shelves_which_take_little_room() {
        assert!((0..SHARDS).map(|thread| shard_of(thread * (8 << 20))).eq(0..SHARDS));
        assert!(size_of_val(&SHELVES) <= 16 << 10);
    }
}
