//! Hooks and handlers. Each comes with a `context`, which is released once no config and no pool
//! uses it.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use super::boundary::{Checked, boundary, duration, required, to_nanos};
use super::config::{Rejection, edit, oxpool_config_t, policy_of};
use super::failure::oxpool_failure_t;
use super::stats::oxpool_stats_t;
use super::status::{oxpool_status_t, status_of};
use super::task::{Owned, TaskFn, oxpool_release_fn, oxpool_task_info_t};
use crate::sys::{check_headroom, secure_headroom};
use crate::{Error, Failure, Policy, Stats, TaskInfo, fail_current};

/// A callback that is told nothing but its context. Whoever takes it says where it runs.
pub type oxpool_hook_fn = Option<unsafe extern "C" fn(context: *mut c_void)>;

/// Is shown a task, which it borrows for the call. Whoever takes it says where it runs.
pub type oxpool_task_hook_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, task: *const oxpool_task_info_t)>;

/// Runs after a task's body, on its thread, with OXPOOL_OK or OXPOOL_FAILED. It borrows `task`.
pub type oxpool_after_task_fn = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        task: *const oxpool_task_info_t,
        outcome: oxpool_status_t,
    ),
>;

/// Runs on a submitter that finds the pool full, and returns one of OXPOOL_POLICY_* for its task.
/// Another number is reported, and counts as abort. It borrows `task` and `stats`.
pub type oxpool_rejection_fn = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        task: *const oxpool_task_info_t,
        stats: *const oxpool_stats_t,
    ) -> u32,
>;

/// Receives a failure that no future delivers: on the thread where it happened, or on the one that
/// frees a future unread. It borrows `failure` and `task`, which are never NULL.
pub type oxpool_error_fn = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        failure: *const oxpool_failure_t,
        task: *const oxpool_task_info_t,
    ),
>;

/// A task that has run for too long. It may end at any moment, so its `arg` only names it.
#[repr(C)]
pub struct oxpool_stuck_task_t {
    task: oxpool_task_info_t,
    /// The name of its worker, or NULL if it runs on its caller.
    worker: *const c_char,
    running_for_ns: i64,
}

/// Runs on a thread that the pool keeps for it, and borrows `stuck`.
pub type oxpool_stuck_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, stuck: *const oxpool_stuck_task_t)>;

/// A C function with the context that it is to be called with.
pub(super) struct Callback<F> {
    pub(super) function: F,
    pub(super) context: Owned,
}

impl<F> Callback<F> {
    pub(super) fn new(function: F, context: *mut c_void, release: oxpool_release_fn) -> Self {
        Self { function, context: Owned::new(context, release) }
    }

    /// Offers it to the core. If that fails, the context stays the caller's.
    pub(super) fn hand_over(self, give: impl FnOnce(Arc<Self>) -> Result<(), Error>) -> Checked {
        if let Err(error) = check_headroom() {
            self.context.into_raw();
            return Err(error.into());
        }
        let shared = Arc::new(self);
        let given = give(Arc::clone(&shared));
        if given.is_err() {
            Arc::into_inner(shared).map(|refused| refused.context.into_raw());
        }
        Ok(given?)
    }
}

pub(super) type Hook = Callback<TaskFn>;

impl Hook {
    pub(super) fn call(&self) {
        // SAFETY: C gave this function for this context.
        unsafe { (self.function)(self.context.get()) };
    }
}

impl Callback<unsafe extern "C" fn(*mut c_void, *const oxpool_task_info_t)> {
    pub(super) fn show(&self, task: TaskInfo<'_>) {
        // SAFETY: C gave this function for this context.
        unsafe { (self.function)(self.context.get(), &oxpool_task_info_t::of(Some(task))) };
    }
}

pub(super) type RejectionHandler = Callback<
    unsafe extern "C" fn(*mut c_void, *const oxpool_task_info_t, *const oxpool_stats_t) -> u32,
>;

impl RejectionHandler {
    pub(super) fn choose(&self, task: TaskInfo<'_>, stats: &Stats, timeout: Duration) -> Policy {
        let task = oxpool_task_info_t::of(Some(task));
        // SAFETY: C gave this function for this context.
        let choice = unsafe { (self.function)(self.context.get(), &task, &stats.into()) };
        policy_of(choice, timeout).unwrap_or_else(|_| {
            secure_headroom();
            fail_current(Failure::new(format!("the rejection handler chose no policy: {choice}")));
            Policy::Abort
        })
    }
}

/// Sets a hook that runs on each new worker before its first task. It may fail through
/// oxpool_fail_current(). `context` is released when no config and no pool uses the hook.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_config_set_on_worker_start(
    config: Option<&mut oxpool_config_t>,
    hook: oxpool_hook_fn,
    context: *mut c_void,
    release: oxpool_release_fn,
) -> oxpool_status_t {
    edit(config, |core| {
        let hook = Hook::new(required!(hook), context, release);
        Ok(core.on_worker_start(move || hook.call()))
    })
}

/// Sets a hook that runs on each worker after it has left the pool. `context` is as above.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_config_set_on_worker_stop(
    config: Option<&mut oxpool_config_t>,
    hook: oxpool_hook_fn,
    context: *mut c_void,
    release: oxpool_release_fn,
) -> oxpool_status_t {
    edit(config, |core| {
        let hook = Hook::new(required!(hook), context, release);
        Ok(core.on_worker_stop(move || hook.call()))
    })
}

/// Sets a hook that runs once, when a pool that is shut down has no work and no worker left, on
/// the thread that made it so. `context` is as above.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_config_set_on_terminated(
    config: Option<&mut oxpool_config_t>,
    hook: oxpool_hook_fn,
    context: *mut c_void,
    release: oxpool_release_fn,
) -> oxpool_status_t {
    boundary(|| {
        let config = required!(config);
        check_headroom()?;
        config.terminated = Some(Arc::new(Hook::new(required!(hook), context, release)));
        Ok(())
    })
}

/// Sets a hook that runs before each task, on its thread. `context` is as above.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_config_set_before_task(
    config: Option<&mut oxpool_config_t>,
    hook: oxpool_task_hook_fn,
    context: *mut c_void,
    release: oxpool_release_fn,
) -> oxpool_status_t {
    edit(config, |core| {
        let hook = Callback::new(required!(hook), context, release);
        Ok(core.before_task(move |task| hook.show(task)))
    })
}

/// Sets a hook that runs after each task that ran, before its `done`. `context` is as above.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_config_set_after_task(
    config: Option<&mut oxpool_config_t>,
    hook: oxpool_after_task_fn,
    context: *mut c_void,
    release: oxpool_release_fn,
) -> oxpool_status_t {
    edit(config, |core| {
        let (hook, context) = (required!(hook), Owned::new(context, release));
        Ok(core.after_task(move |task, outcome| {
            // SAFETY: C gave this function for this context.
            unsafe { hook(context.get(), &oxpool_task_info_t::of(Some(task)), status_of(outcome)) };
        }))
    })
}

/// Sets a handler that picks a policy for each task that finds the pool full. It replaces the
/// policy. `context` is as above.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_config_set_rejection_handler(
    config: Option<&mut oxpool_config_t>,
    handler: oxpool_rejection_fn,
    context: *mut c_void,
    release: oxpool_release_fn,
) -> oxpool_status_t {
    boundary(|| {
        let config = required!(config);
        check_headroom()?;
        let handler = Callback::new(required!(handler), context, release);
        config.rejection = Rejection::Handler(Arc::new(handler));
        Ok(())
    })
}

/// Sets where failures go that no future delivers. The default writes to stderr. `context` is as
/// above, and a failed future that outlives its pool uses it until it is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_config_set_error_handler(
    config: Option<&mut oxpool_config_t>,
    handler: oxpool_error_fn,
    context: *mut c_void,
    release: oxpool_release_fn,
) -> oxpool_status_t {
    edit(config, |core| {
        let (handler, context) = (required!(handler), Owned::new(context, release));
        Ok(core.error_handler(move |failure, task| {
            oxpool_failure_t::show(failure, |failure| {
                // SAFETY: C gave this function for this context.
                unsafe { handler(context.get(), failure, &oxpool_task_info_t::of(task)) };
            });
        }))
    })
}

/// Sets an alarm that is called once for each task that has run for longer than the threshold, which
/// must be above zero. `context` is as above.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_config_set_on_stuck(
    config: Option<&mut oxpool_config_t>,
    threshold_ns: i64,
    alarm: oxpool_stuck_fn,
    context: *mut c_void,
    release: oxpool_release_fn,
) -> oxpool_status_t {
    edit(config, |core| {
        let (threshold, alarm) = (duration!(threshold_ns), required!(alarm));
        let context = Owned::new(context, release);
        Ok(core.on_stuck(threshold, move |stuck| {
            let worker = stuck.worker.and_then(|name| CString::new(name).ok());
            let stuck = oxpool_stuck_task_t {
                task: oxpool_task_info_t::of_identity(stuck.identity),
                worker: worker.as_deref().map_or(ptr::null(), CStr::as_ptr),
                running_for_ns: to_nanos(stuck.running_for),
            };
            // SAFETY: C gave this function for this context.
            unsafe { alarm(context.get(), &stuck) };
        }))
    })
}
