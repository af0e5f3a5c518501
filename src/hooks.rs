//! User code that a pool calls around its tasks and threads.

use std::any::Any;
use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use crate::{Failure, Outcome, TaskInfo};

pub(crate) type Hook = Arc<dyn Fn() + Send + Sync>;
type BeforeTask = Arc<dyn Fn(TaskInfo<'_>) + Send + Sync>;
type AfterTask = Arc<dyn Fn(TaskInfo<'_>, Outcome<'_>) + Send + Sync>;
pub(crate) type OnStuck = Arc<dyn Fn(&StuckTask<'_>) + Send + Sync>;
type OnError = Arc<dyn Fn(&Failure, Option<TaskInfo<'_>>) + Send + Sync>;
type ThreadFactory = Arc<dyn Fn(PoolThread) -> io::Result<Box<dyn ThreadHandle>> + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) worker_start: Option<Hook>,
    pub(crate) worker_stop: Option<Hook>,
    pub(crate) before_task: Option<BeforeTask>,
    pub(crate) after_task: Option<AfterTask>,
    pub(crate) terminated: Option<Hook>,
    pub(crate) stuck: Option<(Duration, OnStuck)>,
    pub(crate) error_handler: ErrorHandler,
    pub(crate) thread_factory: Option<ThreadFactory>,
}

impl Hooks {
    pub(crate) fn watch_tasks(&self) -> bool {
        self.before_task.is_some() || self.after_task.is_some()
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks").finish_non_exhaustive()
    }
}

/// Where failures go that no future delivers.
#[derive(Clone, Default)]
pub(crate) struct ErrorHandler(pub(crate) Option<OnError>);

impl ErrorHandler {
    #[cold]
    pub(crate) fn report(&self, failure: &Failure, task: Option<TaskInfo<'_>>) {
        crate::sys::secure_headroom();
        let Some(handler) = &self.0 else { return write_to_stderr("unhandled failure", failure) };
        if let Err(own) = Failure::catch(|| handler(failure, task)) {
            write_to_stderr("unhandled failure", failure);
            write_to_stderr("the error handler failed", &own);
        }
    }

    /// Runs user code whose failure has nowhere else to go.
    #[inline]
    pub(crate) fn guard(&self, code: impl FnOnce()) {
        if let Err(failure) = Failure::catch(code) {
            self.report(&failure, None);
        }
    }
}

fn write_to_stderr(what: &str, failure: &Failure) {
    // Quoted, so that a message cannot forge log lines. A closed stderr leaves nobody to tell.
    let line = format!("oxpool: {what}: {:?}\n", failure.message());
    let _ = io::stderr().write_all(line.as_bytes());
}

/// The work of one thread, which a [thread factory](crate::Config::thread_factory) must
/// [`run`](Self::run) on a new thread. Dropping it instead tells the pool that there is no thread.
pub struct PoolThread {
    pub(crate) name: String,
    pub(crate) stack_size: usize,
    pub(crate) is_worker: bool,
    pub(crate) body: Box<dyn FnOnce() + Send>,
}

impl PoolThread {
    /// The name that the pool would give the thread.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The stack that the pool would give the thread, in bytes.
    pub fn stack_size(&self) -> usize {
        self.stack_size
    }

    /// False for the threads that serve timers and the stuck-task alarm.
    pub fn is_worker(&self) -> bool {
        self.is_worker
    }

    /// Serves the pool until the thread should exit.
    pub fn run(self) {
        (self.body)();
    }
}

impl fmt::Debug for PoolThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolThread").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Lets the pool wait for a thread that a factory made. Dropping it detaches the thread.
pub trait ThreadHandle: Send {
    /// Waits up to `timeout` for the thread to exit, and says whether it has. It is only called
    /// once [`PoolThread::run`] is returning, and never again after it gave `true`.
    fn join(&mut self, timeout: Duration) -> bool;
}

/// For a thread that the pool should not wait for once it has left [`PoolThread::run`].
impl ThreadHandle for () {
    fn join(&mut self, _timeout: Duration) -> bool {
        true
    }
}

/// A task that has run for longer than the [alarm](crate::Config::on_stuck) allows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StuckTask<'a> {
    /// The name of its worker, or `None` if it runs on its caller.
    pub worker: Option<&'a str>,
    /// How long it has run.
    pub running_for: Duration,
    /// What its [`Job::identity`](crate::Job::identity) gave.
    pub identity: &'a dyn Any,
}

impl StuckTask<'_> {
    /// The identity, if it is text. For a closure that is its type, which says where it was written.
    pub fn name(&self) -> Option<&str> {
        let text = self.identity.downcast_ref::<&str>().copied();
        text.or_else(|| self.identity.downcast_ref::<String>().map(String::as_str))
    }
}
