//! Running a task with an eye on the clock: expiry, timing and the stuck-task alarm.

use std::time::Duration;

use super::backlog::{has_expired, waiting_since};
use super::ending::Ended;
use super::{Engine, Frame};
use crate::sync::thread_cell;
use crate::sys::usage::{Usage, thread_usage};
use crate::task::{CellRef, Task};
use crate::{CatchUp, Error};

/// How much task time passes between two looks at the thread's usage, which take system calls.
const USAGE_INTERVAL: Duration = Duration::from_millis(2);

thread_cell! {
    /// A worker's usage at the last look, and its time in tasks since then.
    METER: Option<(Option<Usage>, Duration)> = None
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

    #[inline(never)]
    pub(super) fn run_observed(
        &self,
        frame: &Frame,
        cell: CellRef,
        now: &mut Option<u64>,
    ) -> Ended {
        let mut task = Task::Cell(cell);
        let (cell, tag) = task.cell().zip(task.tag()).expect("the task has a tag");
        if self.timing && frame.is_worker() && METER.with(|meter| meter.get().is_none()) {
            METER.with(|meter| meter.set(Some((thread_usage(), Duration::ZERO))));
        }
        let (since, start) = (waiting_since(cell, tag), now.take().unwrap_or_else(|| self.now()));
        if has_expired(cell, start) {
            return self.expire(frame, task);
        }
        let watched = self.watch_task(frame, &mut task, start);
        let ended = self.run_now(frame, task);
        if self.check_process().is_ok() {
            self.unwatch_task(watched);
            if self.timing {
                let end = *now.insert(self.now());
                self.record_times(frame, start.saturating_sub(since), end - start);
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

    fn record_times(&self, frame: &Frame, waited: u64, ran: u64) {
        let split = frame.is_worker().then(|| split_task_time(Duration::from_nanos(ran))).flatten();
        if let Some(timings) = &mut self.dispatch.lock().timings {
            timings.queue_wait.record(waited);
            timings.run_time.record(ran);
            if let Some((blocked, on_cpu)) = split {
                timings.blocked += blocked;
                timings.on_cpu += on_cpu;
            }
        }
    }
}

/// Now and then, says how much of this worker's recent task time was blocked, and how much on a CPU.
fn split_task_time(ran: Duration) -> Option<(Duration, Duration)> {
    let (before, in_tasks) = METER.with(std::cell::Cell::get)?;
    let in_tasks = in_tasks + ran;
    if in_tasks < USAGE_INTERVAL {
        METER.with(|meter| meter.set(Some((before, in_tasks))));
        return None;
    }
    let now = thread_usage();
    METER.with(|meter| meter.set(Some((now, Duration::ZERO))));
    let (before, now) = before.zip(now)?;
    let on_cpu = now.on_cpu.saturating_sub(before.on_cpu);
    let waiting_for_cpu = now.waiting_for_cpu.saturating_sub(before.waiting_for_cpu);
    Some((in_tasks.saturating_sub(on_cpu + waiting_for_cpu), on_cpu))
}
