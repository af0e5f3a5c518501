//! `oxpool._native`: the per-task path of the Python package.
//!
//! | Module | Job |
//! |---|---|
//! | `submitter`, `call` | from `submit(fn, ...)` to a job of the core |
//! | `future`, `waiters` | futures, and what the standard library's `wait` needs of them |
//! | `completion`, `mailbox` | waiting for many futures, on a thread or in an event loop |
//! | `handle`, `config`, `hooks` | a pool's lifecycle, options, hooks and threads |
//! | `host`, `collector`, `parting`, `finalization` | the interpreter's lock, signals, collector, reference counts and exit |
//! | `convert`, `support` | values, errors, and the Python half of the package |
//!
//! No Python code runs under a Rust lock, and that includes dropping or allocating an object.

#![deny(unsafe_code)]

mod call;
mod collector;
mod completion;
mod config;
mod convert;
mod finalization;
mod future;
mod handle;
mod hooks;
mod host;
mod mailbox;
mod mapping;
mod parting;
mod submitter;
mod support;
mod waiters;

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

/// Every critical section of this crate leaves its data whole, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The native part of oxpool.
#[pymodule(gil_used = false)]
mod _native {
    use oxpool::{BlockingRegion, Error};
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        call::stdlib_submit_is_patched,
        completion::{Completions, unfinished, wait_for_all},
        future::FutureBase,
        handle::Handle,
        hooks::is_starting_a_thread,
        host::{after_fork, begin_exit, is_exiting},
        mailbox::Mailbox,
        mapping::Calls,
        submitter::{Feeder, Submitter},
        support::connect,
    };
    use crate::{convert, lock, support};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Whether the task on this thread has been cancelled, or its pool stopped.
    #[pyfunction]
    fn stop_requested() -> bool {
        oxpool::stop_requested()
    }

    /// Sleep, and return True. A stop request ends the sleep at once, and gives False.
    #[pyfunction]
    fn sleep(seconds: &Bound<'_, PyAny>) -> PyResult<bool> {
        match oxpool::sleep(convert::span(seconds, "seconds")?) {
            Ok(()) => Ok(true),
            Err(Error::Cancelled) => Ok(false),
            Err(error) => Err(support::raise(seconds.py(), &error)),
        }
    }

    /// Make this run the last of its periodic series.
    #[pyfunction]
    fn cancel_current() {
        oxpool::cancel_current();
    }

    /// How many CPUs this process may use, within its affinity and its cgroup quota.
    #[pyfunction]
    fn cpu_count() -> usize {
        oxpool::cpu_count()
    }

    /// The rule of thumb `cpus * (1 + wait / work)`, rounded to nearest.
    ///
    /// It is for tasks that are blocked for `wait` and compute for `work`. `cpus` defaults to
    /// `cpu_count()`. For work that holds the GIL, pass 1.
    #[pyfunction]
    #[pyo3(signature = (wait, work, cpus=None))]
    fn recommended_workers(
        wait: &Bound<'_, PyAny>,
        work: &Bound<'_, PyAny>,
        cpus: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<usize> {
        let cpus = cpus.map_or_else(|| Ok(cpu_count()), |cpus| convert::count(cpus, "cpus"))?;
        let times = (convert::setting(wait, "wait")?, convert::setting(work, "work")?);
        let advice = oxpool::recommended_workers(times.0, times.1, cpus);
        support::finish(wait.py(), advice.map_err(Error::from))
    }

    /// The pools' statistics in the Prometheus text format, each labelled with its `name`.
    #[pyfunction]
    #[pyo3(signature = (*pools))]
    fn prometheus_text(pools: &Bound<'_, pyo3::types::PyTuple>) -> PyResult<String> {
        let handle = |pool: Bound<'_, PyAny>| match pool.cast::<Submitter>() {
            Ok(pool) => Ok(Submitter::handle(pool)?.get().pool.clone()),
            Err(_) => Err(convert::wrong_type(&pool, "each argument", "an oxpool pool")),
        };
        let handles: Vec<_> = pools.iter().map(handle).collect::<PyResult<_>>()?;
        support::finish(pools.py(), oxpool::prometheus_text(&handles.iter().collect::<Vec<_>>()))
    }

    /// A time as seconds, or an error that says `name`.
    #[pyfunction]
    fn to_seconds(time: &Bound<'_, PyAny>, name: &str) -> PyResult<f64> {
        convert::seconds(time, name)
    }

    /// A context manager for a task that is about to block.
    ///
    /// Meanwhile the pool may add a spare worker, up to max_workers, to stand in for this one.
    #[pyclass(frozen, module = "oxpool", name = "blocking")]
    #[derive(Default)]
    struct Blocking(std::sync::Mutex<Vec<BlockingRegion>>);

    #[pymethods]
    impl Blocking {
        #[new]
        fn new() -> Self {
            Self::default()
        }

        fn __enter__(&self) {
            let region = BlockingRegion::begin();
            lock(&self.0).push(region);
        }

        #[pyo3(signature = (*_exception))]
        fn __exit__(&self, _exception: &Bound<'_, PyAny>) {
            let region = lock(&self.0).pop();
            drop(region);
        }
    }
}
