//! Calls that act on the task that is running on this thread. Outside a task they do nothing.

use std::time::Duration;

use crate::engine::Frame;
use crate::{Error, Failure};

/// Whether this task has been cancelled, or its pool stopped. A long task should poll it.
pub fn stop_requested() -> bool {
    Frame::with_current(|frame| frame.is_some_and(Frame::stop_requested))
}

/// Sleeps, also outside a task.
///
/// # Errors
/// [`Error::Cancelled`] as soon as there is a [stop request](stop_requested).
pub fn sleep(time: Duration) -> Result<(), Error> {
    Frame::with_current(|frame| Frame::sleep(frame, time))
}

/// Makes this task, fork or hook end as failed when it returns. The first failure counts.
pub fn fail_current(failure: Failure) {
    Frame::with_current(|frame| frame.map(|frame| frame.fail(failure)));
}

/// Makes this run the last of its periodic series, which settles as cancelled.
pub fn cancel_current() {
    Frame::with_current(|frame| frame.map(Frame::cancel_series));
}

/// Runs code that blocks, in a [`BlockingRegion`].
pub fn blocking<T>(code: impl FnOnce() -> T) -> T {
    let _region = BlockingRegion::begin();
    code()
}

/// While this lives, the pool may add a spare worker, up to its maximum, to stand in for this one.
///
/// Regions nest. Drop it on the thread that began it; it ends with its task at the latest.
#[derive(Debug)]
#[must_use]
pub struct BlockingRegion(());

impl BlockingRegion {
    /// Declares that this worker is about to block.
    pub fn begin() -> Self {
        Frame::with_current(|frame| frame.map(Frame::begin_blocking));
        Self(())
    }
}

impl Drop for BlockingRegion {
    fn drop(&mut self) {
        Frame::with_current(|frame| frame.map(Frame::end_blocking));
    }
}
