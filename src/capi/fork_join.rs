//! Joins and parallel loops.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use super::boundary::{Checked, boundary, invalid, required};
use super::pool::oxpool_t;
use super::status::oxpool_status_t;
use super::task::{Owned, Pointer, oxpool_release_fn, oxpool_task_fn};

/// Handles the indices from `begin` up to but not including `end`, of which there is at least one.
/// Workers call it at the same time.
pub type oxpool_range_fn = Option<unsafe extern "C" fn(arg: *mut c_void, begin: usize, end: usize)>;

/// As oxpool_range_fn, and returns the value of those indices.
pub type oxpool_map_fn =
    Option<unsafe extern "C" fn(arg: *mut c_void, begin: usize, end: usize) -> *mut c_void>;

/// Takes over the values of two adjacent ranges, and returns the value of both. It must be
/// associative, and need not commute. Workers call it at the same time.
pub type oxpool_reduce_fn = Option<
    unsafe extern "C" fn(arg: *mut c_void, left: *mut c_void, right: *mut c_void) -> *mut c_void,
>;

/// Runs `a(a_arg)` and `b(b_arg)`, in parallel if a worker is free, and returns when both have
/// ended, so both may use the caller's stack. From outside the pool it enters as one task, which
/// waits for room under every policy but abort. Returns OXPOOL_FAILED if either side failed. After
/// any other error nothing has run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_join(
    pool: *mut oxpool_t,
    a: oxpool_task_fn,
    a_arg: *mut c_void,
    b: oxpool_task_fn,
    b_arg: *mut c_void,
) -> oxpool_status_t {
    // SAFETY: the caller gives null or a live pool.
    let pool = unsafe { pool.as_ref() };
    let (a_arg, b_arg) = (Pointer(a_arg), Pointer(b_arg));
    boundary(|| {
        let (pool, a, b) = (required!(pool), required!(a), required!(b));
        // SAFETY: C gave these functions for these arguments.
        unsafe { pool.handle.join_or(move || a(a_arg.get()), move || b(b_arg.get())) }.map(drop)
    })
}

fn range(begin: usize, end: usize) -> Checked<Range<usize>> {
    if begin <= end { Ok(begin..end) } else { Err(invalid(c"end must not be below begin")) }
}

/// Calls `body` for chunks that cover the range exactly, in parallel. The pool picks their sizes.
/// It waits and returns as oxpool_join() does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_parallel_for(
    pool: *mut oxpool_t,
    begin: usize,
    end: usize,
    body: oxpool_range_fn,
    arg: *mut c_void,
) -> oxpool_status_t {
    // SAFETY: the caller gives null or a live pool.
    let (pool, arg) = (unsafe { pool.as_ref() }, Pointer(arg));
    boundary(|| {
        let (pool, body) = (required!(pool), required!(body));
        // SAFETY: C gave this function for this argument.
        let body = |chunk: Range<usize>| unsafe { body(arg.get(), chunk.start, chunk.end) };
        Ok(pool.handle.parallel_for_chunks(range(begin, end)?, body)?)
    })
}

/// As oxpool_parallel_for(), and reduces the chunks' values to one `result`, which the caller owns.
/// An empty range gives NULL. After a failure all chunks are still mapped and reduced, and the
/// final value goes to the optional `release` instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_map_reduce(
    pool: *mut oxpool_t,
    begin: usize,
    end: usize,
    map: oxpool_map_fn,
    reduce: oxpool_reduce_fn,
    release: oxpool_release_fn,
    arg: *mut c_void,
    result: Option<&mut MaybeUninit<*mut c_void>>,
) -> oxpool_status_t {
    // SAFETY: the caller gives null or a live pool.
    let (pool, arg) = (unsafe { pool.as_ref() }, Pointer(arg));
    boundary(|| {
        let (pool, result) = (required!(pool), required!(result));
        let (map, reduce) = (required!(map), required!(reduce));
        let value = pool.handle.map_reduce_chunks(
            range(begin, end)?,
            // SAFETY: C gave this function for this argument.
            |chunk| Owned::new(unsafe { map(arg.get(), chunk.start, chunk.end) }, release),
            // SAFETY: the same, and both values came from these two functions.
            |a, b| Owned::new(unsafe { reduce(arg.get(), a.into_raw(), b.into_raw()) }, release),
        )?;
        result.write(value.map_or(ptr::null_mut(), Owned::into_raw));
        Ok(())
    })
}
