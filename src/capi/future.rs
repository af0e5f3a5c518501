//! `oxpool_future_t`, which is the core's own allocation under another name.

use std::ffi::{c_char, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::{self, NonNull};
use std::time::Duration;

use super::boundary::{
    boundary, boundary_or, duration, invalid, required, to_nanos, write_optional,
};
use super::failure::message_of;
use super::hooks::{Hook, oxpool_hook_fn};
use super::status::oxpool_status_t;
use super::task::Pointer;
use crate::sys::check_memory;
use crate::{Error, TaskFuture};

/// The result of a task. It settles once, after the task's `done`, and may outlive its pool.
pub struct oxpool_future_t {
    _never_made: (),
}

pub(super) type Future = TaskFuture<Pointer>;

impl oxpool_future_t {
    #[inline(always)]
    pub(super) fn from_core(future: Future) -> NonNull<Self> {
        future.into_raw().cast()
    }

    /// # Safety
    /// The pointer came from [`from_core`](Self::from_core), and has not been freed. If the result
    /// is dropped, the pointer is not used again.
    #[inline(always)]
    pub(super) unsafe fn into_core(future: NonNull<Self>) -> Future {
        // SAFETY: by the contract above.
        unsafe { Future::from_raw(future.cast()) }
    }
}

/// A future that C still owns.
#[inline(always)]
pub(super) fn borrow(future: *const oxpool_future_t) -> Option<ManuallyDrop<Future>> {
    // SAFETY: every export that calls this is given null or a live future, which is not dropped.
    Some(ManuallyDrop::new(unsafe { oxpool_future_t::into_core(NonNull::new(future.cast_mut())?) }))
}

/// Waits until the future has settled, and returns how its task ended; the optional `result` gets
/// what it returned. Any number of threads may wait, any number of times. Inside a task this joins
/// a fork. The wait itself may end as OXPOOL_TIMED_OUT or OXPOOL_WOULD_DEADLOCK.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_future_wait(
    future: *mut oxpool_future_t,
    timeout_ns: i64,
    result: Option<&mut MaybeUninit<*mut c_void>>,
) -> oxpool_status_t {
    let future = borrow(future);
    boundary(|| {
        write_optional(result, required!(future).get(duration!(timeout_ns))?.get());
        Ok(())
    })
}

/// As oxpool_future_wait(), but returns OXPOOL_OK however the task ended, and leaves a failure
/// unread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_future_wait_settled(
    future: *mut oxpool_future_t,
    timeout_ns: i64,
) -> oxpool_status_t {
    let future = borrow(future);
    boundary(|| Ok(required!(future).wait_settled(duration!(timeout_ns))?))
}

/// Returns true if the task had not started; its `done` has then run, on this thread. A running
/// task gets a stop request instead, and a periodic series ends either way. False for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_future_cancel(future: *mut oxpool_future_t) -> bool {
    boundary_or(false, || borrow(future).is_some_and(|future| future.cancel()))
}

/// Frees the future, and does not cancel its task. A failure that nobody has read goes to the
/// error handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_future_free(future: *mut oxpool_future_t) {
    boundary_or((), || drop(borrow(future).map(ManuallyDrop::into_inner)));
}

/// Returns whether the task has ended; false for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_future_is_settled(future: *const oxpool_future_t) -> bool {
    boundary_or(false, || borrow(future).is_some_and(|future| future.is_settled()))
}

/// Returns whether a thread has taken the task and not yet ended it; false for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_future_is_running(future: *const oxpool_future_t) -> bool {
    boundary_or(false, || borrow(future).is_some_and(|future| future.is_running()))
}

/// Returns the message of a task that has ended as OXPOOL_FAILED, and otherwise NULL. The future
/// owns the text. The failure then counts as read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_future_failure_message(
    future: *const oxpool_future_t,
) -> *const c_char {
    boundary_or(ptr::null(), || {
        let Some(future) = borrow(future) else { return ptr::null() };
        match future.get(Duration::ZERO) {
            Err(Error::Failed(failure)) => message_of(&failure),
            _ => ptr::null(),
        }
    })
}

/// Gives the time until a timer's next run is due: zero if it is due, running or settled. Returns
/// OXPOOL_INVALID_ARGUMENT if the task is not a timer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_future_time_left(
    future: *const oxpool_future_t,
    left_ns: Option<&mut MaybeUninit<i64>>,
) -> oxpool_status_t {
    let future = borrow(future);
    boundary(|| {
        let (future, left_ns) = (required!(future), required!(left_ns));
        future.check_process()?;
        let left = future.time_left().ok_or_else(|| invalid(c"future is not that of a timer"))?;
        left_ns.write(to_nanos(left));
        Ok(())
    })
}

/// Calls `callback(context)` exactly once when the future has settled: on the thread that ends the
/// task, or here and now if it has ended. The callback may free the future.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_future_on_settled(
    future: *mut oxpool_future_t,
    callback: oxpool_hook_fn,
    context: *mut c_void,
) -> oxpool_status_t {
    let future = borrow(future);
    boundary(|| {
        let (future, callback) = (required!(future), Hook::new(required!(callback), context, None));
        future.check_process()?;
        check_memory(size_of::<Hook>())?;
        future.on_settled(move || callback.call());
        Ok(())
    })
}
