//! The stuck-task alarm. It has a thread of its own, so that its callback can delay no timer and
//! needs no free worker.

use std::any::Any;
use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use super::spawn::Purpose;
use super::{Engine, Frame};
use crate::hooks::{OnStuck, StuckTask};
use crate::sync::{Deadline, Mutex, Parker};
use crate::task::Task;
use crate::timer::nanos;
use crate::{host, sys};

pub(super) struct Alarm {
    threshold: u64,
    callback: OnStuck,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Running tasks that have not been reported, by start time and then by number.
    running: BTreeMap<(u64, u64), Watched>,
    last_number: u64,
    /// What that was at the thread's last look.
    seen_number: u64,
    has_thread: bool,
    /// Set while the thread sleeps with nothing to watch.
    sleeper: Option<Waker>,
    thread: Option<Waker>,
    is_over: bool,
}

impl State {
    /// The oldest task and how long it has run, if that is too long.
    fn take_stuck(&mut self, now: u64, threshold: u64) -> Option<(Watched, u64)> {
        let oldest = self.running.first_entry()?;
        let running_for = now.saturating_sub(oldest.key().0);
        (running_for > threshold).then(|| (oldest.remove(), running_for))
    }

    /// `None` if the thread should sleep until a task starts.
    fn next_look(&mut self, now: u64, threshold: u64) -> Option<u64> {
        let was_active = self.seen_number != self.last_number;
        self.seen_number = self.last_number;
        let oldest = self.running.keys().next().map(|&(start, _)| start);
        // Tasks that are coming and going should not each have to wake this thread.
        Some(oldest.or(was_active.then_some(now))?.saturating_add(threshold))
    }
}

struct Watched {
    /// `None` on a caller.
    worker: Option<u64>,
    identity: Box<dyn Any + Send>,
}

impl Alarm {
    pub(super) fn new((threshold, callback): (Duration, OnStuck)) -> Self {
        Self { threshold: nanos(threshold), callback, state: Mutex::default() }
    }

    pub(super) fn lose_thread(&self) {
        self.state.lock().has_thread = false;
    }

    pub(super) fn stop(&self) {
        let mut state = self.state.lock();
        state.is_over = true;
        let thread = state.thread.take();
        drop(state);
        thread.into_iter().for_each(Waker::wake);
    }
}

impl Engine {
    /// Returns what to give to [`unwatch_task`](Self::unwatch_task).
    pub(super) fn watch_task(
        &self,
        frame: &Frame,
        task: &mut Task,
        start: u64,
    ) -> Option<(u64, u64)> {
        let (alarm, mut identity) = (self.alarm.as_ref()?, None);
        sys::secure_headroom();
        frame.guard(|| identity = task.identity());
        let watched = Watched { worker: frame.worker_number(), identity: identity? };
        let mut state = alarm.state.lock();
        state.last_number += 1;
        let entry = (start, state.last_number);
        state.running.insert(entry, watched);
        let (sleeper, had_thread) =
            (state.sleeper.take(), std::mem::replace(&mut state.has_thread, true));
        drop(state);
        sleeper.into_iter().for_each(Waker::wake);
        if !had_thread {
            self.control.lock().crew.unjoined += 1;
            // If it is refused, the next task asks again.
            let _ = self.spawn(Purpose::Alarm, None);
        }
        Some(entry)
    }

    pub(super) fn unwatch_task(&self, entry: Option<(u64, u64)>) {
        if let Some((alarm, entry)) = self.alarm.as_ref().zip(entry) {
            let watched = alarm.state.lock().running.remove(&entry);
            self.hooks.error_handler.guard(|| drop(watched));
        }
    }

    /// The whole of the alarm's thread.
    pub(super) fn watch_for_stuck_tasks(&self) {
        let Some(alarm) = &self.alarm else { return };
        let parker = Parker::new();
        alarm.state.lock().thread = Some(parker.waker());
        loop {
            let (mut state, now) = (alarm.state.lock(), self.now());
            if state.is_over {
                return;
            }
            if let Some((watched, running_for)) = state.take_stuck(now, alarm.threshold) {
                drop(state);
                self.call_back(|| self.report_stuck(alarm, watched, running_for));
                continue;
            }
            let next = state.next_look(now, alarm.threshold);
            state.sleeper = next.is_none().then(|| parker.waker());
            drop(state);
            host::detached(|| parker.park(next.map_or(Deadline::NEVER, |at| self.deadline_at(at))));
        }
    }

    fn report_stuck(&self, alarm: &Alarm, watched: Watched, running_for: u64) {
        sys::secure_headroom();
        let worker = watched.worker.map(|number| self.thread_name(number));
        (alarm.callback)(&StuckTask {
            worker: worker.as_deref(),
            running_for: Duration::from_nanos(running_for),
            identity: &*watched.identity,
        });
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;
    use crate::job::Once;
    use crate::task::{CellRef, Kind};
    use crate::{Config, FOREVER};

    #[test]
    fn tasks_that_start_at_the_same_instant_are_watched_apart() {
        let engine = Engine::new(Config::single().on_stuck(FOREVER, |_| ())).unwrap();
        let mut task =
            Task::Cell(CellRef::new(Once::new(|| ()), Kind::Task, (), (), engine.id()).unwrap());
        let [first, second] = engine.enter_task(None, |frame| {
            [0; 2].map(|start| engine.watch_task(frame, &mut task, start))
        });
        assert_ne!(first, second);
        engine.shutdown().unwrap();
    }

    #[test]
    fn the_thread_wakes_for_the_oldest_task_and_once_more_after_any_has_started() {
        let mut state = State { last_number: 1, ..State::default() };
        state.running.insert((100, 1), Watched { worker: None, identity: Box::new(()) });
        assert_eq!(state.next_look(105, 10), Some(110));
        let stuck = [110, 111].map(|now| state.take_stuck(now, 10).map(|(_, time)| time));
        assert_eq!(stuck, [None, Some(11)]);
        state.last_number += 1;
        assert_eq!([111, 121].map(|now| state.next_look(now, 10)), [Some(121), None]);
    }
}
