//! A pool's keywords as the core's configuration.

use oxpool::{CatchUp, Config, FOREVER, Growth};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::convert::{self, choice, count, flag, limit};
use crate::hooks::Crew;

const GROWTH: [(&str, Growth); 2] = [("queue_first", Growth::QueueFirst), ("eager", Growth::Eager)];
const CATCH_UP: [(&str, CatchUp); 3] =
    [("burst", CatchUp::Burst), ("skip", CatchUp::Skip), ("shift", CatchUp::Shift)];

pub(crate) fn unknown_option(name: &str) -> PyErr {
    PyTypeError::new_err(format!("got an unexpected keyword argument {name:?}"))
}

/// `shape` is a preset's name and then its sizes.
fn preset(shape: &Bound<'_, PyTuple>) -> PyResult<Config> {
    let size = |index, name| count(&shape.get_item(index)?, name);
    Ok(match shape.get_item(0)?.extract()? {
        "fixed" => Config::fixed(size(1, "workers")?),
        "cached" => Config::cached(),
        "single" => Config::single(),
        "fork_join" => Config::fork_join(size(1, "parallelism")?),
        _ => Config::new(
            size(1, "core_workers")?,
            limit(&shape.get_item(2)?, "max_workers")?,
            limit(&shape.get_item(3)?, "queue_capacity")?,
        ),
    })
}

pub(crate) fn build(
    crew: &Crew,
    shape: &Bound<'_, PyTuple>,
    options: &Bound<'_, PyDict>,
) -> PyResult<Config> {
    let mut config = preset(shape)?
        .thread_factory(crew.clone().thread_factory())
        .error_handler(crew.clone().error_handler());
    for (name, value) in options {
        let (name, value) = (name.extract::<&str>()?, &value);
        config = match name {
            "keep_alive" => config.keep_alive(convert::setting(value, name)?),
            "core_timeout" => config.core_timeout(flag(value, name)?),
            "growth" => config.growth(choice(value, name, &GROWTH)?),
            "catch_up" => config.catch_up(choice(value, name, &CATCH_UP)?),
            "continue_after_failure" => config.continue_after_failure(flag(value, name)?),
            "one_shots_after_shutdown" => config.one_shots_after_shutdown(flag(value, name)?),
            "periodic_after_shutdown" => config.periodic_after_shutdown(flag(value, name)?),
            "thread_name" => config.thread_name(convert::text(value, name)?),
            "name" => config.name(convert::text(value, name)?),
            "timing" => config.timing(flag(value, name)?),
            "block_signals" => config.block_signals(flag(value, name)?),
            "break_on_start_failure" => config.break_on_start_failure(flag(value, name)?),
            "stack_size" | "cpu_affinity" | "stuck_after" if value.is_none() => config,
            "stack_size" => config.stack_size(count(value, name)?),
            "cpu_affinity" => config.cpu_affinity(cpus(value)?),
            "stuck_after" if convert::span(value, name)?.is_zero() => {
                return Err(PyValueError::new_err("stuck_after must be above zero"));
            }
            "stuck_after" => {
                config.on_stuck(convert::span(value, name)?, crew.clone().stuck_alarm())
            }
            "rejection" => {
                let timeout = options.get_item("block_timeout")?;
                let timeout = timeout.as_ref().map_or(Ok(FOREVER), convert::block_timeout)?;
                if value.is_callable() {
                    config.rejection_handler(crew.clone().rejection_handler(timeout))
                } else {
                    config.rejection(convert::policy(value, name, timeout)?)
                }
            }
            // The rest are only checked here, and put to use elsewhere.
            "block_timeout" => convert::block_timeout(value).map(|_| config)?,
            "copy_context" | "report_unread" => flag(value, name).map(|_| config)?,
            "at_exit" => choice(value, name, &[("drain", ()), ("cancel", ()), ("abandon", ())])
                .map(|()| config)?,
            _ => add_hook(config, crew.clone(), name, value)?,
        };
    }
    Ok(config)
}

fn cpus(value: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
    let name = "cpu_affinity";
    let cpus = value.try_iter().map_err(|_| convert::wrong_type(value, name, "an iterable"))?;
    cpus.map(|cpu| count(&cpu?, "a CPU in cpu_affinity")).collect()
}

fn add_hook(config: Config, crew: Crew, name: &str, hook: &Bound<'_, PyAny>) -> PyResult<Config> {
    let add: fn(Config, Crew) -> Config = match name {
        "on_worker_start" => |config, crew| config.on_worker_start(crew.hook("on_worker_start")),
        "on_worker_stop" => |config, crew| config.on_worker_stop(crew.hook("on_worker_stop")),
        "on_terminated" => |config, crew| config.on_terminated(crew.hook("on_terminated")),
        "before_task" => |config, crew| config.before_task(crew.before_task()),
        "after_task" => |config, crew| config.after_task(crew.after_task()),
        "thread_factory" | "error_handler" | "on_stuck" => |config, _| config,
        _ => return Err(unknown_option(name)),
    };
    if hook.is_none() {
        return Ok(config);
    }
    convert::callable(hook, name).map(|()| add(config, crew))
}
