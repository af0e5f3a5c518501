//! `oxpool_status_t`. The numbers are part of the ABI.

use std::ffi::c_char;

use crate::{Error, Outcome};

/// What a call did, or how a task ended. Later versions may add values.
pub type oxpool_status_t = i32;

/// The call succeeded, or the task ran to its end.
pub const OXPOOL_OK: oxpool_status_t = 0;
/// An argument or option is wrong. oxpool_last_error() says which.
pub const OXPOOL_INVALID_ARGUMENT: oxpool_status_t = 1;
/// The pool is full, and its policy refused the task.
pub const OXPOOL_REJECTED: oxpool_status_t = 2;
/// The pool accepts no more work.
pub const OXPOOL_SHUT_DOWN: oxpool_status_t = 3;
/// The timeout passed.
pub const OXPOOL_TIMED_OUT: oxpool_status_t = 4;
/// The task called oxpool_fail_current(). oxpool_last_error() has its message.
pub const OXPOOL_FAILED: oxpool_status_t = 5;
/// The task was cancelled, or a stop request cut oxpool_sleep() short.
pub const OXPOOL_CANCELLED: oxpool_status_t = 6;
/// A rejection policy discarded the task.
pub const OXPOOL_DISCARDED: oxpool_status_t = 7;
/// The task did not start in time.
pub const OXPOOL_EXPIRED: oxpool_status_t = 8;
/// The wait could never end.
pub const OXPOOL_WOULD_DEADLOCK: oxpool_status_t = 9;
/// No worker exists, and none could be started.
pub const OXPOOL_NO_THREAD: oxpool_status_t = 10;
/// An allocation failed.
pub const OXPOOL_NO_MEMORY: oxpool_status_t = 11;
/// The object was inherited through fork().
pub const OXPOOL_WRONG_PROCESS: oxpool_status_t = 12;
/// A worker's start hook failed, and the pool is configured to break on that.
pub const OXPOOL_BROKEN: oxpool_status_t = 13;
/// The system gave no file descriptor.
pub const OXPOOL_NO_DESCRIPTOR: oxpool_status_t = 14;
/// The group has been cancelled, and takes no new members.
pub const OXPOOL_GROUP_CANCELLED: oxpool_status_t = 15;
/// A bug in oxpool, which has been described on stderr.
pub const OXPOOL_INTERNAL_ERROR: oxpool_status_t = 16;

#[inline]
pub(super) fn status_of(outcome: Outcome<'_>) -> oxpool_status_t {
    let Err(error) = outcome else { return OXPOOL_OK };
    match error {
        Error::InvalidArgument(_) => OXPOOL_INVALID_ARGUMENT,
        Error::Rejected => OXPOOL_REJECTED,
        Error::ShutDown => OXPOOL_SHUT_DOWN,
        Error::TimedOut => OXPOOL_TIMED_OUT,
        Error::Failed(_) => OXPOOL_FAILED,
        Error::Cancelled => OXPOOL_CANCELLED,
        Error::Discarded => OXPOOL_DISCARDED,
        Error::Expired => OXPOOL_EXPIRED,
        Error::GroupCancelled => OXPOOL_GROUP_CANCELLED,
        Error::WouldDeadlock => OXPOOL_WOULD_DEADLOCK,
        Error::NoThread => OXPOOL_NO_THREAD,
        Error::NoMemory => OXPOOL_NO_MEMORY,
        Error::WrongProcess => OXPOOL_WRONG_PROCESS,
        Error::Broken => OXPOOL_BROKEN,
        // Only a host interrupts, and C installs none.
        Error::Interrupted => OXPOOL_INTERNAL_ERROR,
    }
}

/// Returns static text for any status, known or not. Never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_strerror(status: oxpool_status_t) -> *const c_char {
    let text = match status {
        OXPOOL_OK => c"success",
        OXPOOL_INVALID_ARGUMENT => c"invalid argument",
        OXPOOL_REJECTED => c"the pool is full and rejected the task",
        OXPOOL_SHUT_DOWN => c"the pool is shut down",
        OXPOOL_TIMED_OUT => c"timed out",
        OXPOOL_FAILED => c"the task failed",
        OXPOOL_CANCELLED => c"the task was cancelled",
        OXPOOL_DISCARDED => c"the task was discarded by the rejection policy",
        OXPOOL_EXPIRED => c"the task expired before it started",
        OXPOOL_WOULD_DEADLOCK => c"the wait would deadlock",
        OXPOOL_NO_THREAD => c"no thread could be started",
        OXPOOL_NO_MEMORY => c"out of memory",
        OXPOOL_WRONG_PROCESS => c"the pool belongs to the parent process",
        OXPOOL_BROKEN => c"the pool is broken: a worker's start hook failed",
        OXPOOL_NO_DESCRIPTOR => c"no file descriptor could be opened",
        OXPOOL_GROUP_CANCELLED => c"the group is cancelled",
        OXPOOL_INTERNAL_ERROR => c"internal error in oxpool",
        _ => c"unknown status",
    };
    text.as_ptr()
}

/// Returns the library's version as static text, such as "1.2.3".
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
