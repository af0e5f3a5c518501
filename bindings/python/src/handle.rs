//! One pool of the core, in one process, with the options of its submissions.

use oxpool::{Error, Group, PoolHandle, TaskInfo, TaskOptions, ThreadPool};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use crate::call::Task;
use crate::hooks::Crew;
use crate::support::{finish, finish_timed};
use crate::{config, convert, host};

#[pyclass(frozen, module = "oxpool._native")]
pub(crate) struct Handle {
    pub(crate) pool: PoolHandle,
    pub(crate) copy_context: bool,
    /// False for the drop-in, where the standard library lets the future fail instead.
    pub(crate) check_callable: bool,
    pub(crate) on_unread: Option<Py<PyAny>>,
    /// Set in the handle of a group itself.
    group: Option<Group>,
    generation: u32,
    crew: Crew,
}

fn future_of(py: Python<'_>, task: TaskInfo<'_>) -> Option<Py<PyAny>> {
    Some(task.job::<Task>()?.future.as_ref()?.clone_ref(py).into_any())
}

impl Handle {
    fn derive(&self, py: Python<'_>, pool: PoolHandle, group: Option<Group>) -> Self {
        let on_unread = self.on_unread.as_ref().map(|handler| handler.clone_ref(py));
        Self { pool, group, on_unread, crew: self.crew.clone(), ..*self }
    }

    fn group(&self) -> PyResult<&Group> {
        self.group.as_ref().ok_or_else(|| PyTypeError::new_err("this is not a group"))
    }
}

#[pymethods]
impl Handle {
    #[new]
    fn new(
        crew: &Bound<'_, PyAny>,
        shape: &Bound<'_, PyTuple>,
        options: &Bound<'_, PyDict>,
        check_callable: bool,
        on_unread: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let (py, crew) = (crew.py(), Crew::new(crew)?);
        let config = config::build(&crew, shape, options)?;
        let copy_context = options.as_any().get_item("copy_context")?.is_truthy()?;
        let pool = finish(py, ThreadPool::new(config).map(ThreadPool::into_handle))?;
        let generation = host::generation();
        Ok(Self { pool, copy_context, check_callable, on_unread, group: None, generation, crew })
    }

    /// Whether it came into this process through a fork, which makes it useless.
    #[getter]
    #[inline]
    pub(crate) fn inherited(&self) -> bool {
        self.generation != host::generation()
    }

    fn with_options(&self, given: &Bound<'_, PyDict>) -> PyResult<Self> {
        let py = given.py();
        let mut options = TaskOptions::new();
        let timeout = given.get_item("block_timeout")?.unwrap_or_else(|| py.None().into_bound(py));
        let timeout = convert::block_timeout(&timeout)?;
        for (name, value) in given {
            options = match name.extract()? {
                name @ "rejection" => options.rejection(convert::policy(&value, name, timeout)?),
                "block_timeout" => options,
                "key" | "expires_after" if value.is_none() => options,
                "priority" => options.priority(convert::priority(&value)?),
                "key" => options.key(convert::key(&value)?),
                name @ "expires_after" => options.expires_after(convert::span(&value, name)?),
                name => return Err(config::unknown_option(name)),
            };
        }
        Ok(self.derive(py, self.pool.with_options(options), None))
    }

    fn new_group(&self, py: Python<'_>) -> Self {
        let group = self.pool.group();
        self.derive(py, PoolHandle::clone(&group), Some(group))
    }

    fn count_members(&self, py: Python<'_>) -> PyResult<usize> {
        finish(py, self.group()?.unfinished())
    }

    fn cancel_members(&self, py: Python<'_>) -> PyResult<usize> {
        finish(py, self.group()?.cancel())
    }

    fn wait_for_members(
        &self,
        py: Python<'_>,
        timeout: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<bool> {
        Ok(finish_timed(py, self.group()?.wait(convert::timeout(timeout)?))?.is_some())
    }

    fn name(&self) -> &str {
        self.pool.name()
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        convert::stats(py, &finish(py, self.pool.stats())?)
    }

    fn is_own_thread(&self) -> bool {
        self.pool.is_own_thread()
    }

    fn prestart(&self, py: Python<'_>) -> PyResult<usize> {
        finish(py, self.pool.prestart())
    }

    fn resize(&self, core: &Bound<'_, PyAny>, max: &Bound<'_, PyAny>) -> PyResult<()> {
        let sizes = (convert::count(core, "core_workers")?, convert::limit(max, "max_workers")?);
        finish(core.py(), self.pool.resize(sizes.0, sizes.1))
    }

    fn set_queue_capacity(&self, capacity: &Bound<'_, PyAny>) -> PyResult<()> {
        let changed = self.pool.set_queue_capacity(convert::limit(capacity, "queue_capacity")?);
        finish(capacity.py(), changed)
    }

    fn set_keep_alive(&self, time: &Bound<'_, PyAny>) -> PyResult<()> {
        finish(time.py(), self.pool.set_keep_alive(convert::setting(time, "keep_alive")?))
    }

    fn set_core_timeout(&self, enabled: &Bound<'_, PyAny>) -> PyResult<()> {
        finish(enabled.py(), self.pool.set_core_timeout(convert::flag(enabled, "core_timeout")?))
    }

    fn set_rejection(&self, rejection: &Bound<'_, PyAny>, time: &Bound<'_, PyAny>) -> PyResult<()> {
        let timeout = convert::block_timeout(time)?;
        let changed = if rejection.is_callable() {
            self.pool.set_rejection_handler(self.crew.clone().rejection_handler(timeout))
        } else {
            self.pool.set_rejection(convert::policy(rejection, "rejection", timeout)?)
        };
        finish(time.py(), changed)
    }

    fn wait_idle(&self, py: Python<'_>, timeout: Option<&Bound<'_, PyAny>>) -> PyResult<bool> {
        Ok(finish_timed(py, self.pool.wait_idle(convert::timeout(timeout)?))?.is_some())
    }

    fn await_termination(
        &self,
        py: Python<'_>,
        timeout: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<bool> {
        Ok(finish_timed(py, self.pool.await_termination(convert::timeout(timeout)?))?.is_some())
    }

    fn shutdown(&self, py: Python<'_>) -> PyResult<()> {
        finish(py, self.pool.shutdown())
    }

    fn shutdown_now(&self, py: Python<'_>) -> PyResult<Vec<Py<PyAny>>> {
        let mut futures = Vec::new();
        finish(py, self.pool.shutdown_now_with(|task| futures.extend(future_of(py, task))))?;
        Ok(futures)
    }

    fn cancel_queued(&self, py: Python<'_>) -> PyResult<usize> {
        finish(py, self.pool.cancel_queued())
    }

    fn cancel_timers(&self, py: Python<'_>) -> PyResult<usize> {
        finish(py, self.pool.cancel_timers())
    }

    /// Cancel the task at the head of the queue, and return `(future, (fn, args, kwargs))`.
    #[allow(clippy::type_complexity)]
    fn cancel_oldest<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Option<(Option<Py<PyAny>>, Bound<'py, PyTuple>)>> {
        let mut found = None;
        let cancelled: Result<bool, Error> = self.pool.cancel_oldest_with(|task| {
            let parts = task.job::<Task>().map(|task| task.call.parts(py));
            found = parts.map(|parts| Ok((future_of(py, task), parts?)));
        });
        finish(py, cancelled).and_then(|_| found.transpose())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.on_unread)
    }
}
