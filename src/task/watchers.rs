//! Those who want to hear from a cell.

use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

use super::state::{HAS_CALLBACKS, Header, PINNED, SEALED, SETTLED, WATCHED};
use crate::effort::note;
use crate::hooks::ErrorHandler;
use crate::sync::atomic::Ordering::Release;
use crate::sync::back_off;
use crate::{Failure, host, sys};

/// Hears of many cells, each by a number, and so needs no waker made for each.
pub(crate) trait Listener: Send + Sync {
    fn hear(&self, number: u64);
}

pub(crate) enum Watcher {
    /// Woken when the cell settles.
    Waiter(Waker),
    /// The same, from `Future::poll`. It replaces the one before it.
    Poller(Waker),
    /// Told when the cell settles.
    Listener(Arc<dyn Listener>, u64),
    /// A task in `sleep`, woken by a stop request.
    Sleeper(Waker),
    Callback(Box<dyn FnOnce() + Send>),
    /// A failure to report if the handle goes without having delivered it.
    Unread(ErrorHandler, Failure),
}

impl Watcher {
    /// Whether it is to hear that the cell has settled, and is quick about that.
    pub(super) fn waits(&self) -> bool {
        matches!(self, Self::Waiter(_) | Self::Poller(_) | Self::Listener(..))
    }

    pub(super) fn tell(self) {
        match self {
            Self::Waiter(waker) | Self::Poller(waker) | Self::Sleeper(waker) => waker.wake(),
            Self::Listener(listener, number) => listener.hear(number),
            Self::Callback(callback) => callback(),
            Self::Unread(handler, failure) => handler.report(&failure, None),
        }
    }
}

/// Boxed, so that the many cells that nobody watches spend one word on it.
#[derive(Default)]
pub(super) struct Watchers(Option<Box<List>>);

type List = SmallVec<Watcher, 1>;

impl Watchers {
    fn add(&mut self, watcher: Watcher) {
        let list = self.0.get_or_insert_with(|| {
            sys::secure_memory(size_of::<List>());
            Box::default()
        });
        sys::insist(|| list.try_reserve(1).is_ok());
        list.push(watcher);
    }

    /// They are returned so that they drop outside the lock.
    fn take_if(&mut self, mut wanted: impl FnMut(&Watcher) -> bool) -> List {
        let Some(list) = self.0.as_mut().filter(|list| list.iter().any(&mut wanted)) else {
            return List::new();
        };
        if list.iter().all(&mut wanted) {
            return self.0.take().map_or_default(|list| *list);
        }
        sys::secure_headroom();
        let taken;
        (taken, **list) = list.drain(..).partition(wanted);
        taken
    }
}

impl Header {
    fn with_watchers<T>(&self, edit: impl FnOnce(&mut Watchers) -> T) -> T {
        let _lock = self.lock.lock();
        // SAFETY: the lock is held.
        edit(unsafe { &mut *self.watchers.get() })
    }

    pub(super) fn take_watchers(&self, wanted: impl FnMut(&Watcher) -> bool) -> List {
        self.with_watchers(|watchers| watchers.take_if(wanted))
    }

    pub(super) fn tell_watchers(&self, wanted: fn(&Watcher) -> bool, errors: &ErrorHandler) {
        self.take_watchers(wanted).into_iter().for_each(|watcher| errors.guard(|| watcher.tell()));
    }

    /// Adds a watcher, or gives it back if the cell has settled.
    pub(crate) fn watch(&self, watcher: Watcher) -> Result<(), Watcher> {
        // Once the cell is sealed, its worker may already count as free.
        let (flags, too_late) = match watcher {
            Watcher::Callback(_) => (WATCHED | HAS_CALLBACKS, SEALED),
            _ => (WATCHED, SETTLED),
        };
        let added = self.with_watchers(|watchers| {
            if self.set(flags) & too_late != 0 {
                return Err(watcher);
            }
            let replaced = matches!(watcher, Watcher::Poller(_))
                .then(|| watchers.take_if(|old| matches!(old, Watcher::Poller(_))));
            watchers.add(watcher);
            Ok(replaced)
        });
        if added.is_err() && !self.is_settled() {
            host::detached(|| back_off(|| self.is_settled()));
        }
        added.map(drop)
    }

    /// Adds a sleeper. Forks may outlive their task, so a settled cell takes one too.
    pub(crate) fn watch_for_stop(&self, waker: Waker) {
        self.with_watchers(|watchers| watchers.add(Watcher::Sleeper(waker)));
    }

    pub(crate) fn unwatch(&self, waker: &Waker) {
        self.take_watchers(|watcher| {
            matches!(watcher, Watcher::Waiter(w) | Watcher::Sleeper(w) if w.data() == waker.data())
        });
    }

    pub(crate) fn remove_listener(&self, listener: &dyn Listener) {
        self.take_watchers(|watcher| matches!(watcher, Watcher::Listener(own, _) if std::ptr::addr_eq(&**own, listener)));
    }

    pub(crate) fn wake_sleepers(&self) {
        let sleepers = self.take_watchers(|watcher| matches!(watcher, Watcher::Sleeper(_)));
        sleepers.into_iter().for_each(Watcher::tell);
    }

    pub(crate) fn report_if_unread(&self, handler: ErrorHandler, failure: Failure) {
        self.with_watchers(|watchers| watchers.add(Watcher::Unread(handler, failure)));
    }

    #[cold]
    pub(super) fn wait_for_pin(&self) {
        note!(SlowPath);
        back_off(|| self.load() & PINNED == 0);
    }

    /// Calls `pin` with the pool kept alive, unless the task has ended.
    #[inline]
    pub(crate) fn with_pool<T>(&self, pin: impl FnOnce(*const ()) -> T) -> Option<T> {
        let mut before = self.set(PINNED);
        while before & PINNED != 0 {
            self.wait_for_pin();
            before = self.set(PINNED);
        }
        // Whoever seals the cell holds the pool, and waits for the pin before it lets go.
        let pinned = (before & SEALED == 0).then(|| pin(self.pool));
        self.state.fetch_and(!PINNED, Release);
        pinned
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;
    use crate::effort::{Step, locks, steps_of, steps_with};
    use crate::job::Once;
    use crate::task::{CellRef, Kind};

    fn cell() -> CellRef {
        CellRef::new(Once::new(|| ()), Kind::Task, (), (), std::ptr::null()).unwrap()
    }

    #[test]
    fn sealing_waits_for_whoever_uses_the_pool() {
        let cell = cell();
        assert_eq!(cell.with_pool(|_| cell.load() & PINNED), Some(PINNED));
        cell.set(PINNED);
        let unpin =
            |step| _ = (step == Step::Yield).then(|| cell.state.fetch_and(!PINNED, Release));
        assert_eq!(steps_with(unpin, || cell.clone().seal()), [Step::SlowPath, Step::Yield]);
        assert_eq!(cell.with_pool(|_| ()), None);
    }

    #[test]
    fn a_cell_that_nobody_watches_or_pins_ends_with_no_lock_and_no_wait() {
        let cell = cell();
        assert_eq!(steps_of(|| cell.clone().seal().settle(&ErrorHandler::default())), []);
    }

    #[test]
    fn a_cell_that_only_has_a_waiter_is_not_searched_for_callbacks() {
        let cell = cell();
        assert!(cell.watch(Watcher::Waiter(Waker::noop().clone())).is_ok());
        assert_eq!(locks(&steps_of(|| cell.clone().seal().settle(&ErrorHandler::default()))), 1);
    }

    #[test]
    fn a_sealed_cell_stays_so_when_it_settles_in_one_step() {
        let cell = cell();
        // SAFETY: the cell is new, and that is its output.
        let handle = unsafe { cell.new_handle::<()>() };
        cell.seal().settle(&ErrorHandler::default());
        assert_eq!(handle.cell().with_pool(|_| ()), None);
    }

    #[test]
    fn a_cell_settles_in_one_step_only_with_a_handle_and_no_pin() {
        let cell = cell();
        assert!(!cell.is_quiet() && cell.clone().settle_quietly().is_err());
        // SAFETY: the cell is new, and that is its output.
        let handle = unsafe { cell.new_handle::<()>() };
        assert_eq!(cell.with_pool(|_| cell.clone().settle_quietly().is_ok()), Some(false));
        assert!(cell.is_quiet() && cell.settle_quietly().is_ok() && handle.cell().is_settled());
    }

    #[test]
    fn a_handle_that_goes_before_the_seal_leaves_the_result_to_the_tasks_thread() {
        let result = Arc::new(());
        let held = result.clone();
        let cell = CellRef::new(Once::new(|| held), Kind::Task, (), (), std::ptr::null()).unwrap();
        // SAFETY: the cell is new, and that is its output.
        let handle = unsafe { cell.new_handle::<Arc<()>>() };
        let mut task = crate::task::Task::Cell(cell);
        task.run().unwrap();
        drop(handle);
        assert_eq!(Arc::strong_count(&result), 2);
        task.end(Ok(()), |code| code()).unwrap().seal().settle(&ErrorHandler::default());
        assert_eq!(Arc::strong_count(&result), 1);
    }

    #[test]
    fn a_callback_that_comes_too_late_comes_back_once_the_cell_has_settled() {
        let cell = cell();
        let mut sealed = Some(cell.clone().seal());
        let settle = |step| {
            if step == Step::Yield {
                sealed.take().unwrap().settle(&ErrorHandler::default());
            }
        };
        steps_with(settle, || assert!(cell.watch(Watcher::Callback(Box::new(|| ()))).is_err()));
        assert!(cell.is_settled());
    }
}
