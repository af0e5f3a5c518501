use std::thread;

use oxpool::{Config, Error, FOREVER, Growth, Policy, TaskOptions};

use crate::support::*;

const BLOCK: Policy = Policy::Block { timeout: FOREVER };
const ALL: [Policy; 5] =
    [Policy::Abort, Policy::CallerRuns, Policy::Discard, Policy::DiscardOldest, BLOCK];

fn full(capacity: usize, policy: Policy) -> (Pool, Gate) {
    let pool = pool(Config::new(1, 1, capacity).rejection(policy));
    let gate = pool.occupy(1);
    (pool, gate)
}

#[test]
fn after_shutdown_every_policy_fails() {
    for policy in ALL {
        let (pool, gate) = full(0, policy);
        pool.shutdown().unwrap();
        assert_eq!(pool.execute(|| unreachable!()).unwrap_err().error, Error::ShutDown);
        gate.open();
    }
}

#[test]
fn caller_runs_runs_it_on_the_submitter() {
    let (pool, gate) = full(0, Policy::CallerRuns);
    let future = pool.submit(|| thread::current().id()).unwrap();
    assert_eq!(future.get(NOW), Ok(&thread::current().id()));
    assert_eq!(failure_of(pool.submit(|| boom::<()>("here")).unwrap().wait()), "here");
    let stats = pool.now();
    assert_eq!((stats.ran_on_caller, stats.completed, stats.failed, stats.rejected), (2, 1, 1, 0));
    gate.open();
}

#[test]
fn discard_accepts_the_task_and_settles_its_future() {
    for policy in [Policy::Discard, Policy::DiscardOldest] {
        let ((pool, gate), log) = (full(0, policy), Log::default());
        pool.execute_job(log.probe("a")).unwrap();
        assert_eq!(log.get(), ["end a Err(Discarded)"]);
        assert_eq!(pool.submit(|| ()).unwrap().get(NOW), Err(Error::Discarded));
        assert_eq!((pool.now().accepted, pool.now().discarded), (3, 2));
        gate.open();
    }
}

#[test]
fn discard_oldest_evicts_the_oldest_task_that_is_still_queued() {
    let (pool, gate) = full(600, Policy::DiscardOldest);
    let futures: Vec<_> = (0..600).map(|n| pool.submit(move || n).unwrap()).collect();
    assert!(futures[0].cancel() && futures[2].cancel());
    (0..402).for_each(|_| pool.execute(|| ()).unwrap());
    assert_eq!(pool.now().queued, 600);
    gate.open();
    for (n, future) in futures.into_iter().enumerate() {
        let expected = match n {
            0 | 2 => Err(Error::Cancelled),
            ..402 => Err(Error::Discarded),
            _ => Ok(n),
        };
        assert_eq!(future.wait(), expected);
    }
}

#[test]
fn discard_oldest_spares_a_task_that_a_free_worker_is_about_to_take() {
    let pool = pool(Config::new(1, 1, 1).growth(Growth::Eager).rejection(Policy::DiscardOldest));
    pool.prestart().unwrap();
    for _ in 0..500 {
        let gate = Gate::default();
        let futures = [(); 3].map(|()| pool.wait_at(&gate).unwrap());
        gate.open();
        assert_eq!(futures.map(|future| future.wait()), [Ok(()), Err(Error::Discarded), Ok(())]);
    }
}

#[test]
fn a_blocked_submitter_tries_again_whenever_anything_changes() {
    type Change = fn(&Pool, &Gate, &oxpool::TaskFuture<()>);
    let changes: [(Change, Result<(), Error>); 8] = [
        (|_, gate, _| gate.open(), Ok(())),
        (|_, _, queued| assert!(queued.cancel()), Ok(())),
        (|pool, _, _| assert_eq!(pool.cancel_queued(), Ok(1)), Ok(())),
        (|pool, _, _| pool.resize(1, 2).unwrap(), Ok(())),
        (|pool, _, _| pool.set_queue_capacity(2).unwrap(), Ok(())),
        (|pool, _, _| pool.set_rejection(Policy::Abort).unwrap(), Err(Error::Rejected)),
        (|pool, _, _| pool.shutdown().unwrap(), Err(Error::ShutDown)),
        (|pool, _, _| drop(pool.shutdown_now()), Err(Error::ShutDown)),
    ];
    for (change, expected) in changes {
        let (pool, gate) = full(1, BLOCK);
        let queued = pool.submit(|| ()).unwrap();
        thread::scope(|scope| {
            let blocked = scope.spawn(|| pool.execute(|| ()).map_err(Error::from));
            // A second submitter that times out gives the first the time to fall asleep.
            let timed =
                pool.with_options(TaskOptions::new().rejection(Policy::Block { timeout: 5 * MS }));
            assert_eq!(timed.execute(|| ()).unwrap_err().error, Error::Rejected);
            assert!(!blocked.is_finished());
            change(&pool, &gate, &queued);
            assert_eq!(blocked.join().unwrap(), expected);
        });
        gate.open();
    }
}

#[test]
fn many_blocked_submitters_all_get_through() {
    for capacity in [0, 1, 16] {
        let (pool, ran) = (pool(Config::new(2, 2, capacity).rejection(BLOCK)), Counter::default());
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..500).for_each(|_| pool.execute(ran.adder()).unwrap()));
            }
        });
        assert_eq!((pool.idle().ran_on_caller, ran.get()), (0, 4000));
    }
}

#[test]
fn a_worker_runs_the_task_rather_than_block() {
    let pool = pool(Config::new(1, 1, 0).rejection(BLOCK));
    let handle = pool.handle();
    let inner = pool.submit(move || handle.submit(|| 7).unwrap().get(NOW).copied());
    assert_eq!(inner.unwrap().wait(), Ok(Ok(7)));
    assert_eq!(pool.now().ran_on_caller, 1);
}

#[test]
fn a_handler_sees_the_task_and_the_statistics_and_picks_a_policy() {
    let (log, errors) = (Log::default(), Log::default());
    let pool = pool(errors.errors_of(Config::new(1, 1, 0)).rejection_handler(|task, stats| {
        assert_eq!((stats.workers, stats.active), (1, 1));
        match task.job::<Probe>().unwrap().name.as_str() {
            "run" => Policy::CallerRuns,
            "drop" => Policy::Discard,
            "panic" => boom("in the handler"),
            _ => Policy::Abort,
        }
    }));
    let gate = pool.occupy(1);
    let accepted =
        ["run", "drop", "panic", "other"].map(|name| pool.execute_job(log.probe(name)).is_ok());
    assert_eq!(accepted, [true, true, false, false]);
    assert_eq!(log.get(), ["run run", "end run Ok(())", "end drop Err(Discarded)"]);
    assert_eq!(errors.get(), ["in the handler"]);
    gate.open();
}

#[test]
fn a_waker_is_told_when_there_is_room() {
    let ((pool, gate), woken) = (full(0, Policy::Abort), Counter::default());
    let waker = woken.waker();
    pool.notify_when_room(waker.clone()).unwrap();
    assert_eq!(woken.get(), 0);
    gate.open();
    until(|| woken.get() == 1);
    pool.notify_when_room(waker).unwrap();
    assert_eq!(woken.get(), 2);
}

#[test]
fn a_view_can_refuse_to_wait_or_to_be_discarded() {
    for policy in [Policy::CallerRuns, BLOCK] {
        let (pool, gate) = full(0, policy);
        let impatient = pool.with_options(TaskOptions::new().never_wait());
        assert_eq!(
            (impatient.execute(|| ()).unwrap_err().error, pool.now().rejected),
            (Error::TimedOut, 0)
        );
        pool.set_rejection_handler(|_, _| Policy::Abort).unwrap();
        assert_eq!(impatient.execute(|| ()).unwrap_err().error, Error::Rejected);
        gate.open();
    }
    let ((pool, gate), log) = (full(1, Policy::DiscardOldest), Log::default());
    pool.with_options(TaskOptions::new().never_discard()).execute(log.adder("kept")).unwrap();
    assert_eq!(pool.submit(|| ()).unwrap().wait(), Err(Error::Discarded));
    gate.open();
    pool.idle();
    assert_eq!(log.get(), ["kept"]);
}

#[test]
fn a_slot_is_offered_as_soon_as_a_worker_takes_its_next_task() {
    let (pool, first) = full(3, BLOCK);
    pool.cancel_queued().unwrap();
    let [second, third, rest] = [(); 3].map(|()| Gate::default());
    [&second, &third, &rest].iter().for_each(|gate| _ = pool.wait_at(gate).unwrap());
    first.open();
    second.await_arrivals(1);
    pool.wait_at(&rest).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| pool.wait_at(&rest).unwrap());
        // Long enough for it to fall asleep, though the test holds either way.
        oxpool::sleep(10 * MS).unwrap();
        second.open();
    });
    [third, rest].iter().for_each(Gate::open);
}

#[test]
fn a_waker_whose_key_is_held_is_told_of_a_slot_and_of_a_shutdown() {
    let (pool, gate, told) = (pool(Config::new(1, 1, 1)), Gate::default(), Counter::default());
    let (keyed, held) = (pool.with_options(TaskOptions::new().key(1)), gate.clone());
    keyed.execute(move || held.pass()).unwrap();
    let changes: [&dyn Fn(); 2] = [&|| _ = pool.cancel_queued(), &|| pool.shutdown().unwrap()];
    for (before, change) in changes.into_iter().enumerate() {
        pool.execute(|| ()).unwrap();
        keyed.notify_when_room(told.waker()).unwrap();
        assert_eq!(told.get(), before);
        change();
        assert_eq!(told.get(), before + 1);
    }
    gate.open();
}
