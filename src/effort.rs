//! Lets unit tests count what code costs, where a clock would make them depend on the machine.

/// Tells the test on this thread of a [`Step`]. In any other build it is nothing.
macro_rules! note {
    ($($step:tt)+) => {
        #[cfg(all(test, not(loom)))]
        $crate::effort::tell($crate::effort::Step::$($step)+);
    };
}
pub(crate) use note;

#[cfg(all(test, not(loom)))]
pub(crate) use watching::*;

#[cfg(test)]
#[cfg(not(loom))]
#[allow(unsafe_code)]
mod watching {
    use std::cell::Cell;
    use std::mem::{self, DropGuard};
    use std::time::Duration;

    use crate::host::{self, Host};
    use crate::support::allocator::Counting;

    #[global_allocator]
    static ALLOCATOR: Counting = Counting;

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) enum Step {
        /// The mutex at this address.
        Lock(usize),
        Pause(u32),
        Yield,
        Park,
        Fetch(usize),
        /// Work that changes nothing when it is needless, and that a check exists to avoid.
        SlowPath,
    }

    thread_local! {
        static OBSERVER: Cell<Option<&'static mut dyn FnMut(Step)>> = const { Cell::new(None) };
        static HAS_GLOBAL_LOCK: Cell<bool> = const { Cell::new(false) };
    }

    pub(crate) fn tell(step: Step) {
        if let Some(observer) = OBSERVER.take() {
            observer(step);
            OBSERVER.set(Some(observer));
        }
    }

    /// The steps that `code` takes on this thread.
    pub(crate) fn steps_of<T>(code: impl FnOnce() -> T) -> Vec<Step> {
        steps_with(|_| (), code)
    }

    /// The same, with `observer` called just before each. It can stand in for another thread, and
    /// its own steps do not count.
    pub(crate) fn steps_with<T>(
        mut observer: impl FnMut(Step),
        code: impl FnOnce() -> T,
    ) -> Vec<Step> {
        let mut steps = Vec::new();
        let record: &mut dyn FnMut(Step) = &mut |step| {
            steps.push(step);
            observer(step);
        };
        let installed = DropGuard::new((), |()| OBSERVER.set(None));
        // SAFETY: the guard removes it before its borrows end.
        let record: &'static mut dyn FnMut(Step) = unsafe { mem::transmute(record) };
        OBSERVER.set(Some(record));
        code();
        drop(installed);
        steps
    }

    pub(crate) fn pauses(steps: &[Step]) -> Vec<u32> {
        let length = |step: &Step| if let Step::Pause(times) = *step { Some(times) } else { None };
        steps.iter().filter_map(length).collect()
    }

    pub(crate) fn fetches(steps: &[Step]) -> Vec<usize> {
        let address = |step: &Step| if let Step::Fetch(at) = *step { Some(at) } else { None };
        steps.iter().filter_map(address).collect()
    }

    pub(crate) fn locks(steps: &[Step]) -> usize {
        steps.iter().filter(|step| matches!(step, Step::Lock(_))).count()
    }

    /// Makes the host one that has a global lock, or has none, for this thread alone.
    pub(crate) fn set_global_lock(has_one: bool) {
        struct ByThread;

        impl Host for ByThread {
            fn detached(&self, wait: &mut dyn FnMut()) {
                wait();
            }

            fn has_global_lock(&self) -> bool {
                HAS_GLOBAL_LOCK.get()
            }

            fn interrupt_interval(&self) -> Option<Duration> {
                None
            }

            fn interrupted(&self) -> bool {
                false
            }
        }

        host::install(&ByThread);
        HAS_GLOBAL_LOCK.set(has_one);
    }
}
