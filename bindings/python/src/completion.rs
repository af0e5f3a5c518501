//! Waiting for many futures on a thread.

use std::borrow::Borrow;
use std::time::Instant;

use oxpool::{CompletionQueue, FOREVER, TaskFuture};
use pyo3::prelude::*;
use pyo3::types::PyList;
use pyo3::{PyTraverseError, PyVisit, intern};

use crate::call::Output;
use crate::future::FutureBase;
use crate::{convert, support};

/// A future that belongs to a pool.
struct Pooled(Py<FutureBase>);

impl Borrow<TaskFuture<Output>> for Pooled {
    fn borrow(&self) -> &TaskFuture<Output> {
        self.0.get().task().expect("only a pool's future is pushed")
    }
}

#[inline]
fn pooled<'a, 'py>(future: &'a Bound<'py, PyAny>) -> Option<&'a Bound<'py, FutureBase>> {
    future.cast::<FutureBase>().ok().filter(|future| future.get().task().is_some())
}

fn must_be_pooled<'a, 'py>(future: &'a Bound<'py, PyAny>) -> PyResult<&'a Bound<'py, FutureBase>> {
    pooled(future).ok_or_else(|| convert::wrong_type(future, "future", "one that a pool made"))
}

/// Hands out pools' futures in the order in which they finish.
#[pyclass(frozen, module = "oxpool._native")]
#[derive(Default)]
pub(crate) struct Completions(CompletionQueue<Output, Pooled>);

#[pymethods]
impl Completions {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn push(&self, future: &Bound<'_, PyAny>) -> PyResult<()> {
        let item = Pooled(must_be_pooled(future)?.clone().unbind());
        support::finish(future.py(), self.0.push(item).map_err(Into::into))
    }

    /// The next future to finish, or None after the timeout.
    fn pop(
        &self,
        py: Python<'_>,
        timeout: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Option<Py<FutureBase>>> {
        let popped = support::finish_timed(py, self.0.pop(convert::timeout(timeout)?))?;
        Ok(popped.map(|item| item.0))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let mut visited = Ok(());
        self.0.for_each_item(|item| {
            if visited.is_ok() {
                visited = visit.call(&item.0);
            }
        });
        visited
    }
}

/// Those of the futures that are not done, or None if one of them belongs to no pool.
#[pyfunction]
pub(crate) fn unfinished<'py>(futures: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyList>>> {
    let pending = PyList::empty(futures.py());
    let mut all_pooled = true;
    for future in futures.try_iter()? {
        let future = future?;
        match pooled(&future) {
            Some(future) if future.get().is_over(future.py()) => {}
            Some(future) => pending.append(future)?,
            None if future.hasattr(intern!(futures.py(), "_condition"))? => all_pooled = false,
            None => {
                return Err(convert::wrong_type(
                    &future,
                    "each item",
                    "a concurrent.futures.Future",
                ));
            }
        }
    }
    Ok(all_pooled.then_some(pending))
}

/// Return when all of these pools' futures are done, or after the timeout.
#[pyfunction]
pub(crate) fn wait_for_all(
    futures: &Bound<'_, PyList>,
    timeout: Option<&Bound<'_, PyAny>>,
) -> PyResult<()> {
    let (timeout, start) = (convert::timeout(timeout)?, Instant::now());
    for future in futures {
        let left =
            if timeout == FOREVER { FOREVER } else { timeout.saturating_sub(start.elapsed()) };
        if !must_be_pooled(&future)?.get().wait(futures.py(), left)? {
            break;
        }
    }
    Ok(())
}
