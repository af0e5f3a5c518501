//! Starting threads, coping with a refusal, and joining them when they exit.

use std::fmt::Display;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::{Alarm, Engine, Waiting};
use crate::sync::Mutex;
use crate::task::Task;
use crate::{Error, Failure, PoolThread, ThreadHandle, sys};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Worker { number: u64, has_first_task: bool },
    Clock,
    Alarm,
}

/// A factory can fail before or after it has handed the work to a thread, or drop the work at any
/// time. Whichever side leaves `Offered` or `Promised` first decides whether there is a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The factory has not returned.
    Offered,
    /// The factory has said that a thread will come.
    Promised,
    Running,
    Failed,
}

/// Shared by the thread and whoever starts it. The last of the two hands the thread in for joining.
struct Launch {
    engine: Arc<Engine>,
    purpose: Purpose,
    progress: Mutex<Progress>,
}

struct Progress {
    phase: Phase,
    first: Option<Task>,
    handle: Option<Box<dyn ThreadHandle>>,
}

/// The thread's share of a [`Launch`].
struct Ticket(Arc<Launch>);

impl Engine {
    /// Starts the thread of a worker that has been counted. If that fails, its first task is queued
    /// or else given back, no longer accepted.
    pub(super) fn spawn_worker(&self, first: Option<Task>) -> Result<(), Option<Task>> {
        let number = {
            let crew = &mut self.control.lock().crew;
            crew.last_number += 1;
            crew.last_number
        };
        self.spawn(Purpose::Worker { number, has_first_task: first.is_some() }, first)
    }

    /// Starts a thread that has been counted.
    pub(super) fn spawn(&self, purpose: Purpose, first: Option<Task>) -> Result<(), Option<Task>> {
        if !sys::has_headroom() {
            let first = self.do_without_thread(purpose, first, true);
            self.hand_in_thread(None);
            return Err(first);
        }
        let progress = Mutex::new(Progress { phase: Phase::Offered, first, handle: None });
        let launch = Arc::new(Launch { engine: self.share(), purpose, progress });
        let ticket = Ticket(Arc::clone(&launch));
        let handle = self.make_thread(PoolThread {
            name: match purpose {
                Purpose::Worker { number, .. } => self.thread_name(number),
                Purpose::Clock => self.thread_name("clock"),
                Purpose::Alarm => self.thread_name("alarm"),
            },
            stack_size: self.thread_options.stack_size(),
            is_worker: matches!(purpose, Purpose::Worker { .. }),
            body: Box::new(|| ticket.run()),
        });

        let mut progress = launch.progress.lock();
        if progress.phase == Phase::Offered {
            progress.phase = if handle.is_some() { Phase::Promised } else { Phase::Failed };
        }
        progress.handle = handle;
        if progress.phase == Phase::Failed {
            let first = progress.first.take();
            drop(progress);
            return Err(self.do_without_thread(purpose, first, true));
        }
        Ok(())
    }

    pub(super) fn thread_name(&self, suffix: impl Display) -> String {
        format!("{}-{suffix}", self.thread_options.name)
    }

    fn make_thread(&self, thread: PoolThread) -> Option<Box<dyn ThreadHandle>> {
        let Some(factory) = &self.hooks.thread_factory else { return sys::spawn(thread).ok() };
        let mut handle = None;
        self.call_back(|| handle = factory(thread).ok());
        handle
    }

    /// Takes back the count of a thread that never ran, and fails the work that now has nobody.
    /// The first task is returned if it cannot be queued and its submitter can still be told.
    fn do_without_thread(
        &self,
        purpose: Purpose,
        first: Option<Task>,
        can_refuse: bool,
    ) -> Option<Task> {
        let mut locked = self.lock();
        locked.after.may_start_threads = false;
        let has_first_task = match purpose {
            Purpose::Worker { has_first_task, .. } => has_first_task,
            Purpose::Clock => {
                locked.control.timers.clock = None;
                let (timers, count) = locked.take_waiting(Waiting::Pending);
                locked.give_up_all(timers, count, &Error::NoThread).finish();
                return None;
            }
            Purpose::Alarm => {
                self.alarm.iter().for_each(Alarm::lose_thread);
                return None;
            }
        };
        locked.control.remove_worker();
        locked.control.confirm_worker(false);
        let crew = &mut locked.control.crew;
        crew.present -= 1;
        crew.starting -= usize::from(!has_first_task);
        let mut first = first.and_then(|task| locked.queue_instead(task).err());
        locked.control.accepted -= u64::from(can_refuse && first.is_some());

        let unrun = first.take_if(|_| !can_refuse);
        let nobody_left = locked.control.crew.workers == 0;
        let (orphans, count) =
            locked.take_waiting(if nobody_left { Waiting::Runnable } else { Waiting::Nothing });
        let count = count + usize::from(unrun.is_some());
        if count > 0 {
            locked.give_up_all(unrun.into_iter().chain(orphans), count, &Error::NoThread).finish();
        }
        first
    }

    /// Joins an exiting thread, which the caller has taken from the list, or puts it back.
    pub(super) fn join_thread(&self, mut thread: Box<dyn ThreadHandle>, timeout: Duration) -> bool {
        let joined = Failure::catch(|| thread.join(timeout)).unwrap_or_else(|failure| {
            self.hooks.error_handler.report(&failure, None);
            true
        });
        self.hand_in_thread((!joined).then_some(thread));
        joined
    }

    /// Takes a thread that still needs joining, or notes that one does not.
    fn hand_in_thread(&self, thread: Option<Box<dyn ThreadHandle>>) {
        let mut locked = self.lock();
        locked.after.may_start_threads = false;
        match thread {
            Some(thread) => locked.control.crew.exiting.push(thread),
            None => locked.control.crew.unjoined -= 1,
        }
        locked.after.wake_all(locked.control.exit_watchers.take_all());
    }
}

impl Ticket {
    fn run(self) {
        let Launch { engine, purpose, progress } = &*self.0;
        let first = {
            let mut progress = progress.lock();
            if progress.phase == Phase::Failed {
                return;
            }
            progress.phase = Phase::Running;
            progress.first.take()
        };
        sys::secure_headroom();
        engine.thread_settings.apply();
        if engine.hooks.thread_factory.is_none() {
            engine.claim_this_thread();
        }
        match purpose {
            &Purpose::Worker { number, .. } => {
                engine.control.lock().confirm_worker(true);
                engine.work(number, first);
            }
            Purpose::Clock => engine.keep_time(),
            Purpose::Alarm => engine.watch_for_stuck_tasks(),
        }
        if engine.check_process().is_err() {
            return mem::forget(self);
        }
        sys::secure_headroom();
        // Threads that left earlier keep their stacks until somebody joins them.
        let earlier = mem::take(&mut engine.control.lock().crew.exiting);
        for thread in earlier {
            engine.join_thread(thread, Duration::ZERO);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut progress = self.0.progress.lock();
        let phase = progress.phase;
        if let Phase::Offered | Phase::Promised = phase {
            progress.phase = Phase::Failed;
        }
        if phase == Phase::Promised {
            let first = progress.first.take();
            drop(progress);
            self.0.engine.do_without_thread(self.0.purpose, first, false);
        }
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        let (phase, handle) = {
            let mut progress = self.progress.lock();
            (progress.phase, progress.handle.take())
        };
        self.engine.hand_in_thread(handle.filter(|_| phase == Phase::Running));
    }
}
