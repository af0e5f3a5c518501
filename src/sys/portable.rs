//! The fallback on the standard library alone. It knows no affinity, signals or `fork`.

use std::time::{Duration, Instant};
use std::{io, thread};

use super::ThreadOptions;
use crate::{PoolThread, ThreadHandle};

#[inline]
pub(crate) fn generation() -> u16 {
    0
}

pub(crate) fn watch_forks() {}

pub(crate) fn can_fence_all_threads() -> bool {
    false
}

pub(crate) fn fence_all_threads() -> bool {
    false
}

pub(crate) fn punctually<T>(wait: impl FnOnce() -> T) -> T {
    wait()
}

pub(super) fn default_stack_size() -> usize {
    0
}

pub(crate) fn can_run_on(_cpus: &[usize]) -> bool {
    false
}

pub(crate) struct ThreadSettings;

impl ThreadSettings {
    pub(crate) fn new(_options: &ThreadOptions, _inherit: bool) -> Self {
        Self
    }

    pub(crate) fn apply(&self) {}
}

pub(crate) fn spawn(thread: PoolThread) -> io::Result<Box<dyn ThreadHandle>> {
    let builder = thread::Builder::new().name(thread.name.clone()).stack_size(thread.stack_size);
    Ok(Box::new(StdThread(Some(builder.spawn(|| thread.run())?))))
}

struct StdThread(Option<thread::JoinHandle<()>>);

impl ThreadHandle for StdThread {
    fn join(&mut self, timeout: Duration) -> bool {
        // The standard library has no timed join, but the thread is already on its way out.
        let start = Instant::now();
        while self.0.as_ref().is_some_and(|thread| !thread.is_finished()) {
            if start.elapsed() >= timeout {
                return false;
            }
            thread::sleep(Duration::from_micros(50));
        }
        self.0.take().map(thread::JoinHandle::join);
        true
    }
}

pub(super) fn without_cancellation<T>(code: impl FnOnce() -> T) -> T {
    code()
}

/// All memory comes from the allocator here.
pub(crate) enum HugePage {}

#[allow(unsafe_code)]
impl HugePage {
    pub(crate) fn map() -> Option<Self> {
        None
    }

    pub(crate) fn start(&self) -> std::ptr::NonNull<u8> {
        match *self {}
    }

    pub(crate) unsafe fn release(&self, _ranges: impl Iterator) {}
}

/// There is no pollable descriptor here.
#[cfg(feature = "capi")]
pub(crate) enum Doorbell {}

#[cfg(feature = "capi")]
impl Doorbell {
    pub(crate) fn new() -> Option<Self> {
        None
    }

    pub(crate) fn descriptor(&self) -> std::ffi::c_int {
        match *self {}
    }

    pub(crate) fn ring(&self) {}

    pub(crate) fn silence(&self) -> bool {
        match *self {}
    }
}
