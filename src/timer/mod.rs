//! The order of timers and the arithmetic of periodic ones. Time is always an argument, in
//! nanoseconds since the pool was made.

mod heap;
mod series;

pub(crate) use heap::{TimerHeap, Timing};
pub use series::Repeat;
pub(crate) use series::{nanos, next_due};
