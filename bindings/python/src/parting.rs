//! References that one thread makes and another drops.
//!
//! Without the GIL an object has two counts: a local one for the thread that made it, and a shared
//! one for all others. Another thread that drops a reference which was counted locally must queue
//! the object, under a lock, until its maker next runs bytecode. So such a reference is counted as
//! shared from the start.

use pyo3::prelude::*;

#[cfg(any(not(Py_GIL_DISABLED), Py_3_15, py_sys_config = "Py_REF_DEBUG"))]
#[inline]
pub(crate) fn for_other_thread<T>(object: &Bound<'_, T>) -> Py<T> {
    object.clone().unbind()
}

#[cfg(not(any(not(Py_GIL_DISABLED), Py_3_15, py_sys_config = "Py_REF_DEBUG")))]
#[inline]
#[allow(unsafe_code)]
pub(crate) fn for_other_thread<T>(object: &Bound<'_, T>) -> Py<T> {
    use std::sync::atomic::Ordering::Relaxed;

    const IMMORTAL: u32 = u32::MAX;
    /// The two bits below it are flags.
    const ONE_SHARED: isize = 1 << 2;
    // SAFETY: this is what `Py_INCREF` in 3.14's refcount.h does on any thread but the owner, and
    // only the sum of the two counts has a meaning. The copy takes over the new reference.
    unsafe {
        let header = object.as_ptr();
        if (*header).ob_ref_local.load(Relaxed) != IMMORTAL {
            (*header).ob_ref_shared.fetch_add(ONE_SHARED, Relaxed);
        }
        std::ptr::read(object.as_unbound())
    }
}
