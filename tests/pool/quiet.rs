//! Threads that have nothing to do use no CPU.

#![cfg(target_os = "linux")]

use std::fs;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use oxpool::{Config, FOREVER, Policy};

use crate::support::*;

/// The time over which a thread is observed. Load can only lower what it uses in that time.
const WATCH: Duration = Duration::from_millis(20);

/// The directory of the thread that has this name.
fn thread_named(name: &str) -> PathBuf {
    let threads = || fs::read_dir("/proc/self/task").unwrap().map(|entry| entry.unwrap().path());
    let has_name =
        |path: &PathBuf| fs::read_to_string(path.join("comm")).is_ok_and(|own| own.trim() == name);
    let mut found = None;
    until(|| {
        found = threads().find(has_name);
        found.is_some()
    });
    found.unwrap()
}

/// Returns once the thread has slept through a whole watch, with not one wake-up.
fn await_sleep(name: &str) {
    let status = thread_named(name).join("status");
    let activity = || {
        let status = fs::read_to_string(&status).unwrap();
        let lines = status.lines().filter(|line| line.contains("ctxt") || line.contains("State"));
        lines.collect::<String>()
    };
    until(|| {
        let before = activity();
        thread::sleep(WATCH);
        before.contains("sleeping") && activity() == before
    });
}

#[test]
fn the_worker_the_clock_and_the_alarm_sleep_while_a_timer_is_far() {
    let pool = pool(Config::fixed(1).thread_name("hush").on_stuck(MS, |_| ()));
    let timer = pool.schedule(HOUR, || ()).unwrap();
    pool.submit(|| ()).unwrap().wait().unwrap();
    ["hush-1", "hush-clock", "hush-alarm"].into_iter().for_each(await_sleep);
    assert!(timer.cancel());
}

#[test]
fn every_kind_of_wait_sleeps() {
    let pool = pool(Config::new(1, 1, 1).rejection(Policy::Block { timeout: HOUR }));
    let (gate, group) = (pool.occupy(1), pool.group());
    let future = group.submit(|| ()).unwrap();
    let waits: [(&str, &(dyn Fn() + Sync)); 5] = [
        ("waits-future", &|| future.wait_settled(HOUR).unwrap()),
        ("waits-group", &|| group.wait(FOREVER).unwrap()),
        ("waits-idle", &|| pool.wait_idle(HOUR).unwrap()),
        ("waits-room", &|| _ = pool.execute(|| ())),
        ("waits-end", &|| pool.await_termination(HOUR).unwrap()),
    ];
    thread::scope(|scope| {
        for (name, wait) in waits {
            thread::Builder::new().name(name.into()).spawn_scoped(scope, wait).unwrap();
        }
        waits.iter().for_each(|(name, _)| await_sleep(name));
        gate.open();
        pool.shutdown().unwrap();
    });
}

#[test]
fn a_worker_sleeps_through_its_keep_alive() {
    let pool = pool(Config::new(0, 1, 0).keep_alive(HOUR).thread_name("lull"));
    pool.submit(|| ()).unwrap().wait().unwrap();
    await_sleep("lull-1");
}

#[test]
fn the_end_of_a_run_on_its_caller_wakes_whoever_waits_for_idleness() {
    let pool = pool(Config::new(1, 1, 0).rejection(Policy::CallerRuns).thread_name("doze"));
    let (worker, caller) = (pool.occupy(1), Gate::default());
    thread::scope(|scope| {
        scope.spawn(|| pool.wait_at(&caller).unwrap());
        caller.await_arrivals(1);
        worker.open();
        thread::Builder::new()
            .name("doze-idle".into())
            .spawn_scoped(scope, || pool.idle())
            .unwrap();
        ["doze-1", "doze-idle"].into_iter().for_each(await_sleep);
        caller.open();
    });
}
