//! The child of a `fork` leaves the pools that it inherits alone.

#![cfg(target_os = "linux")]

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use oxpool::{Config, Failure, Job, Policy, TaskOptions, ThreadPool};

use crate::support::*;

/// A fork in one place, and the end of its child in another.
#[derive(Clone)]
struct Fork(Arc<AtomicI32>);

impl Fork {
    fn new() -> Self {
        Self(Arc::new(AtomicI32::new(-1)))
    }

    fn begin(&self) {
        // SAFETY: the child uses nothing but the pool and the allocator before it exits.
        self.0.store(unsafe { libc::fork() }, SeqCst);
    }

    fn forbid_in_child(&self) {
        if self.0.load(SeqCst) == 0 {
            std::process::abort();
        }
    }

    /// The child exits here.
    fn await_child(&self) {
        let (child, mut status) = (self.0.load(SeqCst), -1);
        // SAFETY: the pointer is valid for the call.
        unsafe {
            if child == 0 {
                libc::_exit(0);
            }
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        }
    }
}

impl Job for Fork {
    type Output = ();

    fn run(&mut self) -> Result<(), Failure> {
        self.begin();
        Ok(())
    }
}

#[test]
fn dropping_a_pool_drops_nothing_that_it_holds() {
    let (fork, _watchdog) = (Fork::new(), Watchdog::start(None));
    let own = fork.clone();
    let witness = on_drop(move || own.forbid_in_child());
    let config = Config::fixed(1).on_worker_start(move || _ = std::hint::black_box(&witness));
    let pool = ThreadPool::new(config).unwrap();
    fork.begin();
    drop(pool);
    fork.await_child();
}

#[test]
fn a_task_that_forks_on_its_caller_settles_only_in_the_parent() {
    let (pool, fork) = (pool(Config::new(1, 1, 0).rejection(Policy::CallerRuns)), Fork::new());
    let (gate, own) = (pool.occupy(1), fork.clone());
    pool.submit_job(fork.clone(), |future| future.on_settled(move || own.forbid_in_child()))
        .unwrap();
    fork.await_child();
    gate.open();
}

#[test]
fn a_destructor_that_forks_passes_its_key_on_only_in_the_parent() {
    let fork = Fork::new();
    let own = fork.clone();
    let pool = pool(Config::fixed(1).thread_factory(move |thread| {
        own.forbid_in_child();
        spawn(thread)
    }));
    let (gate, keyed) = (pool.occupy(1), pool.with_options(TaskOptions::new().key(1)));
    let (own, handle) = (fork.clone(), pool.handle());
    let forks = on_drop(move || (handle.resize(2, 2).unwrap(), own.begin()).1);
    let first = keyed.submit(move || drop(forks)).unwrap();
    let second = keyed.submit(|| 2).unwrap();
    assert!(first.cancel());
    fork.await_child();
    assert_eq!(second.wait(), Ok(2));
    gate.open();
}
