//! How much memory a pool uses, and what it does when there is none.

#![cfg(not(loom))]

#[path = "pool/support.rs"]
mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use oxpool::{Config, Error, UNBOUNDED};
use support::*;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static IN_USE: AtomicUsize = AtomicUsize::new(0);
/// The count is the whole process's, so tests take turns.
static TURN: Mutex<()> = Mutex::new(());
thread_local!(static EXHAUSTED: Cell<bool> = const { Cell::new(false) });

// SAFETY: it passes each call on to the system's allocator, or fails it.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if EXHAUSTED.get() {
            return std::ptr::null_mut();
        }
        IN_USE.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

const SLACK: usize = 64 << 10;

/// Returns a function that gives the bytes allocated since now.
fn baseline() -> impl Fn() -> usize {
    let turn = TURN.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let start = IN_USE.load(Relaxed);
    move || (&turn, IN_USE.load(Relaxed).saturating_sub(start)).1
}

#[test]
fn memory_follows_what_is_queued_and_is_given_back() {
    let used = baseline();
    let pool = pool(Config::new(1, UNBOUNDED, UNBOUNDED - 1));
    let gate = pool.occupy(1);
    assert!(used() < SLACK);
    (0..500_000).for_each(|_| pool.execute(|| ()).unwrap());
    assert!((31..=33).contains(&(used() / 500_000)), "{}", used());
    gate.open();
    until(|| used() < SLACK);
}

#[test]
fn cancelled_tasks_do_not_pile_up_behind_a_blocked_worker() {
    let used = baseline();
    let pool = pool(Config::single());
    let gate = pool.occupy(1);
    for round in 0..200_000 {
        assert!(pool.submit(|| ()).unwrap().cancel());
        if round % 1000 == 0 {
            pool.execute(|| ()).unwrap();
        }
    }
    assert!(used() < 2 * SLACK, "{}", used());
    gate.open();
}

#[test]
fn cancelled_timers_give_their_memory_back() {
    let used = baseline();
    let pool = pool(Config::scheduled(1));
    let timers: Vec<_> =
        (0..200_000).map(|n| pool.schedule(HOUR + n % 977 * MS, || ()).unwrap()).collect();
    assert!(used() / 200_000 <= 130, "{}", used());
    assert!(timers.into_iter().all(|timer| timer.cancel()));
    assert!(used() < SLACK, "{}", used());
}

#[test]
fn a_long_task_that_forks_and_joins_stays_flat() {
    let used = baseline();
    let pool = pool(Config::fork_join(1));
    let (handle, done) = (pool.handle(), Gate::default());
    let held = done.clone();
    let forker = move || {
        let mut previous = handle.fork(|| ()).unwrap();
        for _ in 0..200_000 {
            std::mem::replace(&mut previous, handle.fork(|| ()).unwrap()).wait().unwrap();
        }
        held.pass();
    };
    pool.execute(forker).unwrap();
    done.await_arrivals(1);
    assert!(used() < SLACK, "{}", used());
    done.open();
}

#[test]
fn a_failed_allocation_refuses_the_task_and_the_pool_keeps_working() {
    let _turn = baseline();
    let pool = pool(Config::single());
    let (gate, large) = (Gate::default(), [0u8; 100]);
    let running = pool.wait_at(&gate).unwrap();
    EXHAUSTED.set(true);
    let errors = [
        pool.execute(|| ()).err().map(Error::from),
        pool.execute(move || assert_eq!(large[0], 0)).err().map(Error::from),
        pool.submit(|| ()).err().map(Error::from),
        pool.schedule(MS, || ()).err().map(Error::from),
    ];
    let waits = [pool.wait_idle(MS), running.wait_settled(MS), pool.await_termination(MS)];
    gate.open();
    pool.wait_idle(oxpool::FOREVER).unwrap();
    EXHAUSTED.set(false);
    assert_eq!(waits, [(); 3].map(|()| Err(Error::TimedOut)));
    assert_eq!(errors, [(); 4].map(|()| Some(Error::NoMemory)));
    assert_eq!((pool.submit(|| 1).unwrap().wait(), pool.now().accepted), (Ok(1), 2));
}

#[test]
fn a_future_forgets_the_waits_and_queues_that_gave_up_on_it() {
    let used = baseline();
    let pool = pool(Config::single());
    let gate = pool.occupy(1);
    let future = pool.submit(|| ()).unwrap();
    for _ in 0..20_000 {
        oxpool::CompletionQueue::<(), _>::new().push(&future).unwrap();
    }
    assert!(used() < SLACK, "{}", used());
    gate.open();
}

#[test]
fn unused_keys_levels_and_groups_cost_no_memory() {
    let used = baseline();
    let pool = pool(Config::single());
    let (gate, group) = (pool.occupy(1), pool.group());
    for n in 0..100_000 {
        let options = oxpool::TaskOptions::new().key(n / 2).priority(n as i32 % 5000);
        group.with_options(options).execute(|| ()).unwrap();
    }
    gate.open();
    until(|| used() < SLACK);
}
