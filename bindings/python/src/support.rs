//! The Python half of the package, and the core's errors as its exceptions.

use std::sync::OnceLock;

use oxpool::{Error, Failure};
use pyo3::call::PyCallArgs;
use pyo3::exceptions::{PyBaseException, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::call::Quiet;
use crate::host;

/// The module `oxpool._support`, with the members that every task needs looked up in advance.
pub(crate) struct Support {
    module: Py<PyModule>,
    pub(crate) future_type: Py<PyType>,
    pub(crate) condition_type: Py<PyAny>,
    pub(crate) stdlib_executor: Py<PyType>,
    pub(crate) unpatched_code: Py<PyAny>,
    pub(crate) checkpoint: Py<PyAny>,
}

static SUPPORT: OnceLock<Support> = OnceLock::new();

/// Call this once, on import.
#[pyfunction]
pub(crate) fn connect(module: Bound<'_, PyModule>, main_thread: u64) -> PyResult<()> {
    let _ = SUPPORT.set(Support {
        future_type: module.getattr("Future")?.cast_into()?.unbind(),
        condition_type: module.getattr("FutureCondition")?.unbind(),
        stdlib_executor: module.getattr("StdlibExecutor")?.cast_into()?.unbind(),
        unpatched_code: module.getattr("UNPATCHED_CODE")?.unbind(),
        checkpoint: module.getattr("checkpoint")?.unbind(),
        module: module.unbind(),
    });
    host::install(main_thread);
    Ok(())
}

#[inline]
pub(crate) fn get() -> &'static Support {
    SUPPORT.get().expect("the package connects itself on import")
}

pub(crate) fn member<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    get().module.bind(py).getattr(name)
}

pub(crate) fn call<'py>(
    py: Python<'py>,
    name: &str,
    args: impl PyCallArgs<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    member(py, name)?.call1(args)
}

/// An exception of one of the module's classes.
pub(crate) fn exception<'py>(py: Python<'py>, class: &str, args: impl PyCallArgs<'py>) -> PyErr {
    call(py, class, args).map_or_else(|error| error, PyErr::from_value)
}

pub(crate) fn failure_of(py: Python<'_>, error: PyErr) -> Failure {
    Failure::with_value("a Python exception", error.into_value(py))
}

pub(crate) fn exception_of(py: Python<'_>, failure: &Failure) -> PyErr {
    let quiet = || failure.value::<Quiet>().map(|quiet| &quiet.0);
    match failure.value::<Py<PyBaseException>>().or_else(quiet) {
        Some(exception) => PyErr::from_value(exception.bind(py).clone().into_any()),
        None => PyRuntimeError::new_err(failure.message().to_owned()),
    }
}

/// The exception that stands for the error.
#[cold]
pub(crate) fn translate(py: Python<'_>, error: &Error) -> PyErr {
    let message = error.to_string();
    let class = match error {
        Error::Failed(failure) => return exception_of(py, failure),
        Error::InvalidArgument(_) => return PyValueError::new_err(message),
        Error::NoMemory => return PyMemoryError::new_err(message),
        Error::NoThread => return PyRuntimeError::new_err("can't start new thread"),
        Error::ShutDown => {
            let whose = if host::is_exiting() { "interpreter " } else { "" };
            let message = format!("cannot schedule new futures after {whose}shutdown");
            return PyRuntimeError::new_err(message);
        }
        Error::Rejected => "RejectedError",
        Error::TimedOut => "TimeoutError",
        Error::Cancelled => "CancelledError",
        Error::Discarded => "DiscardedError",
        Error::Expired => "ExpiredError",
        Error::Broken | Error::WrongProcess => "BrokenThreadPool",
        _ => return PyRuntimeError::new_err(message),
    };
    exception(py, class, (message,))
}

/// What a call raises when the core fails it. An interrupt comes first.
#[cold]
pub(crate) fn raise(py: Python<'_>, error: &Error) -> PyErr {
    host::raise_interrupt().err().unwrap_or_else(|| translate(py, error))
}

/// Ends a call into the core.
#[inline]
pub(crate) fn finish<T>(py: Python<'_>, result: Result<T, Error>) -> PyResult<T> {
    host::raise_interrupt()?;
    result.map_err(|error| translate(py, &error))
}

/// Ends a timed wait, which gives `None` if the time ran out.
pub(crate) fn finish_timed<T>(py: Python<'_>, result: Result<T, Error>) -> PyResult<Option<T>> {
    match result {
        Err(Error::TimedOut) => finish(py, Ok(None)),
        result => finish(py, result.map(Some)),
    }
}
