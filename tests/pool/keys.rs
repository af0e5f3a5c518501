use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use oxpool::{Config, Error, FOREVER, Growth, Key, Policy, PoolHandle, TaskOptions};

use crate::support::*;

fn keyed(pool: &PoolHandle, key: impl Into<Key>) -> PoolHandle {
    pool.with_options(TaskOptions::new().key(key))
}

/// Holds a key on a worker until the gate opens.
fn hold(pool: &Pool, key: &str) -> Gate {
    let gate = Gate::default();
    let held = gate.clone();
    keyed(pool, key).execute(move || held.pass()).unwrap();
    gate.await_arrivals(1);
    gate
}

#[test]
fn tasks_of_one_key_run_one_at_a_time_in_order_whatever_else_happens() {
    let block = Policy::Block { timeout: FOREVER };
    let configs = [
        Config::fixed(4),
        Config::new(0, 4, 0).rejection(block).keep_alive(NOW),
        Config::new(1, 3, 5).rejection(block),
        Config::new(0, 3, 5).growth(Growth::Eager).rejection(Policy::CallerRuns),
        Config::new(2, 2, 5).rejection(Policy::DiscardOldest),
    ];
    for config in configs {
        let pool = pool(config);
        thread::scope(|scope| {
            for key in 0..5 {
                let view = keyed(&pool, key);
                scope.spawn(move || {
                    let last = Arc::new(Mutex::new(-1));
                    let submit = |n: i32| {
                        let (last, view) = (
                            last.clone(),
                            view.with_options(TaskOptions::new().priority(n % 3 - 1)),
                        );
                        view.submit(move || {
                            assert!(std::mem::replace(&mut *last.try_lock().unwrap(), n) < n)
                        })
                    };
                    for n in 0..1000 {
                        _ = submit(n).map(|future| n % 5 == 0 && future.cancel());
                    }
                });
            }
        });
        let stats = pool.terminate();
        assert_eq!((stats.failed, stats.accepted + stats.rejected), (0, 5000));
        assert_eq!(stats.accepted, stats.completed + stats.cancelled + stats.discarded);
    }
}

#[test]
fn different_keys_run_in_parallel_and_waiting_tasks_hold_no_worker() {
    let pool = pool(Config::fixed(4));
    let gate = hold(&pool, "busy");
    (0..10).for_each(|_| keyed(&pool, b"busy".as_slice()).execute(|| ()).unwrap());
    let barrier = Arc::new(Barrier::new(3));
    let meet = |key: Key, barrier: Arc<Barrier>| {
        keyed(&pool, key).submit(move || _ = barrier.wait()).unwrap()
    };
    let futures = [1.into(), "1".into(), "é".into()].map(|key| meet(key, barrier.clone()));
    futures.into_iter().for_each(|future| future.wait().unwrap());
    assert_eq!((pool.now().queued, pool.now().active), (10, 1));
    gate.open();
}

#[test]
fn a_task_whose_key_is_held_can_only_queue() {
    let pool = pool(Config::new(0, 8, 2).growth(Growth::Eager).rejection(Policy::CallerRuns));
    let gate = hold(&pool, "a");
    let results = [(); 3].map(|()| keyed(&pool, "a").execute(|| ()).map_err(Error::from));
    assert_eq!(results, [Ok(()), Ok(()), Err(Error::Rejected)]);
    assert_eq!((pool.now().workers, pool.now().ran_on_caller), (1, 0));
    assert_eq!(keyed(&pool, "b").submit(|| 1).unwrap().wait(), Ok(1));
    gate.open();
}

#[test]
fn an_inline_run_holds_its_key() {
    let (pool, log) = (pool(Config::new(1, 1, 0).rejection(Policy::CallerRuns)), Log::default());
    let gate = pool.occupy(1);
    keyed(&pool, "a")
        .execute({
            let (pool, log) = (pool.handle(), log.clone());
            move || {
                gate.open();
                pool.set_queue_capacity(5).unwrap();
                let next = keyed(&pool, "a").submit(log.adder("second")).unwrap();
                assert_eq!(next.wait_settled(FOREVER), Err(Error::WouldDeadlock));
                pool.submit(log.adder("unrelated")).unwrap().wait().unwrap();
                log.add("first");
            }
        })
        .unwrap();
    assert_eq!(
        (pool.idle().failed, log.get()),
        (0, ["unrelated", "first", "second"].map(String::from).to_vec())
    );
}

#[test]
fn priority_orders_only_each_keys_first_task() {
    let (pool, log) = (pool(Config::fixed(1)), Log::default());
    let gate = pool.occupy(1);
    for (key, priority, name) in [("a", -1, "a1"), ("a", 9, "a2"), ("b", 1, "b1"), ("b", -2, "b2")]
    {
        pool.with_options(TaskOptions::new().key(key).priority(priority))
            .execute(log.adder(name))
            .unwrap();
    }
    gate.open();
    pool.idle();
    assert_eq!(log.get(), ["b1", "a1", "a2", "b2"]);
}

#[test]
fn a_holder_that_never_runs_passes_its_key_on() {
    let (pool, log) = (pool(Config::new(1, 1, 4).rejection(Policy::DiscardOldest)), Log::default());
    let (gate, view) = (pool.occupy(1), keyed(&pool, "a"));
    let cancelled = view.submit(|| ()).unwrap();
    let evicted = view.submit(|| ()).unwrap();
    assert!(cancelled.cancel());
    let expired = view.with_options(TaskOptions::new().expires_after(NOW)).submit(|| ()).unwrap();
    (0..4).for_each(|n| view.execute(log.adder(n)).unwrap());
    gate.open();
    assert_eq!((evicted.wait(), expired.wait()), (Err(Error::Discarded), Err(Error::Expired)));
    pool.idle();
    assert_eq!(log.get(), ["0", "1", "2", "3"]);
}

#[test]
fn submit_and_wait_with_one_key_is_never_rejected_by_a_hand_off_pool() {
    let pool = pool(Config::new(1, 1, 0));
    (0..3000).for_each(|_| keyed(&pool, 1).submit(|| ()).unwrap().wait().unwrap());
}

#[test]
fn a_submitter_blocked_by_its_key_does_not_hold_up_others() {
    let pool = pool(Config::new(2, 2, 0).rejection(Policy::Block { timeout: FOREVER }));
    let (key, other) = (hold(&pool, "a"), pool.occupy(1));
    thread::scope(|scope| {
        let behind_key = scope.spawn(|| keyed(&pool, "a").execute(|| ()).unwrap());
        let plain = scope.spawn(|| pool.submit(|| ()).unwrap().wait());
        other.open();
        assert_eq!((plain.join().unwrap(), behind_key.is_finished()), (Ok(()), false));
        key.open();
    });
}

#[test]
fn timers_wait_for_their_key_and_shutdown_finds_them_there() {
    let (pool, runs) = (pool(Config::fixed(3)), Counter::default());
    let (gate, view) = (hold(&pool, "a"), keyed(&pool, "a"));
    let series = view.schedule_at_fixed_rate(NOW, MS, runs.adder()).unwrap();
    let one_shot = view.schedule(NOW, || 1).unwrap();
    assert_eq!((pool.now().timers, pool.now().queued, pool.cancel_queued()), (2, 0, Ok(0)));
    pool.shutdown().unwrap();
    assert_eq!((series.wait(), one_shot.is_settled()), (Err(Error::Cancelled), false));
    gate.open();
    assert_eq!((one_shot.wait(), runs.get()), (Ok(1), 0));
}

#[test]
fn a_series_shares_its_key_with_other_tasks() {
    let (pool, runs) = (pool(Config::fixed(3)), Arc::new(Mutex::new(0)));
    let bump = |runs: Arc<Mutex<u32>>| move || *runs.try_lock().unwrap() += 1;
    let series =
        keyed(&pool, 1).schedule_at_fixed_rate(NOW, MS / 1000, bump(runs.clone())).unwrap();
    (0..500).for_each(|_| keyed(&pool, 1).submit(bump(runs.clone())).unwrap().wait().unwrap());
    series.cancel();
    assert_eq!(series.wait(), Err(Error::Cancelled));
}

#[test]
fn a_stalled_worker_runs_what_its_task_waits_behind() {
    let (pool, log) = (pool(Config::fixed(1)), Log::default());
    let (view, seen) = (keyed(&pool, "a"), log.clone());
    let outer = pool.submit(move || {
        [1, 2, 3].map(|n| view.submit(seen.adder(n)).unwrap())[2].wait_settled(FOREVER)
    });
    assert_eq!((outer.unwrap().wait(), log.get().concat()), (Ok(Ok(())), "123".to_owned()));
}

/// The pool's one worker is in the third task of a key, with more of them behind it.
fn in_a_busy_key(capacity: usize, log: &Log) -> (Pool, PoolHandle, Gate) {
    let (pool, third) = (pool(Config::new(1, 1, capacity)), Gate::default());
    let (keyed, first, held) =
        (pool.with_options(TaskOptions::new().key(1)), Gate::default(), third.clone());
    let start = first.clone();
    keyed.execute(move || start.pass()).unwrap();
    keyed.execute(|| ()).unwrap();
    keyed.execute(move || held.pass()).unwrap();
    ["a", "b"].into_iter().for_each(|name| keyed.execute(log.adder(name)).unwrap());
    first.open();
    third.await_arrivals(1);
    (pool, keyed, third)
}

#[test]
fn a_busy_key_keeps_its_order_and_lets_other_tasks_in() {
    for (kind, expected) in [(0, "plain a b c"), (1, "plain a b c"), (2, "a b c")] {
        let log = Log::default();
        let (pool, keyed, gate) = in_a_busy_key(oxpool::UNBOUNDED, &log);
        keyed.execute(log.adder("c")).unwrap();
        match kind {
            0 => pool.execute(log.adder("plain")).unwrap(),
            1 => pool.with_options(TaskOptions::new().key(2)).execute(log.adder("plain")).unwrap(),
            _ => assert_eq!((pool.now().queued, pool.now().completed), (3, 2)),
        }
        gate.open();
        assert_eq!(pool.idle().queued, 0);
        assert_eq!(log.get().join(" "), expected);
    }
}

#[test]
fn a_busy_key_frees_a_slot_with_each_task_that_starts() {
    let (_pool, keyed, gate) = in_a_busy_key(4, &Log::default());
    let results = [(); 3].map(|()| keyed.execute(|| ()).map_err(Error::from));
    assert_eq!(results, [Ok(()), Ok(()), Err(Error::Rejected)]);
    gate.open();
}

#[test]
fn a_busy_key_takes_turns_with_tasks_that_were_waiting_and_may_have_timers_behind_it() {
    for is_timer in [false, true] {
        let (pool, log, gate) = (pool(Config::fixed(1)), Log::default(), Gate::default());
        let (keyed, held) = (pool.with_options(TaskOptions::new().key(1)), gate.clone());
        keyed.execute(move || held.pass()).unwrap();
        ["a", "b", "c"].into_iter().for_each(|name| keyed.execute(log.adder(name)).unwrap());
        if is_timer {
            keyed.schedule(NOW, log.adder("d")).unwrap();
        } else {
            let other = pool.with_options(TaskOptions::new().key(2));
            ["x", "y", "z"].into_iter().for_each(|name| other.execute(log.adder(name)).unwrap());
        }
        gate.open();
        assert_eq!(pool.idle().timers, 0);
        assert_eq!(log.get().concat(), if is_timer { "abcd" } else { "xaybzc" });
    }
}

#[test]
fn a_task_whose_key_is_held_gets_the_slot_that_a_worker_frees() {
    for waits in [false, true] {
        let (pool, told) = (pool(Config::new(2, 2, 2)), Counter::default());
        let (keyed, [holder, first, rest]) =
            (pool.with_options(TaskOptions::new().key(1)), [(); 3].map(|()| Gate::default()));
        let held = holder.clone();
        keyed.execute(move || held.pass()).unwrap();
        let busy = pool.occupy(1);
        [&first, &rest].iter().for_each(|gate| _ = pool.wait_at(gate).unwrap());
        busy.open();
        first.await_arrivals(1);
        pool.wait_at(&rest).unwrap();
        if waits {
            keyed.notify_when_room(told.waker()).unwrap();
        }
        first.open();
        rest.await_arrivals(1);
        assert_eq!(told.get(), waits.into());
        keyed.execute(|| ()).unwrap();
        [holder, rest].iter().for_each(Gate::open);
    }
}

#[test]
fn a_task_that_a_free_worker_awaits_leaves_its_slot_to_one_whose_key_is_held() {
    let late = Gate::default();
    let pool = pool(late.delaying_thread(2, Config::new(2, 2, 1).growth(Growth::Eager)));
    let holder = hold(&pool, "a");
    pool.prestart().unwrap();
    pool.execute(|| ()).unwrap();
    let results = [(); 2].map(|()| keyed(&pool, "a").execute(|| ()).map_err(Error::from));
    assert_eq!(results, [Ok(()), Err(Error::Rejected)]);
    [late, holder].iter().for_each(Gate::open);
}

#[test]
fn a_busy_key_can_be_cancelled_in_part_or_whole_while_more_of_it_arrives() {
    for stops in [false, true] {
        let log = Log::default();
        let (pool, keyed, gate) = in_a_busy_key(oxpool::UNBOUNDED, &log);
        let [c, _] = ["c", "d"].map(|name| keyed.submit(log.adder(name)).unwrap());
        assert!(c.cancel());
        if stops {
            assert_eq!(pool.shutdown_now(), Ok(3));
        }
        gate.open();
        assert_eq!(
            (pool.idle().queued, log.get().concat()),
            (0, if stops { "" } else { "abd" }.into())
        );
    }
}

#[test]
fn an_expired_task_that_a_passing_key_brings_to_the_head_makes_room_too() {
    let pool = pool(Config::new(1, 1, 3));
    let gate = pool.occupy(1);
    let futures = [NOW, HOUR, NOW].map(|lifetime| {
        pool.with_options(TaskOptions::new().key(1).expires_after(lifetime)).submit(|| ()).unwrap()
    });
    pool.set_queue_capacity(2).unwrap();
    pool.execute(|| ()).unwrap();
    gate.open();
    assert_eq!(
        futures.map(|future| future.wait()),
        [Err(Error::Expired), Ok(()), Err(Error::Expired)]
    );
}

#[test]
fn a_worker_in_the_middle_of_one_busy_key_does_not_go_on_with_another() {
    let (pool, log) = (pool(Config::fixed(2)), Log::default());
    let [a, b] = ["a", "b"].map(|key| {
        let (first, second) = (hold(&pool, key), Gate::default());
        let held = second.clone();
        keyed(&pool, key).execute(move || held.pass()).unwrap();
        (0..2).for_each(|_| keyed(&pool, key).execute(log.adder(key)).unwrap());
        first.open();
        second.await_arrivals(1);
        second
    });
    a.open();
    until(|| log.get().len() >= 2);
    assert_eq!(log.get(), ["a", "a"]);
    b.open();
}
