//! The one place where nulls, bad numbers, errors and panics become statuses.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use super::failure::{remember_failure, remember_invalid};
use super::status::*;
use crate::sys::check_headroom;
use crate::{Error, FOREVER, Refused};

/// A status other than `OXPOOL_OK`, whose cause has been remembered. Being never zero, it makes a
/// [`Checked`] the very number that C gets.
pub(super) struct Fault(NonZero<oxpool_status_t>);

impl Fault {
    pub(super) fn new(status: oxpool_status_t) -> Self {
        Self(NonZero::new(status).expect("a fault is not OXPOOL_OK"))
    }

    #[inline(always)]
    pub(super) fn status(self) -> oxpool_status_t {
        self.0.get()
    }
}

pub(super) type Checked<T = ()> = Result<T, Fault>;

impl From<Error> for Fault {
    #[cold]
    fn from(error: Error) -> Self {
        let status = status_of(Err(&error));
        match error {
            Error::InvalidArgument(invalid) => remember_invalid(invalid.as_c_str()),
            Error::Failed(failure) => remember_failure(failure),
            _ => {}
        }
        Self::new(status)
    }
}

impl<J> From<Refused<J>> for Fault {
    #[inline]
    fn from(refused: Refused<J>) -> Self {
        refused.error.into()
    }
}

/// Runs the body of an export that returns a status.
#[inline(always)]
pub(super) fn boundary(body: impl FnOnce() -> Checked) -> oxpool_status_t {
    boundary_or(OXPOOL_INTERNAL_ERROR, || body().map_or_else(Fault::status, |()| OXPOOL_OK))
}

/// Runs the body of any export. The panic hook has told stderr about a panic.
#[inline(always)]
pub(super) fn boundary_or<T>(after_panic: T, body: impl FnOnce() -> T) -> T {
    panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or(after_panic)
}

/// Runs the body of an export that returns a new object, which is null if memory is short.
pub(super) fn new_object<T>(make: impl FnOnce() -> Option<T>) -> Option<Box<T>> {
    boundary_or(None, || check_headroom().ok().and_then(|()| make()).map(Box::new))
}

#[cold]
pub(super) fn invalid(cause: &'static CStr) -> Fault {
    remember_invalid(cause);
    Fault::new(OXPOOL_INVALID_ARGUMENT)
}

/// Text about a parameter, which is named as in the header.
macro_rules! about {
    ($parameter:ident, $text:literal) => {
        const {
            let text = concat!(stringify!($parameter), " ", $text, "\0");
            match std::ffi::CStr::from_bytes_with_nul(text.as_bytes()) {
                Ok(text) => text,
                Err(_) => panic!("the text has one NUL"),
            }
        }
    };
}

/// The value of a nullable parameter. If it is null, the export fails.
macro_rules! required {
    ($parameter:ident) => {
        $parameter.ok_or_else(|| {
            std::hint::cold_path();
            $crate::capi::boundary::invalid($crate::capi::boundary::about!(
                $parameter,
                "must not be NULL"
            ))
        })?
    };
}

/// A parameter in nanoseconds as a `Duration`. If it is negative, the export fails.
macro_rules! duration {
    ($parameter:ident) => {
        $crate::capi::boundary::from_nanos($parameter).ok_or_else(|| {
            $crate::capi::boundary::invalid($crate::capi::boundary::about!(
                $parameter,
                "must not be negative"
            ))
        })?
    };
}

pub(super) use {about, duration, required};

#[inline]
pub(super) fn from_nanos(nanos: i64) -> Option<Duration> {
    match nanos {
        i64::MAX => Some(FOREVER),
        _ => nanos.try_into().ok().map(Duration::from_nanos),
    }
}

pub(super) fn to_nanos(time: Duration) -> i64 {
    time.as_nanos().try_into().unwrap_or(i64::MAX)
}

/// Fills an output that the caller may have left out.
#[inline]
pub(super) fn write_optional<T>(output: Option<&mut MaybeUninit<T>>, value: T) {
    if let Some(output) = output {
        output.write(value);
    }
}

/// # Safety
/// The pointer is null or a C string that lives for `'a`.
pub(super) unsafe fn text<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: by the contract above.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

/// # Safety
/// The pointer is null or has `count` items that live for `'a`.
pub(super) unsafe fn array<'a, T>(pointer: *const T, count: usize) -> Option<&'a [T]> {
    match count {
        0 => Some(&[]),
        // SAFETY: by the contract above.
        _ => (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, count) }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(boundary(|| panic!("a bug")), OXPOOL_INTERNAL_ERROR);
    }
}
