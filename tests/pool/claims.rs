//! In a hand-off, a free worker is spoken for as soon as work is accepted for it.

use oxpool::{Config, Error, Growth, Policy, TaskOptions};

use crate::support::*;

/// Its workers are free, but take nothing until the gate opens.
fn slow_to_start(config: Config) -> (Pool, Gate) {
    let gate = Gate::default();
    let held = gate.clone();
    let pool = pool(config.on_worker_start(move || held.pass()));
    pool.prestart().unwrap();
    (pool, gate)
}

#[test]
fn a_due_timer_claims_a_worker() {
    let (pool, gate) = slow_to_start(Config::new(1, 1, 0));
    pool.schedule(NOW, || ()).unwrap();
    assert_eq!(pool.execute(|| ()).unwrap_err().error, Error::Rejected);
    gate.open();
}

#[test]
fn eviction_spares_the_claimed_tasks_of_every_level() {
    let config = Config::new(3, 3, 2).growth(Growth::Eager).rejection(Policy::DiscardOldest);
    for (priorities, victim) in
        [([2, 0, -1, -1, -1, -1], 3), ([2, 1, 1, 1, 1, 1], 3), ([2, 1, 0, 0, 0, 0], 3)]
    {
        let (pool, gate) = slow_to_start(config.clone());
        let submit = |priority| {
            pool.with_options(TaskOptions::new().priority(priority)).submit(|| ()).unwrap()
        };
        let futures = priorities.map(submit);
        gate.open();
        assert_eq!(
            futures.map(|future| future.wait()).iter().position(Result::is_err),
            Some(victim)
        );
    }
}

#[test]
fn a_claimed_worker_takes_its_task_before_any_fork() {
    let (start, forked, log, asked) =
        (Gate::default(), Gate::default(), Log::default(), Counter::default());
    let held = start.clone();
    let pool = pool(Config::new(2, 2, 0).on_worker_start(move || {
        if asked.add() == 2 {
            held.pass()
        }
    }));
    let (own, held, add) = (pool.handle(), forked.clone(), log.adder("fork"));
    pool.execute(move || (drop(own.fork(add)), held.pass()).1).unwrap();
    [&forked, &start].iter().for_each(|gate| gate.await_arrivals(1));
    pool.execute(log.adder("task")).unwrap();
    start.open();
    until(|| log.get().len() == 2);
    assert_eq!(log.get(), ["task", "fork"]);
    forked.open();
}

#[test]
fn a_key_that_passes_outside_the_workers_starts_one_only_if_none_is_free() {
    for (core_workers, expected) in [(1, 2), (2, 2)] {
        let (pool, gate) = slow_to_start(Config::new(core_workers, 3, 5).growth(Growth::Eager));
        let keyed = pool.with_options(TaskOptions::new().key(1));
        let [holder, _next] = [(); 2].map(|()| keyed.submit(|| ()).unwrap());
        // Eager growth would start a worker for this at once.
        pool.resize(core_workers, core_workers).unwrap();
        pool.execute(|| ()).unwrap();
        pool.resize(core_workers, 3).unwrap();
        assert!(holder.cancel());
        assert_eq!(pool.now().workers, expected);
        gate.open();
    }
}

#[test]
fn a_free_worker_is_no_room_for_a_task_whose_key_is_held() {
    let pool = pool(Config::new(2, 2, 2));
    let (keyed, gate) = (pool.with_options(TaskOptions::new().key(1)), Gate::default());
    let held = gate.clone();
    keyed.execute(move || held.pass()).unwrap();
    keyed.execute(|| ()).unwrap();
    pool.set_queue_capacity(0).and(pool.prestart()).unwrap();
    assert_eq!(keyed.execute(|| ()).unwrap_err().error, Error::Rejected);
    gate.open();
}
