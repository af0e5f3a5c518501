//! Asking for a cache line early. Between distant cores a miss costs as much as twenty tasks.

#![allow(unsafe_code)]

use crate::effort::note;

/// Any address will do: a prefetch never faults.
#[inline(always)]
pub(crate) fn for_reading<T>(_address: *const T) {
    note!(Fetch(_address.addr()));
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction has no effect that a program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
}

#[inline(always)]
pub(crate) fn for_writing<T>(_address: *const T) {
    note!(Fetch(_address.addr()));
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the same. The intrinsic would emit it only with a target feature.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address.addr(), options(nostack, nomem, preserves_flags));
    }
}
