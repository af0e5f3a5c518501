//! The interpreter as the core sees it: a lock to release, and signals to check.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use pyo3::prelude::*;

use crate::finalization::guard_this_thread;
use crate::lock;

const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(20);

static MAIN_THREAD: AtomicU64 = AtomicU64::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);

/// What a signal handler raised on the main thread, on its way through the core to the caller.
static INTERRUPT: Mutex<Option<PyErr>> = Mutex::new(None);
static HAS_INTERRUPT: AtomicBool = AtomicBool::new(false);

thread_local! {
    static DETACHED: Cell<bool> = const { Cell::new(false) };
}

pub(crate) struct Interpreter;

impl oxpool::host::Host for Interpreter {
    fn detached(&self, wait: &mut dyn FnMut()) {
        struct OnThisThread<'a>(&'a mut dyn FnMut());
        // SAFETY: `detach` calls it on this thread. It is the core's code, which reaches Python
        // only through `attach`.
        #[allow(unsafe_code)]
        unsafe impl Send for OnThisThread<'_> {}

        if DETACHED.replace(true) {
            return wait();
        }
        let wait = OnThisThread(wait);
        // SAFETY: every thread enters the core from Python, and `DETACHED` tracks it from there.
        #[allow(unsafe_code)]
        let py = unsafe { Python::assume_attached() };
        py.detach(move || {
            let wait = wait;
            handover::released();
            (wait.0)();
            handover::claim();
            // Here, since attaching may already run finalizers.
            DETACHED.set(false);
        });
    }

    fn has_global_lock(&self) -> bool {
        cfg!(not(Py_GIL_DISABLED))
    }

    fn interrupt_interval(&self) -> Option<Duration> {
        is_main_thread().then_some(SIGNAL_CHECK_INTERVAL)
    }

    fn interrupted(&self) -> bool {
        if let Some(Err(error)) = attach(|py| py.check_signals()) {
            interrupt_caller(error);
        }
        HAS_INTERRUPT.load(Relaxed)
    }
}

/// A thread whose spin succeeds usually finds the GIL held by the thread that it waited for, which
/// is just about to wait in turn. Asking for the GIL then would cost a sleep and a wake-up.
#[cfg(not(Py_GIL_DISABLED))]
mod handover {
    use std::cell::Cell;
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::{Duration, Instant};

    const PATIENCE: Duration = Duration::from_micros(4);
    const MOST_SKIPS: u8 = 32;

    thread_local! {
        /// Spins that have failed in a row, and how many to leave out because of that.
        static FAILURES: Cell<u8> = const { Cell::new(0) };
        static SKIPS: Cell<u8> = const { Cell::new(0) };
    }

    /// Only a hint: threads also release the GIL in ways that we do not see.
    static HELD: AtomicBool = AtomicBool::new(false);

    pub(super) fn released() {
        HELD.store(false, Relaxed);
    }

    pub(super) fn claim() {
        if HELD.load(Relaxed) && SKIPS.replace(SKIPS.get().saturating_sub(1)) == 0 {
            let start = Instant::now();
            while HELD.load(Relaxed) && start.elapsed() < PATIENCE {
                std::hint::spin_loop();
            }
            // Spinning is in vain while the holder is busy, or is waiting for this very CPU.
            let failures = if HELD.load(Relaxed) { FAILURES.get() + 1 } else { 0 };
            FAILURES.set(failures.min(MOST_SKIPS));
            SKIPS.set(failures);
        }
        HELD.store(true, Relaxed);
    }
}

#[cfg(Py_GIL_DISABLED)]
mod handover {
    pub(super) fn released() {}
    pub(super) fn claim() {}
}

/// The way from the core back into Python. It gives `None` once the interpreter is gone.
#[inline]
pub(crate) fn attach<T>(code: impl FnOnce(Python<'_>) -> T) -> Option<T> {
    guard_this_thread();
    let was_detached = DETACHED.replace(false);
    let result = Python::try_attach(code);
    DETACHED.set(was_detached);
    result
}

#[allow(unsafe_code, clippy::useless_conversion)]
fn thread_id() -> u64 {
    // SAFETY: it needs no thread state.
    unsafe { pyo3::ffi::PyThread_get_thread_ident() }.into()
}

fn is_main_thread() -> bool {
    thread_id() == MAIN_THREAD.load(Relaxed)
}

pub(crate) fn install(main_thread: u64) {
    MAIN_THREAD.store(main_thread, Relaxed);
    oxpool::host::install(&Interpreter);
}

/// On the main thread, has the call into the pool that is in progress raise `error`.
pub(crate) fn interrupt_caller(error: PyErr) {
    if is_main_thread() {
        let earlier = lock(&INTERRUPT).replace(error);
        HAS_INTERRUPT.store(true, Relaxed);
        drop(earlier);
    }
}

/// Ends every call that may have run Python code inside the core.
#[inline]
pub(crate) fn raise_interrupt() -> PyResult<()> {
    if HAS_INTERRUPT.load(Relaxed) && is_main_thread() {
        HAS_INTERRUPT.store(false, Relaxed);
        return lock(&INTERRUPT).take().map_or(Ok(()), Err);
    }
    Ok(())
}

/// Differs between a process and its forked child.
#[inline]
pub(crate) fn generation() -> u32 {
    FORKS.load(Relaxed)
}

/// Whether the interpreter has begun to exit.
#[pyfunction]
pub(crate) fn is_exiting() -> bool {
    EXITING.load(Relaxed)
}

/// Call this in the child of a fork.
#[pyfunction]
pub(crate) fn after_fork() {
    FORKS.fetch_add(1, Relaxed);
    MAIN_THREAD.store(thread_id(), Relaxed);
    HAS_INTERRUPT.store(false, Relaxed);
    EXITING.store(false, Relaxed);
}

/// Call this when the interpreter begins to exit.
#[pyfunction]
pub(crate) fn begin_exit() {
    EXITING.store(true, Relaxed);
}
