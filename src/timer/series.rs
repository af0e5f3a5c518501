//! When a periodic timer is due again.

use std::time::Duration;

use crate::CatchUp;
use crate::task::Kind;

/// How a timer repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Repeat {
    /// It runs once.
    Never,
    /// Each run is due this long after the last one was due.
    FixedRate(Duration),
    /// Each run is due this long after the last one ended.
    FixedDelay(Duration),
}

impl Repeat {
    pub(crate) fn kind_and_period(self) -> (Kind, u64) {
        match self {
            Self::Never => (Kind::OneShot, 0),
            Self::FixedRate(period) => (Kind::FixedRate, nanos(period)),
            Self::FixedDelay(period) => (Kind::FixedDelay, nanos(period)),
        }
    }
}

/// Saturates at 584 years.
#[inline]
pub(crate) fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// The due time that follows a run which was due at `due` and ended at `now`.
pub(crate) fn next_due(kind: Kind, rule: CatchUp, period: u64, due: u64, now: u64) -> u64 {
    let on_schedule = due.saturating_add(period);
    match (kind, rule) {
        (Kind::FixedDelay, _) => now.saturating_add(period),
        _ if on_schedule >= now => on_schedule,
        (_, CatchUp::Burst) => on_schedule,
        (_, CatchUp::Skip) => {
            due.saturating_add((now - due).div_ceil(period).saturating_mul(period))
        }
        (_, CatchUp::Shift) => now.saturating_add(period),
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;

    const RULES: [CatchUp; 3] = [CatchUp::Burst, CatchUp::Skip, CatchUp::Shift];

    #[test]
    fn a_fixed_rate_does_not_drift_however_late_each_run_ends() {
        for rule in RULES {
            let due = (0..1_000_000)
                .fold(7, |due, run| next_due(Kind::FixedRate, rule, 100, due, due + run % 101));
            assert_eq!(due, 100_000_007);
        }
    }

    #[test]
    fn a_fixed_delay_counts_from_the_end_of_the_run() {
        for rule in RULES {
            assert_eq!(next_due(Kind::FixedDelay, rule, 100, 1000, 1030), 1130);
            assert_eq!(next_due(Kind::FixedDelay, rule, 100, 1000, 1350), 1450);
        }
    }

    #[test]
    fn each_rule_treats_a_stall_in_its_own_way() {
        let after_stall = |now| RULES.map(|rule| next_due(Kind::FixedRate, rule, 100, 1000, now));
        assert_eq!(after_stall(1350), [1100, 1400, 1450]);
        assert_eq!(after_stall(1300), [1100, 1300, 1400]);
    }

    #[test]
    fn huge_times_saturate() {
        assert_eq!(nanos(Duration::MAX), u64::MAX);
        for (kind, rule) in RULES.map(|rule| (Kind::FixedRate, rule)) {
            assert_eq!(next_due(kind, rule, u64::MAX, 5, 9), u64::MAX);
        }
        assert_eq!(next_due(Kind::FixedRate, CatchUp::Skip, 1 << 63, 0, u64::MAX), u64::MAX);
    }
}
