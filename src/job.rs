//! What the pool runs.

use std::any::{Any, type_name};

use crate::{Error, Failure};

/// A task in its general form. Closures need none of this; bindings and tasks that must know
/// how they ended implement it.
pub trait Job: Send + Sized + 'static {
    /// What the task's future delivers.
    type Output: Send + 'static;

    /// The body. It is called at most once, or once for each run of a periodic timer.
    fn run(&mut self) -> Result<Self::Output, Failure>;

    /// Called exactly once for an accepted task, whether it ran or not, before its future settles.
    fn end(self, _outcome: Outcome<'_>) {}

    /// What names the task to the [stuck-task alarm](crate::Config::on_stuck). It is taken before
    /// each run, and only in a pool that has the alarm.
    fn identity(&self) -> Box<dyn Any + Send> {
        Box::new(type_name::<Self>())
    }
}

/// How an accepted task ended: `Ok` if it ran, or else the error that its future delivers.
pub type Outcome<'a> = Result<(), &'a Error>;

/// Tells a hook or handler which task it is about.
#[derive(Clone, Copy, Debug)]
pub struct TaskInfo<'a>(pub(crate) &'a dyn Any);

impl<'a> TaskInfo<'a> {
    /// The task, if it was submitted as a [`Job`] of this type.
    pub fn job<J: Job>(self) -> Option<&'a J> {
        self.0.downcast_ref()
    }
}

/// A closure that runs once.
pub(crate) struct Once<F>(Option<F>);

impl<F> Once<F> {
    pub(crate) fn new(closure: F) -> Self {
        Self(Some(closure))
    }

    pub(crate) fn into_inner(self) -> F {
        self.0.expect("a refused task has not run")
    }
}

impl<F: FnOnce() -> T + Send + 'static, T: Send + 'static> Job for Once<F> {
    type Output = T;

    #[inline]
    fn run(&mut self) -> Result<T, Failure> {
        Ok(self.0.take().expect("a task runs once")())
    }

    fn identity(&self) -> Box<dyn Any + Send> {
        Box::new(type_name::<F>())
    }
}

/// The closure of a periodic timer.
pub(crate) struct Repeated<F>(pub(crate) F);

impl<F: FnMut() + Send + 'static> Job for Repeated<F> {
    type Output = ();

    fn run(&mut self) -> Result<(), Failure> {
        (self.0)();
        Ok(())
    }

    fn identity(&self) -> Box<dyn Any + Send> {
        Box::new(type_name::<F>())
    }
}
