//! What the scheduler has given this thread.

#![allow(unsafe_code)]

use std::time::Duration;

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) on_cpu: Duration,
    /// Runnable, but waiting for a CPU. Zero if the system does not tell.
    pub(crate) waiting_for_cpu: Duration,
}

#[cfg(target_os = "linux")]
pub(crate) fn thread_usage() -> Option<Usage> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid for the call.
    if unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) } != 0 {
        return None;
    }
    super::has_headroom().then_some(())?;
    // Its fields are nanoseconds on a CPU, nanoseconds on a run queue, and timeslices.
    let schedstat = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    let waiting = schedstat.split(' ').nth(1).and_then(|nanos| nanos.parse().ok());
    Some(Usage {
        on_cpu: Duration::new(time.tv_sec as u64, time.tv_nsec as u32),
        waiting_for_cpu: Duration::from_nanos(waiting.unwrap_or(0)),
    })
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn thread_usage() -> Option<Usage> {
    None
}
