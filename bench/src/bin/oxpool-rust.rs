//! oxpool through its Rust API.

use std::time::Duration;

use oxpool::{Config, Policy, TaskFuture, ThreadPool};
use oxpool_bench::fork_join_rows::{self, ForkJoin, Join};
use oxpool_bench::queue_rows::{self, Bounded, Executor, WhenFull};
use oxpool_bench::timer_rows::{self, Scheduler};
use oxpool_bench::{algorithm_rows, oxpool_rows, protocol};

struct Oxpool(ThreadPool);

impl Oxpool {
    fn start(config: Config) -> Self {
        Self(oxpool_rows::start(config))
    }
}

impl Executor for Oxpool {
    fn fixed(workers: usize) -> Self {
        Self::start(Config::fixed(workers))
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        assert!(self.0.execute(task).is_ok(), "a task was refused");
    }

    fn submit(&self, call: impl FnOnce() -> usize + Send + 'static) -> impl FnOnce() -> usize {
        let Ok(future) = self.0.submit(call) else { panic!("a task was refused") };
        move || future.wait().expect("the task ran")
    }
}

impl Bounded for Oxpool {
    fn bounded(workers: usize, capacity: usize, when_full: WhenFull) -> Self {
        let policy = match when_full {
            WhenFull::Block => Policy::Block { timeout: oxpool::FOREVER },
            WhenFull::CallerRuns => Policy::CallerRuns,
        };
        Self::start(Config::new(workers, workers, capacity).rejection(policy))
    }
}

impl Scheduler for Oxpool {
    type Timer = TaskFuture<u64>;

    fn schedule(
        &self,
        delay: Duration,
        call: impl FnOnce() -> u64 + Send + 'static,
    ) -> Self::Timer {
        let Ok(timer) = self.0.schedule(delay, call) else { panic!("a timer was refused") };
        timer
    }

    fn cancel(timer: Self::Timer) -> bool {
        timer.cancel()
    }

    fn wait(timer: Self::Timer) -> u64 {
        timer.wait().expect("the timer ran")
    }
}

impl Join for Oxpool {
    #[inline]
    fn join<A: Send, B: Send>(
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        oxpool::join(a, b)
    }
}

impl ForkJoin for Oxpool {
    fn new(workers: usize) -> Self {
        Self::start(Config::fork_join(workers))
    }

    fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.0.join(work, || ()).expect("the join ran").0
    }

    fn join_from_outside(&self, a: impl FnOnce() + Send, b: impl FnOnce() + Send) {
        self.0.join(a, b).expect("the join ran");
    }

    fn for_each(&self, length: usize, body: impl Fn(usize) + Send + Sync) {
        self.0.parallel_for(0..length, body).expect("the loop ran");
    }
}

fn main() {
    protocol::serve(&[
        queue_rows::rows::<Oxpool>(),
        queue_rows::bounded_rows::<Oxpool>(),
        timer_rows::rows::<Oxpool>(),
        fork_join_rows::rows::<Oxpool>(),
        algorithm_rows::rows::<Oxpool>(),
        oxpool_rows::rows(),
    ]);
}
