//! `oxpool_t`: its life, from creation to termination.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use super::boundary::{Checked, boundary, boundary_or, duration, required, write_optional};
use super::config::oxpool_config_t;
use super::hooks::{Callback, oxpool_task_hook_fn};
use super::status::oxpool_status_t;
use crate::sys::check_headroom;
use crate::{FOREVER, Group, PoolHandle, ThreadPool};

/// A pool, or a view of one from oxpool_with_options() or oxpool_group_new().
pub struct oxpool_t {
    pub(super) handle: PoolHandle,
    pub(super) role: Role,
}

pub(super) enum Role {
    Owner,
    View,
    Group(Group),
}

impl oxpool_t {
    pub(super) fn new_view(handle: PoolHandle, role: Role) -> *mut Self {
        Arc::into_raw(Arc::new(Self { handle, role })).cast_mut()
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
        let handle = &required!(pool).handle;
        handle.check_process()?;
        body(&handle.clone())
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
        check_headroom()?;
        // The hook is dropped at termination. Until then it keeps the handle valid for the pool's
        // own tasks, even if one of them has destroyed it.
        let kept = Arc::new(OnceLock::new());
        let (keeper, hook) = (Arc::clone(&kept), config.terminated.clone());
        let core = config.to_core().on_terminated(move || {
            let _ = &keeper;
            hook.iter().for_each(|hook| hook.call());
        });
        let handle = ThreadPool::new(core)?.into_handle();
        let shared = kept.get_or_init(|| Arc::new(oxpool_t { handle, role: Role::Owner }));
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
        if let Role::Owner = pool.role {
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

/// As oxpool_cancel_queued(), for the timers that wait for a run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_cancel_timers(
    pool: *mut oxpool_t,
    cancelled: Option<&mut MaybeUninit<usize>>,
) -> oxpool_status_t {
    with_pool(pool, |pool| {
        Ok(pool.cancel_timers().map(|count| write_optional(cancelled, count))?)
    })
}

/// As oxpool_cancel_queued(), for only the task that is next to run, which `visit` is shown first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_cancel_oldest_with(
    pool: *mut oxpool_t,
    visit: oxpool_task_hook_fn,
    context: *mut c_void,
    cancelled: Option<&mut MaybeUninit<usize>>,
) -> oxpool_status_t {
    with_pool(pool, |pool| {
        let visit = Callback::new(required!(visit), context, None);
        write_optional(cancelled, pool.cancel_oldest_with(|task| visit.show(task))?.into());
        Ok(())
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

/// Returns whether this thread is a worker of the pool, or inside one of its tasks or callbacks;
/// false for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_is_own_thread(pool: Option<&oxpool_t>) -> bool {
    boundary_or(false, || pool.is_some_and(|pool| pool.handle.is_own_thread()))
}
