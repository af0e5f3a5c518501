//! `oxpool_task_options_t`, and the views that apply them.

use std::mem::MaybeUninit;

use super::boundary::{Checked, boundary, boundary_or, duration, required};
use super::config::policy_of;
use super::pool::{oxpool_t, with_pool};
use super::status::oxpool_status_t;
use crate::TaskOptions;

/// Options for the tasks that are submitted through one view of a pool.
pub struct oxpool_task_options_t {
    core: TaskOptions,
}

/// The body of a setter. The options stay as they were if `change` fails.
fn edit(
    options: Option<&mut oxpool_task_options_t>,
    change: impl FnOnce(TaskOptions) -> Checked<TaskOptions>,
) -> oxpool_status_t {
    boundary(|| {
        let options = required!(options);
        options.core = change(options.core.clone())?;
        Ok(())
    })
}

/// Returns options with nothing set, which the caller frees.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_task_options_new() -> Option<Box<oxpool_task_options_t>> {
    boundary_or(None, || Some(Box::new(oxpool_task_options_t { core: TaskOptions::new() })))
}

/// Frees options. Views made from them are not affected.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_task_options_free(options: Option<Box<oxpool_task_options_t>>) {
    boundary_or((), || drop(options));
}

/// Replaces the pool's policy or handler with one of OXPOOL_POLICY_*. Abort makes a try-submit,
/// and block a timed one. Only block uses the timeout.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_task_options_set_rejection(
    options: Option<&mut oxpool_task_options_t>,
    policy: u32,
    block_timeout_ns: i64,
) -> oxpool_status_t {
    edit(options, |core| Ok(core.rejection(policy_of(policy, duration!(block_timeout_ns))?)))
}

/// Makes a view, which works in every call that takes a pool and gives its tasks these options on
/// top of those of `pool`. The caller frees it with oxpool_destroy(), which leaves the pool
/// running. It may outlive the pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_with_options(
    pool: *mut oxpool_t,
    options: Option<&oxpool_task_options_t>,
    view: Option<&mut MaybeUninit<*mut oxpool_t>>,
) -> oxpool_status_t {
    with_pool(pool, |pool| {
        let (options, view) = (required!(options), required!(view));
        view.write(oxpool_t::new_view(pool.with_options(options.core.clone())));
        Ok(())
    })
}
