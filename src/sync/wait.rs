//! Deadlines, bounded spinning, and waits that a host can interrupt.

use std::hint::spin_loop;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::thread_cell;
use crate::effort::note;
use crate::{Error, host, sys};

/// When a wait ends. A time too far away to represent is never.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    pub(crate) const NEVER: Self = Self(None);

    #[inline]
    pub(crate) fn after(timeout: Duration) -> Self {
        if timeout == crate::FOREVER { Self::NEVER } else { Self::since(Instant::now(), timeout) }
    }

    pub(crate) fn since(start: Instant, timeout: Duration) -> Self {
        Self(start.checked_add(timeout))
    }

    pub(crate) fn left(self) -> Option<Duration> {
        self.0.map(|end| end.saturating_duration_since(Instant::now()))
    }

    pub(crate) fn has_passed(self) -> bool {
        self.left().is_some_and(|left| left.is_zero())
    }

    pub(crate) fn min(self, other: Self) -> Self {
        Self(self.0.into_iter().chain(other.0).min())
    }
}

/// Whether the host may end a wait. It may not while others borrow from the waiter's stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interrupts {
    Allowed,
    Ignored,
}

/// Repeats `wait`, detached from the host, until it gives a value or the deadline passes. `wait`
/// should last until the deadline that it is given, and leave no registration behind.
pub(crate) fn wait_sliced<T>(
    deadline: Deadline,
    interrupts: Interrupts,
    mut wait: impl FnMut(Deadline) -> Option<T>,
) -> Result<T, Error> {
    let interrupter = host::installed()
        .filter(|_| interrupts == Interrupts::Allowed)
        .and_then(|host| Some((host, host.interrupt_interval()?)));
    loop {
        let slice = interrupter.map_or(deadline, |(_, every)| deadline.min(Deadline::after(every)));
        if let Some(value) = host::detached(|| wait(slice)) {
            return Ok(value);
        }
        if interrupter.is_some_and(|(host, _)| host.interrupted()) {
            return Err(Error::Interrupted);
        }
        if deadline.has_passed() {
            return Err(Error::TimedOut);
        }
    }
}

/// About what it costs to fall asleep and be woken, so a failed spin at most doubles that.
const SPIN: Duration = Duration::from_micros(30);

/// A wait that ended within this time suggests that the next one is worth a spin.
const SHORT_WAIT: Duration = Duration::from_micros(100);

thread_cell! {
    /// How many of this thread's next waits go straight to sleep.
    SKIPS: u16 = 0
}
thread_cell! {
    /// How many waits to skip after the next spin that fails.
    PENALTY: u16 = 0
}

/// One wait, which spins before it sleeps if spinning has lately paid on this thread.
///
/// After a long wait the next one does not spin, so a trickle of work costs no CPU. Spins that
/// keep failing, as they do when the other thread needs this very CPU, become rarer.
pub(crate) struct Patience {
    start: Instant,
    slept: bool,
}

impl Patience {
    const HARSHEST_PENALTY: u16 = 64;

    pub(crate) fn new() -> Self {
        Self { start: Instant::now(), slept: false }
    }

    /// One whose spin lasts until it succeeds, however slow the machine is.
    #[cfg(test)]
    #[cfg(not(loom))]
    pub(crate) fn endless() -> Self {
        Self { start: Instant::now() + crate::support::HOUR, slept: false }
    }

    /// Polls `ready` for a moment. If this gives false, the caller is taken to sleep.
    pub(crate) fn spin(&mut self, deadline: Deadline, ready: impl FnMut() -> bool) -> bool {
        self.spin_with_gap(deadline, 1, ready)
    }

    /// As [`spin`](Self::spin), with `gap` pauses before each poll.
    pub(crate) fn spin_with_gap(
        &mut self,
        deadline: Deadline,
        gap: u32,
        mut ready: impl FnMut() -> bool,
    ) -> bool {
        if cfg!(loom) || self.slept {
            return false;
        }
        self.slept = true;
        if SKIPS.with(|skips| skips.replace(skips.get().saturating_sub(1))) > 0 {
            return false;
        }
        let end = deadline.min(Deadline::since(self.start, SPIN));
        while !end.has_passed() {
            for _ in 0..(32 / gap).max(1) {
                pause(gap);
                if ready() {
                    PENALTY.with(|penalty| penalty.set(0));
                    self.slept = false;
                    return true;
                }
            }
        }
        let penalty = PENALTY.with(|p| p.replace((p.get() * 2 + 1).min(Self::HARSHEST_PENALTY)));
        SKIPS.with(|skips| skips.set(penalty));
        false
    }
}

impl Drop for Patience {
    fn drop(&mut self) {
        if self.slept && self.start.elapsed() > SHORT_WAIT {
            SKIPS.with(|skips| skips.set(skips.get().max(1)));
        }
    }
}

#[inline]
pub(crate) fn pause(times: u32) {
    if !cfg!(loom) {
        note!(Pause(times));
        (0..times).for_each(|_| spin_loop());
    }
}

/// Waits for another thread to finish a few instructions. That thread may have been preempted,
/// even by this one, so yielding gives way to sleeping.
pub(crate) fn back_off(mut done: impl FnMut() -> bool) {
    const YIELDS: u32 = 16;
    let mut attempts = 0;
    while !done() {
        attempts += 1;
        #[cfg(loom)]
        loom::thread::yield_now();
        if cfg!(loom) || attempts <= YIELDS {
            note!(Yield);
            std::thread::yield_now();
        } else {
            // Not `thread::sleep`, which is a cancellation point.
            let nap = Duration::from_micros(u64::from(attempts.min(1000)));
            super::Parker::default().park(Deadline::after(nap));
        }
    }
}

/// Those who wait for one event, oldest first.
#[derive(Default)]
pub(crate) struct WaitList(std::collections::VecDeque<Waker>);

impl WaitList {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn add(&mut self, waker: Waker) {
        sys::insist(|| self.0.try_reserve(1).is_ok());
        self.0.push_back(waker);
    }

    /// False if the waker has been taken to be woken.
    pub(crate) fn remove(&mut self, waker: &Waker) -> bool {
        let position = self.0.iter().position(|listed| listed.data() == waker.data());
        position.and_then(|position| self.0.remove(position)).is_some()
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn take_oldest(&mut self) -> Option<Waker> {
        self.0.pop_front()
    }

    pub(crate) fn take_newest(&mut self) -> Option<Waker> {
        self.0.pop_back()
    }

    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = Waker> {
        self.0.drain(..)
    }

    /// For a list that has been moved out from under its lock.
    pub(crate) fn wake_all(self) {
        self.0.into_iter().for_each(Waker::wake);
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::effort::{Step, pauses, steps_of};

    /// Whether a wait that is about to end spins.
    fn spins() -> bool {
        Patience::endless().spin(Deadline::NEVER, || true)
    }

    fn fail_a_spin() {
        assert!(!Patience::endless().spin(Deadline::after(Duration::ZERO), || true));
    }

    #[test]
    fn spins_that_keep_failing_become_rarer_until_one_succeeds() {
        let skips = [(); 9].map(|()| {
            fail_a_spin();
            SKIPS.with(Cell::take)
        });
        assert_eq!(skips, [0, 1, 3, 7, 15, 31, 63, 64, 64]);
        assert!(spins());
        fail_a_spin();
        fail_a_spin();
        assert_eq!([spins(), spins()], [false, true]);
    }

    #[test]
    fn a_wait_spins_no_more_once_it_has_slept() {
        let mut patience = Patience::endless();
        assert!(!patience.spin(Deadline::after(Duration::ZERO), || true));
        assert!(!patience.spin(Deadline::NEVER, || true));
    }

    #[test]
    fn a_long_sleep_spares_the_next_wait_its_spin() {
        let long_ago = Instant::now() - 2 * SHORT_WAIT;
        drop(Patience { start: long_ago, slept: false });
        assert!(spins());
        drop(Patience { start: long_ago, slept: true });
        assert_eq!([spins(), spins()], [false, true]);
    }

    #[test]
    fn a_spin_reads_the_clock_once_in_32_pauses() {
        let spin = || {
            SKIPS.with(Cell::take);
            let end = Deadline::after(Duration::from_millis(1));
            let outlast = || {
                std::thread::sleep(end.left().unwrap());
                false
            };
            pauses(&steps_of(|| Patience::endless().spin_with_gap(end, 8, outlast)))
        };
        // A thread that is preempted at once never begins.
        assert_eq!(
            std::iter::repeat_with(spin).find(|pauses| !pauses.is_empty()),
            Some(vec![8; 4])
        );
    }

    #[test]
    fn backing_off_yields_at_first_and_then_sleeps() {
        let mut attempts = 0..18;
        let steps = steps_of(|| back_off(|| attempts.next().is_none()));
        assert_eq!(steps, [[Step::Yield; 16].as_slice(), &[Step::Park; 2]].concat());
    }
}
