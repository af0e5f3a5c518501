//! Running a task with an eye on the clock: expiry, timing and the stuck-task alarm.

use std::time::Duration;

use super::backlog::{has_expired, waiting_since};
use super::ending::Ended;
use super::{Dispatch, Engine, Frame, QueueNeed};
use crate::sync::thread_cell;
use crate::sys::usage::{Usage, thread_usage};
use crate::task::{CellRef, Task};
use crate::{CatchUp, Error};

/// Nanoseconds of task time between two looks at the thread's usage, which take system calls.
const USAGE_INTERVAL: u64 = 2_000_000;

thread_cell! {
    /// A worker's usage at the last look, and its time in tasks since then.
    METER: Option<(Option<Usage>, u64)> = None
}

/// Forgets what this thread did before it became a worker.
pub(super) fn reset_meter() {
    METER.with(|meter| meter.set(None));
}

impl Engine {
    /// Whether every task needs a tag.
    #[inline]
    pub(crate) fn observes_tasks(&self) -> bool {
        self.timing || self.alarm.is_some()
    }

    pub(crate) fn times_tasks(&self) -> bool {
        self.timing
    }

    /// What the queue must keep for a task whose only option is this level, if it can keep it all.
    pub(crate) fn queue_need(&self, level: Option<i32>) -> Option<QueueNeed> {
        match level {
            Some(level) => (!self.observes_tasks()).then_some(QueueNeed::Level(level)),
            None => (self.timing && self.alarm.is_none() && !self.hooks.watch_tasks())
                .then_some(QueueNeed::Stamp),
        }
    }

    /// The time at which a task starts. `now` is that, if the caller has just read it.
    #[inline]
    pub(super) fn start_clock(&self, frame: &Frame, now: Option<u64>) -> u64 {
        now.unwrap_or_else(|| {
            if self.timing && frame.is_worker() && METER.with(|meter| meter.get().is_none()) {
                METER.with(|meter| meter.set(Some((thread_usage(), 0))));
            }
            self.now()
        })
    }

    #[inline]
    pub(super) fn stop_clock(&self, frame: &Frame, since: u64, start: u64) -> TaskTime {
        let end = self.now();
        let split = frame.is_worker().then(|| split_task_time(end - start)).flatten();
        TaskTime { waited: start.saturating_sub(since), ran: end - start, split, end }
    }

    #[inline(never)]
    pub(super) fn run_observed(
        &self,
        frame: &Frame,
        cell: CellRef,
        now: &mut Option<u64>,
    ) -> Ended {
        let mut task = Task::Cell(cell);
        let (cell, tag) = task.cell().zip(task.tag()).expect("the task has a tag");
        let (since, start) = (waiting_since(cell, tag), self.start_clock(frame, now.take()));
        if has_expired(cell, start) {
            return self.expire(frame, task);
        }
        let watched = self.watch_task(frame, &mut task, start);
        let ended = self.run_now(frame, task);
        if self.check_process().is_ok() {
            self.unwatch_task(watched);
            if self.timing {
                let time = self.stop_clock(frame, since, start);
                *now = Some(time.end);
                self.dispatch.lock().record(&time);
            }
        }
        ended
    }

    fn expire(&self, frame: &Frame, task: Task) -> Ended {
        frame.set_cell(task.cell());
        let ended = match task.kind().is_periodic() {
            // Taking the missed runs one by one, only to expire each, might never catch up.
            true => self.continue_series(frame, task, CatchUp::Skip),
            false => self.end_reporting(frame, task, Err(&Error::Expired)),
        };
        frame.set_cell(None);
        ended
    }
}

pub(super) struct TaskTime {
    waited: u64,
    ran: u64,
    split: Option<(Duration, Duration)>,
    pub(super) end: u64,
}

impl Dispatch {
    #[inline]
    pub(super) fn record(&mut self, time: &TaskTime) {
        let Some(timings) = &mut self.timings else { return };
        timings.queue_wait.record(time.waited);
        timings.run_time.record(time.ran);
        if let Some((blocked, on_cpu)) = time.split {
            timings.blocked += blocked;
            timings.on_cpu += on_cpu;
        }
    }
}

/// Now and then, says how much of this worker's recent task time was blocked, and how much on a CPU.
#[inline]
fn split_task_time(ran: u64) -> Option<(Duration, Duration)> {
    let (before, in_tasks) = METER.with(std::cell::Cell::get)?;
    let in_tasks = in_tasks + ran;
    if in_tasks < USAGE_INTERVAL {
        METER.with(|meter| meter.set(Some((before, in_tasks))));
        return None;
    }
    let now = thread_usage();
    METER.with(|meter| meter.set(Some((now, 0))));
    let (before, now) = before.zip(now)?;
    let on_cpu = now.on_cpu.saturating_sub(before.on_cpu);
    let waiting_for_cpu = now.waiting_for_cpu.saturating_sub(before.waiting_for_cpu);
    Some((Duration::from_nanos(in_tasks).saturating_sub(on_cpu + waiting_for_cpu), on_cpu))
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;
    use crate::Config;
    use crate::engine::rig::Rig;

    #[test]
    fn only_the_workers_of_a_timed_pool_ask_for_their_usage() {
        for (timing, is_worker) in [(true, true), (true, false), (false, true)] {
            let rig = Rig::new(Config::fixed(1).timing(timing));
            let start = |frame: &Frame| _ = rig.start_clock(frame, None);
            reset_meter();
            if is_worker {
                rig.enter_as_worker(1, start)
            } else {
                rig.enter_task(None, start)
            }
            assert_eq!(METER.with(|meter| meter.get().is_some()), timing && is_worker);
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn they_ask_again_after_each_interval_of_task_time() {
        METER.with(|meter| meter.set(Some((thread_usage(), 0))));
        let asked = [1, USAGE_INTERVAL - 2, 1, 1].map(|ran| split_task_time(ran).is_some());
        assert_eq!(asked, [false, false, true, false]);
    }
}
