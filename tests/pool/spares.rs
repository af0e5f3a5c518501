//! The workers that stand in for blocked ones.

use oxpool::{BlockingRegion, Config, Error, UNBOUNDED};

use crate::support::*;

/// A pool of one core worker that waits in a blocking region, and of its spare.
fn with_a_spare(max_workers: usize, then: impl FnOnce() + Send + 'static) -> (Pool, Gate) {
    let (pool, gate) =
        (pool(Config::new(1, max_workers, UNBOUNDED).keep_alive(HOUR)), Gate::default());
    let held = gate.clone();
    pool.execute(move || (oxpool::blocking(|| held.pass()), then()).1).unwrap();
    gate.await_arrivals(1);
    pool.submit(|| ()).unwrap().wait().unwrap();
    (pool, gate)
}

fn runs_one_at_a_time(pool: &Pool) -> bool {
    let gate = pool.occupy(1);
    let second = pool.submit(|| ()).unwrap().wait_settled(20 * MS);
    gate.open();
    second == Err(Error::TimedOut)
}

#[test]
fn a_spare_stops_when_the_region_ends_and_not_only_with_its_task() {
    let afterwards = Gate::default();
    let held = afterwards.clone();
    let (pool, region) = with_a_spare(2, move || held.pass());
    region.open();
    afterwards.await_arrivals(1);
    assert_eq!(pool.submit(|| ()).unwrap().wait_settled(20 * MS), Err(Error::TimedOut));
    afterwards.open();
}

#[test]
fn a_region_that_is_never_ended_ends_with_its_task() {
    let pool = pool(Config::new(1, 2, UNBOUNDED));
    pool.submit(|| std::mem::forget(BlockingRegion::begin())).unwrap().wait().unwrap();
    assert!(runs_one_at_a_time(&pool));
}

#[test]
fn a_spare_that_stands_by_counts_against_max() {
    let (pool, region) = with_a_spare(3, || ());
    region.open();
    pool.idle();
    assert!(runs_one_at_a_time(&pool));
    pool.resize(1, 2).unwrap();
    assert_eq!(pool.idle().workers, 2);
    pool.resize(1, 1).unwrap();
    pool.until(|stats| stats.workers == 1);
}

#[test]
fn raising_core_makes_a_spare_a_worker_like_any_other() {
    let (pool, region) = with_a_spare(2, || ());
    pool.resize(2, 2).unwrap();
    region.open();
    pool.idle();
    pool.resize(1, 2).unwrap();
    pool.occupy(2).open();
}

#[test]
fn a_hand_off_pool_uses_its_free_worker_rather_than_a_spare() {
    let (pool, gate) = (pool(Config::new(2, 4, 0)), Gate::default());
    let held = gate.clone();
    pool.prestart().unwrap();
    pool.execute(move || oxpool::blocking(|| held.pass())).unwrap();
    gate.await_arrivals(1);
    pool.submit(|| ()).unwrap().wait().unwrap();
    assert_eq!(pool.now().largest_workers, 2);
    gate.open();
}

#[test]
fn a_spare_that_stops_takes_no_other_worker_with_it() {
    let (pool, region) = (pool(Config::new(1, 3, 1).keep_alive(HOUR)), Gate::default());
    let held = region.clone();
    let blocked = pool.submit(move || oxpool::blocking(|| held.pass())).unwrap();
    region.await_arrivals(1);
    let busy = pool.occupy(1);
    // One fills the queue, and the next starts a worker that is no spare.
    (0..2).for_each(|_| pool.execute(|| ()).unwrap());
    region.open();
    blocked.wait().unwrap();
    busy.open();
    pool.idle();
    pool.occupy(2).open();
}

#[test]
fn a_caller_that_blocks_is_no_worker_to_stand_in_for() {
    let pool = pool(Config::new(1, 1, 1).rejection(oxpool::Policy::CallerRuns));
    let gate = pool.occupy(1);
    pool.execute(|| ()).unwrap();
    let handle = pool.handle();
    let in_region = move || handle.resize(1, 2).and_then(|()| handle.stats());
    let stats = pool.submit(|| oxpool::blocking(in_region)).unwrap().wait().flatten().unwrap();
    assert_eq!((stats.ran_on_caller, stats.workers), (1, 1));
    gate.open();
}

#[test]
fn what_a_task_leaves_behind_is_dealt_with_before_the_next_in_a_row_of_futures() {
    let (pool, log) = (pool(Config::fixed(1)), Log::default());
    let (gate, handle, fork) = (pool.occupy(1), pool.handle(), log.adder("fork"));
    let forker = pool.submit(move || drop(handle.fork(fork))).unwrap();
    let next = pool.submit(log.adder("next")).unwrap();
    gate.open();
    until(|| log.get().len() == 2);
    assert_eq!(log.get(), ["fork", "next"]);
    drop((forker, next));
}
