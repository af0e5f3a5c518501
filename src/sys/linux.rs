//! Threads, futexes, barriers and `fork` on Linux.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::{self, MaybeUninit};
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, SystemTime};
use std::{io, ptr, thread};

use super::ThreadOptions;
use crate::{PoolThread, ThreadHandle};

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

/// Runs code that has a cancellation point, since `pthread_cancel` must not unwind Rust frames.
pub(super) fn without_cancellation<T>(code: impl FnOnce() -> T) -> T {
    let mut before = 0;
    // SAFETY: the pointer is valid for the call, which affects only this thread.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut before) };
    let result = code();
    // SAFETY: the same.
    unsafe { pthread_setcancelstate(before, &mut 0) };
    result
}

static GENERATION: AtomicU16 = AtomicU16::new(0);

/// How many `fork`s lie between this process and the one that made the first pool.
#[inline]
pub(crate) fn generation() -> u16 {
    GENERATION.load(Relaxed)
}

/// Makes [`generation`] count.
pub(crate) fn watch_forks() {
    // Not a `Once`, which a fork could leave running for ever. Two handlers do no harm.
    static WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler only touches an atomic.
    if !WATCHING.load(Relaxed) && unsafe { libc::pthread_atfork(None, None, Some(in_child)) } == 0 {
        WATCHING.store(true, Relaxed);
    }
}

fn timespec(time: Duration) -> libc::timespec {
    libc::timespec {
        tv_sec: time.as_secs().try_into().unwrap_or(libc::time_t::MAX),
        tv_nsec: time.subsec_nanos() as _,
    }
}

/// Sleeps while `word` holds `expected`. It may return early.
#[cfg_attr(loom, allow(dead_code))]
pub(crate) fn futex_wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    let timeout = timeout.map(timespec);
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: both pointers outlive the call.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, expected, timeout) };
}

#[cfg_attr(loom, allow(dead_code))]
pub(crate) fn futex_wake(word: &AtomicU32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel uses the address only as a key.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, 1) };
}

#[cfg_attr(loom, allow(dead_code))]
fn membarrier(command: c_int) -> bool {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Prepares [`fence_all_threads`], and says whether this system has it.
#[cfg_attr(loom, allow(dead_code))]
pub(crate) fn can_fence_all_threads() -> bool {
    const UNKNOWN: u8 = 2;
    static AVAILABLE: AtomicU8 = AtomicU8::new(UNKNOWN);
    if AVAILABLE.load(Relaxed) == UNKNOWN {
        let registered = membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
        AVAILABLE.store(registered.into(), Relaxed);
    }
    AVAILABLE.load(Relaxed) == 1
}

/// Makes every running thread of the process pass a full fence. False if that was refused.
#[cfg_attr(loom, allow(dead_code))]
pub(crate) fn fence_all_threads() -> bool {
    membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
}

/// Runs a timed wait without the 50 us by which the kernel may otherwise delay its end.
pub(crate) fn punctually<T>(wait: impl FnOnce() -> T) -> T {
    // SAFETY: these calls take no pointers and affect only this thread. The zeros are unused, but
    // valgrind checks all five arguments.
    let set_slack = |nanos: usize| unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, nanos, 0_usize, 0_usize, 0_usize)
    };
    set_slack(1);
    let result = wait();
    // Zero restores the thread's default, which the threads that it starts inherit.
    set_slack(0);
    result
}

pub(super) fn default_stack_size() -> usize {
    let mut attributes = MaybeUninit::uninit();
    let mut size = 0;
    // SAFETY: the attributes are used only after they were initialised.
    unsafe {
        if libc::pthread_attr_init(attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    size
}

pub(crate) fn can_run_on(cpus: &[usize]) -> bool {
    // SAFETY: the call takes no pointers.
    let present = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) };
    let limit = usize::try_from(present).unwrap_or(usize::MAX).min(libc::CPU_SETSIZE as usize);
    !cpus.is_empty() && cpus.iter().all(|&cpu| cpu < limit)
}

fn cpu_set(cpus: &[usize]) -> libc::cpu_set_t {
    // SAFETY: all zeros is the empty set, and `can_run_on` has checked the range.
    unsafe {
        let mut set = mem::zeroed();
        cpus.iter().for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
        set
    }
}

fn current_cpu_set() -> Option<libc::cpu_set_t> {
    let mut set = cpu_set(&[]);
    // SAFETY: the size is that of the set.
    (unsafe { libc::sched_getaffinity(0, size_of_val(&set), &mut set) } == 0).then_some(set)
}

fn asynchronous_signals() -> libc::sigset_t {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    // SAFETY: the set is valid for each call.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigfillset(&mut set);
        for fault in [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP] {
            libc::sigdelset(&mut set, fault);
        }
        set
    }
}

/// Sets this thread's signal mask, if one is given, and returns the mask that it had.
fn swap_signal_mask(mask: Option<&libc::sigset_t>) -> libc::sigset_t {
    // SAFETY: both sets are valid, and the first may be null.
    unsafe {
        let mut old = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, mask.map_or(ptr::null(), ptr::from_ref), &mut old);
        old
    }
}

/// What a pool's threads take on, so that they do not depend on which submitter started them.
pub(crate) struct ThreadSettings {
    affinity: Option<libc::cpu_set_t>,
    signal_mask: Option<libc::sigset_t>,
    nice: Option<c_int>,
}

impl ThreadSettings {
    /// The options, and for the rest the settings of this thread if `inherit` is set.
    pub(crate) fn new(options: &ThreadOptions, inherit: bool) -> Self {
        let affinity = options.affinity.as_deref().map(cpu_set);
        let signal_mask = options.block_signals.then(asynchronous_signals);
        if !inherit {
            return Self { affinity, signal_mask, nice: None };
        }
        Self {
            affinity: affinity.or_else(current_cpu_set),
            signal_mask: signal_mask.or_else(|| Some(swap_signal_mask(None))),
            // SAFETY: no pointers. On Linux 0 names this thread, so the call cannot fail.
            nice: Some(unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) }),
        }
    }

    /// Applies them to this thread, as far as the system allows.
    pub(crate) fn apply(&self) {
        // SAFETY: each pointer is valid for its call, and each call affects only this thread.
        unsafe {
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut 0);
            if let Some(set) = &self.affinity {
                libc::sched_setaffinity(0, size_of_val(set), set);
            }
            if let Some(nice) = self.nice {
                libc::setpriority(libc::PRIO_PROCESS, 0, nice);
            }
        }
        if let Some(mask) = &self.signal_mask {
            swap_signal_mask(Some(mask));
        }
    }
}

pub(crate) fn spawn(thread: PoolThread) -> io::Result<Box<dyn ThreadHandle>> {
    let builder = thread::Builder::new().name(thread.name.clone()).stack_size(thread.stack_size);
    // The thread starts with signals blocked, so that none lands before it has its own mask.
    let own_mask = swap_signal_mask(Some(&asynchronous_signals()));
    let spawned = builder.spawn(|| {
        super::hot_local::learn_layout();
        thread.run();
    });
    swap_signal_mask(Some(&own_mask));
    let spawned = spawned?;
    let _name = spawned.thread().clone();
    Ok(Box::new(Pthread { id: Some(spawned.into_pthread_t() as usize), _name }))
}

struct Pthread {
    /// Set until the thread is joined or detached.
    id: Option<usize>,
    /// Freeing this before the join would look to ThreadSanitizer like a race with the thread.
    _name: thread::Thread,
}

impl ThreadHandle for Pthread {
    fn join(&mut self, timeout: Duration) -> bool {
        let Some(thread) = self.id else { return true };
        // The call takes wall-clock time. The pool asks again if that ends the wait early.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let until = timespec(now.saturating_add(timeout));
        // SAFETY: the thread is still joinable.
        let status = without_cancellation(|| unsafe {
            if timeout.is_zero() {
                libc::pthread_tryjoin_np(thread as _, ptr::null_mut())
            } else {
                libc::pthread_timedjoin_np(thread as _, ptr::null_mut(), &until)
            }
        });
        let joined = status == 0;
        self.id = self.id.filter(|_| !joined);
        joined
    }
}

impl Drop for Pthread {
    fn drop(&mut self) {
        if let Some(thread) = self.id {
            // SAFETY: the thread is still joinable.
            unsafe { libc::pthread_detach(thread as _) };
        }
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;
    use crate::effort::{Step, steps_of};
    use crate::support::in_new_process;
    use crate::sync::asymmetric;
    use crate::{Config, ThreadPool};

    /// Has the kernel refuse `membarrier` to this thread and its children, as a sandbox may.
    fn enter_sandbox() {
        use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
        let rule = |code, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let mut rules = [
            rule(BPF_LD | BPF_W | BPF_ABS, mem::offset_of!(libc::seccomp_data, nr) as u32, 0),
            rule(BPF_JMP | BPF_JEQ, libc::SYS_membarrier as u32, 1),
            rule(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
            rule(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        ];
        let filter = libc::sock_fprog { len: rules.len() as u16, filter: rules.as_mut_ptr() };
        // SAFETY: the filter outlives the call, which copies it.
        unsafe {
            assert_eq!(
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize),
                0
            );
            assert_eq!(
                libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &filter),
                0
            );
        }
    }

    #[test]
    fn a_fork_join_pool_sets_up_the_fence_and_a_later_sandbox_turns_it_into_a_sleep() {
        in_new_process(|| {
            // SAFETY: the call takes no pointers.
            let commands =
                unsafe { libc::syscall(libc::SYS_membarrier, libc::MEMBARRIER_CMD_QUERY, 0, 0) };
            let has_it = commands.max(0) as c_int & libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED != 0;
            drop(ThreadPool::new(Config::fixed(1)));
            assert!(!fence_all_threads());
            drop(ThreadPool::new(Config::fork_join(1)));
            assert_eq!([fence_all_threads(), can_fence_all_threads()], [has_it; 2]);
            assert_eq!(steps_of(asymmetric::heavy).is_empty(), has_it);
            enter_sandbox();
            assert_eq!(steps_of(asymmetric::heavy), [Step::Park]);
        });
    }

    #[test]
    fn joins_work_in_a_sandbox_that_never_allows_the_fence() {
        fn leaves(depth: u32) -> u32 {
            let Some(depth) = depth.checked_sub(1) else { return 1 };
            let (left, right) = crate::join(|| leaves(depth), || leaves(depth));
            left + right
        }
        in_new_process(|| {
            enter_sandbox();
            let pool = ThreadPool::new(Config::fork_join(2)).unwrap();
            assert!(!can_fence_all_threads());
            assert_eq!(pool.submit(|| leaves(12)).unwrap().wait(), Ok(4096));
        });
    }

    #[test]
    fn a_fork_counts_once_however_many_pools_there_have_been() {
        in_new_process(|| {
            (0..3).for_each(|_| drop(ThreadPool::new(Config::fixed(1))));
            let mut status = 0;
            // SAFETY: the child only reads an atomic and exits.
            unsafe {
                match libc::fork() {
                    0 => libc::_exit(generation().into()),
                    child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
                }
            }
            assert_eq!(libc::WEXITSTATUS(status), 1);
        });
    }
}
