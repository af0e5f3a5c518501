//! The benchmark workloads in Rust, generic over a small pool adapter. They mirror `cpp/`.

#![forbid(unsafe_code)]

#[cfg(feature = "oxpool")]
mod advice_row;
pub mod algorithm_rows;
pub mod fork_join_rows;
#[cfg(feature = "oxpool")]
pub mod oxpool_rows;
pub mod protocol;
pub mod queue_rows;
pub mod timer_rows;
mod work;
