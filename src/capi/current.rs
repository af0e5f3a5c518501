//! Calls that act on the task that is running on this thread.

use std::ffi::{c_char, c_void};
use std::ptr;

use super::boundary::{boundary, boundary_or, duration, required, text};
use super::failure::declare;
use super::status::oxpool_status_t;
use super::task::{Owned, oxpool_release_fn, oxpool_task_fn};

/// Returns whether this thread's task has been cancelled, or its pool stopped. A long task should
/// poll it. False outside a task.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_stop_requested() -> bool {
    boundary_or(false, crate::stop_requested)
}

/// Sleeps, also outside a task. Returns OXPOOL_CANCELLED as soon as there is a stop request.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_sleep(time_ns: i64) -> oxpool_status_t {
    boundary(|| Ok(crate::sleep(duration!(time_ns))?))
}

/// Makes this thread's task, fork or hook end as OXPOOL_FAILED when it returns. The optional
/// `message` is copied. The first failure counts. Outside a task it does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_fail_current(message: *const c_char) {
    // SAFETY: the contract is the same.
    unsafe { oxpool_fail_current_with(message, ptr::null_mut(), None) };
}

/// As oxpool_fail_current(), with a payload that travels in the oxpool_failure_t. The pool releases
/// it in every case.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_fail_current_with(
    message: *const c_char,
    payload: *mut c_void,
    release: oxpool_release_fn,
) {
    // SAFETY: the caller gives a C string.
    let message = unsafe { text(message) }.unwrap_or(c"no message was given");
    boundary_or((), || crate::fail_current(declare(message, Owned::new(payload, release))));
}

/// Makes this thread's run the last of its periodic series, which ends as OXPOOL_CANCELLED.
/// Anywhere else it does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_cancel_current() {
    boundary_or((), crate::cancel_current);
}

/// Calls `task(arg)` on this thread, declaring that it blocks. Meanwhile this worker's pool may add
/// a spare, up to its maximum. Regions nest, and outside a pool this is a plain call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_blocking(
    task: oxpool_task_fn,
    arg: *mut c_void,
) -> oxpool_status_t {
    boundary(|| {
        let task = required!(task);
        // SAFETY: C gave this function for this argument.
        crate::blocking(|| unsafe { task(arg) });
        Ok(())
    })
}

/// Returns how many CPUs this thread may use, given its affinity and the cgroup quota. At least 1.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_cpu_count() -> usize {
    boundary_or(1, crate::cpu_count)
}
