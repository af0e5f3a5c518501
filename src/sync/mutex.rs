//! The lock around the pool's short critical sections.
//!
//! Every task passes two of these, and the atomic instruction with which an ordinary mutex
//! unlocks would be a third of a task's whole cost. This one unlocks with a plain store. The price
//! is that nobody is woken: one contender polls, with pauses, yields and then sleeps, while all
//! others sleep behind a `parking_lot` mutex.

#![allow(unsafe_code)]

#[cfg(loom)]
pub(crate) use model::{Mutex, MutexGuard};
#[cfg(not(loom))]
pub(crate) use real::{Mutex, MutexGuard};

/// For statics, which outlive a loom model. No loom operation may happen under it.
pub(crate) use real::Mutex as StaticMutex;

#[cfg_attr(loom, allow(dead_code))]
mod real {
    use std::cell::UnsafeCell;
    use std::marker::PhantomData;
    use std::ops::{Deref, DerefMut};
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::{Acquire, Release};

    use crate::sync::back_off;
    use crate::sys::{self, sanitizer};

    /// Pauses between attempts double up to 2 to this power. Long ones let the holder keep its
    /// cache lines through many critical sections.
    const SPIN_ROUNDS: u32 = 8;

    #[derive(Default)]
    #[repr(C)]
    pub(crate) struct Mutex<T> {
        lock: Lock,
        value: UnsafeCell<T>,
    }

    #[derive(Default)]
    struct Lock {
        held: AtomicBool,
        contenders: parking_lot::Mutex<()>,
    }

    // SAFETY: the lock gives one thread at a time access to the value.
    unsafe impl<T: Send> Sync for Mutex<T> {}

    impl<T> Mutex<T> {
        pub(crate) const fn new(value: T) -> Self {
            let lock =
                Lock { held: AtomicBool::new(false), contenders: parking_lot::Mutex::new(()) };
            Self { lock, value: UnsafeCell::new(value) }
        }

        #[inline]
        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            self.lock_from_round(0)
        }

        /// For threads that take turns at the lock for every task. Each turn moves several cache
        /// lines, so the loser of a collision stays away long enough to make the turns long.
        #[inline]
        pub(crate) fn lock_patiently(&self) -> MutexGuard<'_, T> {
            self.lock_from_round(SPIN_ROUNDS - 2)
        }

        #[inline(always)]
        fn lock_from_round(&self, first_round: u32) -> MutexGuard<'_, T> {
            if self.lock.held.swap(true, Acquire) {
                self.lock.contend(first_round);
            }
            sanitizer::acquire(&self.lock);
            MutexGuard { mutex: self, _value: PhantomData }
        }
    }

    impl Lock {
        fn try_take(&self) -> bool {
            // No look first: a holder that locks in a loop would be back before the second step.
            !self.held.swap(true, Acquire)
        }

        #[cold]
        fn contend(&self, first_round: u32) {
            for round in first_round..SPIN_ROUNDS {
                (0..1 << round).for_each(|_| std::hint::spin_loop());
                if self.try_take() {
                    return;
                }
            }
            // `fork` may have copied parking_lot's process-wide table in mid-use.
            let _turn = (sys::generation() == 0).then(|| self.contenders.lock());
            back_off(|| self.try_take());
        }
    }

    pub(crate) struct MutexGuard<'a, T> {
        mutex: &'a Mutex<T>,
        _value: PhantomData<&'a mut T>,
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
            self.mutex.lock.held.store(false, Release);
        }
    }
}

#[cfg(loom)]
mod model {
    pub(crate) use loom::sync::MutexGuard;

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
    }
}
