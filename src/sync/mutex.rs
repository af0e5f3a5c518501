//! The lock around the pool's short critical sections.
//!
//! Every task passes two of these, and the atomic instruction with which an ordinary mutex
//! unlocks would be a third of a task's whole cost. This one unlocks with a plain store. The price
//! is that nobody is woken: one contender polls, with pauses, yields and then sleeps, while all
//! others sleep behind a `parking_lot` mutex.
//!
//! A thread that locks in a tight loop leaves almost no gap between its turns. So a contender can
//! leave a mark, for which such a thread steps aside.

#![allow(unsafe_code)]

#[cfg(loom)]
pub(crate) use model::{Mutex, MutexGuard, unlock_fairly};
#[cfg(not(loom))]
pub(crate) use real::{Mutex, MutexGuard, unlock_fairly};

/// For statics, which outlive a loom model. No loom operation may happen under it.
pub(crate) use real::Mutex as StaticMutex;

#[cfg_attr(loom, allow(dead_code))]
mod real {
    use std::cell::UnsafeCell;
    use std::marker::PhantomData;
    use std::ops::{Deref, DerefMut};
    use std::sync::atomic::AtomicU8;
    use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

    use crate::effort::note;
    use crate::sync::{back_off, pause};
    use crate::sys::{self, sanitizer};

    /// Pauses between attempts double up to 2 to this power. Long ones let the holder keep its
    /// cache lines through many critical sections.
    const SPIN_ROUNDS: u32 = 8;
    /// The pauses for which a holder steps aside: time for a cache line to pass between distant cores.
    const STEP_ASIDE: u32 = 16;

    const FREE: u8 = 0;
    const HELD: u8 = 1;
    /// Held, and marked by a contender.
    const WANTED: u8 = 2;

    #[derive(Default)]
    #[repr(C)]
    pub(crate) struct Mutex<T> {
        lock: Lock,
        value: UnsafeCell<T>,
    }

    #[derive(Default)]
    struct Lock {
        state: AtomicU8,
        contenders: parking_lot::Mutex<()>,
    }

    // SAFETY: the lock gives one thread at a time access to the value.
    unsafe impl<T: Send> Sync for Mutex<T> {}

    impl<T> Mutex<T> {
        pub(crate) const fn new(value: T) -> Self {
            let lock = Lock { state: AtomicU8::new(FREE), contenders: parking_lot::Mutex::new(()) };
            Self { lock, value: UnsafeCell::new(value) }
        }

        #[inline]
        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            self.lock_from_round(0, HELD)
        }

        /// For a thread that comes seldom, and must not starve beside one that comes for every task.
        #[inline]
        pub(crate) fn lock_promptly(&self) -> MutexGuard<'_, T> {
            self.lock_from_round(0, WANTED)
        }

        /// For threads that take turns at the lock for every task. Each turn moves several cache
        /// lines, so the loser of a collision stays away long enough to make the turns long.
        #[inline]
        pub(crate) fn lock_patiently(&self) -> MutexGuard<'_, T> {
            self.lock_from_round(SPIN_ROUNDS - 2, HELD)
        }

        #[inline(always)]
        fn lock_from_round(&self, first_round: u32, mark: u8) -> MutexGuard<'_, T> {
            note!(Lock(std::ptr::from_ref(self).addr()));
            if !self.lock.try_take(HELD) {
                self.lock.contend(first_round, mark);
            }
            sanitizer::acquire(&self.lock);
            MutexGuard { mutex: self, _value: PhantomData }
        }
    }

    impl Lock {
        #[inline(always)]
        fn try_take(&self, mark: u8) -> bool {
            // No look first: a holder that locks in a loop would be back before the second step.
            self.state.swap(mark, Acquire) == FREE
        }

        #[cold]
        fn contend(&self, first_round: u32, mark: u8) {
            let wins = |round: u32| {
                pause(1 << round);
                self.try_take(mark)
            };
            if !(first_round..SPIN_ROUNDS).any(wins) {
                // `fork` may have copied parking_lot's process-wide table in mid-use. And that table
                // grows when a thread first sleeps in it, which aborts if there is no memory.
                let may_sleep = sys::generation() == 0 && sys::has_headroom();
                let _turn = may_sleep.then(|| self.contenders.lock());
                back_off(|| self.try_take(mark));
            }
            self.state.store(HELD, Relaxed);
        }
    }

    pub(crate) struct MutexGuard<'a, T> {
        mutex: &'a Mutex<T>,
        _value: PhantomData<&'a mut T>,
    }

    /// Unlocks, for a thread that may be back at once.
    #[inline(always)]
    pub(crate) fn unlock_fairly<T>(guard: MutexGuard<'_, T>) {
        let is_wanted = guard.mutex.lock.state.load(Relaxed) == WANTED;
        drop(guard);
        if is_wanted {
            std::hint::cold_path();
            pause(STEP_ASIDE);
        }
    }

    impl<T> Deref for MutexGuard<'_, T> {
        type Target = T;

        #[inline]
        fn deref(&self) -> &T {
            // SAFETY: the guard holds the lock.
            unsafe { &*self.mutex.value.get() }
        }
    }

    impl<T> DerefMut for MutexGuard<'_, T> {
        #[inline]
        fn deref_mut(&mut self) -> &mut T {
            // SAFETY: the guard holds the lock.
            unsafe { &mut *self.mutex.value.get() }
        }
    }

    impl<T> Drop for MutexGuard<'_, T> {
        #[inline]
        fn drop(&mut self) {
            sanitizer::release(&self.mutex.lock);
            self.mutex.lock.state.store(FREE, Release);
        }
    }

    #[cfg(test)]
    #[cfg(not(loom))]
    mod tests {
        use super::*;
        use crate::effort::{Step, pauses, steps_of, steps_with};

        #[test]
        fn a_contender_pauses_ever_longer_and_then_polls_while_others_sleep_behind_it() {
            type Way = fn(&Mutex<()>) -> MutexGuard<'_, ()>;
            let all = [1, 2, 4, 8, 16, 32, 64, 128];
            for (lock, skipped) in [(Mutex::lock as Way, 0), (Mutex::lock_patiently, 6)] {
                let mutex = Mutex::new(());
                let mut held = Some(mutex.lock());
                let release = |step| {
                    if step == Step::Yield {
                        held = None;
                        assert!(mutex.lock.contenders.is_locked());
                    }
                };
                assert_eq!(pauses(&steps_with(release, || lock(&mutex))), all[skipped..]);
            }
        }

        #[test]
        fn a_holder_steps_aside_only_for_a_contender_that_has_left_its_mark() {
            for (mark, expected) in [(HELD, [].as_slice()), (WANTED, &[STEP_ASIDE])] {
                let mutex = Mutex::new(());
                let guard = mutex.lock();
                assert!(!mutex.lock.try_take(mark));
                assert_eq!(pauses(&steps_of(|| unlock_fairly(guard))), expected);
            }
        }
    }
}

#[cfg(loom)]
mod model {
    pub(crate) use loom::sync::MutexGuard;
    pub(crate) use std::mem::drop as unlock_fairly;

    #[derive(Default)]
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }

        pub(crate) fn lock_patiently(&self) -> MutexGuard<'_, T> {
            self.lock()
        }

        pub(crate) fn lock_promptly(&self) -> MutexGuard<'_, T> {
            self.lock()
        }
    }
}
