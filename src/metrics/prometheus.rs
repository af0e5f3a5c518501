//! The Prometheus text format, version 0.0.4.

use std::collections::HashSet;
use std::fmt::{Display, Write};

use super::{Histogram, State, Stats, Timings};
use crate::{Invalid, UNBOUNDED};

pub(crate) struct Snapshot {
    pub(crate) name: String,
    pub(crate) stats: Stats,
    pub(crate) timings: Option<Box<Timings>>,
}

type Metric<T> = (&'static str, &'static str, fn(&Stats) -> T);

const GAUGES: [Metric<Option<usize>>; 9] = [
    ("core_workers", "Workers kept when idle.", |stats| Some(stats.core_workers)),
    ("max_workers", "The most workers allowed.", |stats| Some(stats.max_workers)),
    ("queue_capacity", "The most queued tasks allowed.", |stats| Some(stats.queue_capacity)),
    ("workers", "Workers now.", |stats| Some(stats.workers)),
    ("largest_workers", "The most workers there have been.", |stats| Some(stats.largest_workers)),
    ("active_tasks", "Tasks running.", |stats| Some(stats.active)),
    ("queued_tasks", "Tasks waiting.", |stats| Some(stats.queued)),
    ("timers", "Timers waiting for their next run.", |stats| Some(stats.timers)),
    ("recommended_workers", "Sizing advice.", |stats| stats.timing?.recommended_workers),
];

const COUNTERS: [Metric<u64>; 9] = [
    ("tasks_accepted_total", "Tasks accepted, and forks stolen.", |stats| stats.accepted),
    ("tasks_completed_total", "Tasks that ran to their end.", |stats| stats.completed),
    ("tasks_failed_total", "Tasks that failed.", |stats| stats.failed),
    ("tasks_cancelled_total", "Tasks cancelled.", |stats| stats.cancelled),
    ("tasks_discarded_total", "Tasks discarded by a rejection policy.", |stats| stats.discarded),
    ("tasks_expired_total", "Tasks that did not start in time.", |stats| stats.expired),
    ("tasks_rejected_total", "Submissions rejected.", |stats| stats.rejected),
    ("tasks_ran_on_caller_total", "Tasks that ran on their submitter.", |stats| {
        stats.ran_on_caller
    }),
    ("steals_total", "Forks that another worker took.", |stats| stats.steals),
];

const STATES: [State; 5] =
    [State::Running, State::Shutdown, State::Stop, State::Tidying, State::Terminated];

/// Writing to a `String` cannot fail.
#[derive(Default)]
struct Text(String);

impl Text {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP oxpool_{name} {help}\n# TYPE oxpool_{name} {kind}");
    }

    fn sample(&mut self, name: &str, pool: &Snapshot, more_labels: &str, value: impl Display) {
        let pool = pool.name.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let _ = writeln!(self.0, "oxpool_{name}{{pool=\"{pool}\"{more_labels}}} {value}");
    }

    fn histograms(
        &mut self,
        name: &str,
        help: &str,
        pools: &[Snapshot],
        of: fn(&Timings) -> &Histogram,
    ) {
        self.family(name, "histogram", help);
        for (pool, timings) in pools.iter().filter_map(|pool| Some((pool, pool.timings.as_ref()?)))
        {
            let (histogram, bucket) = (of(timings), format!("{name}_bucket"));
            // From a microsecond to a minute, by factors of four.
            for nanos in (10..=36).step_by(2).map(|bit| 1u64 << bit) {
                let bound = format!(",le=\"{}\"", nanos as f64 / 1e9);
                self.sample(&bucket, pool, &bound, histogram.count_up_to(nanos));
            }
            self.sample(&bucket, pool, ",le=\"+Inf\"", histogram.count);
            self.sample(&format!("{name}_sum"), pool, "", histogram.sum as f64 / 1e9);
            self.sample(&format!("{name}_count"), pool, "", histogram.count);
        }
    }
}

pub(crate) fn render(pools: &[Snapshot]) -> Result<String, Invalid> {
    if pools.iter().map(|pool| &pool.name).collect::<HashSet<_>>().len() < pools.len() {
        return Err(Invalid(&c"pools must each have a name of their own"));
    }
    let mut text = Text::default();
    text.family("state", "gauge", "1 for the state that the pool is in.");
    for (pool, state) in pools.iter().flat_map(|pool| STATES.map(|state| (pool, state))) {
        text.sample(
            "state",
            pool,
            &format!(",state=\"{}\"", state.name()),
            u8::from(pool.stats.state == state),
        );
    }
    for (name, help, value) in GAUGES {
        text.family(name, "gauge", help);
        for pool in pools {
            match value(&pool.stats) {
                Some(UNBOUNDED) => text.sample(name, pool, "", "+Inf"),
                Some(value) => text.sample(name, pool, "", value),
                None => {}
            }
        }
    }
    for (name, help, value) in COUNTERS {
        text.family(name, "counter", help);
        pools.iter().for_each(|pool| text.sample(name, pool, "", value(&pool.stats)));
    }
    text.histograms("queue_wait_seconds", "How long tasks waited to start.", pools, |timings| {
        &timings.queue_wait
    });
    text.histograms("run_time_seconds", "How long tasks ran.", pools, |timings| &timings.run_time);
    Ok(text.0)
}
