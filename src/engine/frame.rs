//! What this thread is doing for which pool.

#![allow(unsafe_code)]

use std::cell::{Cell, OnceCell};
use std::hint::cold_path;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use super::Engine;
use crate::fork_join::{Deque, Lineage};
use crate::sync::{Deadline, Interrupts, Parker, thread_cell, wait_sliced};
use crate::task::{CellRef, Header};
use crate::{Error, Failure};

thread_cell! {
    /// The innermost frame.
    hot CURRENT: *const Frame = ptr::null()
}
thread_cell! {
    /// The pool that started this thread. It outlasts the frames, for thread-local destructors.
    STARTED_BY: *const Engine = ptr::null()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// All the tasks that a worker takes in turn.
    Worker { number: u64 },
    /// One task or fork, on top of whatever the thread was doing.
    Task,
    /// A hook, handler or destructor outside any task.
    Callback,
}

/// A stretch of user code that runs for a pool. Frames nest along a thread's stack.
///
/// A thief reads `cell` and `lineage` of the frame that a fork came from. Both hold still while
/// that fork is outstanding.
pub(crate) struct Frame {
    engine: *const Engine,
    /// The thread's deque in this pool, once this frame has forked.
    deque: Cell<*const Deque>,
    failure: Cell<Option<Failure>>,
    /// The cell of the task that is running, which is kept alive by its runner.
    cell: Cell<Option<NonNull<Header>>>,
    pub(super) lineage: Option<Arc<Lineage>>,
    role: Role,
    outer: *const Frame,
    /// Set in the outermost frame of the pool that may fork.
    own_deque: OnceCell<Arc<Deque>>,
    /// The rest is used in a worker's frame.
    blocking_depth: Cell<u32>,
    needs_tidying: Cell<bool>,
}

/// Ends a frame. Most own nothing by then, and need no call for it.
struct Leave<'a> {
    frame: &'a ManuallyDrop<Frame>,
    current: &'a Cell<*const Frame>,
}

impl Drop for Leave<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let frame = self.frame;
        if frame.own_deque.get().is_some() | frame.lineage.is_some() | frame.has_failed() {
            return Self::leave_and_drop(frame);
        }
        self.current.set(frame.outer);
    }
}

impl Leave<'_> {
    #[inline(never)]
    fn leave_and_drop(frame: &Frame) {
        if let Some(deque) = frame.own_deque.get() {
            frame.engine().close_deque(deque);
        }
        CURRENT.with(|current| current.set(frame.outer));
        // SAFETY: the frame is never used or dropped again.
        drop(unsafe { ptr::read(frame) });
    }
}

impl Engine {
    #[inline(always)]
    fn enter<T>(
        &self,
        role: Role,
        lineage: Option<Arc<Lineage>>,
        code: impl FnOnce(&Frame) -> T,
    ) -> T {
        CURRENT.with(
            #[inline(always)]
            |current| {
                let frame = ManuallyDrop::new(Frame {
                    engine: self,
                    deque: Cell::new(ptr::null()),
                    failure: Cell::new(None),
                    cell: Cell::new(None),
                    lineage,
                    role,
                    outer: current.get(),
                    own_deque: OnceCell::new(),
                    blocking_depth: Cell::new(0),
                    needs_tidying: Cell::new(false),
                });
                current.set(&*frame);
                let _leave = Leave { frame: &frame, current };
                code(&frame)
            },
        )
    }

    pub(super) fn enter_as_worker(&self, number: u64, code: impl FnOnce(&Frame)) {
        self.enter(Role::Worker { number }, None, code);
    }

    #[inline]
    pub(crate) fn enter_task<T>(
        &self,
        lineage: Option<Arc<Lineage>>,
        code: impl FnOnce(&Frame) -> T,
    ) -> T {
        self.enter(Role::Task, lineage, code)
    }

    #[inline(always)]
    pub(super) fn enter_callback<T>(&self, code: impl FnOnce(&Frame) -> T) -> T {
        self.enter(Role::Callback, None, code)
    }

    /// Runs user code outside any task. A failure is reported, and gives false.
    pub(super) fn call_back(&self, code: impl FnOnce()) -> bool {
        self.enter_callback(|frame| frame.try_guard(code))
    }

    pub(super) fn call_hook(&self, hook: Option<&(dyn Fn() + Send + Sync)>) -> bool {
        hook.is_none_or(|hook| self.call_back(hook))
    }

    pub(super) fn claim_this_thread(&self) {
        STARTED_BY.with(|pool| pool.set(self));
    }

    /// Whether this thread is one that the pool would have to wait for.
    pub(crate) fn is_own_thread(&self) -> bool {
        ptr::eq(STARTED_BY.with(Cell::get), self)
            || Frame::with_current(|top| top.is_some_and(|top| top.stack().any(|f| f.serves(self))))
    }
}

impl Frame {
    /// # Safety
    /// The reference is not kept after the calling function has returned.
    #[inline(always)]
    pub(crate) unsafe fn current<'a>() -> Option<&'a Frame> {
        // SAFETY: a frame is current only while it is alive, further up this stack.
        unsafe { CURRENT.with(Cell::get).as_ref() }
    }

    /// The current frame and its deque, if a fork needs no preparation there. It makes no call.
    ///
    /// # Safety
    /// As for [`current`](Self::current).
    #[inline(always)]
    pub(crate) unsafe fn ready_to_fork<'a>() -> Option<(&'a Frame, &'a Deque)> {
        #[cfg(not(loom))]
        let current = CURRENT.with_if_near(Cell::get)?;
        #[cfg(loom)]
        let current = CURRENT.with(Cell::get);
        // SAFETY: as there and in `deque`, which only frames that may fork call. A frame's deque
        // belongs to its thread.
        unsafe {
            let frame = current.as_ref()?;
            Some((frame, frame.deque.get().as_ref().filter(|deque| deque.has_room())?))
        }
    }

    #[inline(always)]
    pub(crate) fn with_current<T>(code: impl FnOnce(Option<&Frame>) -> T) -> T {
        // SAFETY: the closure cannot keep it.
        code(unsafe { Self::current() })
    }

    /// This frame and those around it.
    fn stack(&self) -> impl Iterator<Item = &Frame> {
        // SAFETY: outer frames outlive inner ones.
        std::iter::successors(Some(self), |frame| unsafe { frame.outer.as_ref() })
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> &Engine {
        // SAFETY: `enter` borrows the engine for the life of the frame.
        unsafe { &*self.engine }
    }

    #[inline(always)]
    pub(crate) fn serves(&self, engine: &Engine) -> bool {
        ptr::eq(self.engine, engine)
    }

    #[inline(always)]
    pub(crate) fn may_fork(&self) -> bool {
        self.role != Role::Callback
    }

    /// The frame of the worker that this thread is, in any pool.
    pub(super) fn worker(&self) -> Option<&Frame> {
        self.stack().find(|frame| frame.is_worker())
    }

    #[inline]
    pub(super) fn is_worker(&self) -> bool {
        matches!(self.role, Role::Worker { .. })
    }

    /// Which worker of this frame's pool the thread is.
    pub(super) fn worker_number(&self) -> Option<u64> {
        self.stack().filter(|frame| frame.serves(self.engine())).find_map(|frame| {
            match frame.role {
                Role::Worker { number } => Some(number),
                _ => None,
            }
        })
    }

    #[inline(always)]
    pub(super) fn set_cell(&self, cell: Option<&CellRef>) {
        self.cell.set(cell.map(CellRef::as_ptr));
    }

    /// Goes on with the task of a frame that outlives this one.
    pub(crate) fn continue_task_of(&self, origin: &Frame) {
        self.cell.set(origin.cell.get());
    }

    fn with_cell<T>(&self, code: impl FnOnce(Option<&CellRef>) -> T) -> T {
        // SAFETY: see the field. The reference is only borrowed.
        let cell =
            self.cell.get().map(|cell| ManuallyDrop::new(unsafe { CellRef::from_raw(cell) }));
        code(cell.as_deref())
    }

    /// Whether this thread is inside a task that matches, or one of its joins.
    pub(crate) fn is_inside_any(&self, matches: impl Fn(&CellRef) -> bool) -> bool {
        self.stack().any(|frame| frame.with_cell(|cell| cell.is_some_and(&matches)))
    }

    pub(crate) fn lineage(&self) -> Option<&Arc<Lineage>> {
        self.lineage.as_ref()
    }

    pub(crate) fn has_forked(&self) -> bool {
        !self.deque.get().is_null()
    }

    /// A node for a fork made here.
    pub(crate) fn new_lineage(&self) -> Arc<Lineage> {
        let task = match &self.lineage {
            Some(lineage) => lineage.task.clone(),
            None => self.with_cell(|cell| cell.cloned()),
        };
        Lineage::new(self.lineage.as_ref(), task)
    }

    /// The deque that this thread owns in this frame's pool.
    #[inline(always)]
    pub(crate) fn deque(&self) -> &Deque {
        // SAFETY: it belongs to this frame or an outer one.
        if let Some(deque) = unsafe { self.deque.get().as_ref() } {
            return deque;
        }
        cold_path();
        self.find_deque()
    }

    #[cold]
    fn find_deque(&self) -> &Deque {
        debug_assert!(self.may_fork());
        let mut home = self;
        for frame in self.stack().filter(|frame| frame.serves(self.engine()) && frame.may_fork()) {
            home = frame;
            if !frame.deque.get().is_null() {
                self.deque.set(frame.deque.get());
                return self.deque();
            }
        }
        if home.own_deque.get().is_none() {
            crate::sys::secure_headroom();
            // Registering may run a thread factory, so it stays out of `get_or_init`.
            let deque = home.own_deque.get_or_init(|| Arc::new(Deque::new()));
            self.engine().open_deque(deque);
        }
        home.deque.set(home.own_deque.get().map_or(ptr::null(), Arc::as_ptr));
        home.needs_tidying.set(true);
        self.deque.set(home.deque.get());
        self.deque()
    }

    #[inline(always)]
    pub(super) fn needs_tidying(&self) -> bool {
        self.needs_tidying.get()
    }

    /// Clears what a worker's last task left behind, short of running forks that nobody joined. It
    /// still needs tidying if there are any.
    #[cold]
    pub(super) fn tidy(&self) {
        if self.blocking_depth.get() > 0 {
            self.blocking_depth.set(1);
            self.end_blocking();
        }
        if self.has_forked() {
            self.drop_dead_forks();
            if !self.deque().is_empty() {
                return;
            }
            // SAFETY: a frame's deque belongs to its thread.
            unsafe { self.deque().shrink() };
        }
        self.deque.set(ptr::null());
        self.needs_tidying.set(false);
    }

    pub(super) fn run_leftover_forks(&self) {
        while self.needs_tidying() {
            if self.has_forked() {
                self.engine().run_leftover_forks(self.deque());
            }
            self.tidy();
        }
    }

    pub(crate) fn begin_blocking(&self) {
        let Some(worker) = self.worker() else { return };
        worker.needs_tidying.set(true);
        if worker.blocking_depth.replace(worker.blocking_depth.get() + 1) == 0
            && worker.engine().check_process().is_ok()
        {
            worker.engine().lock().control.crew.blocked += 1;
        }
    }

    pub(crate) fn end_blocking(&self) {
        let Some(worker) = self.worker() else { return };
        if worker.blocking_depth.replace(worker.blocking_depth.get().saturating_sub(1)) == 1
            && worker.engine().check_process().is_ok()
        {
            worker.engine().lock().control.crew.blocked -= 1;
        }
    }

    /// Makes the running code end as failed. The first failure counts.
    pub(crate) fn fail(&self, failure: Failure) {
        self.failure.set(self.failure.take().or(Some(failure)));
    }

    #[inline(always)]
    pub(crate) fn has_failed(&self) -> bool {
        // SAFETY: only this thread touches the field, and nothing runs during the read.
        unsafe { (*self.failure.as_ptr()).is_some() }
    }

    #[inline(always)]
    pub(crate) fn take_failure(&self) -> Option<Failure> {
        if !self.has_failed() {
            return None;
        }
        cold_path();
        self.failure.take()
    }

    /// The value, or else the failure that was declared while it was computed.
    #[inline(always)]
    pub(crate) fn outcome<T, E: From<Error>>(&self, value: T) -> Result<T, E> {
        self.take_failure().map_or(Ok(value), |failure| Err(Error::Failed(failure).into()))
    }

    /// Runs user code, which may fail by returning an error, by panicking or through
    /// [`fail`](Self::fail).
    #[inline(always)]
    pub(super) fn call(&self, code: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
        let result = Failure::catch(code).flatten();
        let Some(declared) = self.take_failure() else { return result };
        if let Err(other) = result {
            self.engine().hooks.error_handler.report(&other, None);
        }
        Err(declared)
    }

    /// Reports what a waker declared between two tasks, so that it is not taken for the next one's.
    #[inline(always)]
    pub(super) fn report_stray_failure(&self) {
        self.guard(|| ());
    }

    /// Runs user code whose failure goes to the error handler.
    #[inline(always)]
    pub(super) fn guard(&self, code: impl FnOnce()) {
        self.try_guard(code);
    }

    #[inline(always)]
    fn try_guard(&self, code: impl FnOnce()) -> bool {
        let result = self.call(|| {
            code();
            Ok(())
        });
        result
            .inspect_err(|failure| self.engine().hooks.error_handler.report(failure, None))
            .is_ok()
    }

    /// Visits the cells whose stop request applies here: its own, and that of a fork's task.
    fn for_each_cell(&self, mut visit: impl FnMut(&CellRef)) {
        let task = self.lineage.as_ref().and_then(|lineage| lineage.task.as_ref());
        self.with_cell(|cell| cell.into_iter().chain(task).for_each(&mut visit));
    }

    pub(crate) fn stop_requested(&self) -> bool {
        let mut requested = self.engine().stopping.load(Acquire);
        self.for_each_cell(|cell| requested |= cell.stop_requested());
        requested
    }

    pub(crate) fn cancel_series(&self) {
        self.for_each_cell(|cell| {
            if cell.kind.is_periodic() {
                cell.request_stop();
            }
        });
    }

    /// Sleeps for `time` or until a stop request.
    pub(crate) fn sleep(frame: Option<&Frame>, time: Duration) -> Result<(), Error> {
        let frame = frame.filter(|frame| frame.engine().check_process().is_ok());
        let stopped = wait_sliced(Deadline::after(time), Interrupts::Allowed, |slice| {
            let Some(parker) = Parker::for_wait(slice) else {
                return frame.is_some_and(Frame::stop_requested).then_some(());
            };
            let Some(frame) = frame else { return parker.park(slice).then_some(()) };
            let (control, waker) = (&frame.engine().control, parker.waker());
            control.lock().stop_watchers.add(waker.clone());
            frame.for_each_cell(|cell| cell.watch_for_stop(waker.clone()));
            let stopped = frame.stop_requested() || parker.park(slice);
            frame.for_each_cell(|cell| cell.unwatch(&waker));
            control.lock().stop_watchers.remove(&waker);
            stopped.then_some(())
        });
        match stopped {
            Ok(()) => Err(Error::Cancelled),
            Err(Error::TimedOut) => Ok(()),
            Err(interrupted) => Err(interrupted),
        }
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;
    use crate::Config;
    use crate::engine::rig::Rig;

    #[test]
    fn a_frame_gives_up_whatever_it_owns_when_it_ends() {
        let (rig, lineage) = (Rig::new(Config::fixed(1)), Lineage::new(None, None));
        for (forks, fails) in [(false, false), (false, true), (true, false), (true, true)] {
            rig.enter_task(Some(Arc::clone(&lineage)), |frame| {
                forks.then(|| frame.deque());
                fails.then(|| frame.fail(Failure::new("unread")));
                assert_eq!((frame.has_forked(), frame.has_failed()), (forks, fails));
            });
            assert_eq!(Arc::strong_count(&lineage), 1);
            assert!(rig.control.lock().deques.is_empty());
        }
    }
}
