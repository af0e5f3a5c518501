//! Futures in the order in which they settle.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::TaskFuture;
use crate::engine::{Awaited, Engine, Frame, wait_for};
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Deadline, Interrupts, Mutex, MutexGuard, WaitList};
use crate::task::{CellRef, Lane, Listener, Place, Unsettled, Watcher};
use crate::{Error, Refused, sys};

/// Hands out futures, from any pools, as they settle. Any number of threads may push and pop.
///
/// An item `F` is a [`TaskFuture`], a pair of one and any label, or anything else that can lend
/// one.
///
/// ```
/// # use oxpool::{CompletionQueue, Config, FOREVER, ThreadPool};
/// # let pool = ThreadPool::new(Config::fixed(2))?;
/// let finished = CompletionQueue::new();
/// for n in 0..10 {
///     finished.push(pool.submit(move || n * n)?)?;
/// }
/// let mut sum = 0;
/// while !finished.is_empty() {
///     sum += finished.pop(FOREVER)?.wait()?;
/// }
/// assert_eq!(sum, 285);
/// # Ok::<(), oxpool::Error>(())
/// ```
pub struct CompletionQueue<T, F = TaskFuture<T>> {
    items: Mutex<Lane<F>>,
    board: Arc<Board>,
    generation: u16,
    output: PhantomData<fn() -> T>,
}

impl<T, L> Borrow<TaskFuture<T>> for (TaskFuture<T>, L) {
    fn borrow(&self) -> &TaskFuture<T> {
        &self.0
    }
}

/// The part that settling tasks touch. It holds no user data.
#[derive(Default)]
struct Board {
    /// Whether `state.settled` has anything, for spinning on.
    has_settled: AtomicBool,
    state: Mutex<BoardState>,
}

#[derive(Default)]
struct BoardState {
    unsettled: Unsettled,
    settled: VecDeque<u64>,
    /// Threads in `pop`. A stalled worker among them must also hear of new tasks.
    watchers: WaitList,
    when_ready: WaitList,
}

impl BoardState {
    /// Makes sure that one more future needs no memory, now or when it settles.
    fn reserve(&mut self) -> bool {
        self.unsettled.reserve() && self.settled.try_reserve(self.unsettled.len() + 1).is_ok()
    }
}

impl Listener for Board {
    fn hear(&self, number: u64) {
        let mut state = self.state.lock();
        state.unsettled.remove(number);
        state.settled.push_back(number);
        self.announce(state);
    }
}

impl Board {
    /// Follows each change, and has everybody who waits look again.
    fn announce(&self, mut state: MutexGuard<'_, BoardState>) {
        self.has_settled.store(!state.settled.is_empty(), Relaxed);
        let watchers = mem::take(&mut state.watchers);
        let when_ready = (!state.settled.is_empty()).then(|| mem::take(&mut state.when_ready));
        drop(state);
        watchers.wake_all();
        when_ready.into_iter().for_each(WaitList::wake_all);
    }

    fn take(&self) -> Option<u64> {
        let mut state = self.state.lock();
        let number = state.settled.pop_front();
        self.has_settled.store(!state.settled.is_empty(), Relaxed);
        number
    }
}

impl Awaited for Board {
    fn is_ready(&self) -> bool {
        self.has_settled.load(Relaxed)
    }

    fn watch(&self, waker: &Waker) {
        self.state.lock().watchers.add(waker.clone());
    }

    fn unwatch(&self, waker: &Waker) {
        self.state.lock().watchers.remove(waker);
    }

    fn belongs_to(&self, engine: &Engine) -> bool {
        self.state.lock().unsettled.of_pool(engine.id()).next().is_some()
    }

    fn tasks(&self, engine: &Engine) -> Vec<CellRef> {
        self.state.lock().unsettled.waiting_ends(engine.id())
    }
}

impl<T, F: Borrow<TaskFuture<T>>> CompletionQueue<T, F> {
    /// An empty queue.
    pub fn new() -> Self {
        sys::watch_forks();
        sys::secure_headroom();
        Self {
            items: Mutex::default(),
            board: Arc::default(),
            generation: sys::generation(),
            output: PhantomData,
        }
    }

    /// Fails as [`Error::WrongProcess`] in the child of a `fork`.
    pub fn check_process(&self) -> Result<(), Error> {
        (self.generation == sys::generation()).ok_or(Error::WrongProcess)
    }

    /// Adds a future, settled or not.
    ///
    /// # Errors
    /// The item comes back with [`Error::NoMemory`] or [`Error::WrongProcess`].
    pub fn push(&self, item: F) -> Result<(), Refused<F>> {
        if let Err(error) = self.check_process().and(item.borrow().check_process()) {
            return Err(Refused { error, task: item });
        }
        let cell = item.borrow().cell().clone();
        let (mut items, mut state) = (self.items.lock(), self.board.state.lock());
        if !(sys::holds_reserve() && items.reserve() && state.reserve()) {
            return Err(Refused { error: Error::NoMemory, task: item });
        }
        let is_settled = cell.is_settled();
        let number = if is_settled {
            state.unsettled.draw_number()
        } else {
            state.unsettled.add(cell.clone())
        };
        items.push(number, item);
        drop(items);
        state.settled.extend(is_settled.then_some(number));
        self.board.announce(state);
        if !is_settled && (*cell).watch(Watcher::Listener(self.board.clone(), number)).is_err() {
            self.board.hear(number);
        }
        Ok(())
    }

    /// Takes the future that settled first, waiting for one if need be, also while the queue is
    /// empty. A timeout of zero is a poll.
    ///
    /// # Errors
    /// As for [`TaskFuture::wait_settled`].
    pub fn pop(&self, timeout: Duration) -> Result<F, Error> {
        self.check_process()?;
        let deadline = Deadline::after(timeout);
        loop {
            if let Some(number) = self.board.take() {
                return Ok(self.items.lock().remove(number).expect("each number has an item"));
            }
            if timeout.is_zero() {
                return Err(Error::TimedOut);
            }
            if !self.join_a_fork() {
                wait_for(&*self.board, deadline, Interrupts::Allowed)?;
            }
        }
    }

    /// Inside a task, runs one of the queue's forks that nobody has taken.
    fn join_a_fork(&self) -> bool {
        Frame::with_current(|frame| {
            let frame = frame.filter(|frame| frame.may_fork())?;
            let state = frame.has_forked().then(|| self.board.state.lock())?;
            let fork = state
                .unsettled
                .of_pool(frame.engine().id())
                .rfind(|cell| cell.place() == Place::Deque)?
                .clone();
            drop(state);
            frame.join_inline(&fork);
            Some(())
        })
        .is_some()
    }

    /// Wakes `waker` once, when there is a future to pop. That may be during this call. An
    /// event loop pops until it times out, and then calls this again.
    pub fn notify_when_ready(&self, waker: Waker) -> Result<(), Error> {
        self.check_process()?;
        let mut state = self.board.state.lock();
        if state.settled.is_empty() {
            state.when_ready.add(waker);
        } else {
            drop(state);
            waker.wake();
        }
        Ok(())
    }

    /// How many futures have been pushed and not popped.
    pub fn len(&self) -> usize {
        self.check_process().map_or(0, |()| self.items.lock().len())
    }

    /// Whether every future has been popped.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The futures that have not been popped, in the order of pushing.
    pub fn into_items(self) -> impl DoubleEndedIterator<Item = F> {
        self.take_items().into_items()
    }

    /// Shows each future that has not been popped. The queue is locked meanwhile, so `visit` must be
    /// quick and must not use it.
    pub fn for_each_item(&self, mut visit: impl FnMut(&F)) {
        if self.check_process().is_ok() {
            self.items.lock().items().for_each(|(_, item)| visit(item));
        }
    }
}

impl<T, F: Borrow<TaskFuture<T>>> Default for CompletionQueue<T, F> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, F> CompletionQueue<T, F> {
    /// Empties the queue. Its futures forget it, since they may outlive many queues.
    fn take_items(&self) -> Lane<F> {
        if self.generation != sys::generation() {
            return Lane::default();
        }
        let items = mem::take(&mut *self.items.lock());
        let unsettled = mem::take(&mut self.board.state.lock().unsettled);
        unsettled.cells().for_each(|cell| cell.remove_listener(&*self.board));
        items
    }
}

impl<T, F> Drop for CompletionQueue<T, F> {
    fn drop(&mut self) {
        self.take_items();
        // In a forked child it may be half-way through a change, and is left alone.
        if self.generation != sys::generation() {
            mem::forget((mem::take(&mut self.items), Arc::clone(&self.board)));
        }
    }
}

impl<T, F: Borrow<TaskFuture<T>>> fmt::Debug for CompletionQueue<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompletionQueue").field("len", &self.len()).finish()
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;

    #[test]
    fn a_future_has_its_place_among_the_settled_ones_in_advance() {
        let mut state = BoardState::default();
        assert!(state.reserve() && state.settled.capacity() > 0);
    }
}
