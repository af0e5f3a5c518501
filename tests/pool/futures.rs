use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::thread;

use oxpool::{Config, Error, FOREVER, Failure, TaskFuture};

use crate::support::*;

#[test]
fn any_number_of_threads_may_wait_and_the_future_outlives_its_pool() {
    let pool = pool(Config::fixed(1));
    let gate = pool.occupy(1);
    let future = pool.submit(|| "answer".to_owned()).unwrap();
    assert_eq!([future.get(NOW), future.get(MS)], [Err(Error::TimedOut), Err(Error::TimedOut)]);
    thread::scope(|scope| {
        for timeout in [FOREVER, HOUR, FOREVER, HOUR] {
            let future = &future;
            scope.spawn(move || assert_eq!(future.get(timeout).unwrap(), "answer"));
        }
        gate.open();
    });
    drop(pool);
    assert!(!future.cancel());
    assert_eq!(future.wait().unwrap(), "answer");
}

#[test]
fn cancelling_a_queued_task_frees_its_slot_and_its_captures_now() {
    let (pool, dropped) = (pool(Config::new(1, 1, 1)), Counter::default());
    let gate = pool.occupy(1);
    for round in 1..=1000 {
        let captured = on_drop(dropped.adder());
        let future = pool.submit(move || drop(captured)).unwrap();
        assert!(!future.is_running() && future.cancel() && !future.cancel());
        assert_eq!((dropped.get(), future.get(NOW)), (round, Err(Error::Cancelled)));
    }
    assert_eq!((pool.now().queued, pool.now().cancelled), (0, 1000));
    gate.open();
}

#[test]
fn cancelling_a_running_task_asks_it_to_stop_and_does_not_leak_into_the_next() {
    let (pool, gate) = (pool(Config::single()), Gate::default());
    let held = gate.clone();
    let running =
        pool.submit(move || (oxpool::sleep(HOUR), held.pass(), oxpool::stop_requested())).unwrap();
    let next = pool.submit(|| (oxpool::stop_requested(), oxpool::sleep(MS))).unwrap();
    assert!(running.is_running() && !running.cancel());
    gate.await_arrivals(1);
    assert!(!running.is_settled());
    gate.open();
    assert_eq!(running.wait(), Ok((Err(Error::Cancelled), (), true)));
    assert_eq!(next.wait(), Ok((false, Ok(()))));
    assert_eq!((oxpool::stop_requested(), oxpool::sleep(MS)), (false, Ok(())));
}

#[test]
fn a_task_that_waits_for_its_own_future_fails() {
    let (pool, own) = (pool(Config::fixed(2)), Arc::new(OnceLock::<TaskFuture<_>>::new()));
    let seen = own.clone();
    let future =
        pool.submit(move || [FOREVER, HOUR].map(|timeout| seen.wait().wait_settled(timeout)));
    own.set(future.unwrap()).unwrap();
    assert_eq!(
        own.wait().get(FOREVER),
        Ok(&[Err(Error::WouldDeadlock), Err(Error::WouldDeadlock)])
    );
}

#[test]
fn a_task_can_declare_its_failure() {
    let pool = pool(Config::single());
    let future = pool.submit(|| ["first", "second"].map(|m| oxpool::fail_current(Failure::new(m))));
    assert_eq!(failure_of(future.unwrap().wait()), "first");
    assert_eq!(pool.submit(|| 1).unwrap().wait(), Ok(1));
}

#[test]
fn a_callback_runs_once_and_after_settling_whenever_it_is_added() {
    let (pool, calls) = (pool(Config::fixed(1)), Counter::default());
    for round in 0..5000 {
        let future = Arc::new(pool.submit(|| ()).unwrap());
        (0..round % 50).for_each(|_| std::hint::spin_loop());
        let (seen, calls) = (future.clone(), calls.clone());
        future.on_settled(move || _ = seen.is_settled().then(|| calls.add()));
    }
    pool.idle();
    assert_eq!(calls.get(), 5000);
}

#[test]
fn a_future_can_be_awaited_and_wakes_only_its_latest_waker() {
    let pool = pool(Config::single());
    let gate = pool.occupy(1);
    let mut future = pin!(pool.submit(|| 7).unwrap());
    let woken = [Counter::default(), Counter::default()];
    for count in &woken {
        let waker = count.waker();
        assert!(future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    }
    gate.open();
    pool.idle();
    assert_eq!(woken.map(|count| count.get()), [0, 1]);
    assert_eq!(future.poll(&mut Context::from_waker(Waker::noop())), Poll::Ready(Ok(7)));
}

#[test]
fn a_failure_keeps_its_value_and_equals_only_its_clones() {
    let (failure, other) = (Failure::with_value("no", 7_u8), Failure::new("no"));
    assert_eq!((failure.value(), failure.value::<u16>()), (Some(&7_u8), None));
    assert!(failure == failure.clone() && failure != other);
}

#[test]
fn a_waker_can_be_taken_back() {
    let (pool, woken) = (pool(Config::fixed(1)), Counter::default());
    let (gate, future) = (pool.occupy(1), pool.submit(|| ()).unwrap());
    let wakers = [(); 2].map(|()| woken.waker());
    wakers.iter().for_each(|waker| future.notify_when_settled(waker.clone()));
    future.stop_notifying(&wakers[0]);
    assert_eq!((future.cancel(), woken.get()), (true, 1));
    gate.open();
}

#[test]
fn a_result_gets_its_alignment() {
    #[repr(align(64))]
    struct Aligned(u8);
    let pool = pool(Config::fixed(1));
    for future in [(); 4].map(|()| pool.submit(|| Aligned(1)).unwrap()) {
        let result = future.get(FOREVER).unwrap();
        assert_eq!(
            (std::ptr::from_ref(std::hint::black_box(result)).addr() % 64, result.0),
            (0, 1)
        );
    }
}

#[test]
fn a_waiter_is_woken_before_a_callback_that_was_added_earlier_runs() {
    let (pool, gate, woken) = (pool(Config::fixed(1)), Gate::default(), Counter::default());
    let (future, log) = (pool.wait_at(&gate).unwrap(), Log::default());
    let (seen, wakes) = (log.clone(), woken.clone());
    future.on_settled(move || seen.add(wakes.get()));
    future.notify_when_settled(woken.waker());
    gate.open();
    pool.idle();
    assert_eq!(log.get(), ["1"]);
}
