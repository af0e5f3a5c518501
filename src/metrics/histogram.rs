//! Durations in buckets whose width is an eighth of their size.

use std::time::Duration;

const STEP_BITS: u32 = 3;
const STEPS: usize = 1 << STEP_BITS;
const BUCKETS: usize = (65 - STEP_BITS as usize) * STEPS;

/// A summary of durations. A percentile is never too low, and at most an eighth too high.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Percentiles {
    /// How many there were.
    pub count: u64,
    /// Their mean.
    pub mean: Duration,
    /// Their median.
    pub p50: Duration,
    /// The 90th percentile.
    pub p90: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The longest.
    pub max: Duration,
}

/// In nanoseconds.
#[derive(Clone)]
pub(crate) struct Histogram {
    pub(super) count: u64,
    pub(super) sum: u128,
    max: u64,
    buckets: [u64; BUCKETS],
}

impl Default for Histogram {
    fn default() -> Self {
        Self { count: 0, sum: 0, max: 0, buckets: [0; BUCKETS] }
    }
}

/// A bucket includes its upper bound, as Prometheus's do.
#[inline]
fn bucket_of(nanos: u64) -> usize {
    let value = nanos.saturating_sub(1);
    let shift = (value | STEPS as u64).ilog2() - STEP_BITS;
    shift as usize * STEPS + (value >> shift) as usize
}

fn upper_bound(bucket: usize) -> u64 {
    let shift = (bucket / STEPS).saturating_sub(1);
    ((bucket - shift * STEPS + 1) as u64).saturating_mul(1 << shift)
}

impl Histogram {
    #[inline]
    pub(crate) fn record(&mut self, nanos: u64) {
        self.count += 1;
        self.sum += u128::from(nanos);
        self.max = self.max.max(nanos);
        self.buckets[bucket_of(nanos)] += 1;
    }

    /// Exact if `nanos` is a power of two.
    pub(super) fn count_up_to(&self, nanos: u64) -> u64 {
        self.buckets[..=bucket_of(nanos)].iter().sum()
    }

    fn percentile(&self, percent: u64) -> Duration {
        let (rank, mut seen) = ((self.count * percent).div_ceil(100), 0);
        let bucket = self.buckets.iter().position(|count| {
            seen += count;
            seen >= rank
        });
        Duration::from_nanos(bucket.map_or(0, upper_bound).min(self.max))
    }

    pub(super) fn summary(&self) -> Percentiles {
        let [p50, p90, p99, max] = [50, 90, 99, 100].map(|percent| self.percentile(percent));
        let mean = Duration::from_nanos((self.sum / u128::from(self.count.max(1))) as u64);
        Percentiles { count: self.count, mean, p50, p90, p99, max }
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;

    #[test]
    fn every_value_lies_at_most_an_eighth_below_its_bucket_bound() {
        let edges = (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        for nanos in (1..5000).chain(edges).chain([u64::MAX]).filter(|&nanos| nanos > 0) {
            let bound = upper_bound(bucket_of(nanos));
            assert!(bound >= nanos && bound - nanos <= nanos / 8, "{nanos} {bound}");
        }
    }

    #[test]
    fn percentiles_follow_the_values() {
        let mut histogram = Histogram::default();
        assert_eq!(histogram.summary(), Percentiles::default());
        (1..=1000).for_each(|n| histogram.record(n * 1000));
        let summary = histogram.summary();
        let nanos = [summary.mean, summary.p50, summary.p90, summary.p99, summary.max]
            .map(|time| time.as_nanos());
        assert_eq!(nanos, [500_500, 524_288, 917_504, 1_000_000, 1_000_000]);
        assert_eq!(histogram.count_up_to(1 << 16), 65);
    }

    #[test]
    fn the_longest_time_is_in_the_last_bucket() {
        assert_eq!(bucket_of(u64::MAX), BUCKETS - 1);
    }
}
