//! The native base of `oxpool.Future`.
//!
//! A pool's future is done when the core's is. Its outcome is stored here beforehand, where the
//! collector can see it. A future that belongs to no pool runs the standard library's methods over
//! the same fields.

use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use oxpool::{Error, TaskFuture};
use pyo3::call::PyCallArgs;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use crate::call::Output;
use crate::{collector, convert, host, lock, support, waiters};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum State {
    #[default]
    Pending,
    Running,
    Cancelled,
    CancelledAndNotified,
    Finished,
}

const STATE_NAMES: [(&str, State); 5] = [
    ("PENDING", State::Pending),
    ("RUNNING", State::Running),
    ("CANCELLED", State::Cancelled),
    ("CANCELLED_AND_NOTIFIED", State::CancelledAndNotified),
    ("FINISHED", State::Finished),
];

type Slot = Option<Py<PyAny>>;

#[derive(Default)]
pub(crate) struct Fields {
    state: State,
    /// It has a condition, and its waiters have yet to hear that it is done.
    pub(crate) unannounced: bool,
    result: Slot,
    extras: Option<Box<Extras>>,
}

/// What most futures never need.
#[derive(Default)]
pub(crate) struct Extras {
    exception: Slot,
    /// An `UnreadFailure`, which reports the exception when it is freed.
    unread: Slot,
    pub(crate) condition: Slot,
    pub(crate) waiters: Slot,
}

impl Fields {
    pub(crate) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    fn exception(&self, py: Python<'_>) -> Slot {
        Some(self.extras.as_ref()?.exception.as_ref()?.clone_ref(py))
    }
}

#[pyclass(frozen, subclass, generic, module = "oxpool._native")]
#[derive(Default)]
pub(crate) struct FutureBase {
    task: OnceLock<TaskFuture<Output>>,
    fields: Mutex<Fields>,
}

impl FutureBase {
    /// An `oxpool.Future`, made without the standard library's `__init__`.
    #[inline]
    #[allow(unsafe_code)]
    pub(crate) fn create(py: Python<'_>) -> PyResult<Bound<'_, Self>> {
        let class = support::get().future_type.bind(py).as_type_ptr();
        let no_args = PyTuple::empty(py);
        // SAFETY: the class derives from this one, whose `tp_new` returns an instance or null.
        let future = unsafe {
            let new = (*class).tp_new.expect("the class has a constructor");
            let future = new(class, no_args.as_ptr(), std::ptr::null_mut());
            Bound::from_owned_ptr_or_err(py, future)?.cast_into_unchecked()
        };
        collector::hide(&future);
        Ok(future)
    }

    #[inline]
    pub(crate) fn publish(&self, task: TaskFuture<Output>) {
        let _ = self.task.set(task);
    }

    #[inline]
    pub(crate) fn task(&self) -> Option<&TaskFuture<Output>> {
        self.task.get()
    }

    #[inline]
    pub(crate) fn fields(&self) -> MutexGuard<'_, Fields> {
        lock(&self.fields)
    }

    #[inline]
    fn store(&self, state: State, result: Slot, exception: Slot, unread: Slot) {
        let mut fields = self.fields();
        fields.state = state;
        let old_result = std::mem::replace(&mut fields.result, result);
        let old_failure = (exception.is_some() || fields.extras.is_some()).then(|| {
            let extras = fields.extras();
            let old_exception = std::mem::replace(&mut extras.exception, exception);
            (old_exception, std::mem::replace(&mut extras.unread, unread))
        });
        drop(fields);
        drop((old_result, old_failure));
    }

    #[inline]
    pub(crate) fn store_result(&self, result: Py<PyAny>) {
        self.store(State::Finished, Some(result), None, None);
    }

    pub(crate) fn store_exception(&self, exception: Py<PyAny>, unread: Slot) {
        self.store(State::Finished, None, Some(exception), unread);
    }

    pub(crate) fn store_error(&self, py: Python<'_>, error: &Error) {
        if let Error::Cancelled | Error::Discarded | Error::Expired = error {
            return self.store(State::CancelledAndNotified, None, None, None);
        }
        self.store_exception(support::translate(py, error).into_value(py).into_any(), None);
    }

    pub(crate) fn stored_exception(&self, py: Python<'_>) -> Slot {
        self.fields().exception(py)
    }

    /// Whether the pool's task has ended, or was left behind in the parent process.
    #[inline]
    pub(crate) fn is_over(&self, py: Python<'_>) -> bool {
        let Some(task) = self.task() else { return false };
        task.is_settled() || task.check_process().inspect_err(|_| self.fail_inherited(py)).is_err()
    }

    #[cold]
    fn fail_inherited(&self, py: Python<'_>) {
        if self.stored_exception(py).is_none() {
            self.store_error(py, &Error::WrongProcess);
        }
    }

    #[inline]
    pub(crate) fn state(&self, py: Python<'_>) -> State {
        match self.task() {
            Some(task) if !self.is_over(py) => {
                if task.is_running() {
                    State::Running
                } else {
                    State::Pending
                }
            }
            _ => self.fields().state,
        }
    }

    /// Waits for the pool's task, and says whether it is over.
    #[inline]
    pub(crate) fn wait(&self, py: Python<'_>, timeout: Duration) -> PyResult<bool> {
        match self.task() {
            Some(task) if !self.is_over(py) => {
                Ok(support::finish_timed(py, task.wait_settled(timeout))?.is_some())
            }
            _ => Ok(true),
        }
    }

    /// The result or the exception of the pool's task. An error means that it has neither.
    #[inline]
    fn outcome(&self, py: Python<'_>, timeout: Duration) -> PyResult<Result<Py<PyAny>, Py<PyAny>>> {
        if !self.wait(py, timeout)? {
            return Err(support::exception(py, "TimeoutError", ()));
        }
        let result = self.fields().result.as_ref().map(|result| result.clone_ref(py));
        match result {
            Some(result) => Ok(Ok(result)),
            None => (self.read_exception(py)?.map(Err))
                .ok_or_else(|| support::exception(py, "CancelledError", ())),
        }
    }

    /// The exception of a future that is done, which no longer needs reporting.
    #[cold]
    fn read_exception(&self, py: Python<'_>) -> PyResult<Slot> {
        let _marks_it_read = self.task().map(|task| task.get(Duration::ZERO).is_ok());
        let unread = self.fields().extras.as_mut().and_then(|extras| extras.unread.take());
        if let Some(unread) = unread {
            unread.call_method0(py, intern!(py, "dismiss"))?;
        }
        Ok(self.stored_exception(py))
    }

    #[inline]
    pub(crate) fn value(&self, py: Python<'_>, timeout: Duration) -> PyResult<Py<PyAny>> {
        self.outcome(py, timeout)?.map_err(|exception| PyErr::from_value(exception.into_bound(py)))
    }

    /// Replaces a field that only a future without a pool lets others write.
    fn assign(&self, py: Python<'_>, write: impl FnOnce(&mut Fields) -> Slot) -> PyResult<()> {
        if self.task().is_some() {
            let message = "only its pool can settle this future; cancel it instead";
            return Err(support::exception(py, "InvalidStateError", (message,)));
        }
        let old = write(&mut self.fields());
        drop(old);
        Ok(())
    }
}

fn stdlib<'py>(py: Python<'py>, method: &str, args: impl PyCallArgs<'py>) -> PyResult<Py<PyAny>> {
    Ok(support::member(py, "StdlibFuture")?.getattr(method)?.call1(args)?.unbind())
}

fn log_callback_error(future: &Bound<'_, FutureBase>, error: PyErr) -> PyResult<()> {
    support::call(future.py(), "log_callback_error", (future, error)).map(drop)
}

/// As in the standard library, an `Exception` is logged and anything else is raised.
fn run_callback(future: &Bound<'_, FutureBase>, callback: &Py<PyAny>) -> PyResult<()> {
    let py = future.py();
    match callback.call1(py, (future,)) {
        Err(error) if error.is_instance_of::<PyException>(py) => log_callback_error(future, error),
        called => called.map(drop),
    }
}

#[pymethods]
impl FutureBase {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    /// Wait for the call, and return its result or raise its exception.
    ///
    /// Raises TimeoutError after `timeout` seconds, and CancelledError if the call never ran.
    /// Inside a task of the same pool, this joins a fork.
    #[pyo3(signature = (timeout=None))]
    fn result(slf: &Bound<'_, Self>, timeout: Option<&Bound<'_, PyAny>>) -> PyResult<Py<PyAny>> {
        match slf.get().task() {
            Some(_) => slf.get().value(slf.py(), convert::timeout(timeout)?),
            None => stdlib(slf.py(), "result", (slf, timeout)),
        }
    }

    /// Wait as `result` does, and return the call's exception, or None.
    #[pyo3(signature = (timeout=None))]
    fn exception(slf: &Bound<'_, Self>, timeout: Option<&Bound<'_, PyAny>>) -> PyResult<Slot> {
        match slf.get().task() {
            Some(_) => Ok(slf.get().outcome(slf.py(), convert::timeout(timeout)?)?.err()),
            None => stdlib(slf.py(), "exception", (slf, timeout)).map(Some),
        }
    }

    /// Cancel a call that has not started, and return True.
    ///
    /// A running call gets a stop request instead, and this returns False. A periodic timer ends
    /// either way.
    pub(crate) fn cancel(slf: &Bound<'_, Self>) -> PyResult<bool> {
        let (this, py) = (slf.get(), slf.py());
        let Some(task) = this.task() else { return stdlib(py, "cancel", (slf,))?.is_truthy(py) };
        support::finish(py, Ok(task.cancel() || this.cancelled(py)))
    }

    /// Whether the call was cancelled, was discarded or has expired.
    fn cancelled(&self, py: Python<'_>) -> bool {
        matches!(self.state(py), State::Cancelled | State::CancelledAndNotified)
    }

    /// Whether a thread has taken the call and not yet finished it.
    fn running(&self, py: Python<'_>) -> bool {
        self.state(py) == State::Running
    }

    /// Whether the call has finished or was cancelled.
    fn done(&self, py: Python<'_>) -> bool {
        !matches!(self.state(py), State::Pending | State::Running)
    }

    /// Call `fn(future)` when the future is done: on the thread that ends it, or now if it is.
    fn add_done_callback(slf: &Bound<'_, Self>, r#fn: Py<PyAny>) -> PyResult<()> {
        let (this, py) = (slf.get(), slf.py());
        let Some(task) = this.task() else {
            return stdlib(py, "add_done_callback", (slf, r#fn)).map(drop);
        };
        if this.is_over(py) {
            return run_callback(slf, &r#fn);
        }
        let future = slf.clone().unbind();
        task.on_settled(move || {
            host::attach(move |py| {
                let future = future.into_bound(py);
                if let Err(error) = run_callback(&future, &r#fn) {
                    let _ = log_callback_error(&future, error.clone_ref(py));
                    host::interrupt_caller(error);
                }
            });
        });
        host::raise_interrupt()
    }

    /// Seconds until a timer's next run is due, or None if this is not a timer.
    fn time_left(&self) -> Option<f64> {
        Some(self.task()?.time_left()?.as_secs_f64())
    }

    /// Call this before giving the future an attribute.
    fn _show_to_collector(slf: &Bound<'_, Self>) {
        collector::show(slf);
    }

    /// `result()` for a coroutine, where a dropped task must not look like a cancellation.
    fn _awaited_result(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match self.task().and_then(TaskFuture::peek) {
            Some(Err(error @ (Error::Discarded | Error::Expired))) => {
                Err(support::translate(py, error))
            }
            _ => self.value(py, Duration::ZERO),
        }
    }

    /// `(done, cancelled, result, exception)`, for asyncio.
    fn _get_snapshot(&self, py: Python<'_>) -> PyResult<(bool, bool, Slot, Slot)> {
        if !self.done(py) {
            return Ok((false, false, None, None));
        }
        Ok((true, self.cancelled(py), self.get_result(py), self.read_exception(py)?))
    }

    /// It holds still while `_condition` is held, as the standard library's `wait` expects.
    #[getter(_state)]
    fn get_state<'py>(&self, py: Python<'py>) -> &Bound<'py, pyo3::types::PyString> {
        match self.state(py) {
            State::Pending => intern!(py, "PENDING"),
            State::Running => intern!(py, "RUNNING"),
            _ if self.fields().unannounced => intern!(py, "RUNNING"),
            State::Cancelled => intern!(py, "CANCELLED"),
            State::CancelledAndNotified => intern!(py, "CANCELLED_AND_NOTIFIED"),
            State::Finished => intern!(py, "FINISHED"),
        }
    }

    #[setter(_state)]
    fn set_state(&self, name: &Bound<'_, PyAny>) -> PyResult<()> {
        let state = convert::choice(name, "_state", &STATE_NAMES)?;
        self.assign(name.py(), |fields| {
            fields.state = state;
            None
        })
    }

    #[getter(_result)]
    fn get_result(&self, py: Python<'_>) -> Slot {
        self.fields().result.as_ref().map(|result| result.clone_ref(py))
    }

    #[setter(_result)]
    fn put_result(&self, py: Python<'_>, result: Slot) -> PyResult<()> {
        self.assign(py, |fields| std::mem::replace(&mut fields.result, result))
    }

    #[getter(_exception)]
    fn get_exception(&self, py: Python<'_>) -> Slot {
        self.stored_exception(py)
    }

    #[setter(_exception)]
    fn put_exception(&self, py: Python<'_>, exception: Slot) -> PyResult<()> {
        self.assign(py, |fields| std::mem::replace(&mut fields.extras().exception, exception))
    }

    #[getter(_condition)]
    fn get_condition<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        waiters::condition(slf)
    }

    #[setter(_condition)]
    fn set_condition(&self, py: Python<'_>, condition: Py<PyAny>) -> PyResult<()> {
        self.assign(py, |fields| fields.extras().condition.replace(condition))
    }

    #[getter(_waiters)]
    fn get_waiters<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        waiters::get_or_make(
            slf,
            |extras| &mut extras.waiters,
            || Ok(PyList::empty(slf.py()).into_any()),
        )
    }

    #[setter(_waiters)]
    fn set_waiters(&self, py: Python<'_>, waiters: Py<PyAny>) -> PyResult<()> {
        self.assign(py, |fields| fields.extras().waiters.replace(waiters))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let fields = self.fields();
        visit.call(&fields.result)?;
        let Some(extras) = &fields.extras else { return Ok(()) };
        [&extras.exception, &extras.unread, &extras.condition, &extras.waiters]
            .into_iter()
            .try_for_each(|slot| visit.call(slot))
    }

    fn __clear__(&self) {
        let old = std::mem::take(&mut *self.fields());
        drop(old);
    }
}
