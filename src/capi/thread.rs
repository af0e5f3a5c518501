//! `oxpool_thread_t`: threads that the embedder makes.

use std::ffi::{CString, c_char, c_void};
use std::time::Duration;
use std::{io, ptr};

use super::boundary::{boundary, boundary_or, required, to_nanos};
use super::config::{edit, oxpool_config_t};
use super::status::oxpool_status_t;
use super::task::{Owned, oxpool_release_fn};
use crate::{PoolThread, ThreadHandle};

/// The work of one of a pool's threads.
pub struct oxpool_thread_t {
    work: PoolThread,
    name: CString,
}

/// Waits up to `timeout_ns` for a thread to exit, and returns whether it has. Any thread may call
/// it, but only once oxpool_thread_run() is returning, and never again after it returned true.
pub type oxpool_thread_join_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, timeout_ns: i64) -> bool>;

/// Lets the pool wait for a thread that a factory made. Every field is optional.
#[repr(C)]
pub struct oxpool_thread_handle_t {
    context: *mut c_void,
    /// Without it, termination waits only until the thread is leaving oxpool_thread_run().
    join: oxpool_thread_join_fn,
    /// Called last, perhaps on the thread itself. It detaches a thread that was not joined.
    release: oxpool_release_fn,
}

/// Runs on whichever thread needs a new one. If it returns true, it owns `thread` and must have a
/// new thread pass it to oxpool_thread_run(); it may fill the zeroed `handle`. If it returns false,
/// the pool keeps `thread` and goes on as when the system refuses one.
pub type oxpool_thread_factory_fn = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        thread: *mut oxpool_thread_t,
        handle: *mut oxpool_thread_handle_t,
    ) -> bool,
>;

struct ForeignThread {
    join: oxpool_thread_join_fn,
    context: Owned,
}

impl ThreadHandle for ForeignThread {
    fn join(&mut self, timeout: Duration) -> bool {
        // SAFETY: C gave this function for this context.
        self.join.is_none_or(|join| unsafe { join(self.context.get(), to_nanos(timeout)) })
    }
}

/// Sets who makes the pool's threads. `context` is released when no config and no pool uses it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_config_set_thread_factory(
    config: Option<&mut oxpool_config_t>,
    factory: oxpool_thread_factory_fn,
    context: *mut c_void,
    release: oxpool_release_fn,
) -> oxpool_status_t {
    edit(config, |core| {
        let (factory, context) = (required!(factory), Owned::new(context, release));
        Ok(core.thread_factory(move |work| {
            let name = CString::new(work.name())?;
            let thread = Box::into_raw(Box::new(oxpool_thread_t { work, name }));
            let mut handle =
                oxpool_thread_handle_t { context: ptr::null_mut(), join: None, release: None };
            // SAFETY: C gave this function for this context.
            if unsafe { factory(context.get(), thread, &mut handle) } {
                let context = Owned::new(handle.context, handle.release);
                return Ok(Box::new(ForeignThread { join: handle.join, context }));
            }
            // SAFETY: a factory that returns false has not taken the box.
            drop(unsafe { Box::from_raw(thread) });
            Err(io::ErrorKind::Other.into())
        }))
    })
}

/// Returns the name that the pool would give the thread, owned by `thread`; NULL for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_thread_name(thread: Option<&oxpool_thread_t>) -> *const c_char {
    thread.map_or(ptr::null(), |thread| thread.name.as_ptr())
}

/// Returns the stack that the pool would give the thread, in bytes; 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_thread_stack_size(thread: Option<&oxpool_thread_t>) -> usize {
    thread.map_or(0, |thread| thread.work.stack_size())
}

/// Returns false for the threads that serve timers and the stuck-task alarm, and for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_thread_is_worker(thread: Option<&oxpool_thread_t>) -> bool {
    thread.is_some_and(|thread| thread.work.is_worker())
}

/// Frees `thread` and serves its pool. Call it on the new thread, which should exit on its return.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_thread_run(thread: Option<Box<oxpool_thread_t>>) -> oxpool_status_t {
    boundary(|| {
        required!(thread).work.run();
        Ok(())
    })
}

/// Frees a `thread` that a factory took and cannot run after all. The pool does without it.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_thread_free(thread: Option<Box<oxpool_thread_t>>) {
    boundary_or((), || drop(thread));
}
