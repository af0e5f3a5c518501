//! Changes to a pool that is running.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::task::Wake;

use super::boundary::{duration, required, write_optional};
use super::config::policy_of;
use super::hooks::{Callback, Hook, oxpool_hook_fn, oxpool_rejection_fn};
use super::pool::{oxpool_t, with_pool};
use super::status::oxpool_status_t;
use super::task::oxpool_release_fn;

/// Starts every missing core worker. The optional `started` gets their number. Returns
/// OXPOOL_NO_THREAD if one was refused; those before it stay.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_prestart(
    pool: *mut oxpool_t,
    started: Option<&mut MaybeUninit<usize>>,
) -> oxpool_status_t {
    with_pool(pool, |pool| Ok(pool.prestart().map(|count| write_optional(started, count))?))
}

/// Sets both sizes in one step. Raising core starts a worker for each queued task, up to core.
/// Returns OXPOOL_INVALID_ARGUMENT for bad sizes, and for a single pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_resize(
    pool: *mut oxpool_t,
    core_workers: usize,
    max_workers: usize,
) -> oxpool_status_t {
    with_pool(pool, |pool| Ok(pool.resize(core_workers, max_workers)?))
}

/// Sets how many tasks may be queued. A lower capacity drops nothing. Returns
/// OXPOOL_INVALID_ARGUMENT for a single pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_set_queue_capacity(
    pool: *mut oxpool_t,
    queue_capacity: usize,
) -> oxpool_status_t {
    with_pool(pool, |pool| Ok(pool.set_queue_capacity(queue_capacity)?))
}

/// Sets the keep-alive, also for workers that are idle now. Returns OXPOOL_INVALID_ARGUMENT for
/// zero while core workers may time out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_set_keep_alive(
    pool: *mut oxpool_t,
    keep_alive_ns: i64,
) -> oxpool_status_t {
    with_pool(pool, |pool| Ok(pool.set_keep_alive(duration!(keep_alive_ns))?))
}

/// Sets whether idle workers retire below core. Returns OXPOOL_INVALID_ARGUMENT for true while
/// the keep-alive is zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_set_core_timeout(
    pool: *mut oxpool_t,
    enabled: bool,
) -> oxpool_status_t {
    with_pool(pool, |pool| Ok(pool.set_core_timeout(enabled)?))
}

/// Replaces the policy or handler with one of OXPOOL_POLICY_*, also for submitters that are blocked
/// now. Only OXPOOL_POLICY_BLOCK uses the timeout. Returns OXPOOL_INVALID_ARGUMENT for a single
/// pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_set_rejection(
    pool: *mut oxpool_t,
    policy: u32,
    block_timeout_ns: i64,
) -> oxpool_status_t {
    with_pool(pool, |pool| Ok(pool.set_rejection(policy_of(policy, duration!(block_timeout_ns))?)?))
}

/// As oxpool_set_rejection(), with a handler. `context` is released when the pool has no more use
/// for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_set_rejection_handler(
    pool: *mut oxpool_t,
    handler: oxpool_rejection_fn,
    context: *mut c_void,
    release: oxpool_release_fn,
    block_timeout_ns: i64,
) -> oxpool_status_t {
    with_pool(pool, |pool| {
        let timeout = duration!(block_timeout_ns);
        Callback::new(required!(handler), context, release).hand_over(|handler| {
            pool.set_rejection_handler(move |task, stats| handler.choose(task, stats, timeout))
        })
    })
}

impl Wake for Hook {
    fn wake(self: Arc<Self>) {
        self.call();
    }
}

/// Calls `notify` once, as soon as a submission would not find the pool full, and then releases
/// `context`. That may be during this call, or on any thread that makes room; it must be quick and
/// must not wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_notify_when_room(
    pool: *mut oxpool_t,
    notify: oxpool_hook_fn,
    context: *mut c_void,
    release: oxpool_release_fn,
) -> oxpool_status_t {
    with_pool(pool, |pool| {
        Hook::new(required!(notify), context, release)
            .hand_over(|notify| pool.notify_when_room(notify.into()))
    })
}
