//! Two closures in parallel, and the way into a pool for code that borrows.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::hint::{black_box, cold_path};
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::sync::Arc;

use super::PoolHandle;
use super::submit::future_of;
use crate::engine::{Borrowed, BorrowedKind, Frame, wait_for};
use crate::fork_join::{Deque, Entry, Lineage};
use crate::job::Once;
use crate::sync::{Deadline, Interrupts};
use crate::task::Kind;
use crate::{Error, FOREVER, Failure};

/// Runs two closures, in parallel if a worker of this task's pool is free, and returns when both
/// have ended. Outside any task, or when memory is short, they run one after the other.
///
/// ```
/// fn fib(n: u32) -> u64 {
///     if n < 2 {
///         return n.into();
///     }
///     let (a, b) = oxpool::join(|| fib(n - 1), || fib(n - 2));
///     a + b
/// }
/// let pool = oxpool::ThreadPool::new(oxpool::Config::fork_join(4))?;
/// assert_eq!(pool.submit(|| fib(20))?.wait()?, 6765);
/// # Ok::<(), oxpool::Error>(())
/// ```
///
/// # Panics
/// If either closure does, after both have ended.
#[inline(always)]
pub fn join<A, B, RA, RB>(a: A, b: B) -> (RA, RB)
where
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    // SAFETY: it is used only during this call.
    let ready = unsafe { Frame::ready_to_fork().or_else(|| prepare_to_fork()) };
    let Some((frame, deque)) = ready else {
        // Not in a function of its own, which would force both closures into memory.
        cold_path();
        return (a(), b());
    };
    join_on(frame, deque, |_| a(), |_, _| b())
}

/// # Safety
/// As for [`Frame::current`].
#[cold]
unsafe fn prepare_to_fork<'a>() -> Option<(&'a Frame, &'a Deque)> {
    // SAFETY: by the contract above.
    let frame = unsafe { Frame::current() }.filter(|frame| frame.may_fork())?;
    Some((frame, frame.deque_with_room()?))
}

impl PoolHandle {
    /// As [`join`], on this pool, from any thread.
    ///
    /// From outside the pool it enters as one task while the caller waits. That waits for room
    /// under every policy but abort, and is never discarded.
    ///
    /// # Errors
    /// Why the pool did not take it, in which case nothing ran; or [`Error::Failed`] if either
    /// side called [`fail_current`](crate::fail_current).
    #[inline(always)]
    pub fn join<A, B, RA, RB>(&self, a: A, b: B) -> Result<(RA, RB), Error>
    where
        A: FnOnce() -> RA + Send,
        B: FnOnce() -> RB + Send,
        RA: Send,
        RB: Send,
    {
        self.join_or(a, b)
    }

    /// As [`join`](Self::join). Converting the error here keeps that off the usual path.
    #[inline(always)]
    pub(crate) fn join_or<RA: Send, RB: Send, E: From<Error>>(
        &self,
        a: impl FnOnce() -> RA + Send,
        b: impl FnOnce() -> RB + Send,
    ) -> Result<(RA, RB), E> {
        // SAFETY: it is used only during this call.
        let Some((frame, deque)) = (unsafe { Frame::ready_to_fork() }) else {
            cold_path();
            return self.prepare_and_join(a, b);
        };
        // One branch, which the compiler then lays out as not taken.
        if !frame.serves(&self.engine) | frame.has_failed() {
            cold_path();
            return self.prepare_and_join(a, b);
        }
        let results = join_on(frame, deque, |_| a(), |_, _| b());
        frame.outcome(results)
    }

    #[cold]
    #[inline(never)]
    fn prepare_and_join<RA: Send, RB: Send, E: From<Error>>(
        &self,
        a: impl FnOnce() -> RA + Send,
        b: impl FnOnce() -> RB + Send,
    ) -> Result<(RA, RB), E> {
        Ok(self.inside(|frame| join_in(frame, |_| a(), |_, _| b()))?)
    }

    /// Runs `code` in a task of this pool: this one, or else a new one that the caller waits for.
    #[inline(always)]
    pub(super) fn inside<T: Send>(
        &self,
        code: impl FnOnce(&Frame) -> T + Send,
    ) -> Result<T, Error> {
        Frame::with_current(|frame| match self.forking(frame).filter(|frame| !frame.has_failed()) {
            Some(frame) => frame.outcome(code(frame)),
            None => self.enter(code),
        })
    }

    #[cold]
    #[inline(never)]
    fn enter<T: Send>(&self, code: impl FnOnce(&Frame) -> T + Send) -> Result<T, Error> {
        let (mut code, mut value) = (Some(code), None);
        let mut run = || {
            let code = code.take().expect("a task runs once");
            value = Some(Frame::with_current(|frame| code(frame.expect("a task has a frame"))));
        };
        Frame::with_current(|frame| match self.forking(frame) {
            Some(failed) => run_apart(failed, &mut run),
            None => self.run_as_task(&mut run),
        })?;
        Ok(value.expect("the task ran"))
    }

    fn run_as_task(&self, run: &mut (dyn FnMut() + Send)) -> Result<(), Error> {
        // SAFETY: the task is refused, or this call lasts until it has ended.
        let run: &'static mut (dyn FnMut() + Send) = unsafe { mem::transmute(run) };
        let mut future =
            future_of(|keep| self.submit_as(Kind::Entry, Once::new(run), Some(keep)), drop)?;
        while let Err(error) = future.block(FOREVER, Interrupts::Ignored) {
            if future.cancel() {
                return Err(error);
            }
        }
        future.take().map_err(resume_if_panic)
    }
}

/// Runs code in a task that has already failed, without mistaking that failure for the code's.
fn run_apart(frame: &Frame, run: &mut dyn FnMut()) -> Result<(), Error> {
    frame.engine().enter_task(frame.lineage().cloned(), |inner| {
        inner.continue_task_of(frame);
        run();
        inner.outcome(())
    })
}

fn resume_if_panic(error: Error) -> Error {
    if let Error::Failed(failure) = &error
        && let Some(payload) = failure.take_panic()
    {
        panic::resume_unwind(payload);
    }
    error
}

/// The second side of a join, on the joiner's stack.
#[repr(C)]
struct Side<B, R> {
    header: Borrowed,
    closure: UnsafeCell<ManuallyDrop<B>>,
    result: UnsafeCell<MaybeUninit<R>>,
}

impl<B: FnOnce(&Frame, bool) -> R, R> Side<B, R> {
    const KIND: BorrowedKind = BorrowedKind { run: Self::run_elsewhere, is_side_of_join: true };

    /// # Safety
    /// It is called once, by whoever took the side from the deque.
    #[inline(always)]
    unsafe fn call(&self, frame: &Frame, stolen: bool) -> R {
        // SAFETY: by the contract above.
        let closure = unsafe { ManuallyDrop::take(&mut *self.closure.get()) };
        closure(frame, stolen)
    }

    unsafe fn run_elsewhere(header: NonNull<Borrowed>, frame: &Frame) {
        // SAFETY: the header starts a `Side`, which this thread has taken. The joiner reads the
        // result only after the fork has finished.
        unsafe {
            let side = header.cast::<Self>().as_ref();
            let result = side.call(frame, true);
            (*side.result.get()).write(result);
        }
    }

    /// Gets the result when the side was not on top of the deque.
    ///
    /// # Safety
    /// `popped` has just come from the frame's deque.
    #[cold]
    #[inline(never)]
    unsafe fn finish(&self, frame: &Frame, popped: Option<Entry>) -> R {
        let header = NonNull::from(self).cast();
        // SAFETY: by the contract above. A side that is not in the deque has been taken, and has a
        // result unless it panicked.
        unsafe {
            if popped.is_some_and(|popped| frame.dig_out(popped, header)) {
                return self.call(frame, false);
            }
            if let Some(panic) = wait_for_forks(frame, &self.header.lineage()) {
                panic::resume_unwind(panic);
            }
            (*self.result.get()).assume_init_read()
        }
    }

    /// Ends the side after the other one panicked.
    ///
    /// # Safety
    /// The side was pushed on the frame's deque, and not popped.
    #[cold]
    #[inline(never)]
    unsafe fn finish_after_panic(&self, frame: &Frame) {
        frame.engine().hooks.error_handler.guard(|| {
            // SAFETY: by the contract above; and a frame's deque belongs to its thread.
            drop(unsafe { self.finish(frame, frame.deque().pop()) });
        });
    }
}

/// Waits until the forks have ended. A failure passes to this frame, and a panic is returned.
pub(super) fn wait_for_forks(
    frame: &Frame,
    forks: &Arc<Lineage>,
) -> Option<Box<dyn std::any::Any + Send>> {
    wait_for(forks, Deadline::NEVER, Interrupts::Ignored)
        .expect("nothing but the forks ends this wait");
    let failure: Failure = forks.take_failure()?;
    failure.take_panic().or_else(|| {
        frame.fail(failure);
        None
    })
}

/// Announces a side. A small `passenger` goes through the call, so that the caller's usual path need
/// not keep it in registers that the call preserves.
#[inline(always)]
fn announce_with<T>(frame: &Frame, passenger: T) -> T {
    #[cold]
    #[inline(never)]
    fn carry<T>(frame: &Frame, passenger: T) -> T {
        frame.announce_side();
        black_box(passenger)
    }
    if size_of::<T>() <= size_of::<[usize; 2]>() {
        return carry(frame, passenger);
    }
    frame.announce_side();
    passenger
}

/// The join itself. Each side gets the frame that it runs in, and `b` is told if it was stolen.
#[inline(always)]
pub(super) fn join_in<A, B, RA, RB>(frame: &Frame, a: A, b: B) -> (RA, RB)
where
    A: FnOnce(&Frame) -> RA,
    B: FnOnce(&Frame, bool) -> RB + Send,
    RB: Send,
{
    let Some(deque) = frame.deque_with_room() else {
        cold_path();
        return (a(frame), b(frame, false));
    };
    join_on(frame, deque, a, b)
}

/// `deque` is the frame's, and has room.
#[inline(always)]
fn join_on<A, B, RA, RB>(frame: &Frame, deque: &Deque, mut a: A, b: B) -> (RA, RB)
where
    A: FnOnce(&Frame) -> RA,
    B: FnOnce(&Frame, bool) -> RB + Send,
    RB: Send,
{
    let side = Side {
        header: Borrowed::new(&Side::<B, RB>::KIND, frame),
        closure: UnsafeCell::new(ManuallyDrop::new(b)),
        result: UnsafeCell::new(MaybeUninit::uninit()),
    };
    let header = NonNull::from(&side).cast::<Borrowed>();
    // SAFETY: every path below pops the side or waits for it. The deque belongs to this thread.
    unsafe {
        if deque.push_into_room(header.as_ptr().cast()) {
            a = announce_with(frame, a);
        }
        let first = panic::catch_unwind(AssertUnwindSafe(|| a(frame))).unwrap_or_else(|payload| {
            side.finish_after_panic(frame);
            panic::resume_unwind(payload)
        });
        match deque.pop() {
            Some(popped) if popped == header.as_ptr().cast() => (first, side.call(frame, false)),
            popped => {
                cold_path();
                (first, side.finish(frame, popped))
            }
        }
    }
}
