//! The part of a cell that depends on the job's type, and how to reach it from the header.

use std::alloc::Layout;
use std::any::Any;
use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, offset_of};
use std::ptr::NonNull;

use super::{Header, slab};
use crate::metrics::Total;
use crate::{Error, Failure, Job, Outcome};

pub(super) type ResultSlot<T> = Option<Result<T, Error>>;

/// The start of every cell. `extra` belongs to the cell's [`Kind`](super::Kind).
#[repr(C)]
pub(super) struct Prefix<X> {
    pub(super) header: Header,
    pub(super) extra: X,
}

#[repr(C)]
pub(super) struct Cell<J: Job, X, G> {
    pub(super) prefix: Prefix<X>,
    pub(super) tag: G,
    pub(super) result: UnsafeCell<ResultSlot<J::Output>>,
    pub(super) job: UnsafeCell<ManuallyDrop<J>>,
}

type This = NonNull<Header>;

/// Each call takes a live cell of this type, and needs the right to the fields that it names.
pub(super) struct Body {
    pub(super) job: unsafe fn(This) -> *mut dyn Any,
    pub(super) identity: unsafe fn(This) -> Box<dyn Any + Send>,
    /// Runs the job, and stores its result.
    pub(super) run: unsafe fn(This) -> Result<(), Failure>,
    pub(super) set_error: unsafe fn(This, Error),
    /// Consumes the job.
    pub(super) end: unsafe fn(This, Outcome<'_>),
    /// Drops the result, and says whether it was a failure.
    pub(super) drop_result: unsafe fn(This) -> bool,
    /// Drops all but the job, and frees the memory. It needs the last reference.
    pub(super) free: unsafe fn(This),
    pub(super) result_offset: usize,
}

impl<J: Job, X, G> Cell<J, X, G> {
    // SAFETY: (all of them) by the contract of `Body`. A cell's memory is from the slab.
    pub(super) const BODY: Body = unsafe {
        Body {
            job: |this| Self::job(this),
            identity: |this| (*Self::job(this)).identity(),
            run: |this| {
                let value = (*Self::job(this)).run()?;
                drop((*Self::result(this)).replace(Ok(value)));
                Ok(())
            },
            set_error: |this, error| drop((*Self::result(this)).replace(Err(error))),
            end: |this, outcome| Self::job(this).read().end(outcome),
            drop_result: |this| {
                let result = (*Self::result(this)).take();
                matches!(&result, Some(Err(error)) if Total::of(Err(error)) == Total::Failed)
            },
            free: |this| {
                let slot = this.as_ref().slot;
                this.cast::<Self>().drop_in_place();
                slab::free(this.cast(), Layout::new::<Self>(), slot);
            },
            result_offset: offset_of!(Self, result),
        }
    };

    #[inline(always)]
    fn job(this: This) -> *mut J {
        this.as_ptr().wrapping_byte_add(offset_of!(Self, job)).cast()
    }

    #[inline(always)]
    fn result(this: This) -> *mut ResultSlot<J::Output> {
        this.as_ptr().wrapping_byte_add(offset_of!(Self, result)).cast()
    }
}
