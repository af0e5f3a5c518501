//! C functions as jobs, and C pointers as values that may cross threads.

use std::any::Any;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;

use super::status::{oxpool_status_t, status_of};
use crate::{Failure, Job, Outcome, TaskInfo};

/// A task with no result. It runs on a worker, or on its submitter under some policies.
pub type oxpool_task_fn = Option<unsafe extern "C" fn(arg: *mut c_void)>;

/// A task with a result. The pool never owns that pointer, so a result that needs freeing is best
/// kept in `arg`.
pub type oxpool_call_fn = Option<unsafe extern "C" fn(arg: *mut c_void) -> *mut c_void>;

/// Optional. If the submission returned OXPOOL_OK, it is called exactly once, before the task's
/// future settles: with OXPOOL_OK or OXPOOL_FAILED if the task ran, or else with why it did not.
/// Otherwise it is never called and `arg` is still the caller's. It runs on whichever thread ends
/// the task: a worker, or the one that submits, cancels, evicts or shuts down. A discard, or a
/// cancel that succeeds, calls it before returning.
pub type oxpool_done_fn = Option<unsafe extern "C" fn(arg: *mut c_void, outcome: oxpool_status_t)>;

/// Optional. Called once, on any thread, when the library has no more use for the pointer that it
/// came with. Never called if the call that was given both failed.
pub type oxpool_release_fn = Option<unsafe extern "C" fn(pointer: *mut c_void)>;

/// Tells a hook or handler which task it is about. All fields are NULL for a join or loop that
/// enters the pool, and for a failure that has no task.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct oxpool_task_info_t {
    /// The function, if the task has no result.
    task: oxpool_task_fn,
    /// The function, if it has one.
    call: oxpool_call_fn,
    arg: *mut c_void,
}

impl oxpool_task_info_t {
    /// cbindgen:ignore
    const NONE: Self = Self { task: None, call: None, arg: ptr::null_mut() };

    pub(super) fn of(info: Option<TaskInfo<'_>>) -> Self {
        let task = info.and_then(TaskInfo::job::<CJob<TaskFn>>).map(CJob::info);
        task.or_else(|| info?.job::<CJob<CallFn>>().map(CJob::info)).unwrap_or(Self::NONE)
    }

    pub(super) fn of_identity(identity: &dyn Any) -> Self {
        identity.downcast_ref().copied().unwrap_or(Self::NONE)
    }
}

// SAFETY: as for `Pointer`.
unsafe impl Send for oxpool_task_info_t {}

/// A pointer that is only ever handed back to C.
#[derive(Clone, Copy)]
pub(super) struct Pointer(pub(super) *mut c_void);

// SAFETY: Rust never dereferences it, and the header says on which threads C gets it back.
unsafe impl Send for Pointer {}
// SAFETY: the same.
unsafe impl Sync for Pointer {}

impl Pointer {
    /// A method, so that closures capture the wrapper rather than its field.
    #[inline(always)]
    pub(super) fn get(self) -> *mut c_void {
        self.0
    }
}

/// A pointer that is released when this is dropped.
pub(super) struct Owned {
    pointer: Pointer,
    pub(super) release: oxpool_release_fn,
}

impl Owned {
    pub(super) fn new(pointer: *mut c_void, release: oxpool_release_fn) -> Self {
        Self { pointer: Pointer(pointer), release }
    }

    pub(super) fn get(&self) -> *mut c_void {
        self.pointer.get()
    }

    pub(super) fn into_raw(self) -> *mut c_void {
        ManuallyDrop::new(self).get()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: C gave this function for this pointer.
            unsafe { release(self.get()) };
        }
    }
}

pub(super) type TaskFn = unsafe extern "C" fn(*mut c_void);
pub(super) type CallFn = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

/// Either kind of task function.
pub(super) trait Body: Copy + Send + 'static {
    /// # Safety
    /// C gave this function for this argument.
    unsafe fn call(self, arg: *mut c_void) -> *mut c_void;

    fn info(self, arg: *mut c_void) -> oxpool_task_info_t;
}

impl Body for TaskFn {
    #[inline(always)]
    unsafe fn call(self, arg: *mut c_void) -> *mut c_void {
        // SAFETY: by the contract of the trait.
        unsafe { self(arg) };
        ptr::null_mut()
    }

    fn info(self, arg: *mut c_void) -> oxpool_task_info_t {
        oxpool_task_info_t { task: Some(self), call: None, arg }
    }
}

impl Body for CallFn {
    #[inline(always)]
    unsafe fn call(self, arg: *mut c_void) -> *mut c_void {
        // SAFETY: by the contract of the trait.
        unsafe { self(arg) }
    }

    fn info(self, arg: *mut c_void) -> oxpool_task_info_t {
        oxpool_task_info_t { task: None, call: Some(self), arg }
    }
}

/// Three words, which is what a queue slot holds without allocating.
pub(super) struct CJob<F> {
    body: F,
    arg: Pointer,
    done: oxpool_done_fn,
}

const _: () = assert!(size_of::<CJob<TaskFn>>() == 3 * size_of::<usize>());

impl<F: Body> CJob<F> {
    #[inline(always)]
    pub(super) fn new(body: F, arg: *mut c_void, done: oxpool_done_fn) -> Self {
        Self { body, arg: Pointer(arg), done }
    }

    fn info(&self) -> oxpool_task_info_t {
        self.body.info(self.arg.get())
    }
}

impl<F: Body> Job for CJob<F> {
    type Output = Pointer;

    #[inline(always)]
    fn run(&mut self) -> Result<Pointer, Failure> {
        // SAFETY: C gave this function for this argument.
        Ok(Pointer(unsafe { self.body.call(self.arg.get()) }))
    }

    #[inline(always)]
    fn end(self, outcome: Outcome<'_>) {
        if let Some(done) = self.done {
            // SAFETY: the same.
            unsafe { done(self.arg.get(), status_of(outcome)) };
        }
    }

    fn identity(&self) -> Box<dyn Any + Send> {
        Box::new(self.info())
    }
}
