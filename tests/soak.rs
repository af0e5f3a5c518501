//! Every feature at once, at random, with more threads than cores. It runs for two seconds, or
//! for `OXPOOL_SOAK_SECONDS`.

#![cfg(not(loom))]

mod support;

use std::sync::Arc;
use std::sync::atomic::{
    AtomicBool, AtomicU64,
    Ordering::{Relaxed, SeqCst},
};
use std::thread;
use std::time::{Duration, Instant};

use oxpool::{Config, Error, FOREVER, Failure, Growth, Job, Outcome, Policy, PoolHandle, Repeat};
use oxpool::{TaskOptions, UNBOUNDED};
use support::*;

#[global_allocator]
static ALLOCATOR: allocator::Counting = allocator::Counting;

/// The reserve, and the few blocks that the slab keeps for each size and each busy thread.
const MEMORY_AT_REST: usize = 3 << 20;
const MICRO: Duration = Duration::from_micros(1);
const POLICIES: [Policy; 6] = [
    Policy::Abort,
    Policy::CallerRuns,
    Policy::Discard,
    Policy::DiscardOldest,
    Policy::Block { timeout: FOREVER },
    Policy::Block { timeout: MS },
];

#[derive(Default)]
struct Ledger {
    made: AtomicU64,
    refused: AtomicU64,
    ended: AtomicU64,
    faults: AtomicU64,
    key_in_use: [AtomicBool; 3],
}

impl Ledger {
    fn check(&self, holds: bool) {
        self.faults.fetch_add((!holds).into(), SeqCst);
    }
}

struct Chore {
    ledger: Arc<Ledger>,
    pool: PoolHandle,
    random: Random,
    key: Option<usize>,
    runs_left: u8,
}

fn tree_size(depth: u32) -> u32 {
    if depth == 0 {
        return 1;
    }
    let (left, right) = oxpool::join(|| tree_size(depth - 1), || tree_size(depth - 1));
    left + right
}

impl Job for Chore {
    type Output = ();

    fn run(&mut self) -> Result<(), Failure> {
        let (ledger, pool) = (&self.ledger, &self.pool);
        ledger.check(
            self.runs_left > 0
                && self.key.is_none_or(|key| !ledger.key_in_use[key].swap(true, SeqCst)),
        );
        self.runs_left -= 1;
        match self.random.below(60) {
            0 => ledger.check(tree_size(7) == 128),
            1 => ledger.check(pool.map_reduce(0..99, || 0, |n| n, |a, b| a + b) == Ok(4851)),
            2 => _ = oxpool::blocking(|| oxpool::sleep(50 * MICRO)),
            3 => ledger.check(pool.fork(|| tree_size(2)).unwrap().wait() == Ok(4)),
            4 => drop(pool.fork(|| ())),
            5 => _ = pool.submit(|| ()).map(|inner| inner.wait()),
            6 => ledger.check(pool.scope(|scope| (0..9).for_each(|_| scope.fork(|_| ()))).is_ok()),
            7 => oxpool::fail_current(Failure::new("expected")),
            _ => {}
        }
        if self.runs_left == 0 {
            oxpool::cancel_current();
        }
        self.key.inspect(|&key| ledger.key_in_use[key].store(false, SeqCst));
        Ok(())
    }

    fn end(self, _outcome: Outcome<'_>) {
        self.ledger.ended.fetch_add(1, SeqCst);
    }
}

/// Also says whether the pool gets every thread that it asks for.
fn random_config(random: &mut Random, ledger: &Arc<Ledger>) -> (Config, bool) {
    let (core, ledger) = (random.below(4), ledger.clone());
    let config =
        Config::new(core, core + 1 + random.below(6), random.pick(&[0, 1, 7, 600, UNBOUNDED]))
            .growth(random.pick(&[Growth::QueueFirst, Growth::Eager]))
            .rejection(random.pick(&POLICIES))
            .keep_alive(random.pick(&[MICRO, 200 * MICRO, HOUR]))
            .core_timeout(random.one_in(3))
            .timing(random.one_in(4))
            .error_handler(move |failure, _| {
                let is_expected =
                    ["expected", &Error::NoThread.to_string()].contains(&failure.message());
                ledger.check(is_expected);
            });
    let config = if random.one_in(4) { config.on_stuck(100 * MICRO, |_| ()) } else { config };
    let (asked, refuse_every) = (Counter::default(), 2 + random.below(5));
    let flaky = move |thread: oxpool::PoolThread| match asked.add() % refuse_every {
        0 => Err(std::io::ErrorKind::WouldBlock.into()),
        _ => thread::Builder::new().spawn(|| thread.run()).map(|_| Box::new(()) as _),
    };
    if random.one_in(4) { (config.thread_factory(flaky), false) } else { (config, true) }
}

fn submit_at_random(pool: &PoolHandle, ledger: &Arc<Ledger>, mut random: Random) {
    let (group, mut futures, is_plain) = (pool.group(), Vec::new(), random.one_in(3));
    for _ in 0..random.below(1500) {
        let key = (!is_plain && random.one_in(4)).then(|| random.below(3));
        let mut options =
            key.map_or_else(TaskOptions::new, |key| TaskOptions::new().key(key as u64));
        if !is_plain && random.one_in(3) {
            options = options
                .priority(random.pick(&[-1, 1, 2]))
                .expires_after(random.pick(&[20 * MICRO, HOUR]));
        }
        let view = if !is_plain && random.one_in(4) { &group } else { pool }.with_options(options);
        let mut job = Chore {
            ledger: ledger.clone(),
            pool: pool.clone(),
            random: random.split(),
            key,
            runs_left: 1,
        };
        let (keep, delay) = (|future| futures.push(future), random.pick(&[NOW, 50 * MICRO]));
        ledger.made.fetch_add(1, SeqCst);
        let submitted = match random.below(20) {
            0 => view.schedule_job(delay, Repeat::Never, job, keep),
            1 => {
                job.runs_left = 3;
                // A series whose runs all expire would rightly never end.
                let view = view.with_options(TaskOptions::new().expires_after(HOUR));
                view.schedule_job(delay, Repeat::FixedRate(10 * MICRO), job, keep)
            }
            2..10 => view.submit_job(job, keep),
            _ => view.execute_job(job),
        };
        ledger.refused.fetch_add(submitted.is_err().into(), SeqCst);
        match (random.below(12), futures.last()) {
            (0, Some(future)) => _ = future.cancel(),
            (1, Some(future)) => _ = future.wait_settled(20 * MICRO),
            (2, Some(future)) => future.on_settled(|| ()),
            (3, _) => drop(futures.pop()),
            _ => {}
        }
    }
    if random.one_in(2) {
        group.cancel().unwrap();
    }
    group.wait(FOREVER).unwrap();
    futures.iter().for_each(|future| future.wait_settled(FOREVER).unwrap());
}

/// Marks its own bit when it ends. It is small enough to need no allocation.
struct Speck {
    marks: &'static [AtomicU64],
    number: u32,
    has_run: bool,
}

impl Speck {
    fn mark(&self) {
        let (word, bit) = (
            &self.marks[self.number as usize % self.marks.len()],
            self.number as usize / self.marks.len(),
        );
        assert_eq!(word.fetch_or(1 << bit, Relaxed) & 1 << bit, 0, "a task ended twice");
    }
}

impl Job for Speck {
    type Output = ();

    fn run(&mut self) -> Result<(), Failure> {
        assert!(!std::mem::replace(&mut self.has_run, true), "a task ran twice");
        Ok(())
    }

    fn end(self, outcome: Outcome<'_>) {
        assert_eq!(outcome.is_ok(), self.has_run);
        self.mark();
    }
}

/// As fast as the pool takes them, which is when its paths without locks are in use.
fn flood(pool: &Pool, marks: &'static [AtomicU64], mut random: Random) {
    let view =
        pool.with_options(TaskOptions::new().priority(random.pick(&[0, 0, 0, 0, 0, 0, 1, -1])));
    for number in 0..64 * marks.len() as u32 {
        if let Err(refused) = view.execute_job(Speck { marks, number, has_run: false }) {
            refused.task.mark();
        }
        // On one busy CPU, a flood through a tiny queue can take minutes.
        if number % 10_000 == 0 {
            pool.note_progress();
        }
    }
}

fn meddle(pool: &PoolHandle, mut random: Random) {
    for _ in 0..random.below(30) {
        let core = random.below(4);
        match random.below(8) {
            0 => pool.resize(core, core + 1 + random.below(6)).unwrap(),
            1 => pool.set_queue_capacity(random.pick(&[0, 2, 50])).unwrap(),
            2 => pool.set_rejection(random.pick(&POLICIES)).unwrap(),
            3 => _ = pool.prestart(),
            4 => _ = pool.cancel_queued().unwrap(),
            _ => _ = pool.wait_idle(300 * MICRO),
        }
    }
    match random.below(6) {
        0 => pool.shutdown().unwrap(),
        1 => _ = pool.shutdown_now().unwrap(),
        _ => {}
    }
}

#[test]
fn nothing_is_lost_run_twice_or_stranded() {
    let seconds = std::env::var("OXPOOL_SOAK_SECONDS").map_or(2, |text| text.parse().unwrap());
    let (start, mut tasks, mut mixed, mut minutes) = (Instant::now(), 0, 0, 0);
    let words = if seconds > 2 { 8192 } else { 128 };
    let floods = [(); 2].map(|()| &*Vec::from_iter((0..words).map(|_| AtomicU64::new(0))).leak());
    for seed in (0..).take_while(|_| start.elapsed().as_secs() < seconds) {
        let (mut random, ledger) = (Random(seed), Arc::new(Ledger::default()));
        let (config, has_threads) = random_config(&mut random, &ledger);
        let (pool, floods) =
            (pool(config), &floods[..if has_threads && random.one_in(3) { 2 } else { 0 }]);
        thread::scope(|scope| {
            for random in [(); 4].map(|()| random.split()) {
                scope.spawn(|| submit_at_random(&pool, &ledger, random));
            }
            for &marks in floods {
                let (pool, random) = (&pool, random.split());
                scope.spawn(move || flood(pool, marks, random));
            }
            meddle(&pool, random);
        });
        let stats = pool.terminate();
        let [made, refused, ended, faults] =
            [&ledger.made, &ledger.refused, &ledger.ended, &ledger.faults]
                .map(|count| count.load(SeqCst));
        assert_eq!((ended + refused, faults), (made, 0), "seed {seed}: {stats:?}");
        assert_eq!(
            (stats.active, stats.queued, stats.timers, stats.workers),
            (0, 0, 0, 0),
            "seed {seed}"
        );
        let marks = floods.iter().copied().flatten();
        assert!(marks.map(|word| word.swap(0, SeqCst)).all(|word| word == u64::MAX), "seed {seed}");
        drop(pool);
        assert!(allocator::in_use() < MEMORY_AT_REST, "seed {seed}: {}", allocator::in_use());
        (tasks, mixed) = (tasks + stats.accepted, mixed + ended);
        if start.elapsed().as_secs() / 60 > minutes {
            minutes += 1;
            println!("minute {minutes}: {tasks} tasks, {} bytes in use", allocator::in_use());
        }
    }
    println!("{tasks} tasks were accepted, and each ended once. {mixed} mixed all features.");
    println!("{} bytes are in use at rest.", allocator::in_use());
}
