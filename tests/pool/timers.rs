use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use oxpool::{CatchUp, Config, Error, FOREVER, Repeat, State, TaskFuture};

use crate::support::*;

#[test]
fn a_one_shot_gives_its_result_and_never_starts_early() {
    let pool = pool(Config::scheduled(2));
    let start = Instant::now();
    let timers: Vec<_> = (0..40)
        .rev()
        .map(|n| (n * MS / 4, pool.schedule(n * MS / 4, Instant::now).unwrap()))
        .collect();
    for (delay, timer) in timers {
        assert!(timer.wait().unwrap() >= start + delay);
    }
}

#[test]
fn a_distant_timer_fires_in_its_turn() {
    let (pool, log) = (pool(Config::single()), Log::default());
    let far: Vec<_> = (0..1000).map(|_| pool.schedule(HOUR, || ()).unwrap()).collect();
    let timers = [2040, 2020, 1].map(|delay| pool.schedule(delay * MS, log.adder(delay)).unwrap());
    timers.into_iter().for_each(|timer| timer.wait().unwrap());
    assert_eq!(log.get(), ["1", "2020", "2040"]);
    assert!(far.iter().all(TaskFuture::cancel));
}

#[test]
fn due_timers_run_by_due_time_and_then_by_submission() {
    let (pool, log) = (pool(Config::single_scheduled()), Log::default());
    let gate = pool.occupy(1);
    let last = pool.schedule(HOUR, log.adder("never")).unwrap();
    let timers: Vec<_> =
        (0..50).map(|n| pool.schedule(n / 10 * MS, log.adder(n)).unwrap()).collect();
    until(|| timers[49].time_left() == Some(NOW));
    assert_eq!((pool.now().timers, pool.now().queued), (51, 0));
    gate.open();
    assert_eq!(pool.idle().timers, 1);
    assert_eq!(log.get(), (0..50).map(|n| n.to_string()).collect::<Vec<_>>());
    assert!(last.cancel());
}

#[test]
fn a_full_queue_neither_rejects_nor_starves_a_run() {
    let (pool, log) = (pool(Config::new(1, 1, 500)), Log::default());
    let gate = pool.occupy(1);
    (0..500).for_each(|_| pool.execute(log.adder("queued")).unwrap());
    let timer = pool.schedule(MS, log.adder("timer")).unwrap();
    until(|| timer.time_left() == Some(NOW) && pool.wait_idle(NOW).is_err());
    gate.open();
    pool.idle();
    assert_eq!((log.get()[0].as_str(), log.get().len()), ("timer", 501));
}

#[test]
fn a_timer_that_is_always_behind_does_not_starve_the_queue() {
    let pool = pool(Config::single());
    let runs = Counter::default();
    pool.schedule_at_fixed_rate(NOW, MS / 1_000_000, runs.adder()).unwrap();
    until(|| runs.get() > 10);
    assert_eq!(pool.submit(|| 1).unwrap().wait(), Ok(1));
}

#[test]
fn a_due_run_gets_a_new_worker_wherever_a_submission_would() {
    for shut_down in [false, true] {
        let pool = pool(Config::cached());
        let gate = pool.occupy(3);
        let timer = pool.schedule(2 * MS, || 1).unwrap();
        if shut_down {
            pool.shutdown().unwrap();
        }
        assert_eq!(timer.wait(), Ok(1));
        gate.open();
    }
}

#[test]
fn a_timer_runs_while_another_one_runs_long() {
    let (pool, gate) = (pool(Config::scheduled(2)), Gate::default());
    let held = gate.clone();
    pool.schedule(MS, move || held.pass()).unwrap();
    pool.schedule(3 * MS, move || gate.open()).unwrap().wait().unwrap();
}

#[test]
fn a_fixed_rate_keeps_its_schedule_and_its_runs_never_overlap() {
    let pool = pool(Config::scheduled(4));
    let (starts, running) = (Arc::new(Mutex::new(Vec::new())), Mutex::new(()));
    let (start, seen) = (Instant::now(), starts.clone());
    let series = pool.schedule_at_fixed_rate(NOW, MS / 10, move || {
        let _alone = running.try_lock().unwrap();
        seen.lock().unwrap().push(start.elapsed());
        oxpool::sleep(MS / 10 * (seen.lock().unwrap().len() as u32 % 3)).unwrap();
        if seen.lock().unwrap().len() == 100 {
            oxpool::cancel_current();
        }
    });
    assert_eq!(series.unwrap().wait(), Err(Error::Cancelled));
    let starts = starts.lock().unwrap();
    assert!((0..).zip(&*starts).all(|(n, &at)| at >= n * MS / 10) && starts.len() == 100);
    assert_eq!((pool.now().accepted, pool.now().cancelled), (1, 1));
}

/// The gaps between the end of each run and the start of the next, when the first run stalls.
fn gaps_after_stall(
    config: Config,
    repeat: fn(std::time::Duration) -> Repeat,
) -> Vec<std::time::Duration> {
    struct Stalling(Vec<Instant>, Arc<Mutex<Vec<std::time::Duration>>>);
    impl oxpool::Job for Stalling {
        type Output = ();

        fn run(&mut self) -> Result<(), oxpool::Failure> {
            self.1.lock().unwrap().extend(self.0.last().map(Instant::elapsed));
            match self.0.len() {
                0 => oxpool::sleep(25 * MS).unwrap(),
                _ => oxpool::cancel_current(),
            }
            self.0.push(Instant::now());
            Ok(())
        }
    }
    let (pool, gaps, mut series) = (pool(config), Arc::default(), None);
    pool.schedule_job(NOW, repeat(10 * MS), Stalling(vec![], Arc::clone(&gaps)), |f| {
        series = Some(f)
    })
    .unwrap();
    assert_eq!(series.unwrap().wait(), Err(Error::Cancelled));
    gaps.lock().unwrap().clone()
}

#[test]
fn a_fixed_delay_and_a_shifting_rate_wait_a_whole_period_after_a_stall() {
    assert!(gaps_after_stall(Config::single(), Repeat::FixedDelay)[0] >= 10 * MS);
    assert!(
        gaps_after_stall(Config::single().catch_up(CatchUp::Shift), Repeat::FixedRate)[0]
            >= 10 * MS
    );
}

#[test]
fn by_default_a_fixed_rate_makes_up_for_the_runs_that_it_missed() {
    let (pool, runs, stall) = (pool(Config::single()), Counter::default(), Gate::default());
    let (count, held) = (runs.clone(), stall.clone());
    let series =
        pool.schedule_at_fixed_rate(NOW, MS, move || _ = (count.add(), held.pass())).unwrap();
    oxpool::sleep(20 * MS).unwrap();
    // The queue gets one turn after each run, so these show how many runs were already due.
    let seen = [(); 10].map(|()| runs.clone()).map(|runs| pool.submit(move || runs.get()).unwrap());
    stall.open();
    assert_eq!(seen.map(|future| future.wait().unwrap()), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
    series.cancel();
}

#[test]
fn a_failing_run_is_reported_and_ends_the_series_unless_the_option_says_otherwise() {
    for (goes_on, reports) in [(false, 1), (true, 3)] {
        let (errors, runs) = (Log::default(), Counter::default());
        let pool = pool(errors.errors_of(Config::single()).continue_after_failure(goes_on));
        let series = pool.schedule_with_fixed_delay(NOW, MS, move || match runs.add() {
            ..=3 => boom("a bad run"),
            _ => oxpool::cancel_current(),
        });
        match series.unwrap().wait() {
            ended if goes_on => assert_eq!(ended, Err(Error::Cancelled)),
            ended => assert_eq!(failure_of(ended), "a bad run"),
        }
        assert_eq!(errors.get(), vec!["a bad run"; reports]);
    }
}

#[test]
fn cancelling_during_a_run_ends_the_series_after_that_run() {
    let (pool, gate) = (pool(Config::scheduled(2)), Gate::default());
    let held = gate.clone();
    let series = pool.schedule_at_fixed_rate(NOW, MS, move || held.pass()).unwrap();
    gate.await_arrivals(1);
    assert!(!series.cancel() && !series.is_settled());
    gate.open();
    assert_eq!((series.wait(), gate.arrivals()), (Err(Error::Cancelled), 1));
}

#[test]
fn cancelling_removes_a_timer_at_once_and_lets_the_pool_terminate() {
    let (pool, log, timer) =
        (pool(Config::scheduled(1)), Log::default(), OnceLock::<TaskFuture<()>>::new());
    pool.schedule_job(FOREVER, Repeat::Never, log.probe("far"), |future| {
        timer.set(future).unwrap()
    })
    .unwrap();
    assert!(timer.wait().time_left().unwrap() > HOUR * 24 * 365 * 100);
    assert_eq!((pool.idle().timers, pool.now().workers), (1, 1));
    pool.shutdown().unwrap();
    assert_eq!(
        (pool.await_termination(MS), pool.now().state),
        (Err(Error::TimedOut), State::Shutdown)
    );
    assert!(timer.wait().cancel());
    assert_eq!((log.get(), pool.now().timers), (vec!["end far Err(Cancelled)".to_owned()], 0));
    pool.await_termination(FOREVER).unwrap();
    assert_eq!(timer.wait().time_left(), Some(NOW));
}

#[test]
fn shutdown_keeps_one_shots_and_cancels_series_unless_the_options_invert_that() {
    for inverted in [false, true] {
        let pool = pool(
            Config::scheduled(1)
                .one_shots_after_shutdown(!inverted)
                .periodic_after_shutdown(inverted),
        );
        let timers = [
            pool.schedule(HOUR, || ()).unwrap(),
            pool.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap(),
        ];
        pool.shutdown().unwrap();
        assert_eq!(timers.each_ref().map(TaskFuture::is_settled), [inverted, !inverted]);
        assert_eq!(pool.schedule(MS, || ()).unwrap_err().error, Error::ShutDown);
        assert_eq!(pool.shutdown_now(), Ok(1));
        assert_eq!(timers.map(TaskFuture::wait), [Err(Error::Cancelled), Err(Error::Cancelled)]);
    }
}

#[test]
fn a_series_that_may_outlive_shutdown_keeps_running() {
    let (pool, runs) =
        (pool(Config::scheduled(2).periodic_after_shutdown(true)), Counter::default());
    let series = pool.schedule_with_fixed_delay(MS, MS, runs.adder()).unwrap();
    pool.shutdown().unwrap();
    let before = runs.get();
    until(|| runs.get() > before + 3);
    series.cancel();
    assert_eq!(pool.terminate().cancelled, 1);
}

#[test]
fn a_zero_period_is_an_error_that_names_it() {
    let pool = pool(Config::single());
    let errors = [
        pool.schedule_at_fixed_rate(MS, NOW, || ()).unwrap_err().error,
        pool.schedule_with_fixed_delay(MS, NOW, || ()).unwrap_err().error,
    ];
    assert!(errors.iter().all(|error| error.to_string().contains("period")));
    assert_eq!(pool.submit(|| ()).unwrap().time_left(), None);
}

#[test]
fn at_shutdown_a_one_shot_that_is_due_is_no_longer_pending() {
    let pool = pool(Config::fixed(1).one_shots_after_shutdown(false));
    let (gate, due) = (pool.occupy(1), pool.schedule(NOW, || 1).unwrap());
    pool.shutdown().unwrap();
    gate.open();
    assert_eq!(due.wait(), Ok(1));
}

#[test]
fn shutdown_now_counts_timers_whether_or_not_they_are_due() {
    let pool = pool(Config::fixed(1));
    let gate = pool.occupy(1);
    let timers = [NOW, NOW, HOUR].map(|delay| pool.schedule(delay, || ()).unwrap());
    assert_eq!(pool.shutdown_now(), Ok(3));
    assert!(timers.into_iter().all(|timer| timer.wait() == Err(Error::Cancelled)));
    gate.open();
}
