use std::assert_matches;

use oxpool::{Config, Error, Growth, Policy, State, ThreadPool, UNBOUNDED};

use crate::support::*;

#[test]
fn a_bad_value_is_an_error_that_names_the_field() {
    let cases = [
        (Config::new(3, 2, 0), "max_workers must not be below core_workers"),
        (Config::new(0, 0, 0), "max_workers"),
        (Config::fixed(0), "max_workers"),
        (Config::fork_join(0), "max_workers"),
        (Config::fixed(1).keep_alive(NOW).core_timeout(true), "keep_alive"),
        (Config::fixed(1).thread_name("a\0b"), "thread_name"),
        (Config::fixed(1).stack_size(10), "stack_size"),
        (Config::fixed(1).cpu_affinity([]), "cpu_affinity"),
        (Config::fixed(1).cpu_affinity([1 << 20]), "cpu_affinity"),
    ];
    for (config, field) in cases {
        let error = ThreadPool::new(config).unwrap_err();
        assert_matches!(error, Error::InvalidArgument(_));
        assert!(error.to_string().contains(field), "{error}");
    }
}

#[test]
fn presets_have_their_sizes_and_no_threads() {
    let presets = [
        (Config::fixed(3), (3, 3, UNBOUNDED)),
        (Config::cached(), (0, UNBOUNDED, 0)),
        (Config::single(), (1, 1, UNBOUNDED)),
        (Config::scheduled(2), (2, 2, UNBOUNDED)),
        (Config::single_scheduled(), (1, 1, UNBOUNDED)),
        (Config::fork_join(4), (4, 260, UNBOUNDED)),
    ];
    for (config, sizes) in presets {
        let stats = pool(config).now();
        assert_eq!((stats.core_workers, stats.max_workers, stats.queue_capacity), sizes);
        assert_eq!((stats.workers, stats.state), (0, State::Running));
    }
}

#[test]
fn a_single_pool_cannot_be_made_parallel() {
    let single = pool(Config::single());
    let changes = [
        single.resize(1, 2),
        single.set_queue_capacity(5),
        single.set_rejection(Policy::CallerRuns),
    ];
    for change in changes {
        assert!(change.unwrap_err().to_string().contains("single pool"));
    }
    pool(Config::fixed(1)).resize(1, 2).unwrap();
}

#[test]
fn below_core_a_task_gets_a_new_worker_even_if_others_are_idle() {
    let pool = pool(Config::fixed(3));
    for expected in [1, 2, 3, 3] {
        pool.submit(|| ()).unwrap().wait().unwrap();
        assert_eq!(pool.now().workers, expected);
    }
}

#[test]
fn the_queue_fills_before_the_pool_grows_and_the_new_worker_takes_the_new_task() {
    let (pool, log) = (pool(Config::new(1, 2, 2)), Log::default());
    let gate = pool.occupy(1);
    pool.execute(log.adder("queued 1")).unwrap();
    pool.execute(log.adder("queued 2")).unwrap();
    assert_eq!((pool.now().workers, pool.now().queued), (1, 2));
    pool.execute(log.adder("overflow")).unwrap();
    until(|| log.get().len() == 3);
    assert_eq!(log.get(), ["overflow", "queued 1", "queued 2"]);
    gate.open();
}

#[test]
fn with_no_core_one_worker_serves_the_queue() {
    let pool = pool(Config::new(0, 8, 100));
    let gate = pool.occupy(1);
    (0..50).for_each(|_| pool.execute(|| ()).unwrap());
    gate.open();
    assert_eq!((pool.idle().completed, pool.now().largest_workers), (51, 1));
}

#[test]
fn eager_growth_uses_an_idle_worker_then_grows_then_queues() {
    let pool = pool(Config::new(2, 3, 1).growth(Growth::Eager));
    (0..5).for_each(|_| pool.submit(|| ()).unwrap().wait().unwrap());
    assert_eq!(pool.now().workers, 1);
    let gate = pool.occupy(3);
    assert_eq!((pool.now().workers, pool.now().queued), (3, 0));
    pool.execute(|| ()).unwrap();
    assert_eq!(pool.execute(|| ()).unwrap_err().error, Error::Rejected);
    gate.open();
}

#[test]
fn each_free_worker_is_room_for_exactly_one_task() {
    for (config, room) in
        [(Config::new(4, 4, 0), 4), (Config::new(4, 4, 2).growth(Growth::Eager), 6)]
    {
        let pool = pool(config);
        assert_eq!(pool.prestart(), Ok(4));
        for _ in 0..200 {
            let gate = Gate::default();
            let accepted = (0..10).filter(|_| pool.wait_at(&gate).is_ok()).count();
            assert_eq!((accepted, pool.now().queued, pool.now().active), (room, room - 4, 4));
            gate.open();
            pool.idle();
        }
    }
}

#[test]
fn submit_and_wait_neither_grows_nor_is_rejected() {
    for config in
        [Config::new(1, 1, 0), Config::cached(), Config::new(0, 8, 8).growth(Growth::Eager)]
    {
        let pool = pool(config);
        for round in 1..=5000 {
            pool.submit(|| oxpool::blocking(|| ())).unwrap().wait().unwrap();
            let stats = pool.now();
            assert_eq!((stats.completed, stats.active, stats.largest_workers), (round, 0, 1));
            assert_eq!(pool.wait_idle(NOW), Ok(()));
        }
    }
}

#[test]
fn tasks_leave_the_queue_in_order_whatever_their_size_or_what_is_cancelled() {
    let (pool, log) = (pool(Config::single()), Log::default());
    let gate = pool.occupy(1);
    let mut futures = Vec::new();
    for n in 0..3000 {
        let (add, large) = (log.adder(n), [n; 40]);
        match n % 7 {
            0 => pool.execute(move || _ = (large, add())).unwrap(),
            _ => futures.push(pool.submit(add).unwrap()),
        }
    }
    assert!(futures.iter().all(|future| future.cancel()));
    gate.open();
    pool.idle();
    assert_eq!(log.get(), (0..3000).step_by(7).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_refused_submission_gives_the_closure_back() {
    let (pool, log) = (pool(Config::new(1, 1, 0)), Log::default());
    let gate = pool.occupy(1);
    let (add, large) = (log.adder("large"), [7u64; 50]);
    (pool.execute(log.adder("small")).unwrap_err().task)();
    (pool.execute(move || _ = (large, add())).unwrap_err().task)();
    (pool.submit(log.adder("future")).unwrap_err().task)();
    assert_eq!(log.get(), ["small", "large", "future"]);
    assert_eq!((pool.now().rejected, pool.now().accepted), (3, 1));
    gate.open();
}

#[test]
fn a_published_future_settles_with_the_refusal() {
    let (pool, log) = (pool(Config::single()), Log::default());
    pool.shutdown().unwrap();
    let mut published = None;
    let refused = pool.submit_job(log.probe("a"), |future| published = Some(future)).unwrap_err();
    assert_eq!(published.unwrap().wait(), Err(Error::ShutDown));
    assert_eq!((refused.task.name.as_str(), log.get().len()), ("a", 0));
}

#[test]
fn the_capacity_changes_live_and_a_lower_one_drops_nothing() {
    let pool = pool(Config::new(1, 1, 1));
    let gate = pool.occupy(1);
    let room = || (0..10).filter(|_| pool.execute(|| ()).is_ok()).count();
    assert_eq!(room(), 1);
    pool.set_queue_capacity(4).unwrap();
    assert_eq!(room(), 3);
    pool.set_queue_capacity(2).unwrap();
    assert_eq!((room(), pool.now().queued), (0, 4));
    gate.open();
    assert_eq!(pool.idle().completed, 5);
}

#[test]
fn a_refusal_reads_as_its_error() {
    let pool = pool(Config::fixed(1));
    pool.shutdown().unwrap();
    assert_eq!(pool.execute(|| ()).unwrap_err().to_string(), "the pool is shut down");
}
