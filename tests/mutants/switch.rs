//! Added to the woven copy of the crate. It says which mutant is on, and notes what is reached.

use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize, Ordering::Relaxed};

static CHOSEN: AtomicUsize = AtomicUsize::new(0);
/// A byte for each mutant, in a shared file, so that forked children and aborts lose nothing.
static REACHED: AtomicPtr<AtomicU8> = AtomicPtr::new(std::ptr::null_mut());

/// `first` is the number of the calling function's first mutant.
pub(crate) fn chosen(first: usize) -> usize {
    let reached = REACHED.load(Relaxed);
    if !reached.is_null() {
        // SAFETY: the file is longer than there are mutants, and stays mapped.
        let flag = unsafe { &*reached.add(first) };
        if flag.load(Relaxed) == 0 {
            flag.store(1, Relaxed);
        }
    }
    CHOSEN.load(Relaxed)
}

/// Before `main`, since the tests count and refuse allocations.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = read_environment;

extern "C" fn read_environment() {
    use std::os::fd::AsRawFd;

    if let Ok(number) = std::env::var("OXPOOL_MUTANT") {
        CHOSEN.store(number.parse().unwrap(), Relaxed);
    }
    if let Some(path) = std::env::var_os("OXPOOL_REACHED") {
        let file = std::fs::File::options().read(true).write(true).open(path).unwrap();
        let (length, access) = (file.metadata().unwrap().len(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new mapping, at an address that the kernel picks.
        let flags = unsafe {
            libc::mmap(0 as _, length as usize, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        assert_ne!(flags, libc::MAP_FAILED);
        REACHED.store(flags.cast(), Relaxed);
    }
}
