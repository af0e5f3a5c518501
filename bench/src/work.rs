//! What tasks do: count themselves, burn time and meet.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

/// A chain of dependent steps, which no compiler can vectorise or fold.
#[inline]
pub fn churn(state: u64, steps: usize) -> u64 {
    (0..steps).fold(state, |state, _| (state ^ (state >> 29)).wrapping_mul(0xBF58_476D_1CE4_E5B9))
}

#[inline]
pub fn scramble(seed: u64) -> u64 {
    churn(seed.wrapping_add(0x9E37_79B9_7F4A_7C15), 3)
}

pub fn time_ns(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() as f64
}

pub fn median(samples: impl Iterator<Item = u64>) -> f64 {
    let mut samples: Vec<_> = samples.collect();
    samples.sort_unstable();
    samples[samples.len() / 2] as f64
}

/// Sleeps between looks, to leave the cores to the pool.
pub fn poll_until(holds: impl Fn() -> bool, seconds: u64) -> bool {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while !holds() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_micros(50));
    }
    true
}

#[derive(Default)]
#[repr(align(128))]
struct Slot {
    tasks: AtomicUsize,
    state: AtomicU64,
}

/// Counts finished tasks with no shared write: each thread has a padded slot.
#[repr(align(128))]
pub struct Tally {
    slots: Vec<Slot>,
    claimed: AtomicUsize,
}

impl Tally {
    /// Leaked, so that a task captures one plain pointer, as in C, and no reference count.
    /// That also keeps its address unique, which is how a thread recognises it.
    pub fn leak() -> &'static Self {
        let slots = (0..2048).map(|_| Slot::default()).collect();
        Box::leak(Box::new(Self { slots, claimed: AtomicUsize::new(0) }))
    }

    #[inline]
    fn slot(&'static self) -> &'static Slot {
        thread_local! {
            static MINE: Cell<Option<(&'static Tally, &'static Slot)>> = const { Cell::new(None) };
        }
        match MINE.get() {
            Some((tally, slot)) if std::ptr::eq(tally, self) => slot,
            _ => {
                let slot = &self.slots[self.claimed.fetch_add(1, Relaxed)];
                MINE.set(Some((self, slot)));
                slot
            }
        }
    }

    #[inline]
    pub fn count(&'static self) {
        let tasks = &self.slot().tasks;
        tasks.store(tasks.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub fn churn_and_count(&'static self, steps: usize) {
        let state = &self.slot().state;
        state.store(churn(state.load(Relaxed) | 1, steps), Relaxed);
        self.count();
    }

    pub fn total(&self) -> usize {
        let claimed = self.slots.iter().take(self.claimed.load(Relaxed));
        claimed.map(|slot| slot.tasks.load(Acquire)).sum()
    }

    pub fn wait_for(&self, expected: usize) {
        assert!(poll_until(|| self.total() >= expected, 60), "tasks were lost");
        assert_eq!(self.total(), expected, "a task ran twice");
    }
}

/// Holds each task until all have arrived, which makes a lazy pool start every thread.
pub struct Rendezvous {
    parties: usize,
    arrived: AtomicUsize,
}

impl Rendezvous {
    pub fn new(parties: usize) -> Self {
        Self { parties, arrived: AtomicUsize::new(0) }
    }

    pub fn meet(&self) {
        self.arrived.fetch_add(1, Relaxed);
        // Not every peer promises that much parallelism, so giving up is no failure.
        poll_until(|| self.arrived.load(Relaxed) >= self.parties, 1);
    }
}
