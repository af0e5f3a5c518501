//! `oxpool_failure_t`, and each thread's last error.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use super::boundary::write_optional;
use super::task::{Owned, oxpool_release_fn};
use crate::Failure;
use crate::sys::secure_headroom;

/// Why a task or hook failed. The pool owns all that it points to.
#[repr(C)]
pub struct oxpool_failure_t {
    /// Never NULL.
    message: *const c_char,
    /// As given to oxpool_fail_current_with(), or NULL.
    payload: *mut c_void,
    /// The payload's release function, which tells what kind of payload it is.
    release: oxpool_release_fn,
}

/// What C code gave when it failed.
struct Declared {
    message: CString,
    payload: Owned,
}

pub(super) fn declare(message: &CStr, payload: Owned) -> Failure {
    secure_headroom();
    Failure::with_value(message.to_string_lossy(), Declared { message: message.into(), payload })
}

impl oxpool_failure_t {
    fn of_message(message: &CStr) -> Self {
        Self { message: message.as_ptr(), payload: ptr::null_mut(), release: None }
    }

    /// A view that lasts as long as the failure.
    fn of(failure: &Failure) -> Self {
        let Some(Declared { message, payload }) = failure.value() else {
            return Self::of_message(c"the task failed inside oxpool");
        };
        Self { message: message.as_ptr(), payload: payload.get(), release: payload.release }
    }

    /// Shows a view that also has the text of the failures that the pool itself makes.
    pub(super) fn show(failure: &Failure, visit: impl FnOnce(&Self)) {
        match failure.value::<Declared>() {
            Some(_) => visit(&Self::of(failure)),
            None => visit(&Self::of_message(&CString::new(failure.message()).unwrap_or_default())),
        }
    }
}

pub(super) fn message_of(failure: &Failure) -> *const c_char {
    oxpool_failure_t::of(failure).message
}

thread_local! {
    /// It has no destructor, so it also works in a host's exit handlers.
    static LAST_MESSAGE: Cell<&'static CStr> = const { Cell::new(c"") };
    /// It takes precedence over the message.
    static LAST_FAILURE: Cell<Option<Failure>> = const { Cell::new(None) };
}

/// `None` once the thread is exiting.
fn with_last_failure<T>(code: impl FnOnce(&Cell<Option<Failure>>) -> T) -> Option<T> {
    // The first use registers a destructor, and the C library aborts if it cannot.
    secure_headroom();
    LAST_FAILURE.try_with(code).ok()
}

fn remember(message: &'static CStr, failure: Option<Failure>) {
    // The old payload goes first, since its release function may make calls that fail.
    drop(with_last_failure(Cell::take));
    LAST_MESSAGE.set(message);
    with_last_failure(|last| last.set(failure));
}

pub(super) fn remember_invalid(cause: &'static CStr) {
    remember(cause, None);
}

pub(super) fn remember_failure(failure: Failure) {
    remember(c"the task failed", Some(failure));
}

fn last_failure() -> Option<oxpool_failure_t> {
    let view = |last: &Cell<Option<Failure>>| {
        let failure = last.take();
        let view = failure.as_ref().map(oxpool_failure_t::of);
        last.set(failure);
        view
    };
    with_last_failure(view)?
}

/// Returns the cause of this thread's latest OXPOOL_INVALID_ARGUMENT or OXPOOL_FAILED, or "". The
/// library owns the text, which lasts until the next such status on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_last_error() -> *const c_char {
    last_failure().map_or(LAST_MESSAGE.get().as_ptr(), |failure| failure.message)
}

/// Returns whether this thread's last error is an OXPOOL_FAILED, and if so fills the optional
/// `failure`, which lasts as long as the text of oxpool_last_error().
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_last_failure(failure: Option<&mut MaybeUninit<oxpool_failure_t>>) -> bool {
    last_failure().map(|last| write_optional(failure, last)).is_some()
}

/// Forgets this thread's last error, and so lets go of its payload.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_clear_last_error() {
    remember(c"", None);
}
