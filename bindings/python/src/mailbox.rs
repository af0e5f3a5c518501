//! Waking coroutines, with one call into their event loop for a whole batch.

use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use pyo3::intern;
use pyo3::prelude::*;

use crate::future::FutureBase;
use crate::submitter::Submitter;
use crate::{host, lock, support};

/// The asyncio futures of one loop that are ready to be woken.
#[pyclass(frozen, module = "oxpool._native")]
#[derive(Default)]
pub(crate) struct Mailbox(Mutex<Vec<Py<PyAny>>>);

impl Mailbox {
    fn waker(mailbox: &Bound<'_, Self>, waiter: Py<PyAny>) -> Waker {
        Arc::new(Letter { mailbox: mailbox.clone().unbind(), waiter }).into()
    }

    fn take_all(&self) -> Vec<Py<PyAny>> {
        std::mem::take(&mut lock(&self.0))
    }
}

#[pymethods]
impl Mailbox {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Wake the asyncio future `waiter` when the pool's `future` is done.
    fn when_done(
        slf: &Bound<'_, Self>,
        future: &Bound<'_, FutureBase>,
        waiter: Py<PyAny>,
    ) -> PyResult<()> {
        if let Some(task) = future.get().task() {
            task.notify_when_settled(Self::waker(slf, waiter));
        }
        host::raise_interrupt()
    }

    /// Wake the asyncio future `waiter` when the pool is not full.
    fn when_room(
        slf: &Bound<'_, Self>,
        pool: &Bound<'_, Submitter>,
        waiter: Py<PyAny>,
    ) -> PyResult<()> {
        let handle = Submitter::handle(pool)?;
        support::finish(slf.py(), handle.get().pool.notify_when_room(Self::waker(slf, waiter)))
    }

    /// The loop calls this. One waiter that fails does not keep the others asleep.
    fn _deliver(slf: &Bound<'_, Self>) -> PyResult<()> {
        let py = slf.py();
        let wake = |waiter: Py<PyAny>| -> PyResult<()> {
            if !waiter.call_method0(py, intern!(py, "done"))?.is_truthy(py)? {
                waiter.call_method1(py, intern!(py, "set_result"), (py.None(),))?;
            }
            Ok(())
        };
        let woken: Vec<_> = slf.get().take_all().into_iter().map(wake).collect();
        woken.into_iter().collect()
    }
}

struct Letter {
    mailbox: Py<Mailbox>,
    waiter: Py<PyAny>,
}

impl Letter {
    fn post(&self, py: Python<'_>) -> PyResult<()> {
        let mut waiters = lock(&self.mailbox.get().0);
        waiters.push(self.waiter.clone_ref(py));
        let is_first = waiters.len() == 1;
        drop(waiters);
        if is_first {
            let event_loop = self.waiter.call_method0(py, intern!(py, "get_loop"))?;
            let deliver = self.mailbox.getattr(py, intern!(py, "_deliver"))?;
            event_loop.call_method1(py, intern!(py, "call_soon_threadsafe"), (deliver,))?;
        }
        Ok(())
    }
}

impl Wake for Letter {
    fn wake(self: Arc<Self>) {
        host::attach(move |py| match self.post(py) {
            // The loop is closed, so nobody waits any more.
            Err(error) if error.is_instance_of::<pyo3::exceptions::PyRuntimeError>(py) => {
                drop(self.mailbox.get().take_all());
            }
            // A signal handler raised while the loop's own thread was posting.
            Err(error) => {
                let _ = Mailbox::_deliver(self.mailbox.bind(py));
                host::interrupt_caller(error);
            }
            Ok(()) => {}
        });
    }
}
