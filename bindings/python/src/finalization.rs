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

    /// glibc's `struct _pthread_cleanup_buffer`.
    #[derive(Default)]
    #[repr(C)]
    struct Buffer {
        _call: [usize; 3],
        previous: usize,
    }

    unsafe extern "C" {
        fn _pthread_cleanup_push(
            buffer: *mut Buffer,
            handler: extern "C" fn(*mut c_void),
            argument: *mut c_void,
        );
        fn _pthread_cleanup_pop(buffer: *mut Buffer, execute: c_int);
        /// What makes CPython end a thread. It comes just before `Py_IsInitialized` turns false.
        #[cfg_attr(Py_3_13, link_name = "Py_IsFinalizing")]
        #[cfg_attr(not(Py_3_13), link_name = "_Py_IsFinalizing")]
        fn is_finalizing() -> c_int;
    }

    /// glibc runs a handler once it has unwound past the buffer's address. A buffer that is not on
    /// the stack counts as passed from the start, so this one runs before any frame is unwound.
    struct Handler(*mut Buffer);

    impl Handler {
        fn register() -> Self {
            let handler = Self(Box::into_raw(Box::default()));
            handler.push();
            handler
        }

        fn push(&self) {
            // SAFETY: the buffer is in no list, and stays allocated until it is popped.
            unsafe { _pthread_cleanup_push(self.0, park_if_finalizing, null_mut()) };
        }

        /// A `longjmp` anywhere on the thread, as in libjpeg's errors, makes glibc drop the handler.
        fn restore(&self) {
            let mut probe = Buffer::default();
            // SAFETY: the buffer is popped before it goes.
            unsafe {
                _pthread_cleanup_push(&mut probe, park_if_finalizing, null_mut());
                _pthread_cleanup_pop(&mut probe, 0);
            }
            if probe.previous == 0 {
                self.push();
            }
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
        // SAFETY: both may be called at any time.
        if unsafe { is_finalizing() != 0 || pyo3::ffi::Py_IsInitialized() == 0 } {
            loop {
                std::thread::sleep(Duration::MAX);
            }
        }
    }

    #[inline]
    pub(crate) fn guard_this_thread() {
        thread_local!(static HANDLER: Handler = Handler::register());
        let _ = HANDLER.try_with(Handler::restore);
    }
}
