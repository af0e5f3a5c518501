//! The native base of pools and their views: every way to give a pool a call.

use std::cell::Cell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use oxpool::{Error, FOREVER, PoolHandle, Refused, Repeat, TaskFuture, TaskOptions};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use crate::call::{Call, Output, Task, stdlib_submit_is_patched};
use crate::future::FutureBase;
use crate::handle::Handle;
use crate::mapping::patient;
use crate::parting::for_other_thread;
use crate::{convert, finalization, lock, support};

type Object<'py> = Bound<'py, PyAny>;
type Args<'py> = Bound<'py, PyTuple>;
type Keywords<'py> = Bound<'py, PyDict>;
type Future<'py> = PyResult<Bound<'py, FutureBase>>;

#[derive(Clone, Copy)]
enum Entry {
    Queue,
    /// For `map`, which waits for room whatever the policy.
    Patiently(Duration),
    /// For a coroutine, which must not wait for room or run the call itself.
    WithoutWaiting,
    Fork,
    Timer(Duration, Repeat),
}

thread_local! {
    /// Carries `map`'s patience through an overridden `submit`, to the pool at this address.
    static PATIENCE: Cell<Option<(usize, Duration)>> = const { Cell::new(None) };
}

impl Entry {
    #[inline]
    fn admit(
        self,
        pool: &PoolHandle,
        task: Task,
        publish: impl FnOnce(TaskFuture<Output>),
    ) -> Result<(), Refused<Task>> {
        let view = match self {
            Self::Fork => return pool.fork_job(task, publish),
            Self::Timer(delay, repeat) => return pool.schedule_job(delay, repeat, task, publish),
            Self::Queue => pool,
            Self::WithoutWaiting => &pool.with_options(TaskOptions::new().never_wait()),
            Self::Patiently(timeout) => &patient(pool, timeout),
        };
        view.submit_job(task, publish)
    }
}

#[pyclass(frozen, subclass, module = "oxpool._native")]
#[derive(Default)]
pub(crate) struct Submitter(Mutex<Option<Py<Handle>>>);

impl Submitter {
    /// The handle for this process, which `_oxpool_connect` provides at first use and after a fork.
    #[inline]
    pub(crate) fn handle<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, Handle>> {
        finalization::guard_this_thread();
        let known = lock(&slf.get().0).as_ref().map(|handle| handle.bind(slf.py()).clone());
        if let Some(handle) = known.filter(|handle| !handle.get().inherited()) {
            return Ok(handle);
        }
        let handle =
            slf.call_method0(intern!(slf.py(), "_oxpool_connect"))?.cast_into::<Handle>()?;
        let old = lock(&slf.get().0).replace(handle.clone().unbind());
        drop(old);
        Ok(handle)
    }

    /// The call, as any tracing library wraps it, and the future that such a library saw.
    #[inline]
    fn prepare<'py>(
        handle: &Handle,
        function: &Object<'py>,
        args: &Args<'py>,
        kwargs: Option<&Keywords<'py>>,
    ) -> PyResult<(Call, Option<Object<'py>>)> {
        if handle.check_callable {
            convert::callable(function, "fn")?;
        }
        let call = Call::new(function, args, kwargs, handle.copy_context)?;
        if !stdlib_submit_is_patched(args.py())? {
            return Ok((call, None));
        }
        let (parts, relay) =
            support::call(args.py(), "trace", (function, args, kwargs))?.extract()?;
        Ok((call.traced_as(parts), relay))
    }

    /// The inner error is the core's refusal.
    #[inline]
    fn offer<'py>(
        slf: &Bound<'py, Self>,
        entry: Entry,
        function: &Object<'py>,
        args: &Args<'py>,
        kwargs: Option<&Keywords<'py>>,
    ) -> PyResult<Result<Bound<'py, FutureBase>, Error>> {
        let (py, handle) = (slf.py(), Self::handle(slf)?);
        let handle = handle.get();
        let (call, relay) = Self::prepare(handle, function, args, kwargs)?;
        let future = FutureBase::create(py)?;
        // The core reports each failed run of a series itself.
        let is_series = matches!(entry, Entry::Timer(_, repeat) if repeat != Repeat::Never);
        let on_unread = handle.on_unread.as_ref().filter(|_| !is_series);
        let task = Task {
            call,
            future: Some(for_other_thread(&future)),
            on_unread: on_unread.map(|handler| handler.clone_ref(py)),
            is_quiet: false,
        };
        if let Err(refused) = entry.admit(&handle.pool, task, |task| future.get().publish(task)) {
            return Ok(Err(refused.error));
        }
        if let Some(relay) = relay {
            future.call_method1("add_done_callback", (relay,))?;
        }
        Ok(Ok(future))
    }

    #[inline]
    fn enter<'py>(
        slf: &Bound<'py, Self>,
        entry: Entry,
        function: &Object<'py>,
        args: &Args<'py>,
        kwargs: Option<&Keywords<'py>>,
    ) -> Future<'py> {
        let offered = match (Self::offer(slf, entry, function, args, kwargs)?, entry) {
            (Err(Error::Rejected), Entry::Patiently(_)) => Err(Error::TimedOut),
            (offered, _) => offered,
        };
        support::finish(slf.py(), offered)
    }

    fn series(
        delay: &Object<'_>,
        period: &Object<'_>,
        rule: fn(Duration) -> Repeat,
    ) -> PyResult<Entry> {
        Ok(Entry::Timer(convert::span(delay, "delay")?, rule(convert::span(period, "period")?)))
    }

    fn batch(handle: &Handle, functions: &Object<'_>) -> PyResult<Vec<Task>> {
        let no_args = PyTuple::empty(functions.py());
        let task = |function: PyResult<Object<'_>>| {
            let function = function?;
            convert::callable(&function, "each task")?;
            Ok(Task::without_future(Self::prepare(handle, &function, &no_args, None)?.0))
        };
        functions.try_iter()?.map(task).collect()
    }
}

#[pymethods]
impl Submitter {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Args<'_>, _kwargs: Option<&Keywords<'_>>) -> Self {
        Self::default()
    }

    /// Run `fn(*args, **kwargs)` on the pool, and return its Future.
    ///
    /// Raises RejectedError if the pool is full and its policy refuses the call, and RuntimeError
    /// after shutdown.
    #[pyo3(signature = (r#fn, /, *args, **kwargs))]
    fn submit<'py>(
        slf: &Bound<'py, Self>,
        r#fn: &Object<'py>,
        args: &Args<'py>,
        kwargs: Option<&Keywords<'py>>,
    ) -> Future<'py> {
        let entry = match PATIENCE.get() {
            Some((pool, timeout)) if pool == slf.as_ptr().addr() => {
                PATIENCE.set(None);
                Entry::Patiently(timeout)
            }
            _ => Entry::Queue,
        };
        Self::enter(slf, entry, r#fn, args, kwargs)
    }

    /// As `submit`, with no future. An exception goes to the pool's error handler.
    #[pyo3(signature = (r#fn, /, *args, **kwargs))]
    fn execute<'py>(
        slf: &Bound<'py, Self>,
        r#fn: &Object<'py>,
        args: &Args<'py>,
        kwargs: Option<&Keywords<'py>>,
    ) -> PyResult<()> {
        let handle = Self::handle(slf)?;
        let task = Task::without_future(Self::prepare(handle.get(), r#fn, args, kwargs)?.0);
        support::finish(slf.py(), handle.get().pool.execute_job(task).map_err(Error::from))
    }

    /// Inside a task of this pool, make a subtask whose `result()` joins it.
    ///
    /// It bypasses the queue. An idle worker may steal it, or else the joiner runs it, so recursion
    /// works on any number of workers. Anywhere else this is `submit`.
    #[pyo3(signature = (r#fn, /, *args, **kwargs))]
    fn fork<'py>(
        slf: &Bound<'py, Self>,
        r#fn: &Object<'py>,
        args: &Args<'py>,
        kwargs: Option<&Keywords<'py>>,
    ) -> Future<'py> {
        Self::enter(slf, Entry::Fork, r#fn, args, kwargs)
    }

    /// Run `fn(*args, **kwargs)` once, after `delay` seconds. A full queue never rejects it.
    #[pyo3(signature = (delay, r#fn, /, *args, **kwargs))]
    fn schedule<'py>(
        slf: &Bound<'py, Self>,
        delay: &Object<'py>,
        r#fn: &Object<'py>,
        args: &Args<'py>,
        kwargs: Option<&Keywords<'py>>,
    ) -> Future<'py> {
        let entry = Entry::Timer(convert::span(delay, "delay")?, Repeat::Never);
        Self::enter(slf, entry, r#fn, args, kwargs)
    }

    /// Run `fn(*args, **kwargs)` after `delay` seconds, and then every `period` seconds.
    ///
    /// Runs never overlap. The future is done when the series is cancelled or a run fails.
    #[pyo3(signature = (delay, period, r#fn, /, *args, **kwargs))]
    fn schedule_at_fixed_rate<'py>(
        slf: &Bound<'py, Self>,
        delay: &Object<'py>,
        period: &Object<'py>,
        r#fn: &Object<'py>,
        args: &Args<'py>,
        kwargs: Option<&Keywords<'py>>,
    ) -> Future<'py> {
        Self::enter(slf, Self::series(delay, period, Repeat::FixedRate)?, r#fn, args, kwargs)
    }

    /// As `schedule_at_fixed_rate`, but each `period` counts from the end of a run.
    #[pyo3(signature = (delay, period, r#fn, /, *args, **kwargs))]
    fn schedule_with_fixed_delay<'py>(
        slf: &Bound<'py, Self>,
        delay: &Object<'py>,
        period: &Object<'py>,
        r#fn: &Object<'py>,
        args: &Args<'py>,
        kwargs: Option<&Keywords<'py>>,
    ) -> Future<'py> {
        Self::enter(slf, Self::series(delay, period, Repeat::FixedDelay)?, r#fn, args, kwargs)
    }

    /// Run the callables until one succeeds, cancel the rest, and return its result.
    ///
    /// If all fail, this raises the last exception. After `timeout` it raises TimeoutError.
    #[pyo3(signature = (tasks, timeout=None))]
    fn run_any(
        slf: &Bound<'_, Self>,
        tasks: &Object<'_>,
        timeout: Option<&Object<'_>>,
    ) -> PyResult<Output> {
        let (handle, timeout) = (Self::handle(slf)?, convert::timeout(timeout)?);
        let tasks = Self::batch(handle.get(), tasks)?;
        support::finish(slf.py(), handle.get().pool.run_any_jobs(tasks, timeout))
    }

    /// For each callable, `(result, None)` or `(None, exception)`.
    fn _oxpool_run_all(
        slf: &Bound<'_, Self>,
        tasks: &Object<'_>,
        timeout: Option<&Object<'_>>,
    ) -> PyResult<Vec<(Output, Option<PyErr>)>> {
        let (py, handle, timeout) = (slf.py(), Self::handle(slf)?, convert::timeout(timeout)?);
        let tasks = Self::batch(handle.get(), tasks)?;
        let outcomes = support::finish(py, handle.get().pool.run_all_jobs(tasks, timeout))?;
        let split = |outcome| match outcome {
            Ok(result) => (result, None),
            Err(error) => (None, Some(support::translate(py, &error))),
        };
        Ok(outcomes.into_iter().map(split).collect())
    }

    /// As `submit`, but None where that would wait for room or run the call on this thread.
    fn _oxpool_submit_without_waiting<'py>(
        slf: &Bound<'py, Self>,
        function: &Object<'py>,
        args: &Args<'py>,
        kwargs: &Bound<'py, PyDict>,
    ) -> PyResult<Option<Bound<'py, FutureBase>>> {
        let offered = Self::offer(slf, Entry::WithoutWaiting, function, args, Some(kwargs))?;
        support::finish_timed(slf.py(), offered)
    }

    fn _oxpool_open<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, Handle>> {
        Self::handle(slf)
    }

    fn _oxpool_disconnect(&self) {
        let old = lock(&self.0).take();
        drop(old);
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&*lock(&self.0))
    }

    fn __clear__(&self) {
        self._oxpool_disconnect();
    }
}

/// Submits the calls of one `map` that needs futures, waiting for room until its timeout.
#[pyclass(frozen, module = "oxpool._native")]
pub(crate) struct Feeder {
    pool: Py<Submitter>,
    /// The pool's `submit`, if that is not the native one.
    replaced_submit: Option<Py<PyAny>>,
    function: Py<PyAny>,
    deadline: Option<Instant>,
}

#[pymethods]
impl Feeder {
    #[new]
    fn new(
        pool: Py<Submitter>,
        replaced_submit: Option<Py<PyAny>>,
        function: Py<PyAny>,
        timeout: Option<&Object<'_>>,
    ) -> PyResult<Self> {
        let deadline = Instant::now().checked_add(convert::timeout(timeout)?);
        Ok(Self { pool, replaced_submit, function, deadline })
    }

    #[pyo3(signature = (*args))]
    fn submit<'py>(&self, args: &Args<'py>) -> PyResult<Object<'py>> {
        let (pool, function) = (self.pool.bind(args.py()), self.function.bind(args.py()));
        let left =
            self.deadline.map_or(FOREVER, |end| end.saturating_duration_since(Instant::now()));
        let Some(submit) = &self.replaced_submit else {
            return Submitter::enter(pool, Entry::Patiently(left), function, args, None)
                .map(Bound::into_any);
        };
        let all: Vec<_> = std::iter::once(function).chain(args.as_slice()).collect();
        let all = PyTuple::new(args.py(), all)?;
        let outer = PATIENCE.replace(Some((pool.as_ptr().addr(), left)));
        let future = submit.bind(args.py()).call1(all);
        PATIENCE.set(outer);
        future
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.pool)?;
        visit.call(&self.replaced_submit)?;
        visit.call(&self.function)
    }
}
