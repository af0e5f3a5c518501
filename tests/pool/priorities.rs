//! Priorities and expiry.

use oxpool::{Config, Error, FOREVER, Growth, Policy, PoolHandle, TaskOptions};

use crate::support::*;

fn at(pool: &Pool, priority: i32) -> PoolHandle {
    pool.with_options(TaskOptions::new().priority(priority))
}

fn within(pool: &PoolHandle, time: std::time::Duration) -> PoolHandle {
    pool.with_options(TaskOptions::new().expires_after(time))
}

#[test]
fn higher_goes_first_and_each_level_is_fifo() {
    let (pool, log) = (pool(Config::fixed(1)), Log::default());
    let gate = pool.occupy(1);
    let mut expected = Vec::new();
    for n in 0..2000 {
        let priority = [0, 5, i32::MIN, 0, -1, i32::MAX, 5][n % 7];
        let future = at(&pool, priority).submit(log.adder(n)).unwrap();
        if n % 3 == 0 {
            assert!(future.cancel())
        } else {
            expected.push((std::cmp::Reverse(priority), n))
        }
    }
    assert_eq!(pool.now().queued, expected.len());
    gate.open();
    pool.idle();
    expected.sort();
    assert_eq!(log.get(), expected.iter().map(|(_, n)| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn an_urgent_task_overtakes_those_that_the_workers_have_begun_on() {
    let (pool, log, middle) = (pool(Config::fixed(1)), Log::default(), Gate::default());
    let first = pool.occupy(1);
    pool.wait_at(&middle).unwrap();
    pool.execute(log.adder("plain")).unwrap();
    first.open();
    middle.await_arrivals(1);
    at(&pool, 1).execute(log.adder("urgent")).unwrap();
    middle.open();
    // Asking the pool anything before the end would tell the worker too.
    until(|| log.get().len() == 2);
    assert_eq!(log.get(), ["urgent", "plain"]);
}

#[test]
fn every_level_counts_toward_the_capacity_and_wakes_a_worker() {
    let pool = pool(Config::new(1, 1, 3));
    for priority in [-1, 1, 0] {
        assert_eq!(at(&pool, priority).submit(|| 1).unwrap().wait(), Ok(1));
    }
    let gate = pool.occupy(1);
    let accepted = [-1, 0, 1, 0, 9].map(|priority| at(&pool, priority).execute(|| ()).is_ok());
    assert_eq!((accepted, pool.shutdown_now()), ([true, true, true, false, false], Ok(3)));
    gate.open();
}

#[test]
fn discard_oldest_evicts_from_the_lowest_level_and_never_for_a_lower_priority() {
    let (pool, log) = (pool(Config::new(1, 1, 4).rejection(Policy::DiscardOldest)), Log::default());
    let gate = pool.occupy(1);
    let tasks = [
        (2, "a"),
        (0, "b"),
        (-1, "c"),
        (-1, "d"),
        (-2, "e"),
        (-1, "f"),
        (3, "g"),
        (0, "h"),
        (2, "i"),
        (2, "j"),
        (1, "k"),
        (2, "l"),
    ];
    tasks
        .into_iter()
        .for_each(|(priority, name)| at(&pool, priority).execute_job(log.probe(name)).unwrap());
    let discarded: String = log.get().iter().map(|event| &event[4..5]).collect();
    assert_eq!(discarded, "ecdfbhka");
    gate.open();
}

#[test]
fn eviction_spares_ranked_tasks_that_a_free_worker_is_about_to_take() {
    let pool = pool(Config::new(1, 1, 1).growth(Growth::Eager).rejection(Policy::DiscardOldest));
    pool.prestart().unwrap();
    for round in 0..300 {
        let (gate, view) = (Gate::default(), at(&pool, round % 2 * 2 - 1));
        let futures =
            [(); 3].map(|()| gate.clone()).map(|gate| view.submit(move || gate.pass()).unwrap());
        gate.open();
        assert_eq!(futures.map(|future| future.wait()), [Ok(()), Err(Error::Discarded), Ok(())]);
    }
}

#[test]
fn a_timer_with_a_priority_joins_its_level_and_takes_no_slot() {
    let (pool, log) = (pool(Config::new(1, 1, 2)), Log::default());
    let gate = pool.occupy(1);
    for (priority, name) in [(-1, "low timer"), (1, "high timer"), (0, "timer")] {
        at(&pool, priority).schedule(NOW, log.adder(name)).unwrap();
    }
    at(&pool, 2).execute(log.adder("high")).unwrap();
    pool.execute(log.adder("plain")).unwrap();
    assert_eq!((pool.now().queued, pool.now().timers), (2, 3));
    gate.open();
    pool.idle();
    assert_eq!(log.get(), ["timer", "high", "high timer", "plain", "low timer"]);
}

#[test]
fn a_task_that_has_not_started_in_time_expires_and_never_runs() {
    let (pool, log) = (pool(Config::fixed(1)), Log::default());
    let gate = pool.occupy(1);
    within(&pool, MS).execute_job(log.probe("late")).unwrap();
    let futures = [MS, HOUR, FOREVER].map(|time| within(&pool, time).submit(|| ()).unwrap());
    let timer = within(&pool, MS).schedule(NOW, || ()).unwrap();
    oxpool::sleep(2 * MS).unwrap();
    gate.open();
    assert_eq!(futures.map(|future| future.wait()), [Err(Error::Expired), Ok(()), Ok(())]);
    assert_eq!((timer.wait(), pool.idle().expired), (Err(Error::Expired), 3));
    assert_eq!(log.get(), ["end late Err(Expired)"]);
}

#[test]
fn expired_tasks_make_room_before_a_new_one_is_rejected() {
    for priority in [-1, 0, 1] {
        let pool = pool(Config::new(1, 1, 3));
        let (gate, view) = (pool.occupy(1), at(&pool, priority));
        let futures = [MS, MS, HOUR].map(|time| within(&view, time).submit(|| ()).unwrap());
        oxpool::sleep(2 * MS).unwrap();
        assert_eq!([(); 3].map(|()| pool.execute(|| ()).is_ok()), [true, true, false]);
        assert_eq!(futures.each_ref().map(|future| future.is_settled()), [true, true, false]);
        gate.open();
    }
}

#[test]
fn a_periodic_timer_only_skips_the_runs_that_expire() {
    let (pool, runs) = (pool(Config::fixed(1)), Counter::default());
    let gate = pool.occupy(1);
    let series = within(&pool, MS).schedule_with_fixed_delay(NOW, HOUR, runs.adder()).unwrap();
    oxpool::sleep(2 * MS).unwrap();
    gate.open();
    assert_eq!((pool.idle().timers, runs.get()), (1, 0));
    assert!(series.time_left().unwrap() > HOUR / 2);
}

#[test]
fn a_series_that_is_far_behind_skips_all_its_expired_runs_at_once() {
    let pool = pool(Config::fixed(1));
    let gate = pool.occupy(1);
    let series =
        within(&pool, 20 * MS).schedule_at_fixed_rate(NOW, MS / 1_000_000, oxpool::cancel_current);
    oxpool::sleep(21 * MS).unwrap();
    gate.open();
    assert_eq!(series.unwrap().wait(), Err(Error::Cancelled));
}
