//! The only code that is specific to an operating system.

#[cfg(all(target_os = "linux", feature = "capi"))]
mod doorbell;
mod headroom;
#[cfg_attr(any(loom, not(target_os = "linux")), allow(dead_code))]
pub(crate) mod hot_local;
#[cfg(target_os = "linux")]
mod huge_page;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod portable;
pub(crate) mod prefetch;
pub(crate) mod sanitizer;
pub(crate) mod usage;

#[cfg(all(target_os = "linux", feature = "capi"))]
pub(crate) use doorbell::Doorbell;
pub(crate) use headroom::{
    check_headroom, check_memory, has_headroom, holds_reserve, insist, secure_headroom,
    secure_memory,
};
#[cfg(target_os = "linux")]
pub(crate) use huge_page::HugePage;
#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(not(target_os = "linux"))]
pub(crate) use portable::*;

pub(crate) const SMALLEST_STACK: usize = 64 << 10;
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// What C threads usually get. Rust's 2 MiB would surprise C callers.
const USUAL_STACK: usize = 8 << 20;

/// What the user chose for the pool's threads.
#[derive(Clone, Debug)]
pub(crate) struct ThreadOptions {
    pub(crate) name: String,
    pub(crate) stack_size: Option<usize>,
    pub(crate) affinity: Option<Vec<usize>>,
    pub(crate) block_signals: bool,
}

impl Default for ThreadOptions {
    fn default() -> Self {
        Self { name: "oxpool".into(), stack_size: None, affinity: None, block_signals: false }
    }
}

impl ThreadOptions {
    pub(crate) fn stack_size(&self) -> usize {
        self.stack_size.unwrap_or_else(|| default_stack_size().max(USUAL_STACK))
    }
}

/// How many CPUs this thread may use, given its affinity and the cgroup quota. At least 1.
pub fn cpu_count() -> usize {
    // It reads files.
    secure_headroom();
    without_cancellation(std::thread::available_parallelism).map_or(1, usize::from)
}
