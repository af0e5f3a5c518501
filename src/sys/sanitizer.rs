//! Finds the sanitizers that the host runs under, and tells ThreadSanitizer about synchronisation
//! that it cannot see.

#![allow(unsafe_code)]

use std::ffi::c_void;

type Annotation = Option<unsafe extern "C" fn(*const c_void)>;

#[repr(C)]
struct Annotations {
    acquire: Annotation,
    release: Annotation,
    leak_check: Option<unsafe extern "C" fn()>,
}

// Stable Rust has no weak references, and `dlsym` finds nothing in a static link.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
std::arch::global_asm!(
    ".weak __tsan_acquire",
    ".weak __tsan_release",
    ".weak __lsan_do_leak_check",
    ".pushsection .data.rel.ro.oxpool_tsan,\"aw\"",
    ".balign 8",
    ".globl __oxpool_tsan",
    ".hidden __oxpool_tsan",
    "__oxpool_tsan:",
    ".quad __tsan_acquire",
    ".quad __tsan_release",
    ".quad __lsan_do_leak_check",
    ".popsection",
);

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
unsafe extern "C" {
    #[link_name = "__oxpool_tsan"]
    safe static ANNOTATIONS: Annotations;
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
static ANNOTATIONS: Annotations = Annotations { acquire: None, release: None, leak_check: None };

#[inline(always)]
fn annotate<T>(annotation: Annotation, address: *const T) {
    if let Some(annotation) = annotation {
        std::hint::cold_path();
        // SAFETY: the sanitizer uses the address only as a key.
        unsafe { annotation(address.cast()) };
    }
}

pub(crate) fn is_present() -> bool {
    ANNOTATIONS.release.is_some()
}

/// Whether the host runs under LeakSanitizer, which is part of AddressSanitizer.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) fn checks_leaks() -> bool {
    ANNOTATIONS.leak_check.is_some()
}

/// What follows happens after every earlier [`release`] of `address`.
#[inline(always)]
pub(crate) fn acquire<T>(address: *const T) {
    annotate(ANNOTATIONS.acquire, address);
}

/// What came before happens before every later [`acquire`] of `address`.
#[inline(always)]
pub(crate) fn release<T>(address: *const T) {
    annotate(ANNOTATIONS.release, address);
}
