//! Text about pools, and sizing advice.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;

use super::boundary::{Checked, array, boundary, duration, invalid, required};
use super::pool::{oxpool_t, with_pool};
use super::status::oxpool_status_t;
use crate::Error;
use crate::sys::check_headroom;

fn give_text(text: impl Into<Vec<u8>>, output: &mut MaybeUninit<*mut c_char>) -> Checked {
    let text = CString::new(text).map_err(|_| invalid(c"a name must not contain NUL"))?;
    output.write(text.into_raw());
    Ok(())
}

/// Gives a copy of the pool's name, which the caller frees with oxpool_text_free().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_name(
    pool: *const oxpool_t,
    name: Option<&mut MaybeUninit<*mut c_char>>,
) -> oxpool_status_t {
    with_pool(pool, |pool| {
        check_headroom()?;
        give_text(pool.name(), required!(name))
    })
}

/// Gives the statistics of `count` pools in the Prometheus text format, labelled by their names.
/// The caller frees it with oxpool_text_free(). Returns OXPOOL_INVALID_ARGUMENT if two of them
/// have the same name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_prometheus_text(
    pools: *const Option<&oxpool_t>,
    count: usize,
    text: Option<&mut MaybeUninit<*mut c_char>>,
) -> oxpool_status_t {
    // SAFETY: the caller gives `count` pointers.
    let pools = unsafe { array(pools, count) };
    boundary(|| {
        check_headroom()?;
        let handles = required!(pools).iter().map(|pool| Ok(&required!(pool).handle));
        give_text(crate::prometheus_text(&handles.collect::<Checked<Vec<_>>>()?)?, required!(text))
    })
}

/// Frees text that the library gave to the caller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_text_free(text: *mut c_char) {
    // SAFETY: it came from `give_text`.
    drop((!text.is_null()).then(|| unsafe { CString::from_raw(text) }));
}

/// Gives `cpus * (1 + wait / work)`, rounded to nearest, for tasks that are blocked for `wait_ns`
/// and compute for `work_ns`. Returns OXPOOL_INVALID_ARGUMENT if `work_ns` or `cpus` is zero.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_recommended_workers(
    wait_ns: i64,
    work_ns: i64,
    cpus: usize,
    workers: Option<&mut MaybeUninit<usize>>,
) -> oxpool_status_t {
    boundary(|| {
        let advice = crate::recommended_workers(duration!(wait_ns), duration!(work_ns), cpus);
        required!(workers).write(advice.map_err(Error::from)?);
        Ok(())
    })
}
