//! How many workers a load needs.

use std::time::Duration;

use crate::Invalid;

/// The rule of thumb `cpus * (1 + wait / work)`, rounded to nearest, for tasks that are blocked for
/// `wait` and compute for `work`.
///
/// ```
/// # use std::time::Duration;
/// let (wait, work) = (Duration::from_millis(9), Duration::from_millis(1));
/// assert_eq!(oxpool::recommended_workers(wait, work, 4), Ok(40));
/// ```
///
/// # Errors
/// If `work` or `cpus` is zero.
pub fn recommended_workers(wait: Duration, work: Duration, cpus: usize) -> Result<usize, Invalid> {
    if work.is_zero() {
        Err(Invalid(&c"work must be above zero"))
    } else if cpus == 0 {
        Err(Invalid(&c"cpus must be at least 1"))
    } else {
        // The cast saturates.
        Ok((cpus as f64 * (1.0 + wait.div_duration_f64(work))).round() as usize)
    }
}
