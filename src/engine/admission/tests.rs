use std::sync::Arc;

use super::*;
use crate::effort::{Step, pauses, set_global_lock, steps_of, steps_with};
use crate::engine::rig::{Rig, fill};
use crate::{Config, PoolHandle, TaskOptions};

/// How many tasks go in before the one whose submitter yields. That yield is made a slow one.
fn tasks_before_a_yield(pool: &PoolHandle) -> Option<usize> {
    let dawdle = |step| {
        if step == Step::Yield {
            std::thread::sleep(Duration::from_millis(2));
        }
    };
    (0..20 * CHUNK).position(|_| steps_with(dawdle, || fill(pool, 1)).contains(&Step::Yield))
}

#[test]
fn a_submitter_yields_between_chunks_of_a_large_backlog_and_later_after_a_slow_yield() {
    let rig = Rig::new(Config::fixed(1));
    // The first chunk is a quarter of the others.
    assert_eq!(tasks_before_a_yield(&rig.pool), Some(8 * CHUNK + CHUNK / 4));
    assert_eq!(tasks_before_a_yield(&rig.pool), Some(8 * CHUNK - 1));

    let ranked = Rig::new(Config::fixed(1)).with_priority(1);
    assert_eq!(tasks_before_a_yield(&ranked), Some(8 * CHUNK));
}

#[test]
fn a_submitter_that_holds_a_global_lock_never_yields() {
    set_global_lock(true);
    assert_eq!(tasks_before_a_yield(&Rig::new(Config::fixed(1)).pool), None);
}

#[test]
fn only_the_first_task_in_the_inbox_writes_the_hint() {
    let rig = Rig::new(Config::fixed(1));
    let tagged = rig.pool.with_options(TaskOptions::new().expires_after(crate::FOREVER));
    // The first plain task finds no chunk, and the later ones do.
    for pool in [&rig.pool, &rig.pool, &rig.pool, &tagged] {
        let hints = [(); 2].map(|()| {
            rig.searchers.set_hint(false);
            fill(pool, 1);
            rig.searchers.hint()
        });
        assert_eq!(hints, [true, false]);
        _ = [rig.take(), rig.take()];
    }
}

#[test]
fn a_submitter_takes_the_workers_lock_only_for_the_first_urgent_task() {
    let rig = Rig::new(Config::fixed(1));
    let locks = [0, -1, 1, 1, 2]
        .map(|priority| rig.locks_in(&steps_of(|| fill(&rig.with_priority(priority), 1))));
    assert_eq!(locks, [[1, 0], [1, 0], [1, 1], [1, 0], [1, 0]]);
}

#[test]
fn submitters_with_a_priority_or_a_key_stay_away_longer_after_a_collision() {
    let rig = Rig::new(Config::fixed(1));
    let expiring = rig.pool.with_options(TaskOptions::new().expires_after(crate::FOREVER));
    let first_pauses = [expiring, rig.with_priority(1), rig.with_key()].map(|pool| {
        let mut held = Some(rig.control.lock());
        let release = |step| drop(held.take_if(|_| matches!(step, Step::Pause(_))));
        pauses(&steps_with(release, || pool.submit(|| ()).unwrap()))[0]
    });
    assert_eq!(first_pauses, [1, 64, 64]);
}

#[test]
fn a_small_task_with_only_a_priority_or_a_stamp_needs_no_cell() {
    for (config, priority) in [(Config::fixed(1), 1), (Config::fixed(1).timing(true), 0)] {
        let rig = Rig::new(config);
        let (pool, large) = (rig.with_priority(priority), [(); 4].map(Arc::new));
        fill(&pool, 1);
        pool.execute(|| drop(large)).unwrap();
        assert_eq!([rig.take(), rig.take()].map(|task| task.cell().is_some()), [false, true]);
    }
}

#[test]
fn the_clock_is_not_read_for_a_task_that_is_neither_timed_nor_expires() {
    let rig = Rig::new(Config::fixed(1));
    fill(&rig.with_key(), 1);
    assert_eq!(rig.take().tag().unwrap().submitted, 0);
}

#[test]
fn a_rejection_takes_no_further_lock_to_give_up_no_expired_task() {
    let rig = Rig::new(Config::new(1, 1, 1));
    fill(&rig.pool.with_options(TaskOptions::new().expires_after(crate::FOREVER)), 1);
    assert_eq!(rig.locks_in(&steps_of(|| rig.pool.execute(|| ()).unwrap_err())), [2, 1]);
}
