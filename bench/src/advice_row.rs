//! How good a pool's sizing advice is, for tasks that sleep 9 ms and compute for 1 ms.

use std::time::{Duration, Instant};

use oxpool::{Config, FOREVER, Stats, ThreadPool};

use crate::protocol::{Metrics, Request};
use crate::work::{churn, time_ns};

/// Returns tasks a second.
fn run(config: Config, tasks: usize, steps: usize) -> (f64, Stats) {
    let pool = ThreadPool::new(config).expect("the configuration is valid");
    pool.prestart().expect("the workers start");
    let start = Instant::now();
    for _ in 0..tasks {
        let task = move || {
            std::thread::sleep(Duration::from_millis(9));
            std::hint::black_box(churn(std::hint::black_box(1), steps));
        };
        assert!(pool.execute(task).is_ok(), "a task was refused");
    }
    pool.wait_idle(FOREVER).expect("the pool becomes idle");
    let (elapsed, stats) = (start.elapsed(), pool.stats().expect("the pool is ours"));
    assert_eq!(stats.completed, tasks as u64, "tasks were lost");
    (tasks as f64 / elapsed.as_secs_f64(), stats)
}

pub fn advice(request: &Request) -> Metrics {
    let (count, cpus, trial) = (request.number("count"), oxpool::cpu_count(), 5_000_000);
    let trial_ns = time_ns(|| _ = std::hint::black_box(churn(std::hint::black_box(1), trial)));
    let steps = (trial as f64 * 1e6 / trial_ns) as usize;
    let (_, stats) = run(Config::fixed(cpus).timing(true), 30 * cpus, steps);
    let advised =
        stats.timing.and_then(|timing| timing.recommended_workers).expect("there is advice");
    let throughput = |workers| run(Config::fixed(workers), count * cpus, steps).0;
    let best = [5, 8, 10, 12, 16, 24, 48]
        .map(|each| throughput(each * cpus))
        .into_iter()
        .fold(0.0, f64::max);
    vec![("percent_of_best", 100.0 * throughput(advised) / best), ("workers", advised as f64)]
}
