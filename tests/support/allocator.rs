//! An allocator that counts, and that can run out.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct Counting;

static IN_USE: AtomicUsize = AtomicUsize::new(0);
thread_local!(static BUDGET: Cell<Option<usize>> = const { Cell::new(None) });

/// Bytes, in the whole process.
pub fn in_use() -> usize {
    IN_USE.load(Relaxed)
}

/// Runs `code` while this thread can get only `bytes` more than it frees.
pub fn with_budget<T>(bytes: usize, code: impl FnOnce() -> T) -> T {
    BUDGET.set(Some(bytes));
    let value = code();
    BUDGET.set(None);
    value
}

fn change_size(from: usize, to: usize) -> bool {
    if let Some(budget) = BUDGET.get() {
        let Some(left) = (budget + from).checked_sub(to) else { return false };
        BUDGET.set(Some(left));
    }
    IN_USE.fetch_add(to.wrapping_sub(from), Relaxed);
    true
}

// SAFETY: it passes each call on to the system's allocator under the same contract, or fails it.
#[allow(clippy::undocumented_unsafe_blocks)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if change_size(0, layout.size()) {
            unsafe { System.alloc(layout) }
        } else {
            std::ptr::null_mut()
        }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if change_size(layout.size(), size) {
            unsafe { System.realloc(pointer, layout, size) }
        } else {
            std::ptr::null_mut()
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        change_size(layout.size(), 0);
        unsafe { System.dealloc(pointer, layout) }
    }
}
