//! `oxpool_config_t`: presets and plain options.

use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use super::boundary::{
    Checked, array, boundary, boundary_or, duration, invalid, new_object, required, text,
};
use super::hooks::{Hook, RejectionHandler};
use super::status::oxpool_status_t;
use crate::sys::check_headroom;
use crate::{CatchUp, Config, FOREVER, Growth, Policy};

/// The submission fails as OXPOOL_REJECTED. The default.
pub const OXPOOL_POLICY_ABORT: u32 = 0;
/// The submitter runs the task now.
pub const OXPOOL_POLICY_CALLER_RUNS: u32 = 1;
/// The task is accepted, and ends as OXPOOL_DISCARDED.
pub const OXPOOL_POLICY_DISCARD: u32 = 2;
/// The oldest queued task is discarded, and this one is queued. With none queued, this one is.
pub const OXPOOL_POLICY_DISCARD_OLDEST: u32 = 3;
/// The submitter waits for room. If it is one of the pool's own threads, it runs the task itself.
pub const OXPOOL_POLICY_BLOCK: u32 = 4;

/// Grow to core, then queue, then grow to max, as Java does. The default.
pub const OXPOOL_GROWTH_QUEUE_FIRST: u32 = 0;
/// Use an idle worker, else grow to max, else queue.
pub const OXPOOL_GROWTH_EAGER: u32 = 1;

/// A fixed-rate timer makes all the runs that it missed, as Java does. The default.
pub const OXPOOL_CATCH_UP_BURST: u32 = 0;
/// It drops them, and keeps its original schedule.
pub const OXPOOL_CATCH_UP_SKIP: u32 = 1;
/// It drops them, and starts its schedule anew.
pub const OXPOOL_CATCH_UP_SHIFT: u32 = 2;

/// Describes a pool. One config may make many pools, and may be freed while they run.
#[derive(Clone)]
pub struct oxpool_config_t {
    core: Config,
    /// These two come in either order, so they are put together last.
    pub(super) rejection: Rejection,
    block_timeout: Duration,
    /// `oxpool_create` adds to this hook.
    pub(super) terminated: Option<Arc<Hook>>,
}

#[derive(Clone)]
pub(super) enum Rejection {
    Policy(Policy),
    Handler(Arc<RejectionHandler>),
}

pub(super) fn policy_of(policy: u32, block_timeout: Duration) -> Checked<Policy> {
    Ok(match policy {
        OXPOOL_POLICY_ABORT => Policy::Abort,
        OXPOOL_POLICY_CALLER_RUNS => Policy::CallerRuns,
        OXPOOL_POLICY_DISCARD => Policy::Discard,
        OXPOOL_POLICY_DISCARD_OLDEST => Policy::DiscardOldest,
        OXPOOL_POLICY_BLOCK => Policy::Block { timeout: block_timeout },
        _ => return Err(invalid(c"policy must be one of OXPOOL_POLICY_*")),
    })
}

impl oxpool_config_t {
    fn boxed(preset: impl FnOnce() -> Config) -> Option<Box<Self>> {
        new_object(|| {
            let rejection = Rejection::Policy(Policy::default());
            let core = preset();
            Some(Self { core, rejection, block_timeout: FOREVER, terminated: None })
        })
    }

    /// Everything but the terminated hook.
    pub(super) fn to_core(&self) -> Config {
        let (core, timeout) = (self.core.clone(), self.block_timeout);
        match &self.rejection {
            Rejection::Policy(Policy::Block { .. }) => core.rejection(Policy::Block { timeout }),
            Rejection::Policy(policy) => core.rejection(*policy),
            Rejection::Handler(handler) => {
                let handler = Arc::clone(handler);
                core.rejection_handler(move |task, stats| handler.choose(task, stats, timeout))
            }
        }
    }
}

fn name_from(name: Option<&CStr>) -> Checked<&str> {
    required!(name).to_str().map_err(|_| invalid(c"name must be UTF-8"))
}

/// The body of a setter. The config stays as it was if `change` fails.
pub(super) fn edit(
    config: Option<&mut oxpool_config_t>,
    change: impl FnOnce(Config) -> Checked<Config>,
) -> oxpool_status_t {
    boundary(|| {
        let config = required!(config);
        check_headroom()?;
        config.core = change(config.core.clone())?;
        Ok(())
    })
}

/// Returns a config, which the caller frees, for a pool that grows from `core_workers` to
/// `max_workers` and queues up to `queue_capacity` tasks: 0 is a hand-off, and OXPOOL_UNBOUNDED is
/// no limit. oxpool_create() judges the sizes.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_new(
    core_workers: usize,
    max_workers: usize,
    queue_capacity: usize,
) -> Option<Box<oxpool_config_t>> {
    oxpool_config_t::boxed(|| Config::new(core_workers, max_workers, queue_capacity))
}

/// Returns a config, which the caller frees: a fixed number of workers and an unbounded queue.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_fixed(workers: usize) -> Option<Box<oxpool_config_t>> {
    oxpool_config_t::boxed(|| Config::fixed(workers))
}

/// Returns a config, which the caller frees: a worker for every task that finds none free.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_cached() -> Option<Box<oxpool_config_t>> {
    oxpool_config_t::boxed(Config::cached)
}

/// Returns a config, which the caller frees: one task at a time, in order. The pool's
/// sizes, capacity and policy cannot be changed.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_single() -> Option<Box<oxpool_config_t>> {
    oxpool_config_t::boxed(Config::single)
}

/// Returns a config, which the caller frees: oxpool_config_fixed() under Java's name.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_scheduled(workers: usize) -> Option<Box<oxpool_config_t>> {
    oxpool_config_t::boxed(|| Config::scheduled(workers))
}

/// Returns a config, which the caller frees: oxpool_config_single() under Java's name.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_single_scheduled() -> Option<Box<oxpool_config_t>> {
    oxpool_config_t::boxed(Config::single_scheduled)
}

/// Returns a config, which the caller frees: `parallelism` workers that time out when idle,
/// and spares for oxpool_blocking().
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_fork_join(parallelism: usize) -> Option<Box<oxpool_config_t>> {
    oxpool_config_t::boxed(|| Config::fork_join(parallelism))
}

/// Returns a copy, which the caller frees, or NULL for NULL. The two share their hooks.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_copy(
    config: Option<&oxpool_config_t>,
) -> Option<Box<oxpool_config_t>> {
    new_object(|| config.cloned())
}

/// Returns NULL, or static text that says why oxpool_create() would refuse the config.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_check(config: Option<&oxpool_config_t>) -> *const c_char {
    let Some(config) = config else { return c"config must not be NULL".as_ptr() };
    boundary_or(c"internal error in oxpool".as_ptr(), || {
        config.core.check().map_or_else(|cause| cause.as_c_str().as_ptr(), |()| ptr::null())
    })
}

/// Frees a config. Pools made from it are not affected.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_free(config: Option<Box<oxpool_config_t>>) {
    boundary_or((), || drop(config));
}

/// Sets how long a worker that may retire stays idle first. The default is a minute.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_set_keep_alive(
    config: Option<&mut oxpool_config_t>,
    keep_alive_ns: i64,
) -> oxpool_status_t {
    edit(config, |core| Ok(core.keep_alive(duration!(keep_alive_ns))))
}

/// Sets whether idle workers retire below core too. By default they do not.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_set_core_timeout(
    config: Option<&mut oxpool_config_t>,
    enabled: bool,
) -> oxpool_status_t {
    edit(config, |core| Ok(core.core_timeout(enabled)))
}

/// Sets whether to queue or to grow first: one of OXPOOL_GROWTH_*.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_set_growth(
    config: Option<&mut oxpool_config_t>,
    growth: u32,
) -> oxpool_status_t {
    edit(config, |core| match growth {
        OXPOOL_GROWTH_QUEUE_FIRST => Ok(core.growth(Growth::QueueFirst)),
        OXPOOL_GROWTH_EAGER => Ok(core.growth(Growth::Eager)),
        _ => Err(invalid(c"growth must be one of OXPOOL_GROWTH_*")),
    })
}

/// Sets what happens when the pool is full: one of OXPOOL_POLICY_*. It replaces a handler.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_set_rejection(
    config: Option<&mut oxpool_config_t>,
    policy: u32,
) -> oxpool_status_t {
    boundary(|| {
        required!(config).rejection = Rejection::Policy(policy_of(policy, FOREVER)?);
        Ok(())
    })
}

/// Sets when OXPOOL_POLICY_BLOCK gives up as OXPOOL_REJECTED. The default is OXPOOL_FOREVER.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_set_block_timeout(
    config: Option<&mut oxpool_config_t>,
    timeout_ns: i64,
) -> oxpool_status_t {
    boundary(|| {
        required!(config).block_timeout = duration!(timeout_ns);
        Ok(())
    })
}

/// Sets what a fixed-rate timer does after a stall: one of OXPOOL_CATCH_UP_*.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_set_catch_up(
    config: Option<&mut oxpool_config_t>,
    rule: u32,
) -> oxpool_status_t {
    edit(config, |core| match rule {
        OXPOOL_CATCH_UP_BURST => Ok(core.catch_up(CatchUp::Burst)),
        OXPOOL_CATCH_UP_SKIP => Ok(core.catch_up(CatchUp::Skip)),
        OXPOOL_CATCH_UP_SHIFT => Ok(core.catch_up(CatchUp::Shift)),
        _ => Err(invalid(c"rule must be one of OXPOOL_CATCH_UP_*")),
    })
}

/// Sets whether a periodic timer goes on after a run that failed. By default it does not.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_set_continue_after_failure(
    config: Option<&mut oxpool_config_t>,
    enabled: bool,
) -> oxpool_status_t {
    edit(config, |core| Ok(core.continue_after_failure(enabled)))
}

/// Sets whether pending one-shot timers still run after a shutdown. By default they do.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_set_one_shots_after_shutdown(
    config: Option<&mut oxpool_config_t>,
    enabled: bool,
) -> oxpool_status_t {
    edit(config, |core| Ok(core.one_shots_after_shutdown(enabled)))
}

/// Sets whether periodic timers go on after a shutdown. By default they are cancelled.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_set_periodic_after_shutdown(
    config: Option<&mut oxpool_config_t>,
    enabled: bool,
) -> oxpool_status_t {
    edit(config, |core| Ok(core.periodic_after_shutdown(enabled)))
}

/// Sets whether a failed start hook makes waiting and later tasks fail as OXPOOL_BROKEN. By default
/// it is only reported.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_set_break_on_start_failure(
    config: Option<&mut oxpool_config_t>,
    enabled: bool,
) -> oxpool_status_t {
    edit(config, |core| Ok(core.break_on_start_failure(enabled)))
}

/// Names workers `name-1`, `name-2` and so on. The UTF-8 text is copied. The default is "oxpool".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_config_set_thread_name(
    config: Option<&mut oxpool_config_t>,
    name: *const c_char,
) -> oxpool_status_t {
    // SAFETY: the caller gives a C string.
    let name = unsafe { text(name) };
    edit(config, |core| Ok(core.thread_name(name_from(name)?)))
}

/// Sets each worker's stack, to at least 64 KiB. The default is 8 MiB, or the platform's if that is
/// larger.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_set_stack_size(
    config: Option<&mut oxpool_config_t>,
    bytes: usize,
) -> oxpool_status_t {
    edit(config, |core| Ok(core.stack_size(bytes)))
}

/// Sets the CPUs that workers may run on. The array is copied. The default is those of the thread
/// that calls oxpool_create().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_config_set_cpu_affinity(
    config: Option<&mut oxpool_config_t>,
    cpus: *const usize,
    count: usize,
) -> oxpool_status_t {
    // SAFETY: the caller gives `count` numbers.
    let cpus = unsafe { array(cpus, count) };
    edit(config, |core| Ok(core.cpu_affinity(required!(cpus).iter().copied())))
}

/// Sets whether workers block all asynchronous signals. Processes that tasks spawn inherit that, so
/// by default workers get the mask of the thread that calls oxpool_create().
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_set_block_signals(
    config: Option<&mut oxpool_config_t>,
    enabled: bool,
) -> oxpool_status_t {
    edit(config, |core| Ok(core.block_signals(enabled)))
}

/// Sets the label of the pool's metrics. The UTF-8 text is copied. The default is "pool-1", "pool-2"
/// and so on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxpool_config_set_name(
    config: Option<&mut oxpool_config_t>,
    name: *const c_char,
) -> oxpool_status_t {
    // SAFETY: the caller gives a C string.
    let name = unsafe { text(name) };
    edit(config, |core| Ok(core.name(name_from(name)?)))
}

/// Sets whether the statistics measure how long tasks wait and run. By default they do not.
#[unsafe(no_mangle)]
pub extern "C" fn oxpool_config_set_timing(
    config: Option<&mut oxpool_config_t>,
    enabled: bool,
) -> oxpool_status_t {
    edit(config, |core| Ok(core.timing(enabled)))
}
