//! A pool whose threads never run, so that a unit test can play each of them in turn.

use std::ops::Deref;
use std::ptr;
use std::task::Waker;

use super::Engine;
use crate::effort::Step;
use crate::support::Watchdog;
use crate::task::{CellRef, Task};
use crate::{Config, PoolHandle, TaskOptions, ThreadPool};

pub(super) struct Rig {
    pub(super) pool: PoolHandle,
    _watchdog: Watchdog,
}

impl Deref for Rig {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        self.pool.engine()
    }
}

impl Rig {
    /// Its core workers have all started, and are busy.
    pub(super) fn new(config: Config) -> Self {
        let config = config.thread_factory(|thread| {
            std::mem::forget(thread);
            Ok(Box::new(()))
        });
        let pool = ThreadPool::new(config).unwrap().into_handle();
        let rig = Self { _watchdog: Watchdog::start(Some(pool.clone())), pool };
        rig.pool.prestart().unwrap();
        rig.control.lock().crew.starting = 0;
        rig
    }

    pub(super) fn with_priority(&self, priority: i32) -> PoolHandle {
        self.pool.with_options(TaskOptions::new().priority(priority))
    }

    pub(super) fn with_key(&self) -> PoolHandle {
        self.pool.with_options(TaskOptions::new().key(1))
    }

    pub(super) fn take(&self) -> Task {
        self.lock().take_runnable().unwrap()
    }

    pub(super) fn take_cell(&self) -> CellRef {
        self.take().cell().unwrap().clone()
    }

    /// Counts one of the busy workers as asleep.
    pub(super) fn add_sleeper(&self) {
        self.control.lock().crew.sleepers.add(Waker::noop().clone());
    }

    pub(super) fn sleepers(&self) -> usize {
        self.control.lock().crew.sleepers.len()
    }

    /// How often the control lock was taken, and how often the dispatch lock.
    pub(super) fn locks_in(&self, steps: &[Step]) -> [usize; 2] {
        [ptr::from_ref(&*self.control).addr(), ptr::from_ref(&*self.dispatch).addr()]
            .map(|lock| steps.iter().filter(|&&step| step == Step::Lock(lock)).count())
    }
}

/// Gives the pool this many tasks that do nothing and have no future.
pub(super) fn fill(pool: &PoolHandle, count: usize) {
    (0..count).for_each(|_| pool.execute(|| ()).unwrap());
}
