//! Thread-locals that a shared library reaches without a call.
//!
//! A library must ask the loader for a thread-local's address each time, which is a sixth of the
//! cost of a join. The linker's faster model would make `dlopen` fail in some hosts. But a library
//! that was loaded with the program has its thread-locals at one offset from the thread pointer in
//! every thread (the "static TLS" of the ELF ABI), so this finds out at run time.

#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::LocalKey;

static OFFSETS_ARE_FIXED: AtomicBool = AtomicBool::new(false);

/// A thread-local that has a constant initial value and no destructor.
pub(crate) struct HotLocal<T: 'static> {
    key: &'static LocalKey<T>,
    /// From the thread pointer, wrapping. Zero unless it is the same in every thread.
    offset: AtomicUsize,
}

impl<T> HotLocal<T> {
    pub(crate) const fn new(key: &'static LocalKey<T>) -> Self {
        assert!(!std::mem::needs_drop::<T>());
        Self { key, offset: AtomicUsize::new(0) }
    }

    #[inline(always)]
    pub(crate) fn with<R>(&'static self, code: impl FnOnce(&T) -> R) -> R {
        let local = self.known_address().unwrap_or_else(|| self.locate());
        // SAFETY: it is this thread's own, and lives as long as the thread.
        code(unsafe { &*local })
    }

    /// Does nothing if reaching the value would take a call, so that the caller need not keep its
    /// registers safe from one.
    #[inline(always)]
    pub(crate) fn with_if_near<R>(&'static self, code: impl FnOnce(&T) -> R) -> Option<R> {
        // SAFETY: as in `with`.
        self.known_address().map(|local| code(unsafe { &*local }))
    }

    #[inline(always)]
    fn known_address(&'static self) -> Option<*const T> {
        let Some(base) = thread_pointer() else { return Some(self.key.with(ptr::from_ref)) };
        let offset = self.offset.load(Relaxed);
        (offset != 0).then(|| ptr::with_exposed_provenance(base.wrapping_add(offset)))
    }

    #[cold]
    #[inline(never)]
    fn locate(&'static self) -> *const T {
        let local = self.key.with(ptr::from_ref);
        if let Some(base) = thread_pointer().filter(|_| OFFSETS_ARE_FIXED.load(Relaxed)) {
            self.offset.store(local.expose_provenance().wrapping_sub(base), Relaxed);
        }
        local
    }
}

/// Must be the first thing that a new thread does, on the stack that the C library gave it. glibc
/// puts the static thread-locals between that stack and the thread pointer, and others on the heap.
pub(super) fn learn_layout() {
    thread_local!(static PROBE: u8 = const { 0 });
    let local = PROBE.with(ptr::from_ref).addr();
    let stack = (&raw const local).addr();
    if thread_pointer().is_some_and(|base| (stack..base).contains(&local)) {
        OFFSETS_ARE_FIXED.store(true, Relaxed);
    }
}

/// `None` where the layout is another. musl gives only its newer threads a loaded library's
/// thread-locals at a fixed offset.
#[inline(always)]
fn thread_pointer() -> Option<usize> {
    cfg_select! {
        all(target_os = "linux", target_env = "gnu", target_arch = "x86_64", target_pointer_width = "64") => {
            let base;
            // SAFETY: the ABI has the thread pointer's own value at that address.
            unsafe { std::arch::asm!("mov {}, fs:[0]", out(reg) base, options(pure, nomem, nostack, preserves_flags)) };
            Some(base)
        }
        _ => { None }
    }
}

#[cfg(test)]
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn a_program_reaches_each_threads_own_value_without_a_call() {
        thread_local!(static KEY: u8 = const { 0 });
        static HOT: HotLocal<u8> = HotLocal::new(&KEY);
        for _ in 0..2 {
            let check = || {
                learn_layout();
                // SAFETY: the call has no preconditions. In glibc, a thread is its thread pointer.
                assert_eq!(thread_pointer(), Some(unsafe { libc::pthread_self() } as usize));
                let own = KEY.with(ptr::from_ref);
                assert_eq!(HOT.with(ptr::from_ref), own);
                assert_eq!(HOT.with_if_near(ptr::from_ref), Some(own));
            };
            std::thread::spawn(check).join().unwrap();
        }
    }
}
