//! Where a shelf of the slab gets its blocks.
//!
//! The first 2 MiB come from the allocator, and the rest from huge pages. Otherwise page faults are
//! half the cost of a burst of futures, and TLB misses most of that of cancelling a timer.
//!
//! A page that is half empty gives its gaps back to the system. The last one to become so is spared
//! while much is still in use, since it is probably about to be empty or wanted again.

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::NonNull;

use crate::sys::{HUGE_PAGE, HugePage, holds_reserve};
use crate::task::try_box;

/// Bounds the blocks in a page. No cell is smaller than 32 bytes.
const MOST_BLOCKS: usize = 1024;

/// Every call on one supply is given the same layout.
pub(super) struct Supply {
    bytes_in_use: usize,
    /// Boxed, so that an unused supply is all zeros and takes no room in the library.
    huge: Option<Box<Pages>>,
}

#[derive(Default)]
struct Pages {
    /// By address.
    pages: Vec<Page>,
    /// The index of the page that last had room.
    hint: usize,
    /// The address of the page that has been spared.
    spared: Option<usize>,
}

struct Page {
    memory: HugePage,
    /// A bit for each block in use.
    used: [u64; MOST_BLOCKS / 64],
    blocks: usize,
    /// The most blocks that have been in use since the gaps were last given back.
    peak: usize,
}

fn blocks_in_page(layout: Layout) -> usize {
    MOST_BLOCKS.min(HUGE_PAGE / layout.size())
}

impl Supply {
    pub(super) const fn new() -> Self {
        Self { bytes_in_use: 0, huge: None }
    }

    /// `None` if memory is short. The size is a multiple of the alignment, and not zero.
    pub(super) fn take(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        holds_reserve().then_some(())?;
        let is_large = self.bytes_in_use >= HUGE_PAGE;
        if is_large && self.huge.is_none() {
            self.huge = try_box(Pages::default()).ok();
        }
        let block =
            match self.huge.as_mut().filter(|_| is_large).and_then(|huge| huge.with_room(layout)) {
                Some(page) => page.take(layout),
                // SAFETY: the size is not zero.
                None => NonNull::new(unsafe { alloc::alloc(layout) })?,
            };
        self.bytes_in_use += layout.size();
        Some(block)
    }

    /// # Safety
    /// The block came from [`take`](Self::take), and is not used again.
    pub(super) unsafe fn give_back(&mut self, block: NonNull<u8>, layout: Layout) {
        self.bytes_in_use -= layout.size();
        if !self.huge.as_mut().is_some_and(|huge| huge.give_back(block.addr().get(), layout)) {
            // SAFETY: by the contract above.
            unsafe { alloc::dealloc(block.as_ptr(), layout) };
        }
        if let Some(huge) = self.huge.as_mut().filter(|_| self.bytes_in_use < HUGE_PAGE / 4) {
            huge.trim_spared(layout);
            self.huge.take_if(|huge| huge.pages.is_empty());
        }
    }
}

impl Pages {
    /// False if the block is in none of them.
    fn give_back(&mut self, address: usize, layout: Layout) -> bool {
        let (start, offset) = (address - address % HUGE_PAGE, address % HUGE_PAGE);
        let Ok(index) = self.position(start) else { return false };
        self.pages[index].give_back(offset / layout.size());
        if self.pages[index].is_sparse() && self.spared != Some(start) {
            self.trim_spared(layout);
            self.spared = Some(start);
        }
        true
    }

    fn position(&self, address: usize) -> Result<usize, usize> {
        self.pages.binary_search_by_key(&address, |page| page.memory.start().addr().get())
    }

    fn with_room(&mut self, layout: Layout) -> Option<&mut Page> {
        let has_room = |page: &Page| page.blocks < blocks_in_page(layout);
        if !self.pages.get(self.hint).is_some_and(has_room) {
            self.hint = self.pages.iter().position(has_room).or_else(|| self.add_page(layout))?;
        }
        self.pages.get_mut(self.hint)
    }

    fn add_page(&mut self, layout: Layout) -> Option<usize> {
        self.pages.try_reserve(1).ok()?;
        let memory = HugePage::map()?;
        let index = self.position(memory.start().addr().get()).err()?;
        // All of it becomes resident at once.
        let page = Page { memory, used: [0; _], blocks: 0, peak: blocks_in_page(layout) };
        self.pages.insert(index, page);
        Some(index)
    }

    fn trim_spared(&mut self, layout: Layout) {
        let Some(Ok(index)) = self.spared.take().map(|address| self.position(address)) else {
            return;
        };
        match &mut self.pages[index] {
            Page { blocks: 0, .. } => drop(self.pages.remove(index)),
            page if page.is_sparse() => page.release_gaps(layout),
            _ => {}
        }
    }
}

impl Page {
    fn take(&mut self, layout: Layout) -> NonNull<u8> {
        let word = self.used.iter().position(|&word| word != u64::MAX).expect("the page has room");
        let bit = self.used[word].trailing_ones() as usize;
        self.used[word] |= 1 << bit;
        self.blocks += 1;
        self.peak = self.peak.max(self.blocks);
        // SAFETY: the page has room, so its first free block is inside it.
        unsafe { self.memory.start().add((word * 64 + bit) * layout.size()) }
    }

    fn give_back(&mut self, block: usize) {
        self.used[block / 64] &= !(1 << (block % 64));
        self.blocks -= 1;
    }

    fn is_sparse(&self) -> bool {
        self.blocks <= self.peak / 2
    }

    /// The offsets before, between and after the blocks in use.
    fn gaps(&self, size: usize) -> impl Iterator<Item = Range<usize>> {
        let used = (0..MOST_BLOCKS).filter(|block| self.used[block / 64] >> (block % 64) & 1 != 0);
        let ends = used.map(move |block| block * size).chain([HUGE_PAGE]);
        ends.scan(0, move |start, end| Some(std::mem::replace(start, end + size)..end))
    }

    fn release_gaps(&mut self, layout: Layout) {
        // SAFETY: no block in use lies in a gap.
        unsafe { self.memory.release(self.gaps(layout.size())) };
        self.peak = self.blocks;
    }
}

#[cfg(test)]
#[cfg(all(target_os = "linux", not(loom)))]
mod tests {
    use super::*;

    const BLOCK: Layout = Layout::new::<[u64; 700]>();
    const PER_PAGE: usize = HUGE_PAGE / BLOCK.size();

    /// Each block is filled with its own address.
    fn take(supply: &mut Supply, count: usize) -> Vec<NonNull<u8>> {
        let blocks = Vec::from_iter((0..count).map(|_| supply.take(BLOCK).unwrap()));
        // SAFETY: the blocks have that layout.
        blocks.iter().for_each(|block| unsafe { block.cast().write([block.addr(); 700]) });
        blocks
    }

    fn give_back(supply: &mut Supply, block: NonNull<u8>) {
        // SAFETY: the block came from `take`.
        unsafe {
            assert_eq!(block.cast::<[usize; 700]>().read(), [block.addr().get(); 700]);
            supply.give_back(block, BLOCK);
        }
    }

    fn pages(supply: &Supply) -> &[Page] {
        supply.huge.as_ref().map_or(&[], |huge| &huge.pages)
    }

    fn resident_bytes(page: &Page) -> usize {
        let mut present = [0u8; HUGE_PAGE / 4096];
        // SAFETY: there is a byte for each ordinary page.
        unsafe {
            let start = page.memory.start().as_ptr().cast();
            assert_eq!(libc::mincore(start, HUGE_PAGE, present.as_mut_ptr()), 0);
            let unit = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            present.iter().filter(|flags| *flags & 1 != 0).count() * unit
        }
    }

    #[test]
    fn pages_are_filled_before_more_are_mapped_and_go_when_they_are_empty() {
        let mut supply = Supply::new();
        let mut blocks = take(&mut supply, PER_PAGE + 1);
        assert!(pages(&supply).is_empty());
        blocks.extend(take(&mut supply, 3 * PER_PAGE));
        let (kept, returned): (Vec<_>, Vec<_>) = blocks
            .into_iter()
            .enumerate()
            .partition(|(index, _)| index % 3 == 0 || *index <= PER_PAGE);
        returned.iter().for_each(|(_, block)| give_back(&mut supply, *block));
        let again = take(&mut supply, returned.len());
        assert_eq!(pages(&supply).len(), 3);

        let all = kept.into_iter().map(|(_, block)| block).chain(again);
        all.for_each(|block| give_back(&mut supply, block));
        assert!(supply.huge.is_none() && supply.bytes_in_use == 0);
    }

    #[test]
    fn a_few_blocks_that_stay_keep_their_contents_and_little_else() {
        let mut supply = Supply::new();
        let mut blocks = take(&mut supply, 5 * PER_PAGE);
        let stays = |block: &NonNull<u8>| block.addr().get() % HUGE_PAGE / BLOCK.size() % 100 == 1;
        blocks
            .extract_if(.., |block| !stays(block))
            .for_each(|block| give_back(&mut supply, block));
        assert_eq!(pages(&supply).len(), 4);
        assert!(pages(&supply).iter().all(|page| resident_bytes(page) < HUGE_PAGE / 4));
        blocks.into_iter().for_each(|block| give_back(&mut supply, block));
    }

    #[test]
    fn a_page_is_not_mapped_anew_for_each_block_that_comes_and_goes() {
        let mut supply = Supply::new();
        let mut blocks = take(&mut supply, PER_PAGE + 2);
        give_back(&mut supply, blocks.pop().unwrap());
        assert_eq!(pages(&supply).len(), 1);
        blocks.into_iter().for_each(|block| give_back(&mut supply, block));
        assert!(pages(&supply).is_empty());
    }

    #[test]
    fn a_page_is_spared_once_it_is_half_empty_and_left_whole_if_it_fills_again() {
        let mut supply = Supply::new();
        let mut blocks = take(&mut supply, 2 * PER_PAGE + 1);
        while supply.huge.as_ref().unwrap().spared.is_none() {
            give_back(&mut supply, blocks.pop().unwrap());
        }
        assert_eq!(pages(&supply)[0].blocks, PER_PAGE / 2);
        take(&mut supply, 1);
        supply.huge.as_mut().unwrap().trim_spared(BLOCK);
        assert_eq!(pages(&supply)[0].peak, PER_PAGE);
    }
}
