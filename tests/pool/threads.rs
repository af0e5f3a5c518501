use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use oxpool::{Config, Error, UNBOUNDED};

use crate::support::*;

/// A pool whose system refuses threads while the flag is set.
fn refusing(config: Config) -> (Pool, Arc<AtomicBool>) {
    let refuse = Arc::new(AtomicBool::new(false));
    let flag = refuse.clone();
    let factory = move |thread| {
        if flag.load(SeqCst) { Err(io::ErrorKind::WouldBlock.into()) } else { spawn(thread) }
    };
    (pool(config.thread_factory(factory)), refuse)
}

#[test]
fn workers_get_their_name_and_a_c_sized_stack() {
    let pool = pool(Config::fixed(1).thread_name("größe"));
    let on_worker = pool.submit(|| {
        std::hint::black_box(&mut [0u8; 3 << 20]);
        thread::current().name().map(str::to_owned)
    });
    assert_eq!(on_worker.unwrap().wait().unwrap().as_deref(), Some("größe-1"));
}

#[test]
fn affinity_limits_the_cpu_count() {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let allowed = status.split("Cpus_allowed_list:\t").nth(1).unwrap();
    let first = allowed.split(['-', ',', '\n']).next().unwrap().parse().unwrap();
    let pool = pool(Config::fixed(1).cpu_affinity([first]));
    assert_eq!(pool.submit(oxpool::cpu_count).unwrap().wait(), Ok(1));
    let present = std::fs::read_to_string("/sys/devices/system/cpu/possible").unwrap();
    let last: usize = present.trim().rsplit(['-', ',']).next().unwrap().parse().unwrap();
    assert!(Config::fixed(1).cpu_affinity([last + 1]).check().is_err());
    assert_eq!(oxpool::cpu_count(), thread::available_parallelism().unwrap().get());
}

#[test]
fn a_factory_makes_the_threads() {
    let log = Log::default();
    let seen = log.clone();
    let pool = pool(Config::fixed(1).thread_name("own").stack_size(1 << 20).thread_factory(
        move |thread| {
            seen.add(format!("{} {} {}", thread.name(), thread.stack_size(), thread.is_worker()));
            spawn(thread)
        },
    ));
    assert_eq!(pool.schedule(MS, || 1).unwrap().wait(), Ok(1));
    assert_eq!(log.get(), ["own-clock 1048576 false", "own-1 1048576 true"]);
}

#[test]
fn without_a_thread_the_submission_fails_and_the_pool_recovers() {
    let (pool, refuse) = refusing(Config::fixed(2));
    refuse.store(true, SeqCst);
    assert_eq!(pool.execute(|| unreachable!()).unwrap_err().error, Error::NoThread);
    assert_eq!(pool.schedule(MS, || ()).unwrap_err().error, Error::NoThread);
    assert_eq!(pool.prestart(), Err(Error::NoThread));
    let stats = pool.now();
    assert_eq!((stats.accepted, stats.queued, stats.workers, stats.largest_workers), (0, 0, 0, 0));
    refuse.store(false, SeqCst);
    assert_eq!(pool.submit(|| 1).unwrap().wait(), Ok(1));
    assert_eq!(pool.schedule(MS, || 2).unwrap().wait(), Ok(2));
}

#[test]
fn a_task_is_queued_instead_if_there_is_room_and_a_live_worker() {
    let (pool, refuse) = refusing(Config::new(3, 4, 1));
    let gate = pool.occupy(1);
    refuse.store(true, SeqCst);
    let queued = pool.submit(|| 1).unwrap();
    assert_eq!(pool.execute(|| ()).unwrap_err().error, Error::NoThread);
    assert_eq!((pool.now().queued, pool.now().workers), (1, 1));
    gate.open();
    assert_eq!(queued.wait(), Ok(1));
}

#[test]
fn work_that_is_left_with_no_worker_fails() {
    let (errors, in_factory) = (Log::default(), Gate::default());
    let gate = in_factory.clone();
    let pool = pool(errors.errors_of(Config::fixed(1)).thread_factory(move |_| {
        gate.pass();
        Err(io::ErrorKind::WouldBlock.into())
    }));
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(pool.execute(|| ()).unwrap_err().error, Error::NoThread));
        in_factory.await_arrivals(1);
        let queued = pool.submit(|| ()).unwrap();
        pool.execute(|| ()).unwrap();
        in_factory.open();
        assert_eq!(queued.wait(), Err(Error::NoThread));
    });
    assert_eq!((pool.terminate().failed, errors.get()), (2, vec![Error::NoThread.to_string()]));
}

#[test]
fn a_due_timer_with_no_worker_to_be_had_fails() {
    let config = Config::new(0, 1, UNBOUNDED).thread_factory(|thread| match thread.is_worker() {
        true => Err(io::ErrorKind::WouldBlock.into()),
        false => spawn(thread),
    });
    assert_eq!(pool(config).schedule(MS, || ()).unwrap().wait(), Err(Error::NoThread));
}

#[test]
fn a_factory_that_panics_or_drops_the_work_loses_nothing() {
    let errors = Log::default();
    let panicking = pool(errors.errors_of(Config::fixed(1)).thread_factory(|_| boom("no threads")));
    assert_eq!(panicking.execute(|| ()).unwrap_err().error, Error::NoThread);
    assert_eq!(errors.get(), ["no threads"]);

    let kept = Arc::new(Mutex::new(None));
    let keep = kept.clone();
    let forgetful = pool(Config::fixed(1).thread_factory(move |thread| {
        *keep.lock().unwrap() = Some(thread);
        Ok(Box::new(()))
    }));
    let future = forgetful.submit(|| ()).unwrap();
    drop(kept.lock().unwrap().take());
    assert_eq!(future.wait(), Err(Error::NoThread));
    assert_eq!(forgetful.terminate().failed, 1);
}

#[test]
fn the_smallest_stack_is_64_kib() {
    assert!(Config::fixed(1).stack_size((64 << 10) - 1).check().is_err());
    assert_eq!(pool(Config::fixed(1).stack_size(64 << 10)).submit(|| 1).unwrap().wait(), Ok(1));
}

#[test]
fn the_alarm_asks_again_for_a_thread_that_was_refused() {
    let (asked, alarm) = (Counter::default(), Gate::default());
    let (ring, held) = (alarm.clone(), alarm.clone());
    let pool =
        pool(Config::fixed(1).on_stuck(MS, move |_| ring.open()).thread_factory(move |thread| {
            if asked.add() == 2 { Err(io::ErrorKind::WouldBlock.into()) } else { spawn(thread) }
        }));
    pool.execute(|| ()).unwrap();
    pool.submit(move || held.pass()).unwrap().wait().unwrap();
}

#[test]
fn after_shutdown_prestart_starts_workers_only_for_queued_work() {
    let (pool, refuse) = refusing(Config::fixed(2));
    let gate = pool.occupy(1);
    refuse.store(true, SeqCst);
    let queued = pool.submit(|| 1).unwrap();
    pool.shutdown().unwrap();
    assert_eq!(pool.prestart(), Err(Error::NoThread));
    gate.open();
    assert_eq!((queued.wait(), pool.prestart()), (Ok(1), Ok(0)));
}

#[test]
fn wait_idle_covers_a_due_timer_that_the_clock_has_not_noticed() {
    let clock = Gate::default();
    let held = clock.clone();
    let pool = pool(Config::fixed(1).thread_factory(move |thread| match thread.is_worker() {
        true => spawn(thread),
        false => spawn_behind(&held, thread),
    }));
    let timer = pool.schedule(5 * MS, || ()).unwrap();
    until(|| timer.time_left() == Some(NOW));
    assert_eq!(pool.idle().completed, 1);
    clock.open();
}

#[test]
fn a_refused_thread_neither_raises_nor_lowers_the_largest_size() {
    let (pool, refuse) = refusing(Config::fixed(2));
    let gate = pool.occupy(2);
    refuse.store(true, SeqCst);
    pool.resize(3, 3).unwrap();
    assert_eq!(pool.prestart(), Err(Error::NoThread));
    gate.open();
    pool.resize(1, 1).unwrap();
    pool.until(|stats| stats.workers == 1);
    pool.resize(2, 2).unwrap();
    assert_eq!((pool.prestart(), pool.now().largest_workers), (Err(Error::NoThread), 2));
}

#[test]
fn two_threads_that_are_refused_together_take_back_only_their_own_growth() {
    let (in_factory, asked) = (Gate::default(), Counter::default());
    let gate = in_factory.clone();
    let config = Config::new(0, 2, 0).keep_alive(NOW).thread_factory(move |thread| {
        if asked.add() == 1 {
            return spawn(thread);
        }
        gate.pass();
        Err(io::ErrorKind::WouldBlock.into())
    });
    let pool = pool(config);
    pool.submit(|| ()).unwrap().wait().unwrap();
    pool.until(|stats| stats.workers == 0);
    thread::scope(|scope| {
        (0..2).for_each(|_| _ = scope.spawn(|| pool.execute(|| ()).unwrap_err()));
        in_factory.await_arrivals(2);
        in_factory.open();
    });
    assert_eq!(pool.now().largest_workers, 1);
}
