//! A unit of work, with its type erased.
//!
//! A task without a future lives inline in its queue slot, so submitting it allocates nothing. A
//! task with a future shares one allocation with its result: the [cell].

#![allow(unsafe_code)]

mod body;
mod cell;
mod lane;
mod slab;
mod state;
mod tag;
mod unsettled;
mod watchers;

use std::alloc::{self, Layout};
use std::any::Any;
use std::marker::PhantomData;
use std::mem::{self, MaybeUninit};

pub(crate) use cell::{CellRef, Handle, Sealed};
pub(crate) use lane::{Lane, SMALL_LANE};
pub(crate) use state::{Header, Kind, Place};
pub(crate) use tag::{MaybeTag, Members, Tag};
pub(crate) use unsettled::Unsettled;
pub(crate) use watchers::{Listener, Watcher};

use crate::{Error, Failure, Job, Outcome, Refused, TaskInfo};

/// It must be given to [`end`](Self::end) or [`into_job`](Self::into_job), or its job leaks.
pub(crate) enum Task {
    Bare(Bare),
    Cell(CellRef),
}

/// Room for a C task: function, argument and `done`.
type Slot = MaybeUninit<[usize; 3]>;

pub(crate) struct Bare {
    calls: &'static Calls,
    slot: Slot,
}

struct Calls {
    run: unsafe fn(*mut Slot) -> Result<(), Failure>,
    end: unsafe fn(*mut Slot, Outcome<'_>),
    info: unsafe fn(*mut Slot) -> *const dyn Any,
}

/// What a bare task becomes once it has ended or been taken.
static SPENT: Calls = Calls { run: |_| Ok(()), end: |_, _| (), info: |_| &() };

impl Bare {
    pub(crate) fn spent() -> Self {
        Self { calls: &SPENT, slot: Slot::uninit() }
    }

    #[inline(always)]
    pub(crate) fn run(&mut self) -> Result<(), Failure> {
        // SAFETY: the calls belong to what the slot holds.
        unsafe { (self.calls.run)(&mut self.slot) }
    }

    #[inline(always)]
    pub(crate) fn end(&mut self, outcome: Outcome<'_>) {
        // SAFETY: the same, and they are never made again.
        unsafe { (mem::replace(&mut self.calls, &SPENT).end)(&mut self.slot, outcome) }
    }

    pub(crate) fn take(&mut self) -> Self {
        Self { calls: mem::replace(&mut self.calls, &SPENT), slot: self.slot }
    }
}

/// How a `J` is kept in a slot: itself if it fits, and boxed otherwise.
struct Stored<J>(PhantomData<J>);

impl<J: Job> Stored<J> {
    const INLINE: bool =
        size_of::<J>() <= size_of::<Slot>() && align_of::<J>() <= align_of::<Slot>();

    // SAFETY: (all three) a `Bare` with these calls holds a `J`, until `end` takes it.
    const CALLS: Calls = unsafe {
        Calls {
            run: |slot| (*Self::job(slot)).run().map(drop),
            end: |slot, outcome| Self::take(slot).end(outcome),
            info: |slot| Self::job(slot),
        }
    };

    /// # Safety
    /// The slot holds a `J`.
    unsafe fn job(slot: *mut Slot) -> *mut J {
        // SAFETY: by the contract above.
        if Self::INLINE { slot.cast() } else { unsafe { slot.cast::<*mut J>().read() } }
    }

    /// # Safety
    /// The slot holds a `J`, and is not used again.
    unsafe fn take(slot: *mut Slot) -> J {
        // SAFETY: by the contract above.
        unsafe {
            if Self::INLINE { Self::job(slot).read() } else { *Box::from_raw(Self::job(slot)) }
        }
    }
}

/// `Box::new` that gives the value back when memory is short.
#[inline]
pub(crate) fn try_box<T>(value: T) -> Result<Box<T>, T> {
    if size_of::<T>() == 0 {
        return Ok(Box::new(value));
    }
    // SAFETY: the size is not zero, and the layout is the one that `Box<T>` frees with.
    unsafe {
        let memory = alloc::alloc(Layout::new::<T>()).cast::<T>();
        if memory.is_null() {
            return Err(value);
        }
        memory.write(value);
        Ok(Box::from_raw(memory))
    }
}

impl Task {
    /// Whether a bare task of this type needs no allocation.
    pub(crate) const fn fits_inline<J: Job>() -> bool {
        Stored::<J>::INLINE
    }

    #[inline(always)]
    pub(crate) fn bare<J: Job>(job: J) -> Result<Self, Refused<J>> {
        let mut slot = Slot::uninit();
        if Stored::<J>::INLINE {
            // SAFETY: size and alignment fit.
            unsafe { slot.as_mut_ptr().cast::<J>().write(job) };
        } else {
            let job = try_box(job).map_err(|task| Refused { error: Error::NoMemory, task })?;
            // SAFETY: a pointer fits.
            unsafe { slot.as_mut_ptr().cast::<*mut J>().write(Box::into_raw(job)) };
        }
        Ok(Self::Bare(Bare { calls: &Stored::<J>::CALLS, slot }))
    }

    #[inline]
    pub(crate) fn cell(&self) -> Option<&CellRef> {
        match self {
            Self::Bare(_) => None,
            Self::Cell(cell) => Some(cell),
        }
    }

    #[inline]
    pub(crate) fn tag(&self) -> Option<&Tag> {
        self.cell()?.tag()
    }

    /// Nobody asks where a bare task is.
    #[inline(always)]
    pub(crate) fn move_to(&self, place: Place) {
        self.cell().into_iter().for_each(|cell| cell.move_to(place));
    }

    /// Every task of a pool that asks for this has a cell.
    pub(crate) fn identity(&mut self) -> Option<Box<dyn Any + Send>> {
        // SAFETY: the owner of a `Task` has sole access to its job.
        self.cell().map(|cell| unsafe { (cell.body.identity)(cell.as_ptr()) })
    }

    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        self.cell().map_or(Kind::Task, |cell| cell.kind)
    }

    pub(crate) fn info(&mut self) -> TaskInfo<'_> {
        // SAFETY: the owner of a `Task` has sole access to its job.
        TaskInfo(unsafe {
            match self {
                Self::Bare(bare) => &*(bare.calls.info)(&mut bare.slot),
                Self::Cell(cell) => &*(cell.body.job)(cell.as_ptr()),
            }
        })
    }

    /// Runs the body, which may panic.
    #[inline]
    pub(crate) fn run(&mut self) -> Result<(), Failure> {
        // SAFETY: the owner of a `Task` has sole access to its job and result.
        unsafe {
            match self {
                Self::Bare(bare) => bare.run(),
                Self::Cell(cell) => (cell.body.run)(cell.as_ptr()),
            }
        }
    }

    /// Ends the job and drops it, and returns the future that is now to be sealed. `guard` runs
    /// each piece of user code, and must not unwind.
    #[inline]
    pub(crate) fn end(
        self,
        outcome: Outcome<'_>,
        guard: impl Fn(&mut dyn FnMut()),
    ) -> Option<CellRef> {
        match self {
            Self::Bare(mut bare) => {
                guard(&mut || bare.end(outcome));
                None
            }
            Self::Cell(cell) => {
                if let Err(error) = outcome {
                    // SAFETY: the owner of a `Task` has sole access to its result.
                    guard(&mut || unsafe { (cell.body.set_error)(cell.as_ptr(), error.clone()) });
                }
                // SAFETY: the same, for its job.
                guard(&mut || unsafe { (cell.body.end)(cell.as_ptr(), outcome) });
                Some(cell)
            }
        }
    }

    /// Gives back the job of a task that was refused. Its future settles with the error.
    ///
    /// # Safety
    /// The task was made from a `J`.
    #[cold]
    pub(crate) unsafe fn into_job<J: Job>(self, error: &Error) -> J {
        // SAFETY: by the contract above, and the task is consumed.
        unsafe {
            match self {
                Self::Bare(mut bare) => Stored::<J>::take(&mut bare.slot),
                Self::Cell(cell) => cell.refuse(error),
            }
        }
    }
}
