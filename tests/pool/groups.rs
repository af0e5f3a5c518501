use std::thread;

use oxpool::{Config, Error, FOREVER, Policy, TaskOptions};

use crate::support::*;

#[test]
fn a_group_waits_for_its_own_members_and_their_callbacks() {
    let (pool, ran) = (pool(Config::fixed(3)), Counter::default());
    let (stranger, in_callback, start, group) =
        (pool.occupy(1), Gate::default(), Gate::default(), pool.group());
    assert_eq!(group.wait(NOW), Ok(()));
    let (started, lingering) = (start.clone(), in_callback.clone());
    group.submit(move || started.pass()).unwrap().on_settled(move || lingering.pass());
    group.with_options(TaskOptions::new().priority(1)).execute(ran.adder()).unwrap();
    group.schedule(MS, ran.adder()).unwrap();
    start.open();
    until(|| in_callback.arrivals() == 1 && group.unfinished() == Ok(1));
    assert_eq!(group.wait(MS), Err(Error::TimedOut));
    in_callback.open();
    assert_eq!((group.wait(FOREVER), ran.get()), (Ok(()), 2));
    stranger.open();
}

#[test]
fn cancelling_ends_every_kind_of_member_and_refuses_new_ones() {
    let pool = pool(Config::fixed(1));
    let group = pool.group();
    let running = group.submit(|| oxpool::sleep(HOUR)).unwrap();
    let stranger = pool.submit(|| 1).unwrap();
    let waiting = [
        group.submit(|| ()).unwrap(),
        group.schedule(HOUR, || ()).unwrap(),
        group.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap(),
    ];
    assert_eq!((group.cancel(), group.wait(FOREVER)), (Ok(3), Ok(())));
    assert!(waiting.iter().all(|member| member.get(NOW) == Err(Error::Cancelled)));
    assert_eq!((running.get(NOW), stranger.wait()), (Ok(&Err(Error::Cancelled)), Ok(1)));
    assert_eq!(group.execute(|| ()).unwrap_err().error, Error::GroupCancelled);
    assert_eq!(group.schedule(MS, || ()).unwrap_err().error, Error::GroupCancelled);
    assert_eq!(group.unfinished(), Ok(0));
}

#[test]
fn cancelling_reaches_a_member_that_is_still_waiting_for_room() {
    let pool = pool(Config::new(1, 1, 0).rejection(Policy::Block { timeout: FOREVER }));
    let (gate, group) = (pool.occupy(1), pool.group());
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(group.execute(|| ()).unwrap_err().error, Error::GroupCancelled));
        until(|| group.unfinished() == Ok(1));
        assert_eq!((group.cancel(), group.wait(FOREVER)), (Ok(0), Ok(())));
    });
    gate.open();
}

#[test]
fn no_timer_slips_past_a_cancel() {
    let pool = pool(Config::fixed(2));
    for round in 0..200 {
        let group = pool.group();
        thread::scope(|scope| {
            scope.spawn(|| while group.schedule_at_fixed_rate(HOUR, HOUR, || ()).is_ok() {});
            until(|| group.unfinished().unwrap() > round % 20);
            group.cancel().unwrap();
            group.wait(FOREVER).unwrap();
            assert_eq!(pool.now().timers, 0);
        });
    }
}

#[test]
fn a_member_cannot_wait_for_its_group_and_a_stalled_worker_runs_the_members() {
    let (pool, ran) = (pool(Config::fixed(1)), Counter::default());
    let group = pool.group();
    let own = group.clone();
    assert_eq!(
        group.submit(move || own.wait(FOREVER)).unwrap().wait(),
        Ok(Err(Error::WouldDeadlock))
    );
    let counter = ran.clone();
    let outer = pool.submit(move || {
        ((0..5).for_each(|_| group.execute(counter.adder()).unwrap()), group.wait(FOREVER)).1
    });
    assert_eq!((outer.unwrap().wait(), ran.get()), (Ok(Ok(())), 5));
}
