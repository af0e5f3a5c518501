//! Python values as the core's. Each error names the argument.

use std::time::Duration;

use oxpool::{FOREVER, Key, Percentiles, Policy, Stats, TaskTimes, UNBOUNDED};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDelta, PyDict, PyString};

use crate::support;

#[cold]
pub(crate) fn wrong_type(value: &Bound<'_, PyAny>, name: &str, wanted: &str) -> PyErr {
    match value.get_type().name() {
        Ok(given) => PyTypeError::new_err(format!("{name} must be {wanted}, not {given}")),
        Err(error) => error,
    }
}

pub(crate) fn seconds(time: &Bound<'_, PyAny>, name: &str) -> PyResult<f64> {
    let seconds = match time.extract::<f64>() {
        Ok(seconds) => seconds,
        Err(_) if time.is_instance_of::<PyDelta>() => {
            time.call_method0("total_seconds")?.extract()?
        }
        Err(error) if error.is_instance_of::<PyOverflowError>(time.py()) => {
            if time.gt(0)? {
                f64::INFINITY
            } else {
                f64::NEG_INFINITY
            }
        }
        Err(_) => return Err(wrong_type(time, name, "a number of seconds or a timedelta")),
    };
    if seconds.is_nan() {
        return Err(PyValueError::new_err(format!("{name} must not be NaN")));
    }
    Ok(seconds)
}

fn saturate(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(FOREVER)
}

/// A time for which negative means zero.
pub(crate) fn span(time: &Bound<'_, PyAny>, name: &str) -> PyResult<Duration> {
    seconds(time, name).map(saturate)
}

/// A time that must not be negative.
pub(crate) fn setting(time: &Bound<'_, PyAny>, name: &str) -> PyResult<Duration> {
    match seconds(time, name)? {
        seconds if seconds < 0.0 => Err(negative(name)),
        seconds => Ok(saturate(seconds)),
    }
}

#[inline]
pub(crate) fn timeout(time: Option<&Bound<'_, PyAny>>) -> PyResult<Duration> {
    time.map_or(Ok(FOREVER), |time| span(time, "timeout"))
}

fn negative(name: &str) -> PyErr {
    PyValueError::new_err(format!("{name} must not be negative"))
}

/// A count. One too large to represent is as good as unbounded.
pub(crate) fn count(value: &Bound<'_, PyAny>, name: &str) -> PyResult<usize> {
    match value.extract() {
        Ok(count) => Ok(count),
        Err(error) if !error.is_instance_of::<PyOverflowError>(value.py()) => {
            Err(wrong_type(value, name, "an integer"))
        }
        Err(_) if value.lt(0)? => Err(negative(name)),
        Err(_) => Ok(UNBOUNDED),
    }
}

/// A count, or `None` for no limit.
pub(crate) fn limit(value: &Bound<'_, PyAny>, name: &str) -> PyResult<usize> {
    if value.is_none() { Ok(UNBOUNDED) } else { count(value, name) }
}

pub(crate) fn flag(value: &Bound<'_, PyAny>, name: &str) -> PyResult<bool> {
    match value.extract::<u8>() {
        Ok(bit @ (0 | 1)) => Ok(bit == 1),
        _ => value.extract().map_err(|_| wrong_type(value, name, "True or False")),
    }
}

pub(crate) fn text(value: &Bound<'_, PyAny>, name: &str) -> PyResult<String> {
    let text = value.cast::<PyString>().map_err(|_| wrong_type(value, name, "a string"))?;
    Ok(text.to_string_lossy().into_owned())
}

pub(crate) fn callable(value: &Bound<'_, PyAny>, name: &str) -> PyResult<()> {
    value.is_callable().ok_or_else(|| wrong_type(value, name, "a callable"))
}

pub(crate) fn choice<T: Copy>(
    value: &Bound<'_, PyAny>,
    name: &str,
    choices: &[(&str, T)],
) -> PyResult<T> {
    let given = text(value, name)?;
    choices.iter().find(|(word, _)| *word == given).map(|(_, choice)| *choice).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| format!("'{word}'")).collect();
        PyValueError::new_err(format!("{name} must be one of {}, not {given:?}", words.join(", ")))
    })
}

pub(crate) fn block_timeout(time: &Bound<'_, PyAny>) -> PyResult<Duration> {
    if time.is_none() { Ok(FOREVER) } else { span(time, "block_timeout") }
}

pub(crate) fn policy(value: &Bound<'_, PyAny>, name: &str, timeout: Duration) -> PyResult<Policy> {
    let policies = [
        ("abort", Policy::Abort),
        ("caller_runs", Policy::CallerRuns),
        ("discard", Policy::Discard),
        ("discard_oldest", Policy::DiscardOldest),
        ("block", Policy::Block { timeout }),
    ];
    choice(value, name, &policies)
}

pub(crate) fn priority(value: &Bound<'_, PyAny>) -> PyResult<i32> {
    value.extract::<i32>().map_err(|error| {
        match error.is_instance_of::<PyOverflowError>(value.py()) {
            true => PyValueError::new_err("priority must fit in 32 bits"),
            false => wrong_type(value, "priority", "an integer"),
        }
    })
}

/// Anything hashable. Two unequal keys with one hash only run in turn when they need not.
pub(crate) fn key(value: &Bound<'_, PyAny>) -> PyResult<Key> {
    if let Some(text) = value.cast::<PyString>().ok().and_then(|text| text.to_str().ok()) {
        Ok(text.into())
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Ok(bytes.as_bytes().into())
    } else if let Ok(number) = value.extract::<i64>() {
        Ok(number.cast_unsigned().into())
    } else {
        let hash = value.hash().map_err(|_| wrong_type(value, "key", "hashable"))?;
        Ok((hash as u64).into())
    }
}

fn task_times<'py>(py: Python<'py>, times: &TaskTimes) -> PyResult<Bound<'py, PyAny>> {
    let summary = |of: &Percentiles| {
        let [mean, p50, p90, p99, max] =
            [of.mean, of.p50, of.p90, of.p99, of.max].map(|time| time.as_secs_f64());
        support::call(py, "Percentiles", (of.count, mean, p50, p90, p99, max))
    };
    let fields =
        (summary(&times.queue_wait)?, summary(&times.run_time)?, times.recommended_workers);
    support::call(py, "TaskTimes", fields)
}

pub(crate) fn stats<'py>(py: Python<'py>, stats: &Stats) -> PyResult<Bound<'py, PyAny>> {
    let fields = PyDict::new(py);
    macro_rules! copy {
        ($($field:ident)*) => { $(fields.set_item(stringify!($field), stats.$field)?;)* };
    }
    let bound = |limit| Some(limit).filter(|&limit| limit != UNBOUNDED);
    fields.set_item("state", stats.state.name())?;
    fields.set_item("max_workers", bound(stats.max_workers))?;
    fields.set_item("queue_capacity", bound(stats.queue_capacity))?;
    copy!(core_workers workers largest_workers active queued timers);
    copy!(accepted completed failed cancelled discarded expired rejected ran_on_caller steals);
    fields.set_item("timing", stats.timing.map(|times| task_times(py, &times)).transpose()?)?;
    support::member(py, "Stats")?.call((), Some(&fields))
}
