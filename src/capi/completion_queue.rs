//! `oxpool_completion_queue_t`, and its descriptor for event loops.

use std::borrow::Borrow;
use std::ffi::{c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::{Arc, OnceLock};
use std::task::Wake;

use super::boundary::{Checked, Fault, boundary, boundary_or, duration, required, write_optional};
use super::future::{Future, borrow, oxpool_future_t};
use super::status::{OXPOOL_NO_DESCRIPTOR, oxpool_status_t};
use super::task::{Owned, Pointer, oxpool_release_fn};
use crate::sys::{Doorbell, check_headroom};
use crate::{CompletionQueue, Error};

/// Hands out futures, from any pools, as they settle.
pub struct oxpool_completion_queue_t {
    entries: CompletionQueue<Pointer, Entry>,
    release_tag: oxpool_release_fn,
    /// Either it has rung, or the core holds one waker that will ring it.
    doorbell: OnceLock<Arc<Doorbell>>,
}

/// Dropping one frees nothing, so that a push that fails leaves both with the caller.
struct Entry {
    future: ManuallyDrop<Future>,
    tag: Pointer,
}

impl Borrow<Future> for Entry {
    fn borrow(&self) -> &Future {
        &self.future
    }
}

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}

impl oxpool_completion_queue_t {
    fn arm(&self, doorbell: &Arc<Doorbell>) -> Checked {
        Ok(self.entries.notify_when_ready(Arc::clone(doorbell).into())?)
    }

    fn descriptor(&self) -> Checked<c_int> {
        self.entries.check_process()?;
        if let Some(doorbell) = self.doorbell.get() {
            return Ok(doorbell.descriptor());
        }
        check_headroom()?;
        let new = Arc::new(Doorbell::new().ok_or(Fault::new(OXPOOL_NO_DESCRIPTOR))?);
        let doorbell = self.doorbell.get_or_init(|| Arc::clone(&new));
        if Arc::ptr_eq(doorbell, &new) {
            self.arm(doorbell)?;
        }
        Ok(doorbell.descriptor())
    }
}

/// Makes an empty queue, which the caller frees. The optional `release_tag` gets the tags that are
/// still in it then.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_completion_queue_new(
    release_tag: oxpool_release_fn,
    queue: Option<&mut MaybeUninit<*mut oxpool_completion_queue_t>>,
) -> oxpool_status_t {
    boundary(|| {
        check_headroom()?;
        let (queue, entries, doorbell) =
            (required!(queue), CompletionQueue::new(), OnceLock::new());
        let new = oxpool_completion_queue_t { entries, release_tag, doorbell };
        queue.write(Box::into_raw(Box::new(new)));
        Ok(())
    })
}

/// Frees the queue and the futures in it, whose tasks go on, and closes its descriptor.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_completion_queue_free(queue: Option<Box<oxpool_completion_queue_t>>) {
    let Some(queue) = queue else { return };
    boundary_or((), || {
        for Entry { future, tag } in queue.entries.into_items() {
            drop(ManuallyDrop::into_inner(future));
            drop(Owned::new(tag.get(), queue.release_tag));
        }
    });
}

/// Adds a future, settled or not, with any `tag`. On OXPOOL_OK the queue owns the future until it
/// is popped; the pointer stays valid meanwhile, for cancelling.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_completion_queue_push(
    queue: Option<&oxpool_completion_queue_t>,
    future: *mut oxpool_future_t,
    tag: *mut c_void,
) -> oxpool_status_t {
    let (future, tag) = (borrow(future), Pointer(tag));
    boundary(|| Ok(required!(queue).entries.push(Entry { future: required!(future), tag })?))
}

/// Takes the future that settled first, which the caller frees, and fills the optional `tag`. It
/// waits for one if need be, also while the queue is empty, or returns OXPOOL_TIMED_OUT.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_completion_queue_pop(
    queue: Option<&oxpool_completion_queue_t>,
    timeout_ns: i64,
    future: Option<&mut MaybeUninit<*mut oxpool_future_t>>,
    tag: Option<&mut MaybeUninit<*mut c_void>>,
) -> oxpool_status_t {
    boundary(|| {
        let (queue, future) = (required!(queue), required!(future));
        let popped = queue.entries.pop(duration!(timeout_ns));
        if let (Err(Error::TimedOut), Some(doorbell)) = (&popped, queue.doorbell.get())
            && doorbell.silence()
        {
            queue.arm(doorbell)?;
        }
        let entry = popped?;
        future.write(oxpool_future_t::from_core(ManuallyDrop::into_inner(entry.future)).as_ptr());
        write_optional(tag, entry.tag.get());
        Ok(())
    })
}

/// Returns how many futures have been pushed and not popped; 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_completion_queue_size(queue: Option<&oxpool_completion_queue_t>) -> usize {
    boundary_or(0, || queue.map_or(0, |queue| queue.entries.len()))
}

/// Gives a descriptor that turns readable, once for a whole batch, when there is a future to pop.
/// Then pop with a timeout of zero until OXPOOL_TIMED_OUT, which resets it. It works level- and
/// edge-triggered. The queue owns it: only poll it. Returns OXPOOL_NO_DESCRIPTOR if the system has
/// none to give, as anywhere but on Linux.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_completion_queue_fd(
    queue: Option<&oxpool_completion_queue_t>,
    fd: Option<&mut MaybeUninit<c_int>>,
) -> oxpool_status_t {
    boundary(|| {
        let (queue, fd) = (required!(queue), required!(fd));
        fd.write(queue.descriptor()?);
        Ok(())
    })
}
