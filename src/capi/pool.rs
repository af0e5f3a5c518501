//! `oxpool_t`: its life, and its live options.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};
use std::task::Wake;

use super::boundary::{Checked, boundary, boundary_or, duration, required, write_optional};
use super::config::{oxpool_config_t, policy_of};
use super::hooks::{Callback, Hook, oxpool_hook_fn, oxpool_task_hook_fn};
use super::status::oxpool_status_t;
use super::task::oxpool_release_fn;
use crate::{FOREVER, PoolHandle, ThreadPool};

/// A pool, or a view of one from oxpool_with_options().
pub struct oxpool_t {
    pub(super) handle: PoolHandle,
    is_view: bool,
}

impl oxpool_t {
    pub(super) fn new_view(handle: PoolHandle) -> *mut Self {
        Arc::into_raw(Arc::new(Self { handle, is_view: true })).cast_mut()
    }
}

/// The body of a call that is not hot. It has a handle of its own, since a callback that it runs
/// may destroy the caller's.
pub(super) fn with_pool(
    pool: *const oxpool_t,
    body: impl FnOnce(&PoolHandle) -> Checked,
) -> oxpool_status_t {
    boundary(|| {
        // SAFETY: every export that calls this is given null or a live pool.
        let pool = unsafe { pool.as_ref() };
        body(&required!(pool).handle.clone())
    })
}

/// Makes a pool with no threads yet, which the caller destroys. Its workers will have the CPU
/// affinity, nice value and signal mask of this thread. Returns OXPOOL_INVALID_ARGUMENT for what
/// oxpool_config_check() finds.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_create(
    config: Option<&oxpool_config_t>,
    pool: Option<&mut MaybeUninit<*mut oxpool_t>>,
) -> oxpool_status_t {
    boundary(|| {
        let (config, pool) = (required!(config), required!(pool));
        // The hook is dropped at termination. Until then it keeps the handle valid for the pool's
        // own tasks, even if one of them has destroyed it.
        let kept = Arc::new(OnceLock::new());
        let (keeper, hook) = (Arc::clone(&kept), config.terminated.clone());
        let core = config.to_core().on_terminated(move || {
            let _ = &keeper;
            hook.iter().for_each(|hook| hook.call());
        });
        let handle = ThreadPool::new(core)?.into_handle();
        let shared = kept.get_or_init(|| Arc::new(oxpool_t { handle, is_view: false }));
        pool.write(Arc::into_raw(Arc::clone(shared)).cast_mut());
        Ok(())
    })
}

/// Shuts the pool down, waits until it has terminated, and frees it. Inside one of the pool's own
/// tasks or callbacks it does not wait, and they may go on using the handle until termination.
/// Destroying a view only frees the view.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_destroy(pool: *mut oxpool_t) {
    let Some(pool) = NonNull::new(pool) else { return };
    // SAFETY: the pointer stands for one reference, and is destroyed once.
    let pool = unsafe { Arc::from_raw(pool.as_ptr()) };
    boundary_or((), move || {
        if !pool.is_view {
            // These fail only in a forked child and on the pool's own threads, which must not wait.
            let _ = pool.handle.shutdown().and_then(|()| pool.handle.await_termination(FOREVER));
        }
    });
}

/// Stops accepting work, and returns at once. Queued and running tasks finish.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_shutdown(pool: *mut oxpool_t) -> oxpool_status_t {
    with_pool(pool, |pool| Ok(pool.shutdown()?))
}

/// Shuts down, cancels all queued tasks and timers, and asks running tasks to stop. The `done`
/// functions run on this thread. The optional `cancelled` gets their number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_shutdown_now(
    pool: *mut oxpool_t,
    cancelled: Option<&mut MaybeUninit<usize>>,
) -> oxpool_status_t {
    with_pool(pool, |pool| Ok(pool.shutdown_now().map(|count| write_optional(cancelled, count))?))
}

/// As oxpool_shutdown_now(), and shows `visit` each task before its `done`, on this thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_shutdown_now_with(
    pool: *mut oxpool_t,
    visit: oxpool_task_hook_fn,
    context: *mut c_void,
    cancelled: Option<&mut MaybeUninit<usize>>,
) -> oxpool_status_t {
    with_pool(pool, |pool| {
        let visit = Callback::new(required!(visit), context, None);
        write_optional(cancelled, pool.shutdown_now_with(|task| visit.show(task))?);
        Ok(())
    })
}

/// Cancels the queued tasks and does nothing else. The `done` functions run on this thread. The
/// optional `cancelled` gets their number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_cancel_queued(
    pool: *mut oxpool_t,
    cancelled: Option<&mut MaybeUninit<usize>>,
) -> oxpool_status_t {
    with_pool(pool, |pool| {
        Ok(pool.cancel_queued().map(|count| write_optional(cancelled, count))?)
    })
}

/// Waits until the pool has terminated and all its threads have exited. It does not begin a
/// shutdown. Returns OXPOOL_TIMED_OUT, or OXPOOL_WOULD_DEADLOCK on one of the pool's own threads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_await_termination(
    pool: *mut oxpool_t,
    timeout_ns: i64,
) -> oxpool_status_t {
    with_pool(pool, |pool| Ok(pool.await_termination(duration!(timeout_ns))?))
}

/// Waits until every accepted task has ended, timers that are not due aside. Returns
/// OXPOOL_TIMED_OUT, or OXPOOL_WOULD_DEADLOCK on one of the pool's own threads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_wait_idle(pool: *mut oxpool_t, timeout_ns: i64) -> oxpool_status_t {
    with_pool(pool, |pool| Ok(pool.wait_idle(duration!(timeout_ns))?))
}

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
        let notify = required!(notify);
        // It can fail only as this does, and a failed call must not release the context.
        pool.stats()?;
        Ok(pool.notify_when_room(Arc::new(Hook::new(notify, context, release)).into())?)
    })
}

/// Returns whether this thread is a worker of the pool, or inside one of its tasks or callbacks;
/// false for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_is_own_thread(pool: Option<&oxpool_t>) -> bool {
    boundary_or(false, || pool.is_some_and(|pool| pool.handle.is_own_thread()))
}
