//! Memory that costs one page fault and one TLB entry for 2 MiB, where the kernel allows it.
//!
//! It is mapped here, since advice about memory from `malloc` would outlast its use.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ops::Range;
use std::ptr::{self, NonNull};

use super::{HUGE_PAGE, sanitizer};

pub(crate) struct HugePage(NonNull<u8>);

/// The offsets before and after the aligned page in a span of twice its size.
fn margins(span: usize) -> [Range<usize>; 2] {
    let start = span.next_multiple_of(HUGE_PAGE) - span;
    [0..start, start + HUGE_PAGE..2 * HUGE_PAGE]
}

impl HugePage {
    pub(crate) fn map() -> Option<Self> {
        // It would not look here for pointers to the tasks' data, and would report that as leaked.
        if sanitizer::checks_leaks() {
            return None;
        }
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the mapping is new, and what is unmapped lies inside it, around the aligned part.
        let page = unsafe {
            let span = libc::mmap(ptr::null_mut(), 2 * HUGE_PAGE, access, kind, -1, 0);
            if span == libc::MAP_FAILED {
                return None;
            }
            let [before, after] = margins(span.addr());
            for margin in [&before, &after] {
                // If it is empty, this fails and does no harm.
                libc::munmap(span.byte_add(margin.start), margin.len());
            }
            Self(NonNull::new(span.byte_add(before.end).cast())?)
        };
        // SAFETY: this advice changes no contents.
        unsafe { page.advise(0..HUGE_PAGE, libc::MADV_HUGEPAGE) };
        Some(page)
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        self.0
    }

    /// Gives the system the ordinary pages that lie wholly in these ranges of offsets.
    ///
    /// # Safety
    /// The ranges are inside the page, and what they hold is not needed.
    pub(crate) unsafe fn release(&self, ranges: impl Iterator<Item = Range<usize>>) {
        // SAFETY: the call takes no pointers, and the advice touches only what the caller gave up.
        unsafe {
            let unit = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            // Or the kernel would in time fill the gaps again.
            self.advise(0..HUGE_PAGE, libc::MADV_NOHUGEPAGE);
            let whole = ranges.map(|gap| gap.start.next_multiple_of(unit)..gap.end / unit * unit);
            whole
                .filter(|gap| !gap.is_empty())
                .for_each(|gap| self.advise(gap, libc::MADV_DONTNEED));
        }
    }

    /// # Safety
    /// The range is inside the page, and may undergo what the advice does.
    unsafe fn advise(&self, range: Range<usize>, advice: c_int) {
        // SAFETY: by the contract above. A refusal costs only speed or memory.
        unsafe { libc::madvise(self.0.add(range.start).as_ptr().cast(), range.len(), advice) };
    }
}

impl Drop for HugePage {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.0.as_ptr().cast(), HUGE_PAGE) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_span_is_trimmed_and_an_aligned_page_is_left() {
        assert_eq!(margins(7 * HUGE_PAGE), [0..0, HUGE_PAGE..2 * HUGE_PAGE]);
        assert_eq!(margins(7 * HUGE_PAGE - 4096), [0..4096, HUGE_PAGE + 4096..2 * HUGE_PAGE]);
    }
}
