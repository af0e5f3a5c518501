use oxpool::{Config, Error, Failure};

use crate::support::*;

#[test]
fn hooks_run_in_order_and_are_told_which_task() {
    let log = Log::default();
    let (before, after) = (log.clone(), log.clone());
    let name = |task: oxpool::TaskInfo<'_>| task.job::<Probe>().unwrap().name.clone();
    let pool = pool(
        (Config::single().on_worker_start(log.adder("start")).on_worker_stop(log.adder("stop")))
            .on_terminated(log.adder("terminated"))
            .before_task(move |task| before.add(format!("before {}", name(task))))
            .after_task(move |task, outcome| {
                after.add(format!("after {} {}", name(task), outcome.is_ok()))
            }),
    );
    pool.execute_job(log.probe("good")).unwrap();
    let mut future = None;
    pool.submit_job(log.probe("bad"), |published| future = Some(published)).unwrap();
    assert_eq!(failure_of(future.unwrap().wait()), "no good");
    pool.terminate();
    pool.terminate();
    let expected = "start|before good|run good|after good true|end good Ok(())|before bad|run bad|\
        after bad false|end bad Err(Failed(Failure(\"no good\")))|stop|terminated";
    assert_eq!(log.get().join("|"), expected);
}

#[test]
fn no_failing_hook_or_destructor_costs_a_worker_or_goes_unreported() {
    let errors = Log::default();
    let pool = pool(
        (errors.errors_of(Config::fixed(1)).on_worker_start(|| boom("start")))
            .before_task(|_| boom("before"))
            .after_task(|_, _| oxpool::fail_current(Failure::new("after")))
            .on_worker_stop(|| boom("stop"))
            .on_terminated(|| boom("terminated")),
    );
    let gate = Gate::default();
    let held = gate.clone();
    let future = pool.submit(move || (held.pass(), on_drop(|| boom("result")))).unwrap();
    future.on_settled(|| boom("callback"));
    drop(future);
    let captured = on_drop(|| boom("capture"));
    assert!(pool.submit(move || drop(captured)).unwrap().cancel());
    gate.await_arrivals(1);
    gate.open();
    assert_eq!(pool.idle().workers, 1);
    assert_eq!(pool.terminate().completed, 1);
    let mut seen = errors.get();
    seen.sort();
    assert_eq!(
        seen,
        ["after", "before", "callback", "capture", "result", "start", "stop", "terminated"]
    );
}

#[test]
fn a_failure_reaches_its_future_or_the_handler_and_never_both() {
    let errors = Log::default();
    let pool = pool(errors.errors_of(Config::single()));
    let gate = pool.occupy(1);
    pool.execute(|| boom("no future")).unwrap();
    drop(pool.submit(|| boom::<()>("dropped early")));
    let [taken, borrowed, unread] =
        ["taken", "borrowed", "unread"].map(|m| pool.submit(move || boom::<()>(m)).unwrap());
    gate.open();
    assert_eq!(pool.terminate().failed, 5);
    assert_eq!(failure_of(taken.wait()), "taken");
    assert_eq!(failure_of(borrowed.get(NOW)), "borrowed");
    drop((pool, borrowed, unread));
    assert_eq!(errors.get(), ["no future", "dropped early", "unread"]);
}

#[test]
fn the_handler_is_told_which_task_and_may_itself_fail() {
    let log = Log::default();
    let seen = log.clone();
    let pool = pool(Config::single().error_handler(move |failure, task| {
        seen.add(format!("{} {failure}", task.unwrap().job::<Probe>().unwrap().name));
        boom("the handler")
    }));
    pool.execute_job(Log::default().probe("bad")).unwrap();
    assert_eq!(pool.submit(|| 1).unwrap().wait(), Ok(1));
    assert_eq!(log.get(), ["bad no good"]);
}

#[test]
fn a_panic_keeps_its_payload() {
    let pool = pool(Config::single());
    let result = pool.submit(|| std::panic::resume_unwind(Box::new(7u8))).unwrap().wait();
    let Err::<(), _>(Error::Failed(failure)) = result else { panic!("it should fail") };
    assert_eq!(failure.take_panic().unwrap().downcast_ref(), Some(&7u8));
}

#[test]
fn by_option_a_failed_start_hook_breaks_the_pool() {
    let (errors, in_hook) = (Log::default(), Gate::default());
    let gate = in_hook.clone();
    let config = errors.errors_of(Config::fixed(1)).break_on_start_failure(true);
    let pool = pool(config.on_worker_start(move || (gate.pass(), boom("no database")).1));
    let futures = [
        pool.submit(|| ()).unwrap(),
        pool.submit(|| ()).unwrap(),
        pool.schedule(HOUR, || ()).unwrap(),
    ];
    in_hook.open();
    assert_eq!(futures.map(|future| future.wait()), [(); 3].map(|()| Err(Error::Broken)));
    assert_eq!(pool.execute(|| ()).unwrap_err().error, Error::Broken);
    assert_eq!((pool.terminate().failed, errors.get()), (3, vec!["no database".to_owned()]));
}

#[test]
fn a_failure_declared_between_tasks_is_reported_and_spares_the_next_task() {
    struct Failing;
    impl std::task::Wake for Failing {
        fn wake(self: std::sync::Arc<Self>) {
            oxpool::fail_current(Failure::new("waker"));
        }
    }
    let (errors, gate) = (Log::default(), Gate::default());
    let pool = pool(errors.errors_of(Config::single()));
    let [first, second, third] = [(); 3].map(|()| pool.wait_at(&gate).unwrap());
    first.on_settled(|| oxpool::fail_current(Failure::new("callback")));
    second.notify_when_settled(std::sync::Arc::new(Failing).into());
    gate.open();
    assert_eq!([first, second, third].map(|future| future.wait()), [Ok(()), Ok(()), Ok(())]);
    assert_eq!(errors.get(), ["callback", "waker"]);
}

#[test]
fn a_payload_whose_destructor_panics_harms_nobody() {
    let pool = pool(Config::fixed(1).error_handler(|_, _| ()));
    pool.execute(|| std::panic::resume_unwind(Box::new(on_drop(|| boom("again"))))).unwrap();
    assert_eq!((pool.submit(|| 1).unwrap().wait(), pool.terminate().failed), (Ok(1), 1));
}

#[test]
fn the_handler_is_told_which_task_if_its_future_was_dropped_before_it_failed() {
    let log = Log::default();
    let seen = log.clone();
    let pool = pool(Config::fixed(1).error_handler(move |_, task| seen.add(task.is_some())));
    let gate = pool.occupy(1);
    drop(pool.submit(|| boom::<()>("late")).unwrap());
    gate.open();
    pool.idle();
    assert_eq!(log.get(), ["true"]);
}
