//! From the core's hooks, handlers and thread factory to the methods of a pool's `Crew`.

use std::cell::Cell;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use oxpool::host::Host;
use oxpool::{
    Error, Failure, Outcome, Policy, PoolThread, Stats, StuckTask, TaskInfo, ThreadHandle,
};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;

use crate::call::{KeptInFuture, Quiet, Task};
use crate::{convert, host, lock, support};

thread_local! {
    static STARTING_A_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// True in a signal handler or a finalizer that has interrupted the thread factory.
#[pyfunction]
pub(crate) fn is_starting_a_thread() -> bool {
    STARTING_A_THREAD.get()
}

/// Sends the exception of a hook to the error handler.
fn report(py: Python<'_>, error: PyErr) {
    if !error.is_instance_of::<PyException>(py) {
        host::interrupt_caller(error.clone_ref(py));
    }
    oxpool::fail_current(support::failure_of(py, error));
}

fn function_of(py: Python<'_>, task: TaskInfo<'_>) -> Option<Py<PyAny>> {
    Some(task.job::<Task>()?.call.function.clone_ref(py))
}

fn exception_of(py: Python<'_>, failure: &Failure, task: Option<TaskInfo<'_>>) -> Py<PyAny> {
    match task.and_then(TaskInfo::job::<Task>) {
        Some(task) => task.exception(py, failure),
        None => support::exception_of(py, failure).into_value(py).into_any(),
    }
}

/// The core holds the crew weakly: the collector cannot see into the core, and a hook often refers
/// to its own pool. The pool and each of its threads keep the crew alive.
#[derive(Clone)]
pub(crate) struct Crew(Arc<Py<PyWeakrefReference>>);

impl Crew {
    pub(crate) fn new(crew: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Arc::new(PyWeakrefReference::new(crew)?.unbind())))
    }

    /// Runs `code` with the crew, and reports its exception.
    fn with<T>(&self, code: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> Option<T> {
        host::attach(|py| {
            code(&self.0.bind(py).upgrade()?).map_err(|error| report(py, error)).ok()
        })?
    }

    pub(crate) fn hook(self, name: &'static str) -> impl Fn() + Send + Sync {
        move || {
            self.with(|crew| crew.call_method1("call_hook", (name,)).map(drop));
        }
    }

    pub(crate) fn before_task(self) -> impl Fn(TaskInfo<'_>) + Send + Sync {
        move |task| {
            self.with(|crew| {
                let function = function_of(crew.py(), task);
                crew.call_method1("call_hook", ("before_task", function)).map(drop)
            });
        }
    }

    pub(crate) fn after_task(self) -> impl Fn(TaskInfo<'_>, Outcome<'_>) + Send + Sync {
        move |task, outcome| {
            self.with(|crew| {
                let py = crew.py();
                let exception = match outcome {
                    Err(Error::Failed(failure)) => Some(exception_of(py, failure, Some(task))),
                    _ => None,
                };
                let args = ("after_task", function_of(py, task), exception);
                crew.call_method1("call_hook", args).map(drop)
            });
        }
    }

    pub(crate) fn stuck_alarm(self) -> impl Fn(&StuckTask<'_>) + Send + Sync {
        move |stuck| {
            self.with(|crew| {
                let function = stuck.identity.downcast_ref::<Option<Py<PyAny>>>();
                let args = (function, stuck.worker, stuck.running_for.as_secs_f64());
                crew.call_method1("report_stuck", args).map(drop)
            });
        }
    }

    pub(crate) fn rejection_handler(
        self,
        block_timeout: Duration,
    ) -> impl Fn(TaskInfo<'_>, &Stats) -> Policy + Send + Sync {
        move |task, stats| {
            let chosen = self.with(|crew| {
                let py = crew.py();
                let args = (function_of(py, task), convert::stats(py, stats)?);
                let choice = crew.call_method1("rejection_handler", args)?;
                convert::policy(&choice, "what the rejection handler returns", block_timeout)
            });
            chosen.unwrap_or(Policy::Abort)
        }
    }

    pub(crate) fn error_handler(self) -> impl Fn(&Failure, Option<TaskInfo<'_>>) + Send + Sync {
        move |failure, task| {
            // Such a future reports for itself, if nobody reads it.
            let is_kept = task.is_none() && failure.value::<KeptInFuture>().is_some();
            if is_kept || failure.value::<Quiet>().is_some() {
                return;
            }
            host::attach(|py| {
                // A future may be freed, and so come here, while an exception is being raised.
                let raised = PyErr::take(py);
                let crew = self.0.bind(py).upgrade();
                let function = task.and_then(|task| function_of(py, task));
                let args = (crew, exception_of(py, failure, task), function);
                if let Err(error) = support::call(py, "report_for", args) {
                    error.write_unraisable(py, None);
                }
                raised.into_iter().for_each(|error| error.restore(py));
            });
        }
    }

    pub(crate) fn thread_factory(
        self,
    ) -> impl Fn(PoolThread) -> io::Result<Box<dyn ThreadHandle>> + Send + Sync {
        move |thread| {
            let started = self.with(|crew| {
                let (name, is_worker) = (thread.name().to_owned(), thread.is_worker());
                let body = Bound::new(crew.py(), ThreadBody(Mutex::new(Some(thread))))?;
                let outer = STARTING_A_THREAD.replace(true);
                let started = crew.call_method1("start_thread", (&body, name, is_worker));
                STARTING_A_THREAD.set(outer);
                let started = started.map(|thread| Some(thread).filter(|thread| !thread.is_none()));
                if !matches!(started, Ok(Some(_))) {
                    // A traceback may keep the body alive, and the pool would wait for it.
                    drop(body.get().take());
                }
                Ok(started?.map(|thread| PythonThread(thread.unbind())))
            });
            match started.flatten() {
                Some(thread) => Ok(Box::new(thread) as _),
                None => Err(io::ErrorKind::WouldBlock.into()),
            }
        }
    }
}

/// Calling it serves the pool until the thread should exit.
#[pyclass(frozen, module = "oxpool._native")]
struct ThreadBody(Mutex<Option<PoolThread>>);

impl ThreadBody {
    fn take(&self) -> Option<PoolThread> {
        lock(&self.0).take()
    }
}

#[pymethods]
impl ThreadBody {
    fn __call__(&self) {
        crate::finalization::guard_this_thread();
        let mut thread = self.take();
        let is_worker = thread.as_ref().is_some_and(PoolThread::is_worker);
        let mut run = || thread.take().into_iter().for_each(PoolThread::run);
        // A worker stays attached while it has tasks. The clock and the alarm mostly sleep.
        if is_worker { run() } else { host::Interpreter.detached(&mut run) }
    }
}

struct PythonThread(Py<PyAny>);

impl ThreadHandle for PythonThread {
    fn join(&mut self, timeout: Duration) -> bool {
        let joined = host::attach(|py| {
            let joined = support::call(py, "join_thread", (&self.0, timeout.as_secs_f64()));
            joined.and_then(|joined| joined.is_truthy()).map_err(host::interrupt_caller) == Ok(true)
        });
        joined.unwrap_or(true)
    }
}
