//! The calls of one `map`, whose results nobody sees as futures.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use oxpool::{Error, FOREVER, Policy, PoolHandle, TaskFuture, TaskOptions};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{PyTraverseError, PyVisit};

use crate::call::{Call, Output, Task};
use crate::submitter::Submitter;
use crate::{convert, lock, support};

/// A view that waits for room whatever the pool's policy.
pub(crate) fn patient(pool: &PoolHandle, timeout: Duration) -> PoolHandle {
    pool.with_options(TaskOptions::new().rejection(Policy::Block { timeout }).never_discard())
}

/// Oldest first.
#[pyclass(frozen, module = "oxpool._native")]
pub(crate) struct Calls {
    function: Py<PyAny>,
    /// Never locked while Python code runs.
    pending: Mutex<VecDeque<TaskFuture<Output>>>,
}

#[pymethods]
impl Calls {
    #[new]
    fn new(function: Py<PyAny>) -> Self {
        Self { function, pending: Mutex::default() }
    }

    /// Submit a call for each tuple of `arguments`, waiting for room until the timeout.
    fn add(
        &self,
        pool: &Bound<'_, Submitter>,
        arguments: &Bound<'_, PyAny>,
        timeout: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        let (py, handle) = (pool.py(), Submitter::handle(pool)?);
        let (handle, function) = (handle.get(), self.function.bind(py));
        let deadline = Instant::now().checked_add(convert::timeout(timeout)?);
        let mut view = patient(&handle.pool, FOREVER);
        if handle.check_callable {
            convert::callable(function, "fn")?;
        }
        for args in arguments.try_iter()? {
            let call = Call::new(function, args?.cast::<PyTuple>()?, None, handle.copy_context)?;
            let task = Task { is_quiet: handle.on_unread.is_none(), ..Task::without_future(call) };
            if let Some(deadline) = deadline {
                view = patient(&handle.pool, deadline.saturating_duration_since(Instant::now()));
            }
            let mut future = None;
            let submitted = view.submit_job(task, |published| future = Some(published));
            let submitted = submitted.map_err(|refused| match refused.error {
                Error::Rejected => Error::TimedOut,
                error => error,
            });
            if submitted.is_ok() {
                lock(&self.pending).extend(future);
            }
            support::finish(py, submitted)?;
            py.check_signals()?;
        }
        Ok(())
    }

    /// Wait for the oldest call, and take it with up to `more` after it that have succeeded.
    /// Returns their results, last first.
    fn take(
        &self,
        py: Python<'_>,
        timeout: Option<&Bound<'_, PyAny>>,
        more: usize,
    ) -> PyResult<Vec<Output>> {
        let timeout = convert::timeout(timeout)?;
        let Some(oldest) = lock(&self.pending).pop_front() else { return Ok(Vec::new()) };
        let first = match oldest.wait_settled(timeout) {
            Ok(()) => oldest.wait(),
            Err(error) => {
                oldest.cancel();
                Err(error)
            }
        };
        let first = support::finish(py, first.map_err(as_a_future_would))?;
        let mut pending = lock(&self.pending);
        let has_succeeded = |future: &mut TaskFuture<Output>| matches!(future.peek(), Some(Ok(_)));
        let ready = std::iter::from_fn(|| pending.pop_front_if(has_succeeded)).take(more);
        let mut results: Vec<_> =
            [first].into_iter().chain(ready.flat_map(TaskFuture::wait)).collect();
        results.reverse();
        Ok(results)
    }

    /// Newest first, so that no worker goes on to a call that is about to be cancelled.
    fn cancel(&self, py: Python<'_>) -> PyResult<()> {
        let pending = std::mem::take(&mut *lock(&self.pending));
        for future in pending.into_iter().rev() {
            future.cancel();
        }
        support::finish(py, Ok(()))
    }

    fn __len__(&self) -> usize {
        lock(&self.pending).len()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.function)?;
        let pending = lock(&self.pending);
        let mut results = pending.iter().filter_map(|future| future.peek()?.as_ref().ok());
        results.try_for_each(|result| visit.call(result))
    }
}

/// A future counts a task that was dropped as cancelled.
fn as_a_future_would(error: Error) -> Error {
    if let Error::Discarded | Error::Expired = error { Error::Cancelled } else { error }
}
