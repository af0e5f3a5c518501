//! A file descriptor that one thread makes readable for another's event loop.

#![allow(unsafe_code)]

use std::ffi::c_int;

/// An eventfd. It uses raw system calls, since `read`, `write` and `close` are cancellation points.
pub(crate) struct Doorbell(c_int);

impl Doorbell {
    pub(crate) fn new() -> Option<Self> {
        let flags = libc::EFD_CLOEXEC | libc::EFD_NONBLOCK;
        // SAFETY: the call takes no pointers.
        let descriptor = unsafe { libc::syscall(libc::SYS_eventfd2, 0, flags) } as c_int;
        (descriptor >= 0).then(|| Self(descriptor))
    }

    pub(crate) fn descriptor(&self) -> c_int {
        self.0
    }

    pub(crate) fn ring(&self) {
        let one = 1_u64;
        // SAFETY: the buffer has the size that is given.
        unsafe { libc::syscall(libc::SYS_write, self.0, &raw const one, size_of_val(&one)) };
    }

    /// Makes it unreadable, and says whether it had rung.
    pub(crate) fn silence(&self) -> bool {
        let mut rings = 0_u64;
        // SAFETY: the buffer has the size that is given.
        unsafe { libc::syscall(libc::SYS_read, self.0, &raw mut rings, size_of::<u64>()) > 0 }
    }
}

impl Drop for Doorbell {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own.
        unsafe { libc::syscall(libc::SYS_close, self.0) };
    }
}
