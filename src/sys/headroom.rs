//! Keeping clear of the allocations that cannot fail.
//!
//! Stable Rust aborts when an `Arc`, a `String` or a tree's node gets no memory. So before a few
//! small ones, the pool checks that much more than they need can be had. Work that it has accepted
//! cannot be refused, and draws on a *reserve* instead: memory that is held, and never touched, so
//! that it can be freed.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use crate::Error;

/// Covers a new pool, a new thread or a new priority level.
const AMPLE: usize = 32 << 10;

const RESERVE_LAYOUT: Layout = Layout::new::<[u8; 512 << 10]>();
static RESERVE: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());

pub(crate) fn has_headroom() -> bool {
    can_allocate(AMPLE)
}

/// Comes before the small allocations of a call that may be refused.
pub(crate) fn check_headroom() -> Result<(), Error> {
    check_memory(AMPLE)
}

/// The same for this many bytes. One allocation of that very size is all but sure to succeed, and
/// a small size is quick to ask for.
#[inline]
pub(crate) fn check_memory(bytes: usize) -> Result<(), Error> {
    (holds_reserve() && can_allocate(bytes)).ok_or(Error::NoMemory)
}

fn can_allocate(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let found = probe.try_reserve_exact(bytes).is_ok();
    // Or the compiler would drop the allocation, and assume that it succeeded.
    std::hint::black_box(probe);
    found
}

/// Takes the reserve back if it was spent. Until that succeeds, new work must get no memory.
#[inline]
pub(crate) fn holds_reserve() -> bool {
    !RESERVE.load(Relaxed).is_null() || {
        // SAFETY: the size is not zero.
        let memory = unsafe { alloc::alloc(RESERVE_LAYOUT) };
        replace_reserve(memory);
        !memory.is_null()
    }
}

/// Has `find_room` try again with the reserve if it fails, and says whether it has succeeded.
#[inline]
pub(crate) fn insist(mut find_room: impl FnMut() -> bool) -> bool {
    find_room() || {
        replace_reserve(ptr::null_mut());
        find_room()
    }
}

/// Comes before small allocations for something that cannot be refused.
pub(crate) fn secure_headroom() {
    secure_memory(AMPLE);
}

/// The same for this many bytes. False if not even the reserve has them.
pub(crate) fn secure_memory(bytes: usize) -> bool {
    insist(|| can_allocate(bytes))
}

#[cold]
fn replace_reserve(new: *mut u8) {
    let old = RESERVE.swap(new, AcqRel);
    if !old.is_null() {
        // SAFETY: it came from `holds_reserve`, and only this thread has swapped it out.
        unsafe { alloc::dealloc(old, RESERVE_LAYOUT) };
    }
}
