//! What a pool reports about itself.

mod advice;
mod histogram;
mod prometheus;
mod stats;

pub use advice::recommended_workers;
pub(crate) use histogram::Histogram;
pub use histogram::Percentiles;
pub(crate) use prometheus::{Snapshot, render};
pub use stats::{State, Stats, TaskTimes};
pub(crate) use stats::{Tally, Timings, Total};
