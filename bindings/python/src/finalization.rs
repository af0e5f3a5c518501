//! Surviving the interpreter's exit.
//!
//! Before 3.14, a thread that takes the GIL during finalization is ended by `pthread_exit`, whose
//! unwinding aborts the process at the first Rust frame. That can happen under any Python code,
//! even a `__del__`. So each thread registers a cleanup handler that parks it instead, as later
//! versions of CPython do.

#[cfg(not(all(target_os = "linux", target_env = "gnu", not(Py_3_14))))]
pub(crate) fn guard_this_thread() {}

#[cfg(all(target_os = "linux", target_env = "gnu", not(Py_3_14)))]
pub(crate) use glibc::guard_this_thread;

#[cfg(all(target_os = "linux", target_env = "gnu", not(Py_3_14)))]
#[allow(unsafe_code)]
mod glibc {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;
    use std::time::Duration;

    /// Room for a `struct _pthread_cleanup_buffer`.
    type Buffer = [usize; 4];

    unsafe extern "C" {
        fn _pthread_cleanup_push(
            buffer: *mut Buffer,
            handler: extern "C" fn(*mut c_void),
            argument: *mut c_void,
        );
        fn _pthread_cleanup_pop(buffer: *mut Buffer, execute: c_int);
    }

    /// glibc runs a handler once it has unwound past the buffer's address. A buffer that is not on
    /// the stack counts as passed from the start, so this one runs before any frame is unwound.
    struct Handler(*mut Buffer);

    impl Handler {
        fn register() -> Self {
            let buffer = Box::into_raw(Box::default());
            // SAFETY: the buffer stays allocated until it is popped.
            unsafe { _pthread_cleanup_push(buffer, park_if_finalizing, null_mut()) };
            Self(buffer)
        }
    }

    impl Drop for Handler {
        fn drop(&mut self) {
            // SAFETY: this thread pushed the buffer, which came from a box, and is now exiting.
            unsafe {
                _pthread_cleanup_pop(self.0, 0);
                drop(Box::from_raw(self.0));
            }
        }
    }

    extern "C" fn park_if_finalizing(_: *mut c_void) {
        // SAFETY: it may be called at any time. It turns false as finalization begins.
        if unsafe { pyo3::ffi::Py_IsInitialized() } == 0 {
            loop {
                std::thread::sleep(Duration::MAX);
            }
        }
    }

    #[inline]
    pub(crate) fn guard_this_thread() {
        thread_local!(static HANDLER: Handler = Handler::register());
        let _ = HANDLER.try_with(|_| ());
    }
}
