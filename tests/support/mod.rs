//! Gates, probes and a watchdog.

#![allow(dead_code)]

pub mod allocator;
mod random;

use std::io::{self, Write};
use std::mem::DropGuard;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use oxpool::{
    Config, Error, Failure, Job, Outcome, PoolHandle, PoolThread, Stats, TaskFuture, ThreadHandle,
    ThreadPool,
};

#[allow(unused_imports)]
pub use random::Random;

pub const HOUR: Duration = Duration::from_secs(3600);
pub const MS: Duration = Duration::from_millis(1);
pub const NOW: Duration = Duration::ZERO;

/// How long a test may take: a minute, or `OXPOOL_WATCHDOG_SECONDS`.
pub fn patience() -> Duration {
    Duration::from_secs(
        std::env::var("OXPOOL_WATCHDOG_SECONDS").map_or(60, |text| text.parse().unwrap()),
    )
}

/// Aborts the process if the test takes longer.
pub struct Watchdog(mpsc::Sender<()>);

static IS_ABORTING: AtomicBool = AtomicBool::new(false);

impl Watchdog {
    pub fn start(pool: Option<PoolHandle>) -> Self {
        Self::naming(thread::current().name().unwrap_or_default().to_owned(), pool)
    }

    pub fn naming(test: String, pool: Option<PoolHandle>) -> Self {
        let (alive, ended) = mpsc::channel();
        thread::spawn(move || {
            let silence =
                std::iter::repeat_with(|| ended.recv_timeout(patience())).find_map(Result::err);
            if silence == Some(mpsc::RecvTimeoutError::Timeout) {
                IS_ABORTING.store(true, SeqCst);
                let _ = writeln!(std::io::stderr(), "{test} hangs");
                // The pool's lock may be what hangs.
                thread::spawn(move || writeln!(std::io::stderr(), "{pool:?}"));
                thread::sleep(Duration::from_secs(1));
                std::process::abort();
            }
        });
        Self(alive)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Printing the pool's state can make up for a lost wake-up. The test must not pass then.
        while IS_ABORTING.load(SeqCst) {
            thread::park();
        }
    }
}

/// A pool under a watchdog, which also covers its destruction.
pub struct Pool(Option<ThreadPool>, Watchdog);

pub fn pool(config: Config) -> Pool {
    let pool = ThreadPool::new(config).unwrap();
    let watchdog = Watchdog::start(Some(pool.handle()));
    Pool(Some(pool), watchdog)
}

impl std::ops::Deref for Pool {
    type Target = ThreadPool;

    fn deref(&self) -> &ThreadPool {
        self.0.as_ref().unwrap()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // A failed test may have left tasks behind closed gates.
        if thread::panicking() {
            self.0.take().map(ThreadPool::into_handle);
        }
    }
}

impl Pool {
    /// Has the watchdog start counting anew.
    pub fn note_progress(&self) {
        self.1.0.send(()).unwrap();
    }

    pub fn now(&self) -> Stats {
        self.stats().unwrap()
    }

    pub fn until(&self, condition: impl Fn(Stats) -> bool) {
        until(|| condition(self.now()));
    }

    pub fn idle(&self) -> Stats {
        self.wait_idle(oxpool::FOREVER).unwrap();
        self.now()
    }

    pub fn terminate(&self) -> Stats {
        self.shutdown().unwrap();
        self.await_termination(oxpool::FOREVER).unwrap();
        self.now()
    }

    /// Submits a task that waits at the gate.
    pub fn wait_at(&self, gate: &Gate) -> Result<TaskFuture<()>, Error> {
        let gate = gate.clone();
        Ok(self.submit(move || gate.pass())?)
    }

    /// Keeps this many workers busy until the gate opens.
    pub fn occupy(&self, workers: usize) -> Gate {
        let gate = Gate::default();
        for arrived in 1..=workers {
            self.wait_at(&gate).unwrap();
            gate.await_arrivals(arrived);
        }
        gate
    }
}

/// Runs the calling test again in a new process, for state that other tests would share.
pub fn in_new_process(test: fn()) {
    const IS_NEW: &str = "OXPOOL_TEST_IS_IN_NEW_PROCESS";
    if std::env::var_os(IS_NEW).is_some() {
        let _watchdog = Watchdog::start(None);
        return test();
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).env(IS_NEW, "");
    let output = command.stderr(std::process::Stdio::inherit()).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}

/// The plainest thread factory.
pub fn spawn(thread: PoolThread) -> io::Result<Box<dyn ThreadHandle>> {
    thread::spawn(|| thread.run());
    Ok(Box::new(()))
}

/// The same, for a thread that waits at the gate before it begins.
pub fn spawn_behind(gate: &Gate, thread: PoolThread) -> io::Result<Box<dyn ThreadHandle>> {
    let gate = gate.clone();
    thread::spawn(move || (gate.pass(), thread.run()));
    Ok(Box::new(()))
}

/// Polls. A watchdog ends it if the condition never holds.
pub fn until(mut condition: impl FnMut() -> bool) {
    for attempt in 0.. {
        if condition() {
            return;
        }
        if attempt < 100 { thread::yield_now() } else { thread::sleep(Duration::from_micros(100)) }
    }
}

#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<(bool, usize)>, Condvar)>);

impl Gate {
    pub fn pass(&self) {
        let mut state = self.0.0.lock().unwrap();
        state.1 += 1;
        self.0.1.notify_all();
        drop(self.0.1.wait_while(state, |(open, _)| !*open));
    }

    pub fn open(&self) {
        self.0.0.lock().unwrap().0 = true;
        self.0.1.notify_all();
    }

    /// Has the pool's `nth` thread wait here before it begins.
    pub fn delaying_thread(&self, nth: usize, config: Config) -> Config {
        let (gate, asked) = (self.clone(), Counter::default());
        config.thread_factory(move |thread| {
            if asked.add() == nth { spawn_behind(&gate, thread) } else { spawn(thread) }
        })
    }

    pub fn arrivals(&self) -> usize {
        self.0.0.lock().unwrap().1
    }

    pub fn await_arrivals(&self, count: usize) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |(_, arrived)| *arrived < count));
    }
}

#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicUsize>);

impl std::task::Wake for Counter {
    fn wake(self: Arc<Self>) {
        self.add();
    }
}

impl Counter {
    /// A waker that adds one.
    pub fn waker(&self) -> std::task::Waker {
        Arc::new(self.clone()).into()
    }

    /// Returns the new value.
    pub fn add(&self) -> usize {
        self.0.fetch_add(1, SeqCst) + 1
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    pub fn adder(&self) -> impl Fn() + Send + Sync + use<> {
        let counter = self.clone();
        move || _ = counter.add()
    }
}

/// What happened, in order.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn add(&self, event: impl ToString) {
        self.0.lock().unwrap().push(event.to_string());
    }

    pub fn adder<E: ToString + Send + Sync>(&self, event: E) -> impl Fn() + Send + Sync + use<E> {
        let log = self.clone();
        move || log.add(event.to_string())
    }

    pub fn get(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// Makes this the log of the pool's unhandled failures.
    pub fn errors_of(&self, config: Config) -> Config {
        let log = self.clone();
        config.error_handler(move |failure, _| log.add(failure))
    }

    /// A job that logs `run NAME` and `end NAME OUTCOME`.
    pub fn probe(&self, name: impl ToString) -> Probe {
        Probe { name: name.to_string(), log: self.clone() }
    }
}

pub struct Probe {
    pub name: String,
    log: Log,
}

impl Job for Probe {
    type Output = ();

    fn run(&mut self) -> Result<(), Failure> {
        self.log.add(format!("run {}", self.name));
        if self.name == "bad" { Err(Failure::new("no good")) } else { Ok(()) }
    }

    fn end(self, outcome: Outcome<'_>) {
        self.log.add(format!("end {} {outcome:?}", self.name));
    }
}

/// Runs a closure when it is dropped.
pub type OnDrop<F> = DropGuard<F, fn(F)>;

pub fn on_drop<F: FnOnce()>(action: F) -> OnDrop<F> {
    DropGuard::new(action, |action| action())
}

/// Lets a hook reach the pool that it belongs to.
#[derive(Clone, Default)]
pub struct Later(Arc<Mutex<Option<PoolHandle>>>);

impl Later {
    pub fn set(&self, pool: &ThreadPool) {
        *self.0.lock().unwrap() = Some(pool.handle());
    }

    pub fn get(&self) -> PoolHandle {
        self.0.lock().unwrap().clone().unwrap()
    }
}

/// Panics without the message that the panic hook would print.
pub fn boom<T>(message: &'static str) -> T {
    std::panic::resume_unwind(Box::new(message))
}

pub fn failure_of<T: std::fmt::Debug>(result: Result<T, Error>) -> String {
    match result {
        Err(Error::Failed(failure)) => failure.message().to_owned(),
        other => panic!("expected a failure, got {other:?}"),
    }
}
