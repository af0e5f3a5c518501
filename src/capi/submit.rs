//! The ways to give a pool one task.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::time::Duration;

use super::boundary::{Checked, boundary, from_nanos, required};
use super::future::{Future, oxpool_future_t};
use super::pool::oxpool_t;
use super::status::oxpool_status_t;
use super::task::{Body, CJob, oxpool_call_fn, oxpool_done_fn, oxpool_task_fn};
use crate::{Refused, Repeat};

/// Where a future goes. It is not a reference, since the task may read or free it during the call.
type Output = NonNull<*mut oxpool_future_t>;

/// Writes the future before its task can start, and takes that back if the task is refused.
#[inline(always)]
fn publishing<J>(
    output: Output,
    submit: impl FnOnce(&mut dyn FnMut(Future)) -> Result<(), Refused<J>>,
) -> Checked {
    let output = output.cast::<MaybeUninit<*mut oxpool_future_t>>();
    let mut undo = None;
    let submitted = submit(&mut |future| {
        let future = oxpool_future_t::from_core(future);
        // SAFETY: the caller's output is valid at least until the task starts.
        undo = Some((future, unsafe { output.replace(MaybeUninit::new(future.as_ptr())) }));
    });
    if let (Err(_), Some((future, before))) = (&submitted, undo) {
        // SAFETY: the task never started, so the output and the future are still this call's.
        unsafe {
            output.write(before);
            drop(oxpool_future_t::into_core(future));
        }
    }
    Ok(submitted?)
}

/// Runs `task(arg)` with no future and no allocation; a failure goes to the error handler. On
/// OXPOOL_OK the task has `arg` until `done`. Otherwise (OXPOOL_REJECTED, OXPOOL_SHUT_DOWN,
/// OXPOOL_NO_THREAD, OXPOOL_NO_MEMORY, OXPOOL_BROKEN) nothing is called. A full pool applies its
/// policy on this thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_execute(
    pool: *mut oxpool_t,
    task: oxpool_task_fn,
    arg: *mut c_void,
    done: oxpool_done_fn,
) -> oxpool_status_t {
    // SAFETY: the caller gives null or a live pool.
    let pool = unsafe { pool.as_ref() };
    boundary(|| Ok(required!(pool).handle.execute_job(CJob::new(required!(task), arg, done))?))
}

/// As oxpool_execute(), with a future of the result, which the caller frees. `*future` is written
/// before the task can start, and keeps its old value if the submission fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_submit(
    pool: *mut oxpool_t,
    call: oxpool_call_fn,
    arg: *mut c_void,
    done: oxpool_done_fn,
    future: Option<NonNull<*mut oxpool_future_t>>,
) -> oxpool_status_t {
    // SAFETY: the caller gives null or a live pool.
    let pool = unsafe { pool.as_ref() };
    boundary(|| {
        let (pool, job) = (required!(pool), CJob::new(required!(call), arg, done));
        publishing(required!(future), |publish| pool.handle.submit_job(job, publish))
    })
}

/// Inside a task of this pool, makes a fork: it bypasses the queue and the policy, any idle worker
/// may steal it, and waiting for its future joins it. Otherwise, and in all else, it is
/// oxpool_submit().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_fork(
    pool: *mut oxpool_t,
    call: oxpool_call_fn,
    arg: *mut c_void,
    done: oxpool_done_fn,
    future: Option<NonNull<*mut oxpool_future_t>>,
) -> oxpool_status_t {
    // SAFETY: the caller gives null or a live pool.
    let pool = unsafe { pool.as_ref() };
    boundary(|| {
        let (pool, job) = (required!(pool), CJob::new(required!(call), arg, done));
        publishing(required!(future), |publish| pool.handle.fork_job(job, publish))
    })
}

/// A negative delay is zero. A negative period becomes zero too, which the core refuses.
fn at_least_zero(nanos: i64) -> Duration {
    from_nanos(nanos).unwrap_or_default()
}

#[inline(always)]
fn schedule<F: Body>(
    pool: *mut oxpool_t,
    delay_ns: i64,
    repeat: Repeat,
    job: CJob<F>,
    future: Option<Output>,
) -> Checked {
    // SAFETY: every export that calls this is given null or a live pool.
    let pool = unsafe { pool.as_ref() };
    let (pool, delay) = (&required!(pool).handle, at_least_zero(delay_ns));
    match future {
        Some(future) => {
            publishing(future, |publish| pool.schedule_job(delay, repeat, job, publish))
        }
        None => Ok(pool.schedule_job(delay, repeat, job, drop)?),
    }
}

/// As oxpool_submit(), after a delay; a negative one is zero. A full queue never rejects a timer.
/// `future` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_schedule(
    pool: *mut oxpool_t,
    delay_ns: i64,
    call: oxpool_call_fn,
    arg: *mut c_void,
    done: oxpool_done_fn,
    future: Option<NonNull<*mut oxpool_future_t>>,
) -> oxpool_status_t {
    boundary(|| {
        schedule(pool, delay_ns, Repeat::Never, CJob::new(required!(call), arg, done), future)
    })
}

/// As oxpool_schedule(), and again every period, which must be above zero. Runs never overlap.
/// `done` is called once, when the series is cancelled or fails, and then the future settles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_schedule_at_fixed_rate(
    pool: *mut oxpool_t,
    delay_ns: i64,
    period_ns: i64,
    task: oxpool_task_fn,
    arg: *mut c_void,
    done: oxpool_done_fn,
    future: Option<NonNull<*mut oxpool_future_t>>,
) -> oxpool_status_t {
    let repeat = Repeat::FixedRate(at_least_zero(period_ns));
    boundary(|| schedule(pool, delay_ns, repeat, CJob::new(required!(task), arg, done), future))
}

/// As oxpool_schedule_at_fixed_rate(), but each period counts from the end of a run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_schedule_with_fixed_delay(
    pool: *mut oxpool_t,
    delay_ns: i64,
    period_ns: i64,
    task: oxpool_task_fn,
    arg: *mut c_void,
    done: oxpool_done_fn,
    future: Option<NonNull<*mut oxpool_future_t>>,
) -> oxpool_status_t {
    let repeat = Repeat::FixedDelay(at_least_zero(period_ns));
    boundary(|| schedule(pool, delay_ns, repeat, CJob::new(required!(task), arg, done), future))
}
