//! A thread pool with the semantics of Java's executors: core, queue and max, rejection
//! policies, a lifecycle, timers and fork-join, on one set of workers.
//!
//! ```
//! use oxpool::{Config, Policy, ThreadPool};
//!
//! let pool = ThreadPool::new(Config::new(2, 8, 100).rejection(Policy::CallerRuns))?;
//! let answer = pool.submit(|| 6 * 7)?;
//! assert_eq!(answer.wait()?, 42);
//! # Ok::<(), oxpool::Error>(())
//! ```
//!
//! # Five promises
//!
//! 1. **Nothing is lost.** A submission fails and gives the task back, or the task ends exactly
//!    once with an [`Outcome`].
//! 2. **Nothing is stranded.** No runnable task waits while a worker sleeps, or while the rules
//!    allow a new worker for it.
//! 3. **Bounds are exact**, and memory follows what is queued.
//! 4. **No user code runs under a pool lock**, so all of it may call back into the pool.
//! 5. **No failure is silent.** One that no future delivers goes to the error handler.
//!
//! # Map of the crate
//!
//! Each layer uses only those below it.
//!
//! | Modules | Job |
//! |---|---|
//! | `capi` | the C ABI |
//! | `pool`, `current` | the public API |
//! | `engine` | admission, workers, the wake protocol, the clock, the lifecycle |
//! | `queue`, `timer`, `fork_join` | the places where work waits |
//! | `task` | a unit of work and the state of its future |
//! | `config`, `hooks`, `options`, `job`, `metrics`, `error` | plain types |
//! | `sync`, `host`, `sys` | locks, waiting and the operating system |
//! | `effort` | what unit tests count in place of time |

#![deny(unsafe_code)]

#[cfg(feature = "capi")]
mod capi;
mod config;
mod current;
mod effort;
mod engine;
mod error;
mod fork_join;
mod hooks;
pub mod host;
mod job;
mod metrics;
mod options;
mod pool;
mod queue;
mod sync;
mod sys;
mod task;
mod timer;

pub use config::{CatchUp, Config, Growth, Policy, UNBOUNDED};
pub use current::{BlockingRegion, blocking, cancel_current, fail_current, sleep, stop_requested};
pub use error::{Error, Failure, Invalid, Refused};
pub use hooks::{PoolThread, StuckTask, ThreadHandle};
pub use job::{Job, Outcome, TaskInfo};
pub use metrics::{Percentiles, State, Stats, TaskTimes, recommended_workers};
pub use options::{Key, TaskOptions};
pub use pool::{
    CompletionQueue, Group, PoolHandle, Scope, TaskFuture, ThreadPool, join, prometheus_text,
};
pub use sys::cpu_count;
pub use timer::Repeat;

/// A timeout that never ends.
pub const FOREVER: std::time::Duration = std::time::Duration::MAX;

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
#[doc = include_str!("../docs/production.md")]
struct Manual;

// The unit tests share the other tests' watchdog and allocator, which know the crate by its name.
#[cfg(all(test, not(loom)))]
extern crate self as oxpool;
#[cfg(test)]
#[cfg(not(loom))]
#[path = "../tests/support/mod.rs"]
#[allow(unsafe_code)]
mod support;
