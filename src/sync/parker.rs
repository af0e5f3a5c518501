//! Puts one thread to sleep until another wakes it.
//!
//! The standard library's parker shares its token with user code, and is gone by the time a
//! host's exit handlers run. `parking_lot`'s is not safe after `fork`.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

#[cfg(any(not(target_os = "linux"), loom))]
use condvar::Token;
#[cfg(all(target_os = "linux", not(loom)))]
use futex::Token;

use super::Deadline;
use crate::effort::note;

/// A wake-up that comes before [`park`](Self::park) is kept for it. There are no spurious ones.
#[derive(Default)]
pub(crate) struct Parker(Token);

impl Parker {
    pub(crate) fn new() -> Arc<Self> {
        Arc::default()
    }

    /// A parker for one wait, or `None` if the caller should look again instead: the deadline has
    /// passed, or memory is short.
    ///
    /// Waiting is what a program does after "no memory", and the few bytes that a wait needs would
    /// abort it. So without headroom the wait becomes polling.
    pub(crate) fn for_wait(deadline: Deadline) -> Option<Arc<Self>> {
        if deadline.has_passed() {
            return None;
        }
        if !crate::sys::has_headroom() {
            Self::default().park(deadline.min(Deadline::after(Duration::from_millis(1))));
            return None;
        }
        Some(Self::new())
    }

    pub(crate) fn waker(self: &Arc<Self>) -> Waker {
        Arc::clone(self).into()
    }

    /// Whether [`park`](Self::park) would return at once.
    pub(crate) fn is_woken(&self) -> bool {
        self.0.is_given()
    }

    /// True if woken, false if the deadline passed.
    pub(crate) fn park(&self, deadline: Deadline) -> bool {
        note!(Park);
        self.0.take(deadline)
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.0.give();
    }
}

#[cfg(all(target_os = "linux", not(loom)))]
mod futex {
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::{Acquire, Release};

    use super::Deadline;
    use crate::sys::{self, sanitizer};

    const EMPTY: u32 = 0;
    const GIVEN: u32 = 1;
    const ASLEEP: u32 = EMPTY.wrapping_sub(1);

    #[derive(Default)]
    pub(super) struct Token(AtomicU32);

    impl Token {
        pub(super) fn take(&self, deadline: Deadline) -> bool {
            let mut given = self.0.fetch_sub(1, Acquire) == GIVEN;
            while !given {
                let left = deadline.left();
                if left.is_some_and(|left| left.is_zero()) {
                    given = self.0.swap(EMPTY, Acquire) == GIVEN;
                    break;
                }
                sys::futex_wait(&self.0, ASLEEP, left);
                given = self.0.compare_exchange(GIVEN, EMPTY, Acquire, Acquire).is_ok();
            }
            sanitizer::acquire(self);
            given
        }

        pub(super) fn is_given(&self) -> bool {
            let given = self.0.load(Acquire) == GIVEN;
            sanitizer::acquire(self);
            given
        }

        pub(super) fn give(&self) {
            sanitizer::release(self);
            if self.0.swap(GIVEN, Release) == ASLEEP {
                sys::futex_wake(&self.0);
            }
        }
    }
}

#[cfg(any(not(target_os = "linux"), loom, test))]
mod condvar {
    #[cfg(loom)]
    use loom::sync::{Condvar, Mutex};
    #[cfg(not(loom))]
    use std::sync::{Condvar, Mutex};

    use super::Deadline;

    #[derive(Default)]
    pub(super) struct Token {
        given: Mutex<bool>,
        changed: Condvar,
    }

    impl Token {
        pub(super) fn take(&self, deadline: Deadline) -> bool {
            let mut given = self.given.lock().unwrap();
            while !*given {
                given = match deadline.left() {
                    None => self.changed.wait(given).unwrap(),
                    Some(left) if left.is_zero() => break,
                    Some(left) => self.changed.wait_timeout(given, left).unwrap().0,
                };
            }
            std::mem::take(&mut *given)
        }

        pub(super) fn is_given(&self) -> bool {
            *self.given.lock().unwrap()
        }

        pub(super) fn give(&self) {
            *self.given.lock().unwrap() = true;
            self.changed.notify_one();
        }
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;

    /// Each of the three is a way to use one token.
    fn check(give: impl Fn() + Sync, is_given: impl Fn() -> bool, take: impl Fn(Deadline) -> bool) {
        let _watchdog = crate::support::Watchdog::start(None);
        let moment = Deadline::after(Duration::from_millis(1));
        assert!(!is_given() && !take(moment) && moment.has_passed());
        give();
        assert!(is_given() && take(moment) && !is_given() && !take(moment));
        for deadline in [Deadline::NEVER, Deadline::after(crate::support::HOUR)] {
            std::thread::scope(|scope| {
                scope.spawn(&give);
                assert!(take(deadline));
            });
        }
    }

    #[test]
    fn a_wake_up_is_kept_for_one_sleep() {
        let parker = Parker::new();
        check(|| parker.waker().wake(), || parker.is_woken(), |deadline| parker.park(deadline));
    }

    #[test]
    fn so_it_is_on_a_system_without_futexes() {
        let token = condvar::Token::default();
        check(|| token.give(), || token.is_given(), |deadline| token.take(deadline));
    }
}
