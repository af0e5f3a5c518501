//! One allocation for a task, its state and its result. `state.rs` says who may touch what.

use std::alloc::Layout;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::ptr::NonNull;

use super::body::{Cell, Prefix, ResultSlot};
use super::state::{ABANDONED, DELIVERED, HAS_CALLBACKS, REFERENCE, SEALED, SETTLED, WATCHED};
use super::state::{PINNED, Traits};
use super::{Header, Kind, MaybeTag, Tag, Watcher, slab};
use crate::hooks::ErrorHandler;
use crate::sync::atomic::Ordering::{AcqRel, Relaxed};
use crate::sys::sanitizer;
use crate::{Error, Job, Refused};

/// The sole owner needs no atomic updates, since nobody else could look or clone.
#[inline]
fn is_sole_reference(state: u64) -> bool {
    state < 2 * REFERENCE
}

/// A counted reference to a cell. Dropping one runs no user code.
pub(crate) struct CellRef(NonNull<Header>);

// SAFETY: jobs and results are `Send`, and `state.rs` gives each to one thread at a time.
unsafe impl Send for CellRef {}
// SAFETY: a shared reference reaches only the header, which is made for sharing.
unsafe impl Sync for CellRef {}

impl CellRef {
    /// Makes a cell with no handle, and returns the reference for its `Task`.
    #[inline(always)]
    pub(crate) fn new<J: Job, X: 'static, G: MaybeTag>(
        job: J,
        kind: Kind,
        extra: X,
        tag: G,
        pool: *const (),
    ) -> Result<Self, Refused<J>> {
        let Some((memory, slot)) = slab::allocate(Layout::new::<Cell<J, X, G>>()) else {
            return Err(Refused { error: Error::NoMemory, task: job });
        };
        let traits = const {
            let tag_offset =
                if G::IS_TAG { Some(mem::offset_of!(Cell<J, X, G>, tag)) } else { None };
            Traits::new(tag_offset, mem::needs_drop::<J::Output>())
        };
        let header = Header::new(kind, traits, slot, pool, &Cell::<J, X, G>::BODY);
        let (result, job) = (UnsafeCell::new(None), UnsafeCell::new(ManuallyDrop::new(job)));
        // SAFETY: the memory has the cell's layout.
        unsafe { memory.cast().write(Cell { prefix: Prefix { header, extra }, tag, result, job }) };
        Ok(Self(memory.cast()))
    }

    /// Starts fetching the cell for a thread that will soon take it.
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        slab::fetch(self.0.as_ptr().cast(), 192);
    }

    /// Makes the handle for the task's future.
    ///
    /// # Safety
    /// The cell is new, and its job's output is a `T`.
    #[inline]
    pub(crate) unsafe fn new_handle<T>(&self) -> Handle<T> {
        self.state.store(2 * REFERENCE, Relaxed);
        Handle { cell: ManuallyDrop::new(Self(self.0)), output: PhantomData }
    }

    #[inline]
    pub(crate) fn tag(&self) -> Option<&Tag> {
        // SAFETY: the offset was taken from the cell's own type.
        self.traits.tag_offset().map(|offset| unsafe { self.0.byte_add(offset).cast().as_ref() })
    }

    /// # Safety
    /// The cell was made with an extra of type `X`.
    #[inline]
    pub(crate) unsafe fn extra<X>(&self) -> &X {
        // SAFETY: by the contract above, the cell starts with this prefix.
        unsafe { &self.0.cast::<Prefix<X>>().as_ref().extra }
    }

    #[inline]
    pub(crate) fn as_ptr(&self) -> NonNull<Header> {
        self.0
    }

    #[inline]
    pub(crate) fn into_raw(self) -> NonNull<Header> {
        ManuallyDrop::new(self).0
    }

    /// # Safety
    /// The pointer stands for a reference, which is taken over.
    #[inline]
    pub(crate) unsafe fn from_raw(header: NonNull<Header>) -> Self {
        Self(header)
    }

    /// Fixes the result, after the task has ended.
    #[inline(always)]
    pub(crate) fn seal(self) -> Sealed {
        let state = self.load();
        let before = if is_sole_reference(state) { state } else { self.set(SEALED) };
        if before & PINNED != 0 {
            self.wait_for_pin();
        }
        Sealed { cell: self, before }
    }

    /// Whether nobody watches or pins the cell, and its handle is alive.
    #[inline(always)]
    pub(crate) fn is_quiet(&self) -> bool {
        self.is_quiet_in(self.state.load(Relaxed))
    }

    #[inline(always)]
    fn is_quiet_in(&self, state: u64) -> bool {
        state & (WATCHED | ABANDONED | PINNED) == 0 && self.tag().is_none()
    }

    /// Settles in one step, sealed or not, if it [is quiet](Self::is_quiet).
    #[inline(always)]
    pub(crate) fn settle_quietly(self) -> Result<(), Self> {
        let state = self.load();
        if !self.is_quiet_in(state) || is_sole_reference(state) {
            return Err(self);
        }
        sanitizer::release(self.0.as_ptr());
        match self.state.compare_exchange(
            state,
            (state | SEALED | SETTLED) - REFERENCE,
            AcqRel,
            Relaxed,
        ) {
            Ok(_) => {
                mem::forget(self);
                Ok(())
            }
            Err(_) => Err(self),
        }
    }

    /// # Safety
    /// The caller owns the job, which is a `J`.
    pub(super) unsafe fn refuse<J: Job>(self, error: &Error) -> J {
        // SAFETY: by the contract above.
        let job = unsafe {
            (self.body.set_error)(self.0, error.clone());
            (self.body.job)(self.0).cast::<J>().read()
        };
        self.seal().settle(&ErrorHandler::default());
        job
    }

    /// # Safety
    /// The caller owns the result.
    #[inline]
    unsafe fn discard_result(&self) {
        // SAFETY: by the contract above.
        if unsafe { (self.body.drop_result)(self.0) } {
            self.report_unread();
        }
    }

    #[cold]
    fn report_unread(&self) {
        let unread = self.take_watchers(|watcher| matches!(watcher, Watcher::Unread(..)));
        if self.load() & DELIVERED == 0 {
            unread.into_iter().for_each(Watcher::tell);
        }
    }

    /// # Safety
    /// No other reference is left.
    #[inline(always)]
    unsafe fn free(&self) {
        sanitizer::acquire(self.0.as_ptr());
        // SAFETY: by the contract above.
        unsafe { (self.body.free)(self.0) };
    }
}

impl Deref for CellRef {
    type Target = Header;

    #[inline]
    fn deref(&self) -> &Header {
        // SAFETY: this reference keeps the cell alive.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for CellRef {
    fn clone(&self) -> Self {
        self.state.fetch_add(REFERENCE, Relaxed);
        Self(self.0)
    }
}

impl Drop for CellRef {
    #[inline]
    fn drop(&mut self) {
        sanitizer::release(self.0.as_ptr());
        if is_sole_reference(self.load())
            || is_sole_reference(self.state.fetch_sub(REFERENCE, AcqRel))
        {
            // SAFETY: this was the last reference.
            unsafe { self.free() };
        }
    }
}

/// A cell whose result is fixed. It must be settled without delay.
pub(crate) struct Sealed {
    cell: CellRef,
    before: u64,
}

impl Sealed {
    /// Whether settling runs callbacks or drops a result.
    #[inline]
    pub(crate) fn has_user_code(&self, has_failed: bool) -> bool {
        self.before & HAS_CALLBACKS != 0
            || (self.before & ABANDONED != 0 && (has_failed || self.cell.traits.result_has_drop()))
    }

    #[inline]
    pub(crate) fn cell(&self) -> &CellRef {
        &self.cell
    }

    #[inline(always)]
    pub(crate) fn settle(self, errors: &ErrorHandler) {
        match self.cell.settle_quietly() {
            Ok(()) => {}
            Err(cell) => Self { cell, before: self.before }.settle_and_tell(errors),
        }
    }

    fn settle_and_tell(self, errors: &ErrorHandler) {
        let state =
            if is_sole_reference(self.before) { self.before } else { self.cell.set(SETTLED) };
        if state & WATCHED != 0 {
            self.cell.tell_watchers(Watcher::waits, errors);
        }
        // These come last, since they may take any time.
        if state & HAS_CALLBACKS != 0 {
            self.cell.tell_watchers(|watcher| matches!(watcher, Watcher::Callback(_)), errors);
        }
        if self.before & ABANDONED != 0 {
            // SAFETY: the handle went before the seal, which leaves the result to this thread.
            errors.guard(|| unsafe { self.cell.discard_result() });
        }
        if let Some(tag) = self.cell.tag() {
            tag.leave_group();
        }
    }
}

/// The one reference to a cell that may read its result, which is a `T`.
pub(crate) struct Handle<T> {
    cell: ManuallyDrop<CellRef>,
    output: PhantomData<T>,
}

impl<T> Handle<T> {
    #[inline]
    pub(crate) fn cell(&self) -> &CellRef {
        &self.cell
    }

    #[inline]
    fn settled_slot(&self) -> Option<*mut ResultSlot<T>> {
        let slot = || self.cell.0.as_ptr().wrapping_byte_add(self.cell.body.result_offset).cast();
        self.cell.is_settled().then(slot)
    }

    /// The result, if the cell has settled. This does not count as delivering it.
    #[inline]
    pub(crate) fn peek(&self) -> Option<&Result<T, Error>> {
        // SAFETY: after settling, only this handle touches the result.
        unsafe { (*self.settled_slot()?).as_ref() }
    }

    /// Notes that the failure has reached the user.
    #[cold]
    pub(crate) fn mark_delivered(&self) {
        self.cell.set(DELIVERED);
    }

    #[inline]
    pub(crate) fn take(&mut self) -> Option<Result<T, Error>> {
        // SAFETY: after settling, only this handle touches the result.
        let result = unsafe { (*self.settled_slot()?).take() }?;
        if result.is_err() {
            self.mark_delivered();
            self.cell.report_unread();
        }
        Some(result)
    }

    pub(crate) fn into_raw(self) -> NonNull<Header> {
        ManuallyDrop::new(self).cell.0
    }

    /// # Safety
    /// The pointer came from [`into_raw`](Self::into_raw) with the same `T`, and is taken over.
    pub(crate) unsafe fn from_raw(header: NonNull<Header>) -> Self {
        Self { cell: ManuallyDrop::new(CellRef(header)), output: PhantomData }
    }
}

impl<T> Drop for Handle<T> {
    #[inline]
    fn drop(&mut self) {
        if self.cell.is_inherited() {
            return;
        }
        // SAFETY: after settling, only this handle touches the result.
        let needs_no_drop = |slot: *mut ResultSlot<T>| match unsafe { &*slot } {
            Some(Ok(_)) => !mem::needs_drop::<T>(),
            Some(Err(error)) => matches!(error, Error::Cancelled),
            None => true,
        };
        if is_sole_reference(self.cell.load()) && self.settled_slot().is_some_and(needs_no_drop) {
            // SAFETY: this is the last reference.
            return unsafe { self.cell.free() };
        }
        // SAFETY: the field is not used again.
        let cell = unsafe { ManuallyDrop::take(&mut self.cell) };
        if cell.load() & SEALED != 0 || cell.set(ABANDONED) & SEALED != 0 {
            // SAFETY: the seal came first, which leaves the result to the handle.
            unsafe { cell.discard_result() };
        }
    }
}
