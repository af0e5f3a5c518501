//! rayon and the `threadpool` crate; the argument says which.

use std::{env, process};

use oxpool_bench::fork_join_rows::{self, ForkJoin, Join};
use oxpool_bench::queue_rows::{self, Executor};
use oxpool_bench::{algorithm_rows, protocol};
use rayon::prelude::*;

struct Rayon(rayon::ThreadPool);

impl Executor for Rayon {
    fn fixed(workers: usize) -> Self {
        Self(rayon::ThreadPoolBuilder::new().num_threads(workers).build().expect("rayon starts"))
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.spawn(task);
    }
}

impl Join for Rayon {
    #[inline]
    fn join<A: Send, B: Send>(
        a: impl FnOnce() -> A + Send,
        b: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        rayon::join(a, b)
    }
}

impl ForkJoin for Rayon {
    fn new(workers: usize) -> Self {
        Self::fixed(workers)
    }

    fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.0.install(work)
    }

    fn join_from_outside(&self, a: impl FnOnce() + Send, b: impl FnOnce() + Send) {
        self.0.join(a, b);
    }

    fn for_each(&self, length: usize, body: impl Fn(usize) + Send + Sync) {
        (0..length).into_par_iter().for_each(body);
    }
}

struct Threadpool(threadpool::ThreadPool);

impl Executor for Threadpool {
    fn fixed(workers: usize) -> Self {
        Self(threadpool::ThreadPool::new(workers))
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.execute(task);
    }
}

fn main() {
    match env::args().nth(1).as_deref() {
        Some("rayon") => protocol::serve(&[
            queue_rows::rows::<Rayon>(),
            fork_join_rows::rows::<Rayon>(),
            algorithm_rows::rows::<Rayon>(),
        ]),
        Some("threadpool") => protocol::serve(&[queue_rows::rows::<Threadpool>()]),
        _ => {
            eprintln!("usage: peers rayon|threadpool");
            process::exit(2);
        }
    }
}
