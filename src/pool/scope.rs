//! Any number of forks that borrow from the stack.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::sync::Arc;

use super::PoolHandle;
use super::join::wait_for_forks;
use crate::engine::{Borrowed, BorrowedKind, Engine, Frame};
use crate::fork_join::Lineage;
use crate::task::try_box;
use crate::{Error, Failure};

/// Makes forks that may borrow anything that outlives `'scope`. See [`PoolHandle::scope`].
pub struct Scope<'scope> {
    engine: *const Engine,
    origin: *const Frame,
    forks: Arc<Lineage>,
    /// Invariant, or a fork could borrow from something shorter.
    scope: PhantomData<fn(&'scope ()) -> &'scope ()>,
}

// SAFETY: other threads use the pointers only as a thief would, and both outlive the scope.
unsafe impl Sync for Scope<'_> {}

impl PoolHandle {
    /// Runs `body` in the pool, and returns when it and all the forks of its scope have ended.
    ///
    /// ```
    /// # let pool = oxpool::ThreadPool::new(oxpool::Config::fork_join(2))?;
    /// let mut squares = [0; 8];
    /// pool.scope(|scope| {
    ///     for (n, square) in squares.iter_mut().enumerate() {
    ///         scope.fork(move |_| *square = n * n);
    ///     }
    /// })?;
    /// assert_eq!(squares[7], 49);
    /// # Ok::<(), oxpool::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`join`](Self::join).
    ///
    /// # Panics
    /// If the body or a fork does, after all have ended. Further panics go to the error handler.
    pub fn scope<'scope, T: Send>(
        &self,
        body: impl FnOnce(&Scope<'scope>) -> T + Send,
    ) -> Result<T, Error> {
        self.inside(|outer| {
            let (engine, forks) = (outer.engine(), outer.new_lineage());
            let (value, failure) = engine.enter_task(Some(Arc::clone(&forks)), |frame| {
                frame.continue_task_of(outer);
                let scope = Scope { engine, origin: frame, forks, scope: PhantomData };
                let value = panic::catch_unwind(AssertUnwindSafe(|| body(&scope)));
                // The count that the lineage was made with stands for the body.
                scope.forks.finish_fork();
                let value = match (value, wait_for_forks(frame, &scope.forks)) {
                    (value, None) => value,
                    (Ok(_), Some(panic)) => Err(panic),
                    (Err(first), Some(second)) => {
                        engine.hooks.error_handler.report(&Failure::from_panic(second), None);
                        Err(first)
                    }
                };
                (value, frame.take_failure())
            });
            failure.into_iter().for_each(|failure| outer.fail(failure));
            value.unwrap_or_else(|panic| panic::resume_unwind(panic))
        })
    }
}

#[repr(C)]
struct ScopedFork<'scope, F> {
    header: Borrowed,
    scope: *const Scope<'scope>,
    closure: F,
}

impl<'scope, F: FnOnce(&Scope<'scope>)> ScopedFork<'scope, F> {
    const KIND: BorrowedKind = BorrowedKind { run: Self::run, is_side_of_join: false };

    unsafe fn run(header: NonNull<Borrowed>, _frame: &Frame) {
        // SAFETY: the header starts a boxed fork, which this thread has taken. Its scope waits.
        unsafe {
            let fork = *Box::from_non_null(header.cast::<Self>());
            (fork.closure)(&*fork.scope);
        }
    }
}

impl<'scope> Scope<'scope> {
    /// Runs `task` some time before the scope ends. On a thread outside the pool, or when memory
    /// is short, it runs here and now.
    pub fn fork<F: FnOnce(&Self) + Send + 'scope>(&self, task: F) {
        Frame::with_current(|frame| {
            let frame =
                frame.filter(|frame| std::ptr::eq(frame.engine(), self.engine) && frame.may_fork());
            let Some(frame) = frame.filter(|frame| frame.deque_with_room().is_some()) else {
                return task(self);
            };
            let header = Borrowed::new(&ScopedFork::<F>::KIND, self.origin);
            match try_box(ScopedFork { header, scope: self, closure: task }) {
                Ok(fork) => {
                    self.forks.add_fork();
                    // SAFETY: the scope, and with it the origin, waits for the fork.
                    unsafe { frame.push_scoped_fork(Box::into_non_null(fork).cast(), &self.forks) };
                }
                Err(fork) => (fork.closure)(self),
            }
        });
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
