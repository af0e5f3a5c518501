use super::*;
use crate::Config;
use crate::engine::rig::{Rig, fill};
use crate::support::HOUR;
use crate::support::allocator::with_budget;

/// A pool with one timer, and when that is due. The tests say what time it is.
fn with_timer() -> (Rig, u64) {
    let rig = Rig::new(Config::fixed(1));
    rig.pool.schedule(HOUR, || ()).unwrap();
    let mut control = rig.control.lock();
    control.timers.pending.order_some(u64::MAX);
    let due = control.timers.pending.next_event().unwrap();
    drop(control);
    (rig, due)
}

#[test]
fn the_clock_rouses_a_sleeper_shortly_before_a_timer_and_then_stands_by() {
    let (rig, due) = with_timer();
    rig.add_sleeper();
    assert_eq!(rig.lock().tick(due - LEAD - 1), Some(due - LEAD));
    assert_eq!(rig.sleepers(), 1);
    assert_eq!(rig.lock().tick(due - LEAD), Some(due + GRACE));
    assert_eq!(rig.sleepers(), 0);
}

#[test]
fn the_clock_waits_to_the_end_itself_if_no_worker_sleeps() {
    let (rig, due) = with_timer();
    assert_eq!(rig.lock().tick(due - LEAD), Some(due));
}

#[test]
fn one_worker_takes_over_a_timer_that_is_near_and_the_clock_rouses_no_other() {
    let (rig, due) = with_timer();
    let takeovers =
        [LEAD + 1, LEAD, LEAD].map(|left| rig.lock().take_over_from_clock(|| due - left));
    assert_eq!(takeovers, [None, Some(rig.deadline_at(due)), None]);
    rig.add_sleeper();
    assert_eq!(rig.lock().tick(due - 1), Some(due + GRACE));
    assert_eq!(rig.sleepers(), 1);
}

#[test]
fn the_clock_is_not_woken_for_a_timer_that_is_due_after_the_one_it_awaits() {
    let (rig, due) = with_timer();
    rig.lock().tick(0);
    let timers = &mut rig.control.lock().timers;
    assert!(timers.alert_clock().is_none());
    timers.clock_wakes_at = due + 1;
    assert!(timers.alert_clock().is_some());
}

#[test]
fn the_clock_rests_before_it_asks_again_for_memory() {
    let (rig, due) = with_timer();
    fill(&rig.pool, 1);
    let mut locked = rig.lock();
    assert_eq!(with_budget(0, || locked.tick(due)), Some(due + RETRY));
}

#[test]
fn a_due_timer_takes_the_turn_of_an_empty_queue() {
    let (rig, due) = with_timer();
    let mut locked = rig.lock();
    locked.tick(due);
    locked.control.timers.queues_turn = true;
    assert!(locked.take_runnable().is_some());
}

#[test]
fn a_cancel_takes_the_short_way_only_while_the_pool_and_its_clock_run() {
    let cases = [
        (State::Running, true, true),
        (State::Running, false, false),
        (State::Shutdown, true, false),
    ];
    for (state, clock_is_running, is_short) in cases {
        let (rig, _) = with_timer();
        let mut control = rig.control.lock();
        (control.state, control.timers.clock_is_running) = (state, clock_is_running);
        let timer = control.timers.pending.cells().next().unwrap().clone();
        drop(control);
        assert_eq!(rig.withdraw_pending_timer(&timer).is_some(), is_short);
    }
}
