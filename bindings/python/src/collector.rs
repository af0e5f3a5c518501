//! Hiding futures from the cycle collector until they could be part of a cycle.
//!
//! Most futures only ever hold a number, a string or None, and the collector would walk each of
//! them several times. CPython does the same for tuples. Without the GIL two threads could show one
//! object at once, so there nothing is hidden.

#![allow(unsafe_code)]

use pyo3::ffi;
use pyo3::prelude::*;

use crate::future::FutureBase;

const HAS_GIL: bool = cfg!(not(Py_GIL_DISABLED));

/// For a new future, which refers to nothing yet.
#[inline]
pub(crate) fn hide(future: &Bound<'_, FutureBase>) {
    if HAS_GIL {
        // SAFETY: the thread is attached, and the object's class supports collection.
        unsafe { ffi::PyObject_GC_UnTrack(future.as_ptr().cast()) };
    }
}

pub(crate) fn show(future: &Bound<'_, FutureBase>) {
    // SAFETY: as above, and the GIL makes the check and the change one step.
    unsafe {
        if HAS_GIL && ffi::PyObject_GC_IsTracked(future.as_ptr()) == 0 {
            ffi::PyObject_GC_Track(future.as_ptr().cast());
        }
    }
}

/// For a future that is about to refer to `value`.
#[inline]
pub(crate) fn show_if_container(future: &Bound<'_, FutureBase>, value: &Py<PyAny>) {
    // SAFETY: the thread is attached, and the object keeps its class alive.
    if HAS_GIL && unsafe { ffi::PyType_IS_GC(ffi::Py_TYPE(value.as_ptr())) } != 0 {
        show(future);
    }
}
