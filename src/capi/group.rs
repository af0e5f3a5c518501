//! Groups, which are views that can also be waited for and cancelled.

use std::mem::MaybeUninit;

use super::boundary::{Checked, boundary, duration, invalid, required, write_optional};
use super::pool::{Role, oxpool_t, with_pool};
use super::status::oxpool_status_t;
use crate::Group;
use crate::sys::check_headroom;

/// As [`with_pool`], for a group.
fn with_group(group: *const oxpool_t, body: impl FnOnce(Group) -> Checked) -> oxpool_status_t {
    boundary(|| {
        // SAFETY: every export that calls this is given null or a live handle.
        let group = unsafe { group.as_ref() };
        match &required!(group).role {
            Role::Group(group) => body(group.clone()),
            _ => Err(invalid(c"group must come from oxpool_group_new")),
        }
    })
}

/// Makes a view whose tasks and timers, and those of views made from it, are one group. The caller
/// frees it with oxpool_destroy(), which neither waits for its members nor cancels them. Only the
/// oxpool_group_* calls are about the members alone: oxpool_shutdown(), oxpool_cancel_queued() and
/// the like act on the whole pool, as through any view.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_group_new(
    pool: *mut oxpool_t,
    group: Option<&mut MaybeUninit<*mut oxpool_t>>,
) -> oxpool_status_t {
    with_pool(pool, |pool| {
        check_headroom()?;
        let (group, new) = (required!(group), pool.group());
        group.write(oxpool_t::new_view((*new).clone(), Role::Group(new)));
        Ok(())
    })
}

/// Waits until every member has ended. Returns OXPOOL_TIMED_OUT, or OXPOOL_WOULD_DEADLOCK inside a
/// member.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_group_wait(
    group: *mut oxpool_t,
    timeout_ns: i64,
) -> oxpool_status_t {
    with_group(group, |group| Ok(group.wait(duration!(timeout_ns))?))
}

/// Cancels every member as oxpool_future_cancel() does, and returns without waiting. Later
/// submissions fail as OXPOOL_GROUP_CANCELLED. The optional `cancelled` gets how many had not
/// started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_group_cancel(
    group: *mut oxpool_t,
    cancelled: Option<&mut MaybeUninit<usize>>,
) -> oxpool_status_t {
    with_group(group, |group| Ok(group.cancel().map(|count| write_optional(cancelled, count))?))
}

/// Gives how many members have not ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_group_unfinished(
    group: *const oxpool_t,
    count: Option<&mut MaybeUninit<usize>>,
) -> oxpool_status_t {
    with_group(group, |group| {
        required!(count).write(group.unfinished()?);
        Ok(())
    })
}
