//! What a runtime that embeds the pool can count on. A process has one host, and so this file one test.

#![cfg(not(loom))]

mod support;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use oxpool::{Config, Error, FOREVER};
use support::*;

struct Impatient(AtomicUsize);

impl oxpool::host::Host for Impatient {
    fn detached(&self, wait: &mut dyn FnMut()) {
        self.0.fetch_add(1, SeqCst);
        wait();
    }

    fn has_global_lock(&self) -> bool {
        true
    }

    fn interrupt_interval(&self) -> Option<Duration> {
        Some(MS)
    }

    fn interrupted(&self) -> bool {
        true
    }
}

#[test]
fn the_host_sees_every_wait_and_ends_all_but_those_of_borrowers() {
    static HOST: Impatient = Impatient(AtomicUsize::new(0));
    oxpool::host::install(&HOST);
    let (pool, gate) = (pool(Config::fixed(1)), Gate::default());
    let future = pool.wait_at(&gate).unwrap();
    let waits = [
        future.wait_settled(FOREVER),
        pool.wait_idle(FOREVER),
        pool.await_termination(FOREVER),
        oxpool::sleep(HOUR),
    ];
    assert_eq!((waits, HOST.0.load(SeqCst)), ([const { Err(Error::Interrupted) }; 4], 4));
    gate.open();
    assert_eq!(pool.join(|| std::thread::sleep(10 * MS), || 2), Ok(((), 2)));
}
