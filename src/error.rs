//! Why a call or a task did not succeed.

use std::any::Any;
use std::ffi::CStr;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};

use crate::sys::secure_headroom;

/// Why a call failed, or why a task has no result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// An argument or option is out of range.
    InvalidArgument(Invalid),
    /// The pool is full and its policy refused the task.
    Rejected,
    /// The pool accepts no more work.
    ShutDown,
    /// The timeout passed.
    TimedOut,
    /// The task panicked or reported a failure.
    Failed(Failure),
    /// The task was cancelled, or a stop request cut a [`sleep`](crate::sleep) short.
    Cancelled,
    /// A rejection policy discarded the task.
    Discarded,
    /// The task did not start in time.
    Expired,
    /// The task's group has been cancelled, and takes no new members.
    GroupCancelled,
    /// The wait could never end.
    WouldDeadlock,
    /// No worker exists and none could be started.
    NoThread,
    /// An allocation failed.
    NoMemory,
    /// The pool or future was inherited through `fork`.
    WrongProcess,
    /// A worker's start hook failed, and the pool is configured to break on that.
    Broken,
    /// The [`Host`](crate::host::Host) ended the wait.
    Interrupted,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::InvalidArgument(invalid) => return invalid.fmt(f),
            Self::Failed(failure) => return write!(f, "the task failed: {failure}"),
            Self::Rejected => "the pool is full and rejected the task",
            Self::ShutDown => "the pool is shut down",
            Self::TimedOut => "timed out",
            Self::Cancelled => "the task was cancelled",
            Self::Discarded => "the task was discarded by the rejection policy",
            Self::Expired => "the task expired before it could start",
            Self::GroupCancelled => "the group is cancelled",
            Self::WouldDeadlock => "the wait would deadlock",
            Self::NoThread => "no thread could be started",
            Self::NoMemory => "out of memory",
            Self::WrongProcess => "the pool belongs to the parent process",
            Self::Broken => "the pool is broken: a worker's start hook failed",
            Self::Interrupted => "the wait was interrupted",
        })
    }
}

impl std::error::Error for Error {}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::InvalidArgument(invalid)
    }
}

/// What is wrong with an argument. The message names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Invalid(pub(crate) &'static &'static CStr);

impl Invalid {
    /// The message, for foreign callers.
    pub fn as_c_str(self) -> &'static CStr {
        self.0
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_string_lossy())
    }
}

impl std::error::Error for Invalid {}

/// A submission that failed. The caller still owns the task.
pub struct Refused<T> {
    /// Why it failed.
    pub error: Error,
    /// The task, untouched.
    pub task: T,
}

impl<T> Refused<T> {
    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Refused<U> {
        Refused { error: self.error, task: convert(self.task) }
    }
}

impl<T> fmt::Debug for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<T> fmt::Display for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<T> std::error::Error for Refused<T> {}

impl<T> From<Refused<T>> for Error {
    fn from(refused: Refused<T>) -> Self {
        refused.error
    }
}

/// A panic, or a failure that a task or hook reported. Clones share it and compare equal.
#[derive(Clone)]
pub struct Failure(Arc<Cause>);

struct Cause {
    message: String,
    value: Option<Box<dyn Any + Send + Sync>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Failure {
    /// A failure that is only a message.
    pub fn new(message: impl Into<String>) -> Self {
        // Lack of memory is a likely reason to fail.
        secure_headroom();
        Self(Arc::new(Cause { message: message.into(), value: None, panic: Mutex::new(None) }))
    }

    /// A failure that carries a value, such as a foreign exception.
    pub fn with_value(message: impl Into<String>, value: impl Any + Send + Sync) -> Self {
        secure_headroom();
        let value = Some(Box::new(value) as _);
        Self(Arc::new(Cause { message: message.into(), value, panic: Mutex::new(None) }))
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The value given to [`with_value`](Self::with_value), if it is a `T`.
    pub fn value<T: Any>(&self) -> Option<&T> {
        self.0.value.as_ref()?.downcast_ref()
    }

    /// The payload of the panic, for [`std::panic::resume_unwind`]. It can be taken once.
    pub fn take_panic(&self) -> Option<Box<dyn Any + Send>> {
        self.0.panic.lock().ok()?.take()
    }

    #[cold]
    pub(crate) fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        secure_headroom();
        let message = (payload.downcast_ref::<&str>().copied())
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("panicked with a value that is not text")
            .to_owned();
        Self(Arc::new(Cause { message, value: None, panic: Mutex::new(Some(payload)) }))
    }

    /// Runs user code, and turns its panic into a failure.
    #[inline]
    pub(crate) fn catch<T>(code: impl FnOnce() -> T) -> Result<T, Self> {
        panic::catch_unwind(AssertUnwindSafe(code)).map_err(Self::from_panic)
    }
}

impl Drop for Cause {
    /// A payload whose destructor panics must not unwind into the pool.
    fn drop(&mut self) {
        let held = (self.value.take(), self.panic.get_mut().ok().and_then(Option::take));
        if let Err(second) = panic::catch_unwind(AssertUnwindSafe(|| drop(held))) {
            std::mem::forget(second);
        }
    }
}

impl PartialEq for Failure {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Failure {}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Failure").field(&self.message()).finish()
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Failure {}

// A failure is immutable, apart from the payload behind its mutex.
impl panic::UnwindSafe for Failure {}
impl panic::RefUnwindSafe for Failure {}
