//! The life of a worker. `idle.rs` says why it never sleeps through work.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::ending::Ended;
use super::forks::{Deques, Fork};
use super::{Engine, Frame, Locked};
use crate::metrics::Total;
use crate::queue::CHUNK;
use crate::sync::{Deadline, Parker, Patience, pause};
use crate::task::{Bare, CellRef, Sealed, Task};
use crate::{Error, host, sys};

/// The pauses between a lingering worker's looks at the inbox: 9 us in all.
const LINGER_GAPS: [u32; 4] = [24, 48, 96, 192];
/// The pauses for which a worker that has used up a loan lets the next one grow: 5 us.
const KEY_LINGER: u32 = 192;
/// How many tasks a submitter must add in each gap to be worth waiting for.
const STREAM_RATE: usize = 4;

/// What a worker does next. It fits in registers, which a whole task does not.
enum Next {
    /// The task is in `Worker::bare`.
    Bare,
    Cell(CellRef),
    Search,
}

enum Step {
    Run(Task),
    Help(Fork),
    Bench(Deadline),
    Leave,
}

struct Worker<'a> {
    engine: &'a Engine,
    frame: &'a Frame,
    bare: Bare,
    /// When that was submitted, if the pool times its tasks.
    stamp: u64,
    /// When the last timed task ended, while that is still as good as the present.
    now: Option<u64>,
    parker: Arc<Parker>,
    deques: Deques,
    /// Since when it has been idle and allowed to retire.
    idle_since: Option<Instant>,
    /// It should take both locks before it spins.
    must_report: bool,
    streaming: bool,
    forks_turn: bool,
    /// The tasks behind its key were lent out, and may still be.
    has_loan: bool,
}

impl Engine {
    /// The whole of a worker thread, which is already counted.
    pub(super) fn work(&self, number: u64, first: Option<Task>) {
        super::observe::reset_meter();
        let first = self.run_start_hook(first);
        self.enter_as_worker(number, |frame| Worker::new(self, frame).serve(first));
        if self.check_process().is_ok() {
            self.call_hook(self.hooks.worker_stop.as_deref());
            self.lock().control.crew.present -= 1;
        }
    }

    /// Returns the first task, or else leaves the worker counted as a searcher.
    fn run_start_hook(&self, mut first: Option<Task>) -> Option<Task> {
        let was_free = first.is_none();
        if !self.call_hook(self.hooks.worker_start.as_deref()) && self.break_on_start_failure {
            self.break_pool();
            if let Some(task) = first.take() {
                self.lock().give_up(task, &Error::Broken).finish();
            }
        }
        if first.is_none() {
            self.lock().begin_searching(was_free);
        }
        first
    }
}

impl Locked<'_> {
    fn begin_searching(&mut self, was_starting: bool) {
        self.control.crew.starting -= usize::from(was_starting);
        self.engine.searchers.add(false);
    }
}

impl<'a> Worker<'a> {
    fn new(engine: &'a Engine, frame: &'a Frame) -> Self {
        Self {
            engine,
            frame,
            bare: Bare::spent(),
            stamp: 0,
            now: None,
            parker: Parker::new(),
            deques: Deques::default(),
            idle_since: None,
            must_report: true,
            streaming: false,
            forks_turn: true,
            has_loan: false,
        }
    }

    fn serve(&mut self, first: Option<Task>) {
        let engine = self.engine;
        let has_task_hooks = engine.hooks.watch_tasks();
        let mut next = self.hold(first);
        loop {
            let ended = match next {
                Next::Cell(cell) => self.run_cells(cell),
                Next::Bare if has_task_hooks => self.run_with_hooks(),
                Next::Bare if engine.timing => self.run_bare_tasks::<true>(),
                Next::Bare => self.run_bare_tasks::<false>(),
                Next::Search => {
                    let Some(task) = self.find_task() else { return };
                    next = task;
                    continue;
                }
            };
            // A task that calls `fork` returns twice. The child must not run the queue again.
            if engine.check_process().is_err() {
                return;
            }
            next = self.finish(ended);
        }
    }

    fn hold(&mut self, task: Option<Task>) -> Next {
        match task {
            Some(Task::Bare(task)) => {
                self.bare = task;
                Next::Bare
            }
            Some(Task::Cell(cell)) => Next::Cell(cell),
            None => Next::Search,
        }
    }

    /// `None` if the worker has left the pool.
    #[inline(never)]
    fn find_task(&mut self) -> Option<Next> {
        self.now = None;
        let task = match self.search() {
            Step::Run(task) => Some(task),
            Step::Help(fork) => {
                self.engine.run_fork(fork, true);
                return self.engine.check_process().is_ok().then(|| self.finish(Ended::default()));
            }
            Step::Bench(until) => host::detached(|| self.sit_on_bench(until))?,
            Step::Leave => return None,
        };
        Some(self.hold(task))
    }

    #[inline(never)]
    fn run_with_hooks(&mut self) -> Ended {
        self.engine.run_now(self.frame, Task::Bare(self.bare.take()))
    }

    /// Goes from one bare task to the next for as long as nothing else needs doing. This is the
    /// loop that a flood runs in, and [`finish`](Self::finish) deals with whatever ends it.
    #[inline(never)]
    fn run_bare_tasks<const TIMED: bool>(&mut self) -> Ended {
        let (engine, frame) = (self.engine, self.frame);
        frame.report_stray_failure();
        loop {
            let start = TIMED.then(|| engine.start_clock(frame, self.now));
            let total = engine.run_in_place(frame, &mut self.bare);
            let ended = Ended { total: Some(total), cell: None };
            if engine.check_process().is_err() {
                return ended;
            }
            let time = start.map(|start| engine.stop_clock(frame, self.stamp, start));
            let mut dispatch = engine.dispatch.lock();
            if let Some(time) = &time {
                dispatch.record(time);
                self.now = Some(time.end);
            }
            if dispatch.needs_attention
                || frame.needs_tidying()
                || !dispatch.outlet.pop_bare(&mut self.bare)
            {
                return ended;
            }
            if TIMED {
                self.stamp = dispatch.outlet.last_stamp;
            }
            dispatch.tally.add(total, 1);
            engine.publish_balance(&mut dispatch);
        }
    }

    /// The same for tasks with futures that nobody watches yet. With a task to go on to, the worker
    /// never becomes free, so the future settles in one step. The lock hides that it does so before
    /// the task is counted and the next one taken.
    #[inline(never)]
    fn run_cells(&mut self, mut cell: CellRef) -> Ended {
        let (engine, frame) = (self.engine, self.frame);
        loop {
            let mut ended = engine.run(frame, Task::Cell(cell), &mut self.now);
            if engine.check_process().is_err() || frame.needs_tidying() {
                return ended;
            }
            let (Some(total), Some(last)) =
                (ended.total, ended.cell.take_if(|cell| cell.is_quiet()))
            else {
                return ended;
            };
            let mut dispatch = engine.dispatch.lock();
            let goes_on = !dispatch.needs_attention
                && !dispatch.room_matters
                && dispatch.outlet.has_cell_next();
            if let Err(last) = if goes_on { last.settle_quietly() } else { Err(last) } {
                return Ended { cell: Some(last), ..ended };
            }
            dispatch.tally.add(total, 1);
            cell = dispatch.outlet.pop_cell().expect("a cell is next");
            engine.publish_balance(&mut dispatch);
        }
    }

    /// Counts the last task, takes the next one or becomes a searcher, and settles the future.
    #[inline(always)]
    fn finish(&mut self, Ended { mut total, cell }: Ended) -> Next {
        let engine = self.engine;
        if self.frame.needs_tidying() {
            self.frame.tidy();
        }
        let mut sealed = cell.map(CellRef::seal);
        let has_failed = total == Some(Total::Failed);
        if sealed.as_ref().is_some_and(|sealed| sealed.has_user_code(has_failed))
            || self.frame.needs_tidying()
        {
            self.stay_busy(total.take(), sealed.take());
        }
        let holds_key =
            |sealed: &Sealed| sealed.cell().tag().is_some_and(|tag| tag.held_key().is_some());
        if let Some(holder) = sealed.take_if(|sealed| holds_key(sealed)) {
            return self.finish_with_key(total, holder);
        }

        let mut dispatch = engine.dispatch.lock();
        if dispatch.needs_attention {
            drop(dispatch);
            return self.finish_with_both_locks(total, sealed);
        }
        if let Some(total) = total {
            dispatch.tally.add(total, 1);
        }
        let next = match dispatch.outlet.pop_cell() {
            Some(cell) => Next::Cell(cell),
            None if dispatch.outlet.pop_bare(&mut self.bare) => Next::Bare,
            None => Next::Search,
        };
        self.stamp = dispatch.outlet.last_stamp;
        let is_searcher = matches!(next, Next::Search);
        if is_searcher {
            engine.searchers.add(sealed.is_some());
            self.must_report = dispatch.wants_report;
            self.streaming |= dispatch.streaming;
        } else {
            engine.publish_balance(&mut dispatch);
        }
        drop(dispatch);
        if let Some(sealed) = sealed {
            engine.settle_after_task(sealed, is_searcher);
        }
        next
    }

    /// Runs the user code that a task has left behind: callbacks, its result, forks.
    #[inline(never)]
    fn stay_busy(&mut self, total: Option<Total>, sealed: Option<Sealed>) {
        self.now = None;
        total.into_iter().for_each(|total| self.engine.dispatch.lock().tally.add(total, 1));
        if let Some(tag) = sealed.as_ref().and_then(|sealed| sealed.cell().tag()) {
            self.engine.release_key(Some(tag));
        }
        sealed.into_iter().for_each(|sealed| self.engine.settle_with_callbacks(self.frame, sealed));
        self.frame.run_leftover_forks();
    }

    #[inline(never)]
    fn finish_with_key(&mut self, total: Option<Total>, holder: Sealed) -> Next {
        if self.has_loan {
            let mut dispatch = self.engine.dispatch.lock();
            if let Some(next) = holder.cell().tag().and_then(|tag| dispatch.pass_lent_key(tag)) {
                total.into_iter().for_each(|total| dispatch.tally.add(total, 1));
                drop(dispatch);
                self.engine.settle_after_task(holder, false);
                return Next::Cell(next);
            }
            let is_used_up = dispatch.loan.is_some() && !dispatch.needs_attention;
            drop(dispatch);
            // Only if nobody can be waiting for this task's future.
            if is_used_up && holder.cell().is_abandoned() && !host::has_global_lock() {
                pause(KEY_LINGER);
            }
        }
        self.finish_with_both_locks(total, Some(holder))
    }

    #[inline(never)]
    fn finish_with_both_locks(&mut self, total: Option<Total>, sealed: Option<Sealed>) -> Next {
        let mut locked = Locked::new(self.engine, self.engine.control.lock_patiently());
        total.into_iter().for_each(|total| locked.dispatch.tally.add(total, 1));
        let tag = sealed.as_ref().and_then(|sealed| sealed.cell().tag());
        let is_surplus = locked.control.is_over_max() || locked.control.has_needless_spare();
        let next = if is_surplus {
            tag.into_iter().for_each(|tag| locked.release_key(tag, false));
            None
        } else {
            locked.take_runnable_after(tag)
        };
        self.stamp = locked.dispatch.outlet.last_stamp;
        if next.is_none() {
            self.engine.searchers.add(sealed.is_some());
            self.must_report = is_surplus;
        } else {
            // There was a backlog, so the worker lingers when it has caught up.
            self.streaming = true;
        }
        locked.after.settle = sealed.map(|sealed| (sealed, next.is_none()));
        let next = self.hold(next);
        self.has_loan = matches!(&next, Next::Cell(cell) if cell.tag().is_some_and(|tag| locked.lend_tasks_behind(tag)));
        next
    }

    fn search(&mut self) -> Step {
        if std::mem::take(&mut self.streaming) && !host::has_global_lock() {
            self.linger();
        }
        let mut should_look = self.must_report || self.engine.searchers.hint();
        let mut patience = None;
        loop {
            if should_look && let Some(step) = self.look() {
                self.idle_since = None;
                return step;
            }
            host::detached(|| self.rest(patience.get_or_insert_with(Patience::new)));
            should_look = true;
        }
    }

    /// Lets a submitter that is going at full speed fill a chunk. Taking its tasks as they come would
    /// pull several cache lines away from it every few tasks.
    fn linger(&self) {
        let mut seen = 0;
        for gap in LINGER_GAPS {
            pause(gap);
            let control = self.engine.control.lock_promptly();
            let waiting = control.inbox.len() + control.ranked_tasks();
            if waiting < seen + STREAM_RATE || waiting >= CHUNK.min(control.limits.capacity / 2) {
                return;
            }
            seen = waiting;
        }
    }

    /// Stops searching if there is anything else to do.
    fn look(&mut self) -> Option<Step> {
        let mut locked = self.engine.lock();
        self.deques.update(&locked.control.deques);
        let step = if locked.control.is_over_max() {
            Step::Leave
        } else if locked.control.has_needless_spare() {
            Step::Bench(Deadline::after(locked.control.limits.keep_alive))
        } else if let Some(work) = self.take_work(&mut locked) {
            work
        } else if locked.is_drained() || self.retires_at(&locked).has_passed() {
            Step::Leave
        } else {
            return None;
        };
        locked.stop_searching();
        if let Step::Leave | Step::Bench(_) = step {
            locked.control.remove_worker();
        }
        if let Step::Bench(_) = step {
            locked.control.crew.bench.add(self.parker.waker());
        }
        Some(step)
    }

    /// Forks and the queue take turns, so that neither can starve the other. Stealing happens under
    /// the locks, so that a worker counts as busy only if it has something to run.
    fn take_work(&mut self, locked: &mut Locked<'_>) -> Option<Step> {
        let steal = || self.deques.steal(None).map(Step::Help);
        let is_claimed =
            locked.control.limits.hands_off() && locked.runnable() >= locked.free_workers();
        let steals_first = self.forks_turn && !is_claimed && locked.control.runnable_timers() == 0;
        let mut take = || locked.take_runnable().map(Step::Run);
        let step = if steals_first { steal().or_else(take) } else { take().or_else(steal) }?;
        self.stamp = locked.dispatch.outlet.last_stamp;
        self.forks_turn = matches!(step, Step::Run(_));
        Some(step)
    }

    fn retires_at(&self, locked: &Locked<'_>) -> Deadline {
        let since = self.idle_since.filter(|_| locked.control.idle_workers_may_retire());
        since.map_or(Deadline::NEVER, |since| {
            Deadline::since(since, locked.control.limits.keep_alive)
        })
    }

    /// Spins and then sleeps. It returns as a searcher, when there may be something to do.
    fn rest(&mut self, patience: &mut Patience) {
        let engine = self.engine;
        // More spinners would only take CPUs from the threads that they are waiting for. A searcher
        // that has been woken does not count, since it may take a long time to arrive.
        let has_news = || engine.searchers.hint() || self.deques.have_forks();
        let may_spin = engine.spinners.fetch_add(1, Relaxed) < engine.cpus / 2;
        let found = may_spin && patience.spin(Deadline::NEVER, has_news);
        engine.spinners.fetch_sub(1, Relaxed);
        if found {
            return;
        }

        let mut locked = engine.lock();
        let may_retire = locked.control.idle_workers_may_retire();
        self.idle_since = may_retire.then(|| self.idle_since.unwrap_or_else(Instant::now));
        let retires = self.retires_at(&locked);
        let timer = locked.take_over_from_clock(|| engine.now());
        locked.fifo().release_buffers();
        locked.stop_searching();
        locked.control.crew.sleepers.add(self.parker.waker());
        drop(locked);

        let woken = match timer {
            Some(timer) => sys::punctually(|| self.parker.park(timer.min(retires))),
            None => self.parker.park(retires),
        };
        if !woken {
            let mut locked = engine.lock();
            if locked.control.crew.sleepers.remove(&self.parker.waker()) {
                locked.begin_searching(false);
                return locked.promote_due_timers();
            }
            drop(locked);
            self.parker.park(Deadline::NEVER);
        }
    }

    /// Waits to be recalled as a worker, perhaps with a first task.
    fn sit_on_bench(&mut self, until: Deadline) -> Option<Option<Task>> {
        if !self.parker.park(until) {
            if self.engine.lock().control.crew.bench.remove(&self.parker.waker()) {
                return None;
            }
            self.parker.park(Deadline::NEVER);
        }
        let mut locked = self.engine.lock();
        let first = locked.control.crew.recalls.pop_front()?;
        if first.is_none() {
            locked.begin_searching(true);
            self.must_report = true;
        }
        Some(first)
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests;
