//! A Python call as a job of the core.

#![allow(unsafe_code)]

use oxpool::{Error, Failure, Job, Outcome};
use pyo3::exceptions::{PyBaseException, PyKeyboardInterrupt};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyTuple};
use pyo3::{ffi, intern};

use crate::future::FutureBase;
use crate::parting::for_other_thread;
use crate::{collector, host, support};

/// The usual calls keep no tuple alive, which spares memory and the collector.
enum Arguments {
    Zero,
    One(Py<PyAny>),
    Many(Py<PyTuple>, Option<Py<PyDict>>),
    /// `(fn, args, kwargs)` as a tracing library rewrote them. Hooks still see the user's function.
    Traced(Py<PyTuple>),
}

pub(crate) struct Call {
    pub(crate) function: Py<PyAny>,
    arguments: Arguments,
    context: Option<Py<PyAny>>,
}

impl Call {
    #[inline]
    pub(crate) fn new<'py>(
        function: &Bound<'py, PyAny>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        copy_context: bool,
    ) -> PyResult<Self> {
        let arguments = match (args.as_slice(), kwargs.filter(|kwargs| !kwargs.is_empty())) {
            ([], None) => Arguments::Zero,
            ([only], None) => Arguments::One(for_other_thread(only)),
            (_, kwargs) => Arguments::Many(for_other_thread(args), kwargs.map(for_other_thread)),
        };
        let context = copy_context.then(|| {
            // SAFETY: the thread is attached, and the function returns a new reference or null.
            unsafe { Bound::from_owned_ptr_or_err(args.py(), ffi::PyContext_CopyCurrent()) }
        });
        let context = context.transpose()?.as_ref().map(for_other_thread);
        Ok(Self { function: for_other_thread(function), arguments, context })
    }

    pub(crate) fn traced_as(self, parts: Bound<'_, PyTuple>) -> Self {
        Self { arguments: Arguments::Traced(parts.unbind()), ..self }
    }

    /// The function and its arguments, as `(fn, args, kwargs)`.
    pub(crate) fn parts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let (args, kwargs) = match &self.arguments {
            Arguments::Traced(parts) => return Ok(parts.bind(py).clone()),
            Arguments::Zero => (PyTuple::empty(py), None),
            Arguments::One(only) => (PyTuple::new(py, [only])?, None),
            Arguments::Many(args, kwargs) => (args.bind(py).clone(), kwargs.as_ref()),
        };
        let kwargs = kwargs.map_or_else(|| PyDict::new(py), |kwargs| kwargs.bind(py).clone());
        (&self.function, args, kwargs).into_pyobject(py)
    }

    #[inline]
    fn invoke(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        // Only bytecode lets other threads have the GIL, and a builtin runs none.
        if !self.function.bind(py).is_exact_instance_of::<PyFunction>() {
            support::get().checkpoint.call0(py)?;
        }
        let Some(context) = &self.context else { return self.invoke_here(py) };
        let switch = |step: unsafe extern "C" fn(*mut ffi::PyObject) -> std::ffi::c_int| {
            // SAFETY: the thread is attached, and the object is a context.
            (unsafe { step(context.as_ptr()) } == 0).ok_or_else(|| PyErr::fetch(py))
        };
        switch(ffi::PyContext_Enter)?;
        let result = self.invoke_here(py);
        switch(ffi::PyContext_Exit).and(result)
    }

    #[inline]
    fn invoke_here(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match &self.arguments {
            Arguments::Traced(parts) => {
                let (function, args, kwargs): (Py<PyAny>, Bound<'_, PyTuple>, Bound<'_, PyDict>) =
                    parts.extract(py)?;
                function.call(py, args, Some(&kwargs))
            }
            Arguments::Zero => self.function.call0(py),
            Arguments::One(only) => self.function.call1(py, (only,)),
            Arguments::Many(args, kwargs) => {
                self.function.call(py, args.bind(py), kwargs.as_ref().map(|named| named.bind(py)))
            }
        }
    }
}

/// Whether a tracing library has replaced the standard library's `submit`, or its code.
#[pyfunction]
#[inline]
pub(crate) fn stdlib_submit_is_patched(py: Python<'_>) -> PyResult<bool> {
    let support = support::get();
    let submit = support.stdlib_executor.bind(py).getattr(intern!(py, "submit"))?;
    Ok(!submit.is_exact_instance_of::<PyFunction>()
        // SAFETY: it is a function.
        || unsafe { ffi::PyFunction_GetCode(submit.as_ptr()) } != support.unpatched_code.as_ptr())
}

/// Marks a failure whose exception is in the task's future. The collector cannot see into the
/// core, so an exception that was kept there could hold its future in a cycle for ever.
pub(crate) struct KeptInFuture;

/// An exception that the error handler is not to see.
pub(crate) struct Quiet(pub(crate) Py<PyBaseException>);

/// What the core's future holds: the result of a task that has no Python future.
pub(crate) type Output = Option<Py<PyAny>>;

pub(crate) struct Task {
    pub(crate) call: Call,
    pub(crate) future: Option<Py<FutureBase>>,
    /// The error handler for an exception that nobody reads from the future.
    pub(crate) on_unread: Option<Py<PyAny>>,
    /// It has no future here, and an exception that nobody reads is not to be reported.
    pub(crate) is_quiet: bool,
}

impl Task {
    pub(crate) fn without_future(call: Call) -> Self {
        Self { call, future: None, on_unread: None, is_quiet: false }
    }

    /// The exception behind a failure of this task.
    pub(crate) fn exception(&self, py: Python<'_>, failure: &Failure) -> Py<PyAny> {
        let future = failure.value::<KeptInFuture>().and(self.future.as_ref());
        (future.and_then(|future| future.get().stored_exception(py)))
            .unwrap_or_else(|| support::exception_of(py, failure).into_value(py).into_any())
    }

    #[cold]
    fn fail(&self, py: Python<'_>, error: PyErr) -> Failure {
        // Ctrl-C in a task that runs on its submitter is meant for the submitter too.
        if error.is_instance_of::<PyKeyboardInterrupt>(py) {
            host::interrupt_caller(error.clone_ref(py));
        }
        let Some(future) = &self.future else {
            return match self.is_quiet {
                true => Failure::with_value("a Python exception", Quiet(error.into_value(py))),
                false => support::failure_of(py, error),
            };
        };
        let exception = error.into_value(py).into_any();
        let unread = self.on_unread.as_ref().and_then(|handler| {
            support::call(py, "UnreadFailure", (handler, &exception, &self.call.function))
                .map_err(|error| error.write_unraisable(py, None))
                .ok()
        });
        collector::show(future.bind(py));
        future.get().store_exception(exception, unread.map(Bound::unbind));
        Failure::with_value("a Python exception", KeptInFuture)
    }
}

impl Job for Task {
    type Output = Output;

    #[inline]
    fn run(&mut self) -> Result<Output, Failure> {
        let ran = host::attach(|py| match (self.call.invoke(py), &self.future) {
            (Ok(result), Some(future)) => {
                collector::show_if_container(future.bind(py), &result);
                future.get().store_result(result);
                Ok(None)
            }
            (Ok(result), None) => Ok(Some(result)),
            (Err(error), _) => Err(self.fail(py, error)),
        });
        ran.unwrap_or_else(|| Err(Failure::new("the interpreter has exited")))
    }

    fn identity(&self) -> Box<dyn std::any::Any + Send> {
        Box::new(host::attach(|py| self.call.function.clone_ref(py)))
    }

    #[inline]
    fn end(self, outcome: Outcome<'_>) {
        host::attach(move |py| {
            match (outcome, &self.future) {
                (Err(Error::Failed(failure)), _) if failure.value::<KeptInFuture>().is_some() => {}
                (Err(error), Some(future)) => {
                    collector::show(future.bind(py));
                    future.get().store_error(py, error);
                }
                _ => {}
            }
            drop(self);
        });
    }
}
