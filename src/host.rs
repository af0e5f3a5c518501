//! Support for language runtimes that must know when a thread waits.

use std::sync::OnceLock;
use std::time::Duration;

/// A runtime with a global lock or its own signal handling, such as CPython.
pub trait Host: Sync {
    /// Calls `wait` exactly once, with the runtime's lock released.
    ///
    /// Every spin and sleep goes through here, on callers and on idle workers. No task runs inside
    /// `wait`, but the thread factory, [`Job::end`](crate::Job::end) and the hooks may.
    fn detached(&self, wait: &mut dyn FnMut());

    /// Whether that lock keeps a worker from running beside a submitter.
    fn has_global_lock(&self) -> bool;

    /// How often a wait on this thread should call [`interrupted`](Self::interrupted), if at all.
    fn interrupt_interval(&self) -> Option<Duration>;

    /// Whether the wait should end as [`Error::Interrupted`](crate::Error::Interrupted). It is
    /// called outside [`detached`](Self::detached) and may call into the pool.
    fn interrupted(&self) -> bool;
}

static HOST: OnceLock<&'static dyn Host> = OnceLock::new();

/// Sets the host of every pool in this copy of the library. Only the first call has an effect.
pub fn install(host: &'static dyn Host) {
    HOST.get_or_init(|| host);
}

#[inline]
pub(crate) fn installed() -> Option<&'static dyn Host> {
    HOST.get().copied()
}

#[inline]
pub(crate) fn has_global_lock() -> bool {
    installed().is_some_and(Host::has_global_lock)
}

#[inline]
pub(crate) fn detached<T>(wait: impl FnOnce() -> T) -> T {
    let Some(host) = installed() else { return wait() };
    let (mut wait, mut result) = (Some(wait), None);
    host.detached(&mut || result = wait.take().map(|wait| wait()));
    result.expect("the host calls the wait exactly once")
}
