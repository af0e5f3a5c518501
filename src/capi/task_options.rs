//! `oxpool_task_options_t`, and the views that apply them.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use super::boundary::{Checked, array, boundary, boundary_or, duration, new_object, required};
use super::config::policy_of;
use super::pool::{Role, oxpool_t, with_pool};
use super::status::oxpool_status_t;
use crate::TaskOptions;
use crate::sys::{check_headroom, check_memory};

/// Options for the tasks that are submitted through one view of a pool. They apply to timers too,
/// and not to forks.
#[derive(Clone)]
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
    new_object(|| Some(oxpool_task_options_t { core: TaskOptions::new() }))
}

/// Returns a copy, which the caller frees, or NULL for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_task_options_copy(
    options: Option<&oxpool_task_options_t>,
) -> Option<Box<oxpool_task_options_t>> {
    new_object(|| options.cloned())
}

/// Frees options. Views made from them are not affected.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_task_options_free(options: Option<Box<oxpool_task_options_t>>) {
    boundary_or((), || drop(options));
}

/// Sets the priority. Higher ones leave the queue first, and equal ones in order. The default is 0.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_task_options_set_priority(
    options: Option<&mut oxpool_task_options_t>,
    priority: i32,
) -> oxpool_status_t {
    edit(options, |core| Ok(core.priority(priority)))
}

/// Sets a key. Tasks with equal keys run one at a time, in the order of submission, and hold no
/// worker while they wait.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_task_options_set_key(
    options: Option<&mut oxpool_task_options_t>,
    key: u64,
) -> oxpool_status_t {
    edit(options, |core| Ok(core.key(key)))
}

/// Sets a key of `length` bytes, which are copied. It never equals a number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_task_options_set_key_bytes(
    options: Option<&mut oxpool_task_options_t>,
    key: *const c_char,
    length: usize,
) -> oxpool_status_t {
    // SAFETY: the caller gives `length` bytes.
    let key = unsafe { array(key.cast::<u8>(), length) };
    edit(options, |core| {
        let key = required!(key);
        // With the two counts of its allocation.
        check_memory(size_of::<[usize; 2]>() + key.len())?;
        Ok(core.key(key))
    })
}

/// Makes a task that has not started within this time end as OXPOOL_EXPIRED. For a timer it counts
/// from the due time, and a periodic one only skips that run.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_task_options_set_expires_after(
    options: Option<&mut oxpool_task_options_t>,
    expires_after_ns: i64,
) -> oxpool_status_t {
    edit(options, |core| Ok(core.expires_after(duration!(expires_after_ns))))
}

/// Makes a submission return OXPOOL_TIMED_OUT where the policy would have the submitter wait or run
/// the task. It is for event loops, together with oxpool_notify_when_room().
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_task_options_set_never_wait(
    options: Option<&mut oxpool_task_options_t>,
) -> oxpool_status_t {
    edit(options, |core| Ok(core.never_wait()))
}

/// Makes tasks wait for room under every policy but abort. They are never evicted.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_task_options_set_never_discard(
    options: Option<&mut oxpool_task_options_t>,
) -> oxpool_status_t {
    edit(options, |core| Ok(core.never_discard()))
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
        check_headroom()?;
        view.write(oxpool_t::new_view(pool.with_options(options.core.clone()), Role::View));
        Ok(())
    })
}
