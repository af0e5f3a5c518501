//! Running many tasks as one call.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use super::boundary::{Checked, Fault, array, duration, invalid, required, write_optional};
use super::pool::{oxpool_t, with_pool};
use super::status::{OXPOOL_OK, oxpool_status_t};
use super::task::{CJob, CallFn, oxpool_call_fn, oxpool_done_fn};

/// One task of a batch.
#[repr(C)]
pub struct oxpool_call_t {
    call: oxpool_call_fn,
    arg: *mut c_void,
    /// Optional.
    done: oxpool_done_fn,
}

/// How one task of a batch ended.
#[repr(C)]
pub struct oxpool_result_t {
    status: oxpool_status_t,
    /// What the task returned, or NULL if its status is not OXPOOL_OK.
    value: *mut c_void,
}

/// Checks the whole batch before any of it can start.
fn jobs(calls: &[oxpool_call_t]) -> Checked<impl Iterator<Item = CJob<CallFn>>> {
    if calls.iter().any(|task| task.call.is_none()) {
        return Err(invalid(c"calls must not contain a NULL function"));
    }
    Ok(calls.iter().filter_map(|task| Some(CJob::new(task.call?, task.arg, task.done))))
}

/// Runs `count` tasks, waits, and fills `count` results in input order. When the timeout passes,
/// the tasks that have not ended are cancelled and get OXPOOL_TIMED_OUT, and the call still returns
/// OXPOOL_OK. If the pool refuses a task, all are cancelled and the call returns why.
/// oxpool_last_error() has the message of the last result that is OXPOOL_FAILED.
///
/// It does not wait for a cancelled task that is running, so each `arg` must last until its `done`.
/// Every `done` is called exactly once, unless the call returns OXPOOL_INVALID_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_run_all(
    pool: *mut oxpool_t,
    calls: *const oxpool_call_t,
    count: usize,
    timeout_ns: i64,
    results: Option<NonNull<oxpool_result_t>>,
) -> oxpool_status_t {
    // SAFETY: the caller gives `count` tasks.
    let calls = unsafe { array(calls, count) };
    with_pool(pool, |pool| {
        let results = if count == 0 { NonNull::dangling() } else { required!(results) };
        let ended = pool.run_all_jobs(jobs(required!(calls))?, duration!(timeout_ns))?;
        for (index, result) in ended.into_iter().enumerate() {
            let (status, value) = match result {
                Ok(value) => (OXPOOL_OK, value.get()),
                Err(error) => (Fault::from(error).status(), ptr::null_mut()),
            };
            // SAFETY: the caller has room for one result for each task.
            unsafe { results.add(index).write(oxpool_result_t { status, value }) };
        }
        Ok(())
    })
}

/// Runs `count` tasks until one succeeds, and cancels the rest. The optional `result` gets what
/// the winner returned. If all fail it returns the last failure; also OXPOOL_TIMED_OUT, or why the
/// pool refused a task. `arg` and `done` are as for oxpool_run_all().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_run_any(
    pool: *mut oxpool_t,
    calls: *const oxpool_call_t,
    count: usize,
    timeout_ns: i64,
    result: Option<&mut MaybeUninit<*mut c_void>>,
) -> oxpool_status_t {
    // SAFETY: the caller gives `count` tasks.
    let calls = unsafe { array(calls, count) };
    with_pool(pool, |pool| {
        let winner = pool.run_any_jobs(jobs(required!(calls))?, duration!(timeout_ns))?;
        write_optional(result, winner.get());
        Ok(())
    })
}
