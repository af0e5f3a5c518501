//! Locks and waiting: the real primitives, or loom's.

mod mutex;
mod parker;
mod seat;
mod wait;

pub(crate) use mutex::{Mutex, MutexGuard, StaticMutex, unlock_fairly};
pub(crate) use parker::Parker;
pub(crate) use seat::Seat;
pub(crate) use wait::{Deadline, Interrupts, Patience, WaitList, back_off, pause, wait_sliced};

#[cfg(loom)]
pub(crate) use loom::{sync::atomic, thread_local};
#[cfg(not(loom))]
pub(crate) use std::{sync::atomic, thread_local};

/// Declares a thread-local `Cell` that needs neither lazy set-up nor a destructor, so that it also
/// works in a host's exit handlers.
/// A `hot` one is worth a word of memory to reach sooner.
macro_rules! thread_cell {
    ($(#[$doc:meta])* hot $name:ident: $type:ty = $value:expr) => {
        #[cfg(not(loom))]
        $(#[$doc])*
        static $name: $crate::sys::hot_local::HotLocal<std::cell::Cell<$type>> = {
            $crate::sync::thread_cell! { KEY: $type = $value }
            $crate::sys::hot_local::HotLocal::new(&KEY)
        };
        #[cfg(loom)]
        $crate::sync::thread_cell! { $name: $type = $value }
    };
    ($(#[$doc:meta])* $name:ident: $type:ty = $value:expr) => {
        #[cfg(not(loom))]
        $crate::sync::thread_local! {
            $(#[$doc])* static $name: std::cell::Cell<$type> = const { std::cell::Cell::new($value) };
        }
        #[cfg(loom)]
        $crate::sync::thread_local! {
            static $name: std::cell::Cell<$type> = std::cell::Cell::new($value);
        }
    };
}
pub(crate) use thread_cell;

/// A pair of fences of which one side is free. [`light`](asymmetric::light) on one thread and
/// [`heavy`](asymmetric::heavy) on another order like two `SeqCst` fences.
#[cfg(not(loom))]
pub(crate) mod asymmetric {
    use std::sync::atomic::{Ordering::SeqCst, compiler_fence};
    use std::time::Duration;

    use super::{Deadline, Parker};
    pub(crate) use crate::sys::can_fence_all_threads as available;

    /// Only for those who have found it [`available`].
    pub(crate) fn heavy() {
        if !crate::sys::fence_all_threads() {
            // A sandbox has come up since. No processor delays a store for this long.
            Parker::default().park(Deadline::after(Duration::from_millis(10)));
        }
    }

    #[inline(always)]
    pub(crate) fn light() {
        compiler_fence(SeqCst);
    }

    #[test]
    fn of_a_light_and_a_heavy_fence_one_sees_the_store_before_the_other() {
        use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

        const ROUNDS: usize = 2000;
        const MOST_TURNS: usize = 2_000_000;
        let [turn, round] = [0, 0].map(|n| crossbeam_utils::CachePadded::new(AtomicUsize::new(n)));
        let exchange = |own: &AtomicUsize, value, fence: fn(), other: &AtomicUsize| {
            own.store(value, Relaxed);
            fence();
            other.load(Relaxed)
        };
        let rounds = if available() { 1..ROUNDS + 1 } else { 0..0 };
        let (rounds_seen, turns_seen) = std::thread::scope(|scope| {
            let turns = (1..MOST_TURNS).map(|n| exchange(&turn, n, light, &round));
            let light = scope.spawn(|| Vec::from_iter(turns.take_while(|&seen| seen < ROUNDS)));
            super::back_off(|| turn.load(Relaxed) > 0);
            let heavy = Vec::from_iter(rounds.map(|n| exchange(&round, n, heavy, &turn)));
            (light.join().unwrap(), heavy)
        });
        for (round, last_turn) in (1..).zip(turns_seen) {
            assert!(rounds_seen.get(last_turn).is_none_or(|&seen| seen >= round));
        }
    }
}

/// Not fences, which would also pair with those that the code has beside them.
#[cfg(loom)]
pub(crate) mod asymmetric {
    use loom::sync::atomic::{AtomicU8, Ordering::AcqRel};

    loom::lazy_static!(static ref MEETING_POINT: AtomicU8 = AtomicU8::new(0););

    pub(crate) fn available() -> bool {
        MEETING_POINT.fetch_add(0, AcqRel) == 0
    }

    pub(crate) fn heavy() {
        available();
    }

    pub(crate) use heavy as light;
}
