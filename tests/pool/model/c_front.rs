//! The exported functions, declared as `include/oxpool.h` declares them.

use std::collections::HashMap;
use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use super::operations::*;

type Handle = *mut c_void;
type Done = extern "C" fn(*const Witness, i32);
type Call = extern "C" fn(*const Witness) -> Handle;
type Body = extern "C" fn(*const Witness);

const HOUR_NS: i64 = 3_600_000_000_000;
const TIMED_OUT: i32 = 4;

// Every handle that this file passes is live. Witnesses are opaque to the pool, and outlive it.
#[allow(improper_ctypes)]
unsafe extern "C" {
    safe fn oxpool_config_new(core: usize, max: usize, capacity: usize) -> Handle;
    safe fn oxpool_config_set_keep_alive(config: Handle, ns: i64) -> i32;
    safe fn oxpool_config_set_growth(config: Handle, growth: u32) -> i32;
    safe fn oxpool_config_set_timing(config: Handle, enabled: bool) -> i32;
    safe fn oxpool_config_free(config: Handle);
    safe fn oxpool_create(config: Handle, pool: &mut Handle) -> i32;
    safe fn oxpool_destroy(pool: Handle);
    safe fn oxpool_group_new(pool: Handle, group: &mut Handle) -> i32;
    safe fn oxpool_group_cancel(group: Handle, cancelled: &mut usize) -> i32;
    safe fn oxpool_task_options_new() -> Handle;
    safe fn oxpool_task_options_set_priority(options: Handle, priority: i32) -> i32;
    safe fn oxpool_task_options_set_key(options: Handle, key: u64) -> i32;
    safe fn oxpool_task_options_set_expires_after(options: Handle, ns: i64) -> i32;
    safe fn oxpool_task_options_set_rejection(options: Handle, policy: u32, ns: i64) -> i32;
    safe fn oxpool_task_options_free(options: Handle);
    safe fn oxpool_with_options(pool: Handle, options: Handle, view: &mut Handle) -> i32;
    safe fn oxpool_execute(pool: Handle, task: Body, arg: *const Witness, done: Done) -> i32;
    safe fn oxpool_submit(
        pool: Handle,
        call: Call,
        arg: *const Witness,
        done: Done,
        future: Option<&mut Handle>,
    ) -> i32;
    safe fn oxpool_schedule(
        pool: Handle,
        delay_ns: i64,
        call: Call,
        arg: *const Witness,
        done: Done,
        future: Option<&mut Handle>,
    ) -> i32;
    safe fn oxpool_schedule_at_fixed_rate(
        pool: Handle,
        delay_ns: i64,
        period_ns: i64,
        task: Body,
        arg: *const Witness,
        done: Done,
        future: Option<&mut Handle>,
    ) -> i32;
    safe fn oxpool_future_cancel(future: Handle) -> bool;
    safe fn oxpool_future_wait(future: Handle, timeout_ns: i64, result: *mut Handle) -> i32;
    safe fn oxpool_future_free(future: Handle);
    safe fn oxpool_cancel_queued(pool: Handle, cancelled: &mut usize) -> i32;
    safe fn oxpool_cancel_timers(pool: Handle, cancelled: &mut usize) -> i32;
    safe fn oxpool_resize(pool: Handle, core: usize, max: usize) -> i32;
    safe fn oxpool_set_queue_capacity(pool: Handle, capacity: usize) -> i32;
    safe fn oxpool_set_rejection(pool: Handle, policy: u32, timeout_ns: i64) -> i32;
    safe fn oxpool_prestart(pool: Handle, started: &mut usize) -> i32;
    safe fn oxpool_shutdown(pool: Handle) -> i32;
    safe fn oxpool_shutdown_now(pool: Handle, cancelled: &mut usize) -> i32;
    safe fn oxpool_stats(pool: Handle, size: usize, stats: &mut Stats) -> i32;
    safe fn oxpool_stop_requested() -> bool;
    safe fn oxpool_fail_current(message: *const c_char);
}

/// The start of `oxpool_stats_t`.
#[derive(Default)]
#[repr(C)]
struct Stats {
    state: u32,
    limits: [usize; 3],
    workers: [usize; 2],
    unended: [usize; 3],
    accepted: u64,
    ended: [u64; 5],
    rejected: u64,
    ran_on_caller: u64,
    steals: u64,
    queue_wait: [u64; 6],
    timed_runs: u64,
}

pub struct CFront {
    pool: Handle,
    group: Handle,
    futures: HashMap<usize, Handle>,
}

fn status(number: i32) -> Status {
    use Status::*;
    let known = [Ok, Rejected, ShutDown, Failed, Cancelled, Discarded, Expired, GroupCancelled];
    known.into_iter().find(|&status| status as i32 == number).expect("the contract has that status")
}

fn checked(number: i32) -> Result<(), Status> {
    (number == 0).ok_or_else(|| status(number))
}

extern "C" fn body(witness: *const Witness) {
    // SAFETY: witnesses outlive the pool.
    if !unsafe { &*witness }.run(|| oxpool_stop_requested()) {
        oxpool_fail_current(c"as asked".as_ptr());
    }
}

extern "C" fn call(witness: *const Witness) -> Handle {
    body(witness);
    null_mut()
}

extern "C" fn done(witness: *const Witness, outcome: i32) {
    // SAFETY: witnesses outlive the pool.
    unsafe { &*witness }.end(status(outcome));
}

impl Front for CFront {
    fn new(setup: Setup) -> Self {
        let (config, mut pool, mut group) =
            (oxpool_config_new(setup.core, setup.max, setup.capacity), null_mut(), null_mut());
        let statuses = [
            oxpool_config_set_keep_alive(config, HOUR_NS),
            oxpool_config_set_growth(config, setup.is_eager.into()),
            oxpool_config_set_timing(config, setup.is_timed),
            oxpool_create(config, &mut pool),
            oxpool_set_rejection(pool, setup.rule as u32, 0),
            oxpool_group_new(pool, &mut group),
        ];
        assert_eq!(statuses, [0; 6]);
        oxpool_config_free(config);
        Self { pool, group, futures: HashMap::new() }
    }

    fn submit(&mut self, id: usize, spec: Spec, witness: &Arc<Witness>) -> Result<(), Status> {
        let (options, mut view, mut handle) = (oxpool_task_options_new(), null_mut(), null_mut());
        let statuses = [
            oxpool_task_options_set_priority(options, spec.priority),
            spec.key.map_or(0, |key| oxpool_task_options_set_key(options, key)),
            spec.rule.map_or(0, |rule| oxpool_task_options_set_rejection(options, rule as u32, 0)),
            if spec.has_expired { oxpool_task_options_set_expires_after(options, 0) } else { 0 },
            oxpool_with_options(
                if spec.is_in_group { self.group } else { self.pool },
                options,
                &mut view,
            ),
        ];
        assert_eq!(statuses, [0; 5]);
        let (arg, future) = (Arc::as_ptr(witness), spec.has_future.then_some(&mut handle));
        let submitted = match spec.timer {
            None if spec.has_future => oxpool_submit(view, call, arg, done, future),
            None => oxpool_execute(view, body, arg, done),
            Some(Timer::Due) => oxpool_schedule(view, 0, call, arg, done, future),
            Some(Timer::Distant) => oxpool_schedule(view, HOUR_NS, call, arg, done, future),
            Some(Timer::Periodic) => {
                oxpool_schedule_at_fixed_rate(view, HOUR_NS, HOUR_NS, body, arg, done, future)
            }
        };
        oxpool_task_options_free(options);
        oxpool_destroy(view);
        assert_eq!(handle.is_null(), !spec.has_future || submitted != 0);
        self.futures.insert(id, handle);
        checked(submitted)
    }

    fn call(&self, operation: Operation) -> Result<usize, Status> {
        let (pool, mut count) = (self.pool, 0);
        checked(match operation {
            Operation::Cancel(id) => return Ok(oxpool_future_cancel(self.futures[&id]).into()),
            Operation::CancelQueued => oxpool_cancel_queued(pool, &mut count),
            Operation::CancelTimers => oxpool_cancel_timers(pool, &mut count),
            Operation::CancelGroup => oxpool_group_cancel(self.group, &mut count),
            Operation::Resize(core, max) => oxpool_resize(pool, core, max),
            Operation::SetCapacity(capacity) => oxpool_set_queue_capacity(pool, capacity),
            Operation::SetRule(rule) => oxpool_set_rejection(pool, rule as u32, 0),
            Operation::Prestart => oxpool_prestart(pool, &mut count),
            Operation::Shutdown => oxpool_shutdown(pool),
            Operation::ShutdownNow => oxpool_shutdown_now(pool, &mut count),
            Operation::Submit(_) | Operation::Finish(_) => unreachable!(),
        })
        .map(|()| count)
    }

    fn counts(&self) -> Counts {
        let mut stats = Stats::default();
        assert_eq!(oxpool_stats(self.pool, size_of::<Stats>(), &mut stats), 0);
        let ([workers, largest_workers], [active, queued, timers]) = (stats.workers, stats.unended);
        Counts {
            state: stats.state as usize,
            limits: stats.limits,
            workers,
            largest_workers,
            active,
            queued,
            timers,
            accepted: stats.accepted as usize,
            ended: stats.ended.map(|total| total as usize),
            rejected: stats.rejected as usize,
            ran_on_caller: stats.ran_on_caller as usize,
            timed_runs: stats.timed_runs as usize,
        }
    }

    fn settled(&self, id: usize) -> Option<Status> {
        let waited = oxpool_future_wait(self.futures[&id], 0, null_mut());
        (waited != TIMED_OUT).then(|| status(waited))
    }
}

impl Drop for CFront {
    fn drop(&mut self) {
        // A failed test may have left tasks behind closed gates.
        if !std::thread::panicking() {
            [self.group, self.pool].into_iter().for_each(|handle| oxpool_destroy(handle));
            self.futures.values().for_each(|&future| oxpool_future_free(future));
        }
    }
}
