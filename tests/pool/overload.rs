//! `caller_runs` under an overload that lasts, when callers no longer take the pool's lock.

use std::thread;

use oxpool::{Config, Error, FOREVER, Policy, State, TaskOptions};

use crate::support::*;

const RUNS: u64 = 5000;

/// One busy worker, one queued task that waits at the second gate, and many runs on this thread.
fn overloaded(config: impl FnOnce(Config) -> Config) -> (Pool, Gate, Gate) {
    let pool = pool(config(Config::new(1, 1, 1).rejection(Policy::CallerRuns)));
    let (running, queued) = (pool.occupy(1), Gate::default());
    pool.wait_at(&queued).unwrap();
    overload(&pool);
    (pool, running, queued)
}

fn overload(pool: &Pool) {
    let caller = thread::current().id();
    (0..RUNS)
        .for_each(|_| pool.execute(move || assert_eq!(thread::current().id(), caller)).unwrap());
}

#[test]
fn every_run_is_counted_once_from_any_number_of_callers() {
    let errors = Log::default();
    let (pool, running, queued) = overloaded(|config| errors.errors_of(config));
    thread::scope(|scope| {
        (0..3).for_each(|_| _ = scope.spawn(|| overload(&pool)));
        pool.until(|stats| {
            assert!(stats.active <= 4 && stats.accepted == stats.ran_on_caller + 2, "{stats:?}");
            stats.completed == 4 * RUNS
        });
    });
    overload(&pool);
    pool.execute(|| boom("on the caller")).unwrap();
    let own = pool.handle();
    pool.execute(move || assert_eq!(own.stats().unwrap().active, 2)).unwrap();
    [running, queued].iter().for_each(Gate::open);
    let stats = pool.idle();
    assert_eq!(
        (stats.ran_on_caller, stats.completed, stats.failed),
        (5 * RUNS + 2, 5 * RUNS + 3, 1)
    );
    assert_eq!(errors.get(), ["on the caller"]);
}

#[test]
fn the_first_free_slot_is_used() {
    let (pool, running, queued) = overloaded(|config| config);
    running.open();
    queued.await_arrivals(1);
    let caller = thread::current().id();
    pool.execute(move || assert_ne!(thread::current().id(), caller)).unwrap();
    queued.open();
    let stats = pool.idle();
    assert_eq!((stats.ran_on_caller, stats.failed), (RUNS, 0));
}

#[test]
fn options_hooks_expiry_and_a_new_policy_still_apply() {
    let hooked = Counter::default();
    let add = hooked.adder();
    let (pool, running, queued) = overloaded(|config| config.after_task(move |_, _| add()));
    assert_eq!(hooked.get() as u64, RUNS);
    [running, queued].iter().for_each(Gate::open);
    drop(pool);

    let (pool, running, _) = overloaded(|config| config);
    let refusal = |options| pool.with_options(options).execute(|| ()).unwrap_err().error;
    assert_eq!(refusal(TaskOptions::new().rejection(Policy::Abort)), Error::Rejected);
    assert_eq!(refusal(TaskOptions::new().never_wait()), Error::TimedOut);
    pool.set_rejection(Policy::Abort).unwrap();
    pool.with_options(TaskOptions::new().rejection(Policy::CallerRuns)).execute(|| ()).unwrap();
    assert_eq!(refusal(TaskOptions::new()), Error::Rejected);

    pool.set_rejection(Policy::CallerRuns).and(pool.cancel_queued()).unwrap();
    let expiring =
        pool.with_options(TaskOptions::new().expires_after(20 * MS)).submit(|| ()).unwrap();
    until(|| (pool.execute(|| ()).unwrap(), expiring.is_settled()).1);
    running.open();
}

#[test]
fn idleness_and_termination_wait_for_the_caller() {
    for shuts_down in [false, true] {
        let (pool, running, queued) = overloaded(|config| config);
        let on_caller = Gate::default();
        thread::scope(|scope| {
            let held = on_caller.clone();
            scope.spawn(|| (overload(&pool), pool.execute(move || held.pass()).unwrap()));
            on_caller.await_arrivals(1);
            [running, queued].iter().for_each(Gate::open);
            if shuts_down {
                pool.shutdown().unwrap();
                assert_eq!(pool.execute(|| ()).unwrap_err().error, Error::ShutDown);
            }
            assert_eq!(pool.wait_idle(20 * MS), Err(Error::TimedOut));
            assert!(pool.now().state <= State::Shutdown);
            scope.spawn(|| pool.wait_idle(FOREVER).unwrap());
            on_caller.open();
        });
        assert_eq!(pool.terminate().completed, 2 * RUNS + 3);
    }
}
