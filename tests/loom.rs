//! Model checks of the real engine. Loom reports a lost wake-up as a deadlock.
//!
//! Timed waits never end under loom, so a keep-alive of zero stands for one that has just passed.
//! `LOOM_MAX_PREEMPTIONS=2` explores far more schedules, and takes minutes.

#![cfg(loom)]

use std::assert_matches;
use std::time::Duration;

use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use loom::sync::{Arc, Condvar, Mutex};
use loom::thread::{Builder, JoinHandle};
use oxpool::{
    Config, Error, FOREVER, Growth, Policy, PoolHandle, State, TaskOptions, ThreadPool, UNBOUNDED,
};

const BLOCK: Policy = Policy::Block { timeout: FOREVER };
const HOUR: Duration = Duration::from_secs(3600);
const NOW: Duration = Duration::ZERO;

fn spawn<T: Send + 'static>(code: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().stack_size(1 << 15).spawn(code).unwrap()
}

/// Runs `scenario` on a new pool under every schedule with few preemptions, and then checks that
/// the pool terminates with every task accounted for. The `refused`th thread is refused.
fn check_refusing(config: Config, refused: usize, scenario: fn(&ThreadPool)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(1);
    model.max_branches = 100_000;
    model.check(move || {
        let asked = std::sync::atomic::AtomicUsize::new(0);
        let config = config.clone().error_handler(|failure, _| panic!("{failure}"));
        let config = config.thread_factory(move |thread| {
            if asked.fetch_add(1, Relaxed) + 1 == refused {
                return Err(std::io::ErrorKind::WouldBlock.into());
            }
            spawn(|| thread.run());
            Ok(Box::new(()))
        });
        spawn(move || {
            let pool = ThreadPool::new(config).unwrap();
            scenario(&pool);
            // Scenarios about termination wait for it themselves.
            loom::stop_exploring();
            let handle = pool.handle();
            drop(pool);
            let stats = handle.stats().unwrap();
            assert_eq!(
                (stats.state, stats.active + stats.queued + stats.timers),
                (State::Terminated, 0)
            );
        })
        .join()
        .unwrap();
    });
}

fn check(config: Config, scenario: fn(&ThreadPool)) {
    check_refusing(config, 0, scenario);
}

/// Returns when two threads have called it.
fn rendezvous() -> impl Fn() + Clone + Send + Sync {
    let state = Arc::new((Mutex::new(0), Condvar::new()));
    move || {
        let mut arrived = state.0.lock().unwrap();
        *arrived += 1;
        state.1.notify_all();
        while *arrived < 2 {
            arrived = state.1.wait(arrived).unwrap();
        }
    }
}

/// Submits from a second thread, and waits there for the result.
fn submit_elsewhere(pool: &ThreadPool) -> JoinHandle<Result<u8, Error>> {
    let pool = pool.handle();
    spawn(move || pool.submit(|| 1)?.wait())
}

fn two_tasks_meet(pool: &ThreadPool) {
    let meet = rendezvous();
    let futures = [meet.clone(), meet].map(|meet| pool.submit(meet).unwrap());
    futures.into_iter().for_each(|future| future.wait().unwrap());
}

#[test]
fn a_submission_wakes_a_worker_that_is_falling_asleep() {
    check(Config::fixed(1), |pool| {
        let written = Arc::new(AtomicUsize::new(0));
        for round in 1..=2 {
            let seen = written.clone();
            pool.submit(move || seen.store(round, Relaxed)).unwrap().wait().unwrap();
            assert_eq!(written.load(Relaxed), round);
        }
    });
}

#[test]
fn the_last_searcher_wakes_a_successor() {
    for config in [Config::fixed(2), Config::new(2, 2, 0)] {
        check(config, |pool| {
            pool.prestart().unwrap();
            two_tasks_meet(pool);
        });
    }
}

#[test]
fn a_claimed_worker_does_not_count_as_idle() {
    check(Config::new(1, 2, UNBOUNDED).growth(Growth::Eager), |pool| {
        pool.prestart().unwrap();
        two_tasks_meet(pool);
    });
}

#[test]
fn submit_against_the_last_worker_timing_out() {
    for capacity in [0, 1] {
        check(Config::new(0, 1, capacity).keep_alive(NOW), |pool| {
            (0..2).for_each(|_| pool.submit(|| ()).unwrap().wait().unwrap());
        });
    }
}

#[test]
fn submit_against_shutdown() {
    check(Config::fixed(1), |pool| {
        pool.prestart().unwrap();
        let submitter = submit_elsewhere(pool);
        pool.shutdown().unwrap();
        assert_matches!(submitter.join().unwrap(), Ok(1) | Err(Error::ShutDown));
        pool.await_termination(FOREVER).unwrap();
    });
}

#[test]
fn submit_against_shutdown_now() {
    check(Config::fixed(1), |pool| {
        pool.prestart().unwrap();
        let submitter = submit_elsewhere(pool);
        let cancelled = pool.shutdown_now().unwrap();
        assert_eq!(submitter.join().unwrap() == Err(Error::Cancelled), cancelled == 1);
        pool.await_termination(FOREVER).unwrap();
    });
}

#[test]
fn cancel_against_start() {
    check(Config::fixed(1), |pool| {
        pool.prestart().unwrap();
        let future = pool.submit(|| 1).unwrap();
        let cancelled = future.cancel();
        assert_eq!(future.wait(), if cancelled { Err(Error::Cancelled) } else { Ok(1) });
    });
}

#[test]
fn a_callback_and_a_dropped_handle_against_settling() {
    check(Config::fixed(1), |pool| {
        let (calls, result) = (Arc::new(AtomicUsize::new(0)), std::sync::Arc::new(()));
        let (seen, held) = (calls.clone(), result.clone());
        pool.submit(move || held).unwrap().on_settled(move || _ = seen.fetch_add(1, Relaxed));
        pool.wait_idle(FOREVER).unwrap();
        assert_eq!((calls.load(Relaxed), std::sync::Arc::strong_count(&result)), (1, 1));
    });
}

#[test]
fn a_worker_that_goes_from_future_to_future_against_a_callback_and_a_cancel() {
    check(Config::fixed(1), |pool| {
        let (meet, calls) = (rendezvous(), Arc::new(AtomicUsize::new(0)));
        pool.execute(meet.clone()).unwrap();
        let [first, second] = [1, 2].map(|n| pool.submit(move || n).unwrap());
        meet();
        let seen = calls.clone();
        first.on_settled(move || _ = seen.fetch_add(1, Relaxed));
        let expected = if second.cancel() { Err(Error::Cancelled) } else { Ok(2) };
        assert_eq!(first.wait(), Ok(1));
        assert!(pool.stats().unwrap().completed >= 2);
        assert_eq!(second.wait(), expected);
        pool.wait_idle(FOREVER).unwrap();
        assert_eq!(calls.load(Relaxed), 1);
    });
}

#[test]
fn a_settled_future_means_that_its_worker_has_freed_a_slot() {
    check(Config::new(1, 1, 2), |pool| {
        let meet = rendezvous();
        pool.execute(meet.clone()).unwrap();
        let [first, _second] = [(); 2].map(|()| pool.submit(|| ()).unwrap());
        meet();
        while !first.is_settled() {
            loom::thread::yield_now();
        }
        (0..2).for_each(|_| pool.execute(|| ()).unwrap());
    });
}

#[test]
fn a_blocked_submitter_against_a_change_of_policy() {
    check(Config::new(1, 1, 0).rejection(BLOCK), |pool| {
        let meet = rendezvous();
        pool.execute(meet.clone()).unwrap();
        let handle = pool.handle();
        let changer = spawn(move || handle.set_rejection(Policy::Abort).unwrap());
        assert_eq!(pool.execute(|| ()).map_err(Error::from), Err(Error::Rejected));
        changer.join().unwrap();
        meet();
    });
}

#[test]
fn wait_idle_against_the_last_future_settling() {
    check(Config::fixed(1), |pool| {
        let (future, waker) = (pool.submit(|| ()).unwrap(), std::task::Waker::noop());
        future.notify_when_settled(waker.clone());
        while pool.wait_idle(NOW).is_err() {
            loom::thread::yield_now();
        }
        assert!(future.is_settled());
    });
}

#[test]
fn a_blocked_submitter_against_the_cancelling_of_its_group() {
    check(Config::new(1, 1, 0).rejection(BLOCK), |pool| {
        let (meet, group) = (rendezvous(), pool.group());
        pool.execute(meet.clone()).unwrap();
        let own = group.clone();
        let canceller = spawn(move || own.cancel());
        assert_eq!(group.execute(|| ()).unwrap_err().error, Error::GroupCancelled);
        canceller.join().unwrap().unwrap();
        meet();
    });
}

#[test]
fn discard_oldest_against_pop() {
    check(Config::new(1, 1, 1).rejection(Policy::DiscardOldest), |pool| {
        let [first, second, third] = [(); 3].map(|()| pool.submit(|| ()).unwrap());
        assert_eq!((first.wait(), third.wait()), (Ok(()), Ok(())));
        assert_eq!(second.wait().is_err(), pool.stats().unwrap().discarded == 1);
    });
}

#[test]
fn a_refused_thread_against_a_second_submitter() {
    for (config, refused) in [(Config::fixed(1), 1), (Config::new(2, 2, 1), 2)] {
        check_refusing(config, refused, |pool| {
            let other = submit_elsewhere(pool);
            let own = pool.submit(|| 1).map_err(Error::from).and_then(|future| future.wait());
            assert!(
                [own, other.join().unwrap()]
                    .iter()
                    .all(|r| matches!(r, Ok(1) | Err(Error::NoThread)))
            );
        });
    }
}

#[test]
fn a_refused_thread_against_the_last_worker_retiring() {
    check_refusing(Config::new(0, 2, 0).keep_alive(NOW), 2, |pool| {
        pool.execute(|| ()).unwrap();
        let second = pool.submit(|| 1).map_err(Error::from).and_then(|future| future.wait());
        assert_matches!(second, Ok(1) | Err(Error::NoThread));
    });
}

#[test]
fn blocked_submitters_pass_the_offer_on() {
    check(Config::new(1, 1, 0).rejection(BLOCK), |pool| {
        pool.execute(|| ()).unwrap();
        let other = submit_elsewhere(pool);
        pool.execute(|| ()).unwrap();
        assert_eq!(other.join().unwrap(), Ok(1));
    });
}

#[test]
fn a_blocked_submitter_against_shutdown_and_resize() {
    fn race(pool: &ThreadPool, change: fn(&ThreadPool) -> Result<(), Error>) -> Result<u8, Error> {
        let meet = rendezvous();
        pool.execute(meet.clone()).unwrap();
        let blocked = submit_elsewhere(pool);
        change(pool).unwrap();
        let result = blocked.join().unwrap();
        meet();
        result
    }
    let config = Config::new(1, 1, 0).rejection(BLOCK);
    check(config.clone(), |pool| {
        assert_eq!(race(pool, |pool| pool.shutdown()), Err(Error::ShutDown))
    });
    check(config, |pool| assert_eq!(race(pool, |pool| pool.resize(1, 2)), Ok(1)));
}

/// Fills a hand-off pool, and runs a task here so that the next may take the shortcut.
fn overload(pool: &ThreadPool) -> impl Fn() + use<> {
    let meet = rendezvous();
    pool.execute(meet.clone()).unwrap();
    pool.execute(|| ()).unwrap();
    meet
}

#[test]
fn a_caller_on_the_shortcut_against_idleness_and_shutdown() {
    fn race(pool: &ThreadPool, wait: fn(&PoolHandle) -> Result<(), Error>) {
        let (release, handle) = (overload(pool), pool.handle());
        let steps = Arc::new(AtomicUsize::new(0));
        let seen = steps.clone();
        let waiter = spawn(move || {
            release();
            let had_begun = seen.load(Relaxed) > 0;
            wait(&handle).unwrap();
            let is_over = handle.stats().unwrap().state == State::Terminated;
            (had_begun || is_over).then(|| seen.load(Relaxed))
        });
        let ran = pool.execute(move || (1..=2).for_each(|step| steps.store(step, Relaxed))).is_ok();
        assert!(waiter.join().unwrap().is_none_or(|step| step == if ran { 2 } else { 0 }));
        pool.wait_idle(FOREVER).unwrap();
        assert_eq!(pool.stats().unwrap().completed, 2 + u64::from(ran));
    }
    let config = Config::new(1, 1, 0).rejection(Policy::CallerRuns);
    check(config.clone(), |pool| race(pool, |pool| pool.wait_idle(FOREVER)));
    check(config, |pool| race(pool, |pool| pool.shutdown().and(pool.await_termination(FOREVER))));
}

#[test]
fn two_callers_on_the_shortcut_count_apart() {
    check(Config::new(1, 1, 0).rejection(Policy::CallerRuns), |pool| {
        let (release, handle) = (overload(pool), pool.handle());
        let other = spawn(move || (0..2).for_each(|_| handle.execute(|| ()).unwrap()));
        pool.execute(|| ()).unwrap();
        other.join().unwrap();
        assert_eq!(pool.stats().unwrap().ran_on_caller, 4);
        release();
    });
}

#[test]
fn a_free_worker_closes_the_shortcut() {
    check(Config::new(1, 1, 0).rejection(Policy::CallerRuns), |pool| {
        let meet = rendezvous();
        let first = pool.submit(meet.clone()).unwrap();
        pool.execute(|| ()).unwrap();
        meet();
        first.wait().unwrap();
        pool.execute(|| ()).unwrap();
        assert_eq!(pool.stats().unwrap().ran_on_caller, 1);
    });
}

#[test]
fn a_timer_against_cancel_and_shutdown() {
    check(Config::fixed(1), |pool| {
        let series = pool.schedule_with_fixed_delay(NOW, HOUR, || ()).unwrap();
        series.cancel();
        assert_eq!(series.wait(), Err(Error::Cancelled));
    });
    check(Config::fixed(1), |pool| {
        let series = pool.schedule_with_fixed_delay(NOW, HOUR, || ()).unwrap();
        pool.shutdown().unwrap();
        pool.await_termination(FOREVER).unwrap();
        assert_eq!(series.wait(), Err(Error::Cancelled));
    });
}

#[test]
fn a_key_against_cancel() {
    check(Config::fixed(1), |pool| {
        pool.prestart().unwrap();
        let view = pool.with_options(TaskOptions::new().key(1));
        let [first, second] = [1, 2].map(|n| view.submit(move || n).unwrap());
        first.cancel();
        assert_eq!(second.wait(), Ok(2));
    });
}

#[test]
fn a_busy_key_against_cancel_and_a_plain_task() {
    fn race(pool: &ThreadPool, cancels: bool) {
        let (meet, view) = (rendezvous(), pool.with_options(TaskOptions::new().key(1)));
        let runs = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
        let count = || {
            let runs = runs.clone();
            move || runs.fetch_add(1, Relaxed)
        };
        view.execute(meet.clone()).unwrap();
        let [first, second, _, last] = [(); 4].map(|()| view.submit(count()).unwrap());
        meet();
        let cancelled = cancels && second.cancel();
        let plain = pool.submit(count()).unwrap();
        let begun = runs.load(Relaxed);
        assert!(plain.wait().unwrap() <= begun + 1);
        assert!(first.wait().unwrap() < last.wait().unwrap());
        assert_eq!(second.wait().is_err(), cancelled);
    }
    check(Config::fixed(1), |pool| race(pool, true));
    check(Config::fixed(1), |pool| race(pool, false));
}

#[test]
fn a_fork_wakes_a_sleeper_and_its_end_wakes_the_joiner() {
    check(Config::fixed(2), |pool| {
        pool.prestart().unwrap();
        let (meet, written) = (rendezvous(), AtomicUsize::new(0));
        let sides = || {
            (oxpool::join(&meet, || (meet(), written.store(1, Relaxed))), written.load(Relaxed)).1
        };
        assert_eq!(pool.scope(|_| sides()), Ok(1));
    });
}

#[test]
fn nested_joins_run_each_side_once() {
    check(Config::fixed(2), |pool| {
        let runs = [(); 3].map(|()| AtomicUsize::new(0));
        let run = |side: usize| runs[side].fetch_add(1, Relaxed);
        assert_eq!(pool.join(|| oxpool::join(|| run(0), || run(1)), || run(2)), Ok(((0, 0), 0)));
        assert_eq!(runs.map(|runs| runs.load(Relaxed)), [1; 3]);
    });
}

#[test]
fn workers_that_all_wait_are_rescued() {
    check(Config::fixed(2), |pool| {
        let outer = [pool.handle(), pool.handle()]
            .map(|own| pool.submit(move || own.submit(|| 1)?.wait()).unwrap());
        assert_eq!(outer.map(|future| future.wait()), [Ok(Ok(1)), Ok(Ok(1))]);
    });
}
