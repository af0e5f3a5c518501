use std::cell::RefCell;
use std::thread;

use oxpool::{Config, Error, FOREVER, Policy, State, ThreadPool};

use crate::support::*;

#[test]
fn shutdown_returns_at_once_and_lets_everything_finish() {
    let (pool, ran) = (pool(Config::fixed(1)), Counter::default());
    let gate = pool.occupy(1);
    (0..3).for_each(|_| pool.execute(ran.adder()).unwrap());
    assert_eq!(pool.await_termination(MS), Err(Error::TimedOut));
    assert_eq!(pool.now().state, State::Running);
    pool.shutdown().unwrap();
    assert_eq!(
        (pool.now().state, pool.await_termination(NOW)),
        (State::Shutdown, Err(Error::TimedOut))
    );
    gate.open();
    assert_eq!((pool.terminate().state, ran.get()), (State::Terminated, 3));
    assert_eq!((pool.shutdown_now(), pool.now().state), (Ok(0), State::Terminated));
}

#[test]
fn shutdown_now_cancels_the_queue_and_asks_running_tasks_to_stop() {
    let (pool, log) = (pool(Config::fixed(2)), Log::default());
    let gate = pool.occupy(1);
    let sleeping = pool.submit(|| oxpool::sleep(FOREVER)).unwrap();
    pool.execute_job(log.probe("a")).unwrap();
    let queued = pool.submit(|| ()).unwrap();
    let visit = |task: oxpool::TaskInfo<'_>| log.add(task.job::<Probe>().is_some());
    assert_eq!(pool.shutdown_now_with(visit), Ok(2));
    assert_eq!(log.get(), ["true", "end a Err(Cancelled)", "false"]);
    assert_eq!(
        (queued.get(NOW), sleeping.wait()),
        (Err(Error::Cancelled), Ok(Err(Error::Cancelled)))
    );
    pool.shutdown().unwrap();
    assert_eq!(pool.now().state, State::Stop);
    gate.open();
}

#[test]
fn cancel_queued_does_nothing_else() {
    let pool = pool(Config::fixed(1));
    let gate = Gate::default();
    let held = gate.clone();
    let running = pool.submit(move || (held.pass(), oxpool::stop_requested()).1).unwrap();
    let (queued, timer) = (pool.submit(|| ()).unwrap(), pool.schedule(HOUR, || ()).unwrap());
    assert_eq!((pool.cancel_queued(), queued.wait()), (Ok(1), Err(Error::Cancelled)));
    gate.open();
    assert_eq!((running.wait(), pool.now().state), (Ok(false), State::Running));
    assert!(timer.cancel());
}

#[test]
fn the_terminated_hook_runs_while_the_pool_is_tidying() {
    let (log, later) = (Log::default(), Later::default());
    let (seen, handle) = (log.clone(), later.clone());
    let pool = pool(Config::fixed(1).on_terminated(move || {
        let pool = handle.get();
        seen.add(format!(
            "{:?} {:?}",
            pool.stats().unwrap().state,
            pool.await_termination(FOREVER)
        ));
    }));
    later.set(&pool);
    pool.shutdown().unwrap();
    assert_eq!(
        (log.get(), pool.now().state),
        (vec!["Tidying Err(WouldDeadlock)".into()], State::Terminated)
    );
}

thread_local!(static AT_EXIT: RefCell<Option<Box<dyn std::any::Any>>> = const { RefCell::new(None) });

#[test]
fn termination_waits_until_every_thread_has_exited() {
    for keep_alive in [NOW, HOUR] {
        let (pool, exiting) = (pool(Config::new(0, 1, 1).keep_alive(keep_alive)), Gate::default());
        let gate = exiting.clone();
        pool.execute(move || AT_EXIT.set(Some(Box::new(on_drop(move || gate.pass()))))).unwrap();
        pool.shutdown().unwrap();
        exiting.await_arrivals(1);
        assert_eq!(pool.await_termination(MS), Err(Error::TimedOut));
        assert_eq!(
            (pool.now().state, pool.await_termination(MS)),
            (State::Terminated, Err(Error::TimedOut))
        );
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| pool.await_termination(FOREVER).unwrap());
            }
            exiting.open();
        });
    }
}

#[test]
fn waits_that_could_never_end_fail_at_once() {
    let pool = pool(Config::new(1, 1, 0).rejection(Policy::CallerRuns));
    let try_waits = || {
        let pool = pool.handle();
        move || [pool.wait_idle(FOREVER), pool.await_termination(FOREVER)]
    };
    let expected = Ok([Err(Error::WouldDeadlock), Err(Error::WouldDeadlock)]);
    assert_eq!(pool.submit(try_waits()).unwrap().wait(), expected);
    let gate = pool.occupy(1);
    assert_eq!(pool.submit(try_waits()).unwrap().wait(), expected);
    gate.open();
}

#[test]
fn idleness_and_termination_wait_for_a_task_on_its_caller() {
    let pool = pool(Config::new(1, 1, 0).rejection(Policy::CallerRuns));
    let (on_worker, on_caller) = (pool.occupy(1), Gate::default());
    thread::scope(|scope| {
        scope.spawn(|| pool.wait_at(&on_caller));
        on_caller.await_arrivals(1);
        on_worker.open();
        pool.shutdown().unwrap();
        pool.until(|stats| stats.workers == 0);
        assert_eq!(
            [pool.wait_idle(MS), pool.await_termination(MS)],
            [(); 2].map(|()| Err(Error::TimedOut))
        );
        assert_eq!((pool.now().active, pool.now().state), (1, State::Shutdown));
        on_caller.open();
        assert_eq!(pool.idle().completed, 2);
    });
}

#[test]
fn wait_idle_covers_nested_tasks_and_the_last_future() {
    let pool = pool(Config::fixed(3));
    for round in 1..=2000 {
        let handle = pool.handle();
        let outer = pool.submit(move || handle.submit(|| ()).unwrap()).unwrap();
        assert_eq!(pool.idle().completed, 2 * round);
        assert!(outer.get(NOW).unwrap().is_settled());
    }
}

#[test]
fn dropping_the_pool_waits_except_on_its_own_threads() {
    let _watchdog = Watchdog::start(None);
    let ran = Counter::default();
    let pool = ThreadPool::new(Config::fixed(2)).unwrap();
    (0..1000).for_each(|_| pool.execute(ran.adder()).unwrap());
    drop(pool);
    assert_eq!(ran.get(), 1000);

    let drops: [fn(ThreadPool); 2] = [drop, |pool| AT_EXIT.set(Some(Box::new(pool)))];
    for drop_it in drops {
        let pool = ThreadPool::new(Config::new(0, 1, 1).keep_alive(NOW)).unwrap();
        let handle = pool.handle();
        handle.execute(move || drop_it(pool)).unwrap();
        assert_eq!(handle.await_termination(FOREVER), Ok(()));
    }
}

#[test]
fn huge_times_do_not_overflow() {
    let almost = FOREVER - MS;
    let pool =
        pool(Config::new(0, 1, 0).keep_alive(almost).rejection(Policy::Block { timeout: almost }));
    for time in [almost, HOUR * 1_000_000] {
        let futures = [(); 20].map(|()| pool.submit(|| ()).unwrap());
        assert!(futures.iter().all(|future| future.get(time).is_ok()));
        pool.wait_idle(time).unwrap();
    }
    pool.shutdown().unwrap();
    pool.await_termination(almost).unwrap();
}

#[test]
fn the_next_task_and_the_timers_can_be_cancelled_on_their_own() {
    let (pool, log) = (pool(Config::single()), Log::default());
    let gate = pool.occupy(1);
    let timer = pool.schedule(HOUR, || ()).unwrap();
    ["a", "b"].into_iter().for_each(|name| pool.execute_job(log.probe(name)).unwrap());
    assert_eq!(
        pool.cancel_oldest_with(|task| log.add(&task.job::<Probe>().unwrap().name)),
        Ok(true)
    );
    assert_eq!((pool.cancel_timers(), timer.wait()), (Ok(1), Err(Error::Cancelled)));
    gate.open();
    pool.idle();
    assert_eq!(log.get(), ["a", "end a Err(Cancelled)", "run b", "end b Ok(())"]);
    assert_eq!(pool.cancel_oldest_with(|_| ()), Ok(false));
}

#[test]
fn the_last_thread_to_end_a_task_terminates_the_pool_although_it_is_no_worker() {
    let terminated = Counter::default();
    let pool = pool(Config::new(0, 1, 1).on_terminated(terminated.adder()));
    let own = pool.handle();
    let shuts_down = on_drop(move || own.shutdown().unwrap());
    assert!(pool.schedule(HOUR, move || drop(shuts_down)).unwrap().cancel());
    assert_eq!(terminated.get(), 1);
}
