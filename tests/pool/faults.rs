//! Refused threads, and user code that panics or calls back into the pool, at every point in turn.

use std::assert_matches;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::Wake;
use std::thread;

use oxpool::{Config, Error, FOREVER, Failure, Job, Outcome, Policy, PoolHandle, Repeat};
use oxpool::{State, TaskOptions, ThreadPool};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Site {
    Body,
    End,
    JobDestructor,
    ResultDestructor,
    SettledCallback,
    Waker,
    BeforeTask,
    AfterTask,
    WorkerStart,
    WorkerStop,
    Terminated,
    RejectionHandler,
    ErrorHandler,
    ThreadFactory,
    StuckAlarm,
    Visitor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    Nothing,
    Submit,
    Reconfigure,
    Shutdown,
    ShutdownNow,
    Destroy,
    Wait,
}

/// Acts the first time that the pool reaches one site.
struct Trap {
    site: Site,
    action: Action,
    panics: bool,
    has_sprung: AtomicBool,
    pool: Later,
    owner: Mutex<Option<ThreadPool>>,
    accepted: Counter,
    ended: Counter,
    errors: Log,
}

impl Trap {
    fn reach(self: &Arc<Self>, site: Site) {
        if site != self.site || self.has_sprung.swap(true, SeqCst) {
            return;
        }
        let pool = self.pool.get();
        match self.action {
            Action::Nothing => {}
            Action::Submit => self.count(pool.execute_job(self.job(None))),
            Action::Reconfigure => {
                pool.resize(2, 3).and(pool.set_rejection(Policy::CallerRuns)).unwrap();
            }
            Action::Shutdown => pool.shutdown().unwrap(),
            Action::ShutdownNow => _ = pool.shutdown_now().unwrap(),
            Action::Destroy => drop(self.take_owner()),
            Action::Wait => {
                let waits = [pool.wait_idle(FOREVER), pool.await_termination(FOREVER)];
                assert_eq!(waits, [Err(Error::WouldDeadlock), Err(Error::WouldDeadlock)]);
            }
        }
        if self.panics {
            boom("sprung")
        }
    }

    fn take_owner(&self) -> Option<ThreadPool> {
        self.owner.lock().unwrap().take()
    }

    fn at(self: &Arc<Self>, site: Site) -> impl Fn() + Send + Sync + use<> {
        let trap = self.clone();
        move || trap.reach(site)
    }

    fn job(self: &Arc<Self>, gate: Option<&Gate>) -> Trapped {
        Trapped { trap: self.clone(), gate: gate.cloned(), is_accepted: false }
    }

    fn count(&self, submitted: Result<(), oxpool::Refused<Trapped>>) {
        if submitted.is_ok() {
            self.accepted.add();
        }
    }
}

impl Wake for Trap {
    fn wake(self: Arc<Self>) {
        self.reach(Site::Waker);
    }
}

struct Trapped {
    trap: Arc<Trap>,
    gate: Option<Gate>,
    /// A refused job is the caller's to drop.
    is_accepted: bool,
}

impl Job for Trapped {
    type Output = OnDrop<Box<dyn FnOnce() + Send>>;

    fn run(&mut self) -> Result<Self::Output, Failure> {
        self.gate.iter().for_each(Gate::pass);
        self.trap.reach(Site::Body);
        Ok(on_drop(Box::new(self.trap.at(Site::ResultDestructor))))
    }

    fn end(mut self, _outcome: Outcome<'_>) {
        self.is_accepted = true;
        self.trap.ended.add();
        self.trap.reach(Site::End);
    }
}

impl Drop for Trapped {
    fn drop(&mut self) {
        if self.is_accepted {
            self.trap.reach(Site::JobDestructor);
        }
    }
}

fn trapped_config(trap: &Arc<Trap>) -> Config {
    use Site::*;
    let [before, after, full, error, factory, stuck] =
        [BeforeTask, AfterTask, RejectionHandler, ErrorHandler, ThreadFactory, StuckAlarm]
            .map(|site| trap.at(site));
    let errors = trap.errors.clone();
    Config::new(1, 1, 2)
        .before_task(move |_| before())
        .after_task(move |_, _| after())
        .on_worker_start(trap.at(WorkerStart))
        .on_worker_stop(trap.at(WorkerStop))
        .on_terminated(trap.at(Terminated))
        .rejection_handler(move |_, _| (full(), Policy::DiscardOldest).1)
        .error_handler(move |failure, _| (errors.add(failure), error()).1)
        .thread_factory(move |thread| (factory(), spawn(thread)).1)
        .on_stuck(MS, move |_| stuck())
}

/// Reaches every site, unless the trap ends the pool first. `by_outsider` has the submitter end a
/// task before any worker does.
fn reach_every_site(pool: &PoolHandle, trap: &Arc<Trap>, by_outsider: bool) {
    let (gate, keyed) = (Gate::default(), pool.with_options(TaskOptions::new().key(1)));
    let watch = |future: oxpool::TaskFuture<_>| {
        future.on_settled(trap.at(Site::SettledCallback));
        future.notify_when_settled(trap.clone().into());
    };
    // A worker that a trap has just started must not leave the gate to this thread.
    let blocker = pool.with_options(TaskOptions::new().rejection(Policy::Abort));
    trap.count(blocker.submit_job(trap.job(Some(&gate)), watch));
    if trap.site == Site::StuckAlarm {
        until(|| trap.has_sprung.load(SeqCst));
    }
    if !by_outsider {
        gate.open();
        until(|| trap.has_sprung.load(SeqCst) || trap.ended.get() > 0);
    }
    let second_gate = Gate::default();
    trap.count(blocker.execute_job(trap.job(Some(&second_gate))));
    until(|| by_outsider || trap.has_sprung.load(SeqCst) || second_gate.arrivals() > 0);
    (0..4).for_each(|_| trap.count(keyed.submit_job(trap.job(None), watch)));
    trap.count(pool.schedule_job(HOUR, Repeat::FixedRate(HOUR), trap.job(None), watch));
    pool.cancel_oldest_with(|_| trap.reach(Site::Visitor)).unwrap();
    [gate, second_gate].iter().for_each(Gate::open);
    let _ = pool
        .with_options(TaskOptions::new().rejection(Policy::CallerRuns))
        .execute(|| boom("expected"));
}

fn spring(site: Site, action: Action, panics: bool, by_outsider: bool) {
    let trap = Arc::new(Trap {
        site,
        action,
        panics,
        has_sprung: false.into(),
        pool: Later::default(),
        owner: Mutex::default(),
        accepted: Counter::default(),
        ended: Counter::default(),
        errors: Log::default(),
    });
    let case = format!("{site:?}, {action:?}, panics: {panics}, by an outsider: {by_outsider}");
    let owner = ThreadPool::new(trapped_config(&trap)).unwrap();
    let pool = owner.handle();
    let _watchdog = Watchdog::naming(case.clone(), Some(pool.clone()));
    trap.pool.set(&owner);
    *trap.owner.lock().unwrap() = Some(owner);
    reach_every_site(&pool, &trap, by_outsider);
    drop(trap.take_owner());
    pool.await_termination(FOREVER).unwrap();

    let stats = pool.stats().unwrap();
    assert_eq!(
        (stats.state, stats.active + stats.queued + stats.timers),
        (State::Terminated, 0),
        "{case}"
    );
    assert_eq!(trap.ended.get(), trap.accepted.get(), "{case}");
    assert!(trap.has_sprung.load(SeqCst), "{case}");
    // The error handler's own panic goes to stderr.
    let expected = if panics && site != Site::ErrorHandler { vec!["sprung"] } else { vec![] };
    let mut errors = trap.errors.get();
    let is_for_want_of_a_thread =
        |error: &str| site == Site::ThreadFactory && error == Error::NoThread.to_string();
    errors.retain(|error| error != "expected" && !is_for_want_of_a_thread(error));
    assert_eq!(errors, expected, "{case}");
}

#[test]
fn all_user_code_may_panic_and_may_make_any_call() {
    use Action::*;
    use Site::*;
    let sites = [
        Body,
        End,
        JobDestructor,
        ResultDestructor,
        SettledCallback,
        Waker,
        BeforeTask,
        AfterTask,
        WorkerStart,
        WorkerStop,
        Terminated,
        RejectionHandler,
        ErrorHandler,
        ThreadFactory,
        StuckAlarm,
        Visitor,
    ];
    for site in sites {
        for action in [Nothing, Submit, Reconfigure, Shutdown, ShutdownNow, Destroy, Wait] {
            for (panics, by_outsider) in
                [(false, false), (false, true), (true, false), (true, true)]
            {
                spring(site, action, panics, by_outsider);
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Refusal {
    Error,
    Panic,
    /// The factory says yes, and the thread drops its work.
    Late,
}

/// Needs every kind of thread, for every reason. Returns how many were asked for.
fn refuse_threads(refused: std::ops::Range<usize>, how: Refusal) -> usize {
    let (asked, log, case) = (Counter::default(), Log::default(), format!("{refused:?} {how:?}"));
    let count = asked.clone();
    let config = Config::new(2, 4, 2).on_stuck(HOUR, |_| ()).error_handler(|_, _| ());
    let pool = pool(config.thread_factory(move |thread| match how {
        _ if !refused.contains(&count.add()) => spawn(thread),
        Refusal::Error => Err(io::ErrorKind::WouldBlock.into()),
        Refusal::Panic => boom("no threads"),
        Refusal::Late => {
            thread::spawn(|| drop(thread));
            Ok(Box::new(()))
        }
    }));
    let (gate, mut futures, mut accepted) = (Gate::default(), Vec::new(), 0);
    for round in 0..8 {
        futures.extend(pool.wait_at(&gate));
        let view = pool.with_options(TaskOptions::new().key(round % 2).priority(1));
        let submitted = match round {
            1 | 5 => view.schedule_job(
                round as u32 * MS / 4,
                Repeat::Never,
                log.probe(round),
                |future| futures.push(future),
            ),
            _ => view.execute_job(log.probe(round)),
        };
        accepted += usize::from(submitted.is_ok());
    }
    pool.resize(6, 7).unwrap();
    let _ = pool.prestart();
    gate.open();
    let joined = pool
        .with_options(TaskOptions::new().never_discard().rejection(Policy::Discard))
        .join(|| 1, || oxpool::blocking(|| 2));
    assert_matches!(joined, Ok((1, 2)) | Err(Error::NoThread), "{case}");
    for future in futures {
        assert_matches!(future.wait(), Ok(()) | Err(Error::NoThread | Error::Rejected), "{case}");
    }
    let stats = pool.terminate();
    assert_eq!(stats.accepted, stats.completed + stats.failed, "{case}");
    assert_eq!(
        log.get().iter().filter(|event| event.starts_with("end")).count(),
        accepted,
        "{case}"
    );
    asked.get()
}

#[test]
fn nothing_is_lost_or_stranded_whichever_thread_is_refused() {
    for how in [Refusal::Error, Refusal::Panic, Refusal::Late] {
        for nth in 1..=refuse_threads(0..0, how) {
            refuse_threads(nth..nth + 1, how);
            refuse_threads(nth..usize::MAX, how);
        }
    }
}
