//! Data that one thread has to itself, with no destructor to run when that thread exits.
//!
//! A thread is named by the address of one of its thread-locals. It keeps its seat for good, and a
//! thread that gets a dead one's address gets its seat.

use std::ops::Deref;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

const VACANT: usize = 0;

#[derive(Default)]
pub(crate) struct Seat<T>(CachePadded<(AtomicUsize, T)>);

impl<T> Seat<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(CachePadded::new((AtomicUsize::new(VACANT), value)))
    }

    #[inline(always)]
    pub(crate) fn is_held_by<L>(&self, thread_local: &L) -> bool {
        self.0.0.load(Relaxed) == ptr::from_ref(thread_local).addr()
    }

    /// The index of the thread's seat, unless others hold them all.
    pub(crate) fn claim<L>(seats: &[Self], thread_local: &L) -> Option<usize> {
        let thread = ptr::from_ref(thread_local).addr();
        let take = |holder| (holder == VACANT).then_some(thread);
        seats.iter().position(|seat| {
            seat.0.0.try_update(Relaxed, Relaxed, take).is_ok() || seat.is_held_by(thread_local)
        })
    }
}

impl<T> Deref for Seat<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_thread_gets_a_seat_of_its_own_and_keeps_it_until_none_is_left() {
        let (seats, threads) = ([Seat::new(()), Seat::new(())], [0u8; 3]);
        let claims = [0, 1, 2, 1, 0].map(|thread| Seat::claim(&seats, &threads[thread]));
        assert_eq!(claims, [Some(0), Some(1), None, Some(1), Some(0)]);
        assert!(seats[1].is_held_by(&threads[1]) && !seats[1].is_held_by(&threads[0]));
    }
}
