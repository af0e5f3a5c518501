//! Options, presets and all validation.

use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::hooks::{ErrorHandler, Hooks};
use crate::sys::{self, ThreadOptions};
use crate::{Failure, Invalid, Outcome, PoolThread, Stats, StuckTask, TaskInfo, ThreadHandle};

/// No limit, for a queue capacity or a number of workers.
pub const UNBOUNDED: usize = usize::MAX;

/// How many workers beyond its parallelism a fork-join pool may add for declared blocking.
const FORK_JOIN_SPARES: usize = 256;

/// What happens to a task when the pool is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Policy {
    /// The submission fails as [`Rejected`](crate::Error::Rejected).
    #[default]
    Abort,
    /// The submitter runs the task now.
    CallerRuns,
    /// The task is accepted, and ends as discarded.
    Discard,
    /// The oldest queued task ends as discarded, and this one is queued. With nothing queued,
    /// this one is discarded.
    DiscardOldest,
    /// The submitter waits for room. If it is one of the pool's own threads, it runs the task
    /// itself.
    Block {
        /// When to give up as rejected; may be [`FOREVER`](crate::FOREVER).
        timeout: Duration,
    },
}

/// Whether a pool fills its queue or its workers first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Growth {
    /// Grow to core, then queue, then grow to max, as Java does.
    #[default]
    QueueFirst,
    /// Use an idle worker, else grow to max, else queue.
    Eager,
}

/// What a fixed-rate timer does about runs that it missed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CatchUp {
    /// Make them all, back to back, as Java does.
    #[default]
    Burst,
    /// Drop them, and go on at the next time of the original schedule.
    Skip,
    /// Drop them, and start the schedule anew one period from now.
    Shift,
}

type RejectionHandler = Arc<dyn Fn(TaskInfo<'_>, &Stats) -> Policy + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Rejection {
    Policy(Policy),
    Handler(RejectionHandler),
}

impl fmt::Debug for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Policy(policy) => policy.fmt(f),
            Self::Handler(_) => f.write_str("Handler"),
        }
    }
}

/// The bounds that admission works with. All but `growth` can change while the pool runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) core: usize,
    pub(crate) max: usize,
    pub(crate) capacity: usize,
    pub(crate) growth: Growth,
    pub(crate) core_timeout: bool,
    pub(crate) keep_alive: Duration,
}

impl Limits {
    pub(crate) fn check(&self) -> Result<(), Invalid> {
        if self.max == 0 {
            Err(Invalid(&c"max_workers, or the size of a preset, must be at least 1"))
        } else if self.max < self.core {
            Err(Invalid(&c"max_workers must not be below core_workers"))
        } else if self.core_timeout && self.keep_alive.is_zero() {
            Err(Invalid(&c"keep_alive must be above zero when core workers may time out"))
        } else {
            Ok(())
        }
    }

    /// Whether each free worker is room for one task.
    #[inline]
    pub(crate) fn hands_off(&self) -> bool {
        self.capacity == 0 || self.growth == Growth::Eager
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TimerRules {
    pub(crate) catch_up: CatchUp,
    pub(crate) continue_after_failure: bool,
    pub(crate) one_shots_after_shutdown: bool,
    pub(crate) periodic_after_shutdown: bool,
}

/// Describes a pool. [`ThreadPool::new`](crate::ThreadPool::new) validates it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Config {
    pub(crate) limits: Limits,
    pub(crate) rejection: Rejection,
    pub(crate) name: Option<String>,
    pub(crate) timing: bool,
    pub(crate) serial: bool,
    pub(crate) expects_forks: bool,
    pub(crate) break_on_start_failure: bool,
    pub(crate) timers: TimerRules,
    pub(crate) threads: ThreadOptions,
    pub(crate) hooks: Hooks,
}

impl Config {
    /// A pool that grows from `core_workers` to `max_workers` and queues up to `queue_capacity`
    /// tasks: 0 is a hand-off, and [`UNBOUNDED`] is no limit.
    pub fn new(core_workers: usize, max_workers: usize, queue_capacity: usize) -> Self {
        Self {
            limits: Limits {
                core: core_workers,
                max: max_workers,
                capacity: queue_capacity,
                growth: Growth::default(),
                core_timeout: false,
                keep_alive: Duration::from_secs(60),
            },
            rejection: Rejection::Policy(Policy::default()),
            name: None,
            timing: false,
            serial: false,
            expects_forks: false,
            break_on_start_failure: false,
            timers: TimerRules {
                catch_up: CatchUp::default(),
                continue_after_failure: false,
                one_shots_after_shutdown: true,
                periodic_after_shutdown: false,
            },
            threads: ThreadOptions::default(),
            hooks: Hooks::default(),
        }
    }

    /// A fixed number of workers and an unbounded queue.
    pub fn fixed(workers: usize) -> Self {
        Self::new(workers, workers, UNBOUNDED)
    }

    /// A worker for every task that finds none free. Idle workers leave after a minute.
    pub fn cached() -> Self {
        Self::new(0, UNBOUNDED, 0)
    }

    /// One task at a time, in order. Its sizes, capacity and policy cannot be changed.
    pub fn single() -> Self {
        Self { serial: true, ..Self::fixed(1) }
    }

    /// [`fixed`](Self::fixed) under Java's name, since any pool schedules.
    pub fn scheduled(workers: usize) -> Self {
        Self::fixed(workers)
    }

    /// [`single`](Self::single) under Java's name.
    pub fn single_scheduled() -> Self {
        Self::single()
    }

    /// `parallelism` workers that time out when idle, and spares for declared blocking.
    pub fn fork_join(parallelism: usize) -> Self {
        let spares = if parallelism == 0 { 0 } else { FORK_JOIN_SPARES };
        let config = Self::new(parallelism, parallelism.saturating_add(spares), UNBOUNDED);
        Self { expects_forks: true, ..config.core_timeout(true) }
    }

    /// Says why [`ThreadPool::new`](crate::ThreadPool::new) would refuse this configuration.
    pub fn check(&self) -> Result<(), Invalid> {
        self.limits.check()?;
        if self.threads.name.contains('\0') {
            Err(Invalid(&c"thread_name must not contain a NUL character"))
        } else if self.threads.stack_size.is_some_and(|size| size < sys::SMALLEST_STACK) {
            Err(Invalid(&c"stack_size must be at least 64 KiB"))
        } else if self.hooks.stuck.as_ref().is_some_and(|(threshold, _)| threshold.is_zero()) {
            Err(Invalid(&c"the threshold of the stuck-task alarm must be above zero"))
        } else if self.threads.affinity.as_deref().is_some_and(|cpus| !sys::can_run_on(cpus)) {
            Err(Invalid(&c"cpu_affinity must list one or more CPUs, all of which exist"))
        } else {
            Ok(())
        }
    }

    /// How long a worker that may retire stays idle first. The default is a minute.
    pub fn keep_alive(mut self, keep_alive: Duration) -> Self {
        self.limits.keep_alive = keep_alive;
        self
    }

    /// Lets idle workers retire below core too.
    pub fn core_timeout(mut self, enabled: bool) -> Self {
        self.limits.core_timeout = enabled;
        self
    }

    /// Whether to queue or to grow first.
    pub fn growth(mut self, growth: Growth) -> Self {
        self.limits.growth = growth;
        self
    }

    /// What happens when the pool is full.
    pub fn rejection(mut self, policy: Policy) -> Self {
        self.rejection = Rejection::Policy(policy);
        self
    }

    /// Picks a policy for each task that finds the pool full. It runs on the submitter.
    pub fn rejection_handler(
        mut self,
        handler: impl Fn(TaskInfo<'_>, &Stats) -> Policy + Send + Sync + 'static,
    ) -> Self {
        self.rejection = Rejection::Handler(Arc::new(handler));
        self
    }

    /// What a fixed-rate timer does after a stall.
    pub fn catch_up(mut self, rule: CatchUp) -> Self {
        self.timers.catch_up = rule;
        self
    }

    /// Keeps a periodic timer going after a run that failed. By default that ends the series.
    pub fn continue_after_failure(mut self, enabled: bool) -> Self {
        self.timers.continue_after_failure = enabled;
        self
    }

    /// Whether pending one-shot timers still run after `shutdown`. By default they do.
    pub fn one_shots_after_shutdown(mut self, enabled: bool) -> Self {
        self.timers.one_shots_after_shutdown = enabled;
        self
    }

    /// Whether periodic timers go on after `shutdown`. By default they are cancelled.
    pub fn periodic_after_shutdown(mut self, enabled: bool) -> Self {
        self.timers.periodic_after_shutdown = enabled;
        self
    }

    /// Labels the pool's [metrics](crate::prometheus_text). The default is `pool-1`, `pool-2` and
    /// so on.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Measures how long tasks wait and run, for [`Stats::timing`].
    pub fn timing(mut self, enabled: bool) -> Self {
        self.timing = enabled;
        self
    }

    /// Calls `alarm` once for each task that has run for longer than `threshold`, while it is still
    /// running. The call is made on a thread that the pool keeps for it.
    pub fn on_stuck(
        mut self,
        threshold: Duration,
        alarm: impl Fn(&StuckTask<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.hooks.stuck = Some((threshold, Arc::new(alarm)));
        self
    }

    /// Workers are named `name-1`, `name-2` and so on. The default is `oxpool`.
    pub fn thread_name(mut self, name: impl Into<String>) -> Self {
        self.threads.name = name.into();
        self
    }

    /// Each worker's stack in bytes. The default is 8 MiB, or the platform's if that is larger.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.threads.stack_size = Some(bytes);
        self
    }

    /// The CPUs that workers may run on. The default is those of the pool's creator.
    pub fn cpu_affinity(mut self, cpus: impl IntoIterator<Item = usize>) -> Self {
        self.threads.affinity = Some(cpus.into_iter().collect());
        self
    }

    /// Blocks all asynchronous signals on workers. Processes that tasks spawn inherit that, so by
    /// default workers get the signal mask of the pool's creator.
    pub fn block_signals(mut self, enabled: bool) -> Self {
        self.threads.block_signals = enabled;
        self
    }

    /// Makes the pool's threads. An error counts as the system refusing a thread.
    pub fn thread_factory(
        mut self,
        factory: impl Fn(PoolThread) -> io::Result<Box<dyn ThreadHandle>> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.thread_factory = Some(Arc::new(factory));
        self
    }

    /// Runs on each new worker before its first task.
    pub fn on_worker_start(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.worker_start = Some(Arc::new(hook));
        self
    }

    /// Makes a failed start hook break the pool: waiting and later tasks fail as
    /// [`Broken`](crate::Error::Broken).
    pub fn break_on_start_failure(mut self, enabled: bool) -> Self {
        self.break_on_start_failure = enabled;
        self
    }

    /// Runs on each worker after it has left the pool.
    pub fn on_worker_stop(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.worker_stop = Some(Arc::new(hook));
        self
    }

    /// Runs before each task, on its thread.
    pub fn before_task(mut self, hook: impl Fn(TaskInfo<'_>) + Send + Sync + 'static) -> Self {
        self.hooks.before_task = Some(Arc::new(hook));
        self
    }

    /// Runs after each task that ran, on its thread.
    pub fn after_task(
        mut self,
        hook: impl Fn(TaskInfo<'_>, Outcome<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.hooks.after_task = Some(Arc::new(hook));
        self
    }

    /// Runs once, when a pool that is shut down has no work and no worker left. The pool then
    /// drops the hook.
    pub fn on_terminated(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.terminated = Some(Arc::new(hook));
        self
    }

    /// Receives each failure that no future delivers, with its task if that still exists. The
    /// default writes to stderr.
    pub fn error_handler(
        mut self,
        handler: impl Fn(&Failure, Option<TaskInfo<'_>>) + Send + Sync + 'static,
    ) -> Self {
        self.hooks.error_handler = ErrorHandler(Some(Arc::new(handler)));
        self
    }
}
