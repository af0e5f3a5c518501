//! The rows that no Rust peer has: task options, batches and very large pools.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use oxpool::{CompletionQueue, Config, FOREVER, PoolHandle, TaskFuture, TaskOptions, ThreadPool};

use crate::protocol::{Metrics, Request, Rows};
use crate::work::{Tally, scramble, time_ns};

const MINUTE: Duration = Duration::from_secs(60);

pub fn rows() -> Rows {
    vec![
        ("with_feature", |request| vec![("ns", flood_with(request, request.text("feature")))]),
        ("feature_cost", feature_cost),
        ("batch", batch),
        ("crowd", crowd),
        ("advice", crate::advice_row::advice),
    ]
}

pub fn start(config: Config) -> ThreadPool {
    let pool = ThreadPool::new(config).expect("the configuration is valid");
    pool.prestart().expect("the workers start");
    pool
}

fn flood_with(request: &Request, feature: &str) -> f64 {
    let config = Config::fixed(request.number("workers")).timing(feature == "timing");
    let pool = start(match feature {
        "alarm" => config.on_stuck(MINUTE, |_| panic!("a task is stuck")),
        _ => config,
    });
    let open_lane = |lane: usize| match feature {
        "priority" => pool.with_options(TaskOptions::new().priority(lane as i32)),
        "keys" => pool.with_options(TaskOptions::new().key(lane as u64)),
        "expiry" => pool.with_options(TaskOptions::new().expires_after(MINUTE)),
        "group" => PoolHandle::clone(&pool.group()),
        _ => pool.handle(),
    };
    pour(&(0..request.number("lanes")).map(open_lane).collect::<Vec<_>>(), request.number("count"))
}

fn pour(lanes: &[PoolHandle], count: usize) -> f64 {
    let tally = Tally::leak();
    let elapsed = time_ns(|| {
        for index in 0..count {
            let lane = &lanes[scramble(index as u64) as usize % lanes.len()];
            lane.execute(|| tally.count()).expect("the task is accepted");
        }
        tally.wait_for(count);
    });
    elapsed / count as f64
}

/// What the feature adds to each task, beside the same flood without it.
fn feature_cost(request: &Request) -> Metrics {
    vec![("ns", flood_with(request, request.text("feature")) - flood_with(request, "none"))]
}

fn batch(request: &Request) -> Metrics {
    let (pool, count) = (start(Config::fixed(request.number("workers"))), request.number("count"));
    let mut sum = Ok(0);
    let elapsed = time_ns(|| sum = sum_batch(&pool, request.text("form"), count));
    assert_eq!(sum, Ok(count), "a result is missing");
    vec![("ns", elapsed / count as f64)]
}

fn sum_batch(pool: &PoolHandle, form: &str, count: usize) -> Result<usize, oxpool::Error> {
    let (call, own) = (|| 1_usize, pool.clone());
    match form {
        "run_all" => pool.run_all(vec![call; count], FOREVER)?.into_iter().sum(),
        "fork" => pool.submit(move || (0..count).map(|_| own.fork(call)?.wait()).sum())?.wait()?,
        _ => {
            let queue = CompletionQueue::new();
            for _ in 0..count {
                queue.push(pool.submit(call)?)?;
            }
            (0..count).map(|_| TaskFuture::wait(queue.pop(FOREVER)?)).sum()
        }
    }
}

/// A pool's whole life for each of its workers, all of which meet twice; and a flood through it.
fn crowd(request: &Request) -> Metrics {
    let (workers, mut pool) = (request.number("workers"), None);
    let mut life = time_ns(|| {
        let (pool, barrier) =
            (pool.insert(start(Config::fixed(workers))), Arc::new(Barrier::new(workers)));
        for barrier in vec![barrier; 2 * workers] {
            pool.execute(move || _ = barrier.wait()).expect("the task is accepted");
        }
        pool.wait_idle(FOREVER).expect("this is not a worker");
    });
    let flood =
        pour(&Vec::from_iter(pool.as_ref().map(ThreadPool::handle)), request.number("count"));
    life += time_ns(|| drop(pool));
    vec![("ns", flood), ("life_ns", life / workers as f64)]
}
