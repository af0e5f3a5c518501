//! The promises that only show under races.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use oxpool::{Config, Error, FOREVER, Growth, Policy, PoolHandle, UNBOUNDED};

use crate::support::*;

#[test]
fn tasks_that_meet_at_a_barrier_finish_across_the_spin_sleep_and_retire_windows() {
    let workers = 2 * oxpool::cpu_count() + 3;
    let retire = Duration::from_micros(200);
    let configs = [
        Config::fixed(workers),
        Config::fixed(workers).keep_alive(retire).core_timeout(true),
        Config::new(0, workers, 0).keep_alive(retire),
        Config::new(0, workers, UNBOUNDED).growth(Growth::Eager).keep_alive(retire),
        Config::cached().keep_alive(NOW),
    ];
    for config in configs {
        let pool = pool(config);
        for round in 0..300 {
            let barrier = Arc::new(Barrier::new(workers));
            let meet = |barrier: Arc<Barrier>| pool.submit(move || _ = barrier.wait()).unwrap();
            let futures: Vec<_> = (0..workers).map(|_| meet(barrier.clone())).collect();
            futures.into_iter().for_each(|future| future.wait().unwrap());
            // The gap is the input here: it sweeps the moment at which the next round arrives.
            let (start, gap) = (Instant::now(), Duration::from_nanos(round * round * 6));
            while start.elapsed() < gap {}
        }
    }
}

#[test]
fn every_task_ends_exactly_once_when_submit_cancel_and_shutdown_race() {
    let policies = [
        Policy::Abort,
        Policy::CallerRuns,
        Policy::Discard,
        Policy::DiscardOldest,
        Policy::Block { timeout: FOREVER },
    ];
    for round in 0..150 {
        let growth = if round % 2 == 0 { Growth::Eager } else { Growth::QueueFirst };
        let config = Config::new(round % 3, 3, round % 4 * 2).keep_alive(NOW);
        let pool = pool(config.growth(growth).rejection(policies[round % 5]));
        let [made, dropped, accepted, ran] = [(); 4].map(|()| Counter::default());
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let mut futures = Vec::new();
                    for n in 0..200 {
                        let (captured, run) = (on_drop(dropped.adder()), ran.adder());
                        made.add();
                        if let Ok(future) = pool.submit(move || drop((captured, run()))) {
                            accepted.add();
                            let cancelled = n % 3 == 0 && future.cancel();
                            futures.push((future, cancelled));
                        }
                    }
                    for (future, cancelled) in futures {
                        assert!(future.wait() == Err(Error::Cancelled) || !cancelled);
                    }
                });
            }
            until(|| made.get() >= round * 4);
            if round % 7 < 3 { drop(pool.shutdown_now()) } else { pool.shutdown().unwrap() }
        });
        let stats = pool.terminate();
        assert_eq!(
            (dropped.get(), stats.accepted, stats.completed),
            (600, accepted.get() as u64, ran.get() as u64)
        );
        assert_eq!(stats.accepted, stats.completed + stats.cancelled + stats.discarded);
    }
}

#[test]
fn bounds_hold_under_load() {
    let pool = pool(Config::new(1, 3, 5).keep_alive(NOW));
    let (running, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..3000 {
                    let (running, most) = (running.clone(), most.clone());
                    let _ = pool.execute(move || {
                        most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
                        thread::yield_now();
                        running.fetch_sub(1, SeqCst);
                    });
                    let stats = pool.now();
                    assert!(stats.queued <= 5 && stats.workers <= 3, "{stats:?}");
                }
            });
        }
    });
    let stats = pool.idle();
    assert!(most.load(SeqCst) <= 3 && stats.largest_workers <= 3);
    assert_eq!(stats.completed + stats.rejected, 12_000);
}

#[test]
fn nothing_is_rejected_while_there_is_room() {
    // Each submitter has at most one task in the pool, so four never overfill it.
    for config in
        [Config::new(1, 1, 4), Config::new(0, 4, 0), Config::new(0, 2, 2).growth(Growth::Eager)]
    {
        let pool = pool(config);
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..2000).for_each(|_| pool.submit(|| ()).unwrap().wait().unwrap()));
            }
        });
    }
}

#[test]
fn all_user_code_may_call_back_into_the_pool() {
    let (later, log) = (Later::default(), Log::default());
    let call = |name: &'static str| {
        let (later, log) = (later.clone(), log.clone());
        move || {
            let pool: PoolHandle = later.get();
            pool.resize(1, 1).and(pool.stats()).unwrap();
            assert_eq!(pool.wait_idle(FOREVER), Err(Error::WouldDeadlock));
            log.add(name);
        }
    };
    let [before, after, error, handler, factory] =
        ["before", "after", "error", "handler", "factory"].map(call);
    let pool = pool(
        (Config::new(1, 1, 1).on_worker_start(call("start")).on_worker_stop(call("stop")))
            .on_terminated(call("terminated"))
            .before_task(move |_| before())
            .after_task(move |_, _| after())
            .error_handler(move |failure, _| (assert_eq!(failure.message(), "expected"), error()).1)
            .rejection_handler(move |_, _| (handler(), Policy::DiscardOldest).1)
            .thread_factory(move |thread| {
                factory();
                thread::spawn(|| thread.run());
                Ok(Box::new(()))
            }),
    );
    later.set(&pool);
    let gate = pool.occupy(1);
    let holding = |name| {
        let captured = on_drop(call(name));
        pool.submit(move || (drop(captured), boom::<()>("expected"))).unwrap()
    };
    holding("cancelled").cancel();
    holding("evicted").on_settled(call("callback"));
    holding("drained");
    pool.cancel_queued().unwrap();
    holding("ran");
    gate.open();
    pool.terminate();
    let seen = std::collections::BTreeSet::from_iter(log.get());
    let expected = "after before callback cancelled drained error evicted factory handler ran start stop terminated";
    assert_eq!(Vec::from_iter(seen).join(" "), expected);
}
