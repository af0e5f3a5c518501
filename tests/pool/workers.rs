use std::time::Instant;

use oxpool::{Config, UNBOUNDED};

use crate::support::*;

#[test]
fn workers_beyond_core_retire_after_a_whole_keep_alive() {
    let pool = pool(Config::new(2, 6, 0).keep_alive(30 * MS));
    let gate = pool.occupy(6);
    let released = Instant::now();
    gate.open();
    pool.until(|stats| stats.workers < 6);
    assert!(released.elapsed() >= 30 * MS);
    pool.until(|stats| stats.workers <= 2);
    // Another round shows that the last two stayed for longer than a keep-alive.
    pool.set_keep_alive(NOW).unwrap();
    pool.occupy(2).open();
    assert_eq!((pool.idle().workers, pool.now().largest_workers), (2, 6));
}

#[test]
fn keep_alive_and_core_timeout_change_live_for_sleeping_workers() {
    let pool = pool(Config::new(1, 3, 0).keep_alive(HOUR));
    pool.occupy(3).open();
    assert_eq!(pool.idle().workers, 3);
    pool.set_keep_alive(MS).unwrap();
    pool.until(|stats| stats.workers == 1);
    pool.set_core_timeout(true).unwrap();
    pool.until(|stats| stats.workers == 0);
    assert!(pool.set_keep_alive(NOW).unwrap_err().to_string().contains("keep_alive"));
    assert_eq!(pool.submit(|| 1).unwrap().wait(), Ok(1));
}

#[test]
fn a_trickle_lets_the_other_workers_retire() {
    let pool = pool(Config::new(0, 8, 0).keep_alive(50 * MS));
    pool.occupy(8).open();
    pool.idle();
    until(|| {
        pool.submit(|| ()).unwrap().wait().unwrap();
        pool.now().workers == 1
    });
}

#[test]
fn the_last_worker_never_leaves_work_behind() {
    let pool = pool(Config::new(0, 1, UNBOUNDED).keep_alive(NOW));
    for round in 0..3000 {
        let futures = [(); 2].map(|()| pool.submit(|| ()).unwrap());
        futures.into_iter().for_each(|future| future.wait().unwrap());
        (0..round % 64 * 32).for_each(|_| std::hint::spin_loop());
    }
    assert_eq!(pool.idle().completed, 6000);
}

#[test]
fn raising_core_starts_a_worker_for_each_queued_task_and_raising_max_none() {
    let pool = pool(Config::fixed(1));
    let gate = pool.occupy(1);
    (0..3).for_each(|_| drop(pool.wait_at(&gate)));
    pool.resize(1, 10).unwrap();
    assert_eq!(pool.now().workers, 1);
    pool.resize(3, 10).unwrap();
    assert_eq!(pool.now().workers, 3);
    gate.await_arrivals(3);
    pool.resize(10, 10).unwrap();
    assert_eq!(pool.now().workers, 4);
    gate.await_arrivals(4);
    gate.open();
}

#[test]
fn lowering_max_removes_workers_as_soon_as_they_are_free() {
    let pool = pool(Config::fixed(4).keep_alive(HOUR));
    pool.prestart().unwrap();
    let gate = pool.occupy(3);
    pool.resize(1, 1).unwrap();
    pool.until(|stats| stats.workers == 3);
    let later = Gate::default();
    (0..3).for_each(|_| drop(pool.wait_at(&later)));
    gate.open();
    pool.until(|stats| stats.workers == 1 && stats.queued == 2);
    later.open();
}

#[test]
fn lowering_core_removes_none_before_their_keep_alive() {
    let pool = pool(Config::fixed(3).keep_alive(30 * MS));
    pool.prestart().unwrap();
    let lowered = Instant::now();
    pool.resize(1, 3).unwrap();
    pool.until(|stats| stats.workers < 3);
    assert!(lowered.elapsed() >= 30 * MS);
    pool.until(|stats| stats.workers == 1);
}

#[test]
fn a_bad_resize_changes_nothing() {
    let pool = pool(Config::fixed(2));
    assert!(pool.resize(5, 4).unwrap_err().to_string().contains("max_workers"));
    assert_eq!((pool.now().core_workers, pool.now().max_workers), (2, 2));
}

#[test]
fn prestart_starts_the_missing_core_workers_and_none_after_shutdown() {
    let pool = pool(Config::new(3, 5, 10));
    let gate = pool.occupy(1);
    assert_eq!((pool.prestart(), pool.prestart()), (Ok(2), Ok(0)));
    pool.shutdown().unwrap();
    pool.until(|stats| stats.workers == 1);
    assert_eq!(pool.prestart(), Ok(0));
    gate.open();
}

#[test]
fn a_worker_stays_busy_through_callbacks_and_abandoned_results() {
    for abandon in [false, true] {
        let (pool, start, linger) = (pool(Config::new(1, 1, 0)), Gate::default(), Gate::default());
        let (started, lingering) = (start.clone(), linger.clone());
        let result = abandon.then(|| on_drop(move || lingering.pass()));
        let future = pool.submit(move || (started.pass(), result)).unwrap();
        let lingering = linger.clone();
        let kept =
            (!abandon).then_some(future).inspect(|kept| kept.on_settled(move || lingering.pass()));
        start.open();
        linger.await_arrivals(1);
        assert!(kept.is_none_or(|future| future.is_settled()));
        assert_eq!(pool.now().completed, 1);
        assert!(pool.execute(|| ()).is_err() && pool.wait_idle(NOW).is_err());
        linger.open();
    }
}

#[test]
fn the_largest_size_counts_a_worker_whose_thread_starts_after_another_has_left() {
    let late = Gate::default();
    let pool = pool(late.delaying_thread(2, Config::fixed(2)));
    assert_eq!(pool.prestart(), Ok(2));
    pool.resize(1, 1).unwrap();
    pool.until(|stats| stats.workers == 1);
    late.open();
    assert_eq!(pool.terminate().largest_workers, 2);
}

#[test]
fn prestart_starts_no_more_than_core_workers_that_leave_as_fast_as_they_come() {
    let config = Config::fixed(3).keep_alive(MS / 1000).core_timeout(true);
    let pool = pool(config.thread_factory(|thread| {
        std::thread::spawn(|| thread.run()).join().unwrap();
        Ok(Box::new(()))
    }));
    assert_eq!(pool.prestart(), Ok(3));
}
