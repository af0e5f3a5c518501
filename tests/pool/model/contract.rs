//! The contract as a small sequential program, written from `docs/behaviour.md` and
//! `docs/production.md`. It describes a pool at rest, whose running tasks all wait to be finished.

use super::operations::{Counts, Operation, Rule, Setup, Spec, Status, Timer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    NotDue,
    BehindKey,
    Runnable,
    Running,
    Over,
}

#[derive(Debug)]
pub struct Task {
    pub spec: Spec,
    pub phase: Phase,
    /// When it took its present place in line.
    turn: usize,
    pub has_run: bool,
    pub is_asked_to_stop: bool,
    /// `None` for ever if it was refused.
    pub outcome: Option<Status>,
}

#[derive(Debug)]
pub struct Model {
    pub setup: Setup,
    pub tasks: Vec<Task>,
    workers: usize,
    largest_workers: usize,
    is_shut_down: bool,
    is_stopped: bool,
    is_group_cancelled: bool,
    rejected: usize,
    ran_on_caller: usize,
    turns: usize,
}

impl Model {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            tasks: Vec::new(),
            workers: 0,
            largest_workers: 0,
            is_shut_down: false,
            is_stopped: false,
            is_group_cancelled: false,
            rejected: 0,
            ran_on_caller: 0,
            turns: 0,
        }
    }

    pub fn those(&self, wanted: impl Fn(&Task) -> bool) -> Vec<usize> {
        (0..self.tasks.len()).filter(|&id| wanted(&self.tasks[id])).collect()
    }

    pub fn in_phase(&self, phase: Phase) -> Vec<usize> {
        self.those(|task| task.phase == phase)
    }

    fn queued(&self) -> Vec<usize> {
        self.those(|task| {
            task.spec.timer.is_none() && matches!(task.phase, Phase::Runnable | Phase::BehindKey)
        })
    }

    fn timers(&self) -> Vec<usize> {
        self.those(|task| {
            task.spec.timer.is_some() && matches!(task.phase, Phase::Runnable | Phase::NotDue)
        })
    }

    fn free_workers(&self) -> usize {
        self.workers - self.in_phase(Phase::Running).len()
    }

    fn hands_off(&self) -> bool {
        self.setup.is_eager || self.setup.capacity == 0
    }

    /// Whether a task that gets its key might start a worker.
    pub fn may_grow_for_a_key(&self) -> bool {
        self.hands_off() && self.workers < self.setup.max
    }

    pub fn counts(&self) -> Counts {
        let ended = |status| self.those(|task| task.outcome == Some(status)).len();
        let is_over = self.is_drained() && self.workers == 0;
        Counts {
            state: if is_over {
                4
            } else {
                usize::from(self.is_shut_down) + usize::from(self.is_stopped)
            },
            limits: [self.setup.core, self.setup.max, self.setup.capacity],
            workers: self.workers,
            largest_workers: self.largest_workers,
            active: self.in_phase(Phase::Running).len(),
            queued: self.queued().len(),
            timers: self.timers().len(),
            accepted: self.those(|task| task.phase != Phase::Over || task.outcome.is_some()).len(),
            ended: [
                Status::Ok,
                Status::Failed,
                Status::Cancelled,
                Status::Discarded,
                Status::Expired,
            ]
            .map(ended),
            rejected: self.rejected,
            ran_on_caller: self.ran_on_caller,
            timed_runs: if self.setup.is_timed {
                ended(Status::Ok) + ended(Status::Failed)
            } else {
                0
            },
        }
    }

    /// Returns what the call returns, with 0 for nothing and 1 for true.
    pub fn apply(&mut self, operation: Operation) -> Result<usize, Status> {
        let mut count = 0;
        match operation {
            Operation::Submit(spec) => {
                let admitted = self.submit(spec);
                self.come_to_rest();
                admitted?;
            }
            Operation::Finish(id) => self.run_to_end(id, false),
            Operation::Cancel(id) => count = self.cancel(vec![id]),
            Operation::CancelQueued => count = self.cancel(self.queued()),
            Operation::CancelTimers => count = self.cancel(self.timers()),
            Operation::CancelGroup => {
                self.is_group_cancelled = true;
                count = self.cancel(self.those(|task| task.spec.is_in_group));
            }
            Operation::Resize(core, max) => (self.setup.core, self.setup.max) = (core, max),
            Operation::SetCapacity(capacity) => self.setup.capacity = capacity,
            Operation::SetRule(rule) => self.setup.rule = rule,
            Operation::Prestart
                if self.is_shut_down && self.in_phase(Phase::Runnable).is_empty() => {}
            Operation::Prestart => {
                count = self.setup.core.saturating_sub(self.workers);
                self.add_workers(count);
            }
            Operation::Shutdown => {
                self.is_shut_down = true;
                self.cancel(self.those(|task| task.spec.timer == Some(Timer::Periodic)));
            }
            Operation::ShutdownNow => {
                (self.is_shut_down, self.is_stopped) = (true, true);
                count = self.cancel(self.those(|_| true));
            }
        }
        self.come_to_rest();
        Ok(count)
    }

    fn submit(&mut self, spec: Spec) -> Result<(), Status> {
        let id = self.tasks.len();
        let (has_run, is_asked_to_stop) = (false, false);
        self.tasks.push(Task {
            spec,
            phase: Phase::Over,
            turn: 0,
            has_run,
            is_asked_to_stop,
            outcome: None,
        });
        if spec.is_in_group && self.is_group_cancelled {
            return Err(Status::GroupCancelled);
        }
        if self.is_shut_down {
            return Err(Status::ShutDown);
        }
        match spec.timer {
            None => {
                while !self.admit(id) {
                    if !self.clear_expired_heads() {
                        return self.apply_rule(id);
                    }
                }
            }
            Some(Timer::Due) => {
                self.add_workers(self.calls_for_a_worker().into());
                self.line_up(id);
            }
            Some(_) => {
                self.tasks[id].phase = Phase::NotDue;
                self.add_workers((self.workers < self.setup.core).into());
            }
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.queued().len() < self.setup.capacity || (self.hands_off() && self.free_workers() > 0)
    }

    fn calls_for_a_worker(&self) -> bool {
        let Setup { core, max, is_eager, .. } = self.setup;
        let grows_first =
            if is_eager { self.free_workers() == 0 } else { self.workers < core.max(1) };
        self.workers < max && (grows_first || !self.has_room())
    }

    /// False if the pool is full.
    fn admit(&mut self, id: usize) -> bool {
        let fits = if self.is_key_held(id) {
            self.queued().len() < self.setup.capacity
        } else if self.calls_for_a_worker() {
            self.add_workers(1);
            self.start(id);
            return true;
        } else {
            self.has_room()
        };
        if fits {
            self.line_up(id);
        }
        fits
    }

    fn apply_rule(&mut self, id: usize) -> Result<(), Status> {
        match self.tasks[id].spec.rule.unwrap_or(self.setup.rule) {
            Rule::CallerRuns if !self.is_key_held(id) => {
                self.ran_on_caller += 1;
                self.run_to_end(id, true);
            }
            Rule::Abort | Rule::BlockBriefly | Rule::CallerRuns => {
                self.rejected += 1;
                return Err(Status::Rejected);
            }
            Rule::Discard => self.end(id, Status::Discarded, true),
            Rule::DiscardOldest => {
                let victim = self.victim(self.tasks[id].spec.priority);
                if victim.is_some() {
                    self.line_up(id);
                }
                self.end(victim.unwrap_or(id), Status::Discarded, true);
            }
        }
        Ok(())
    }

    /// The first in line of each level and behind each key.
    fn heads(&self, among: &[usize]) -> Vec<usize> {
        let line = |task: &Task| match task.phase {
            Phase::BehindKey => (task.spec.key, 0),
            _ => (None, task.spec.priority),
        };
        let is_ahead =
            |other: &Task, task: &Task| line(other) == line(task) && other.turn < task.turn;
        let is_head =
            |&id: &usize| !among.iter().any(|&other| is_ahead(&self.tasks[other], &self.tasks[id]));
        among.iter().copied().filter(is_head).collect()
    }

    /// The oldest of the lowest priority. In level 0, runnable tasks go before those behind keys.
    fn victim(&self, priority: i32) -> Option<usize> {
        let order = |&id: &usize| {
            let Task { spec, phase, turn, .. } = self.tasks[id];
            (spec.priority, spec.priority == 0 && phase == Phase::BehindKey, turn)
        };
        let heads = self.heads(&self.queued()).into_iter();
        heads.filter(|&id| self.tasks[id].spec.priority <= priority).min_by_key(order)
    }

    /// Says whether there were any.
    fn clear_expired_heads(&mut self) -> bool {
        let mut expired = Vec::new();
        let in_levels = self.those(|task| {
            task.spec.timer.is_some() && task.phase == Phase::Runnable && task.spec.priority != 0
        });
        let mut left = [self.queued(), in_levels].concat();
        while let Some(id) =
            self.heads(&left).into_iter().find(|&id| self.tasks[id].spec.has_expired)
        {
            left.retain(|&other| other != id);
            expired.push(id);
        }
        let found_any = !expired.is_empty();
        self.give_up(expired, Status::Expired);
        found_any
    }

    fn cancel(&mut self, tasks: Vec<usize>) -> usize {
        let (running, waiting): (Vec<_>, Vec<_>) = (tasks.into_iter())
            .filter(|&id| self.tasks[id].phase != Phase::Over)
            .partition(|&id| self.tasks[id].phase == Phase::Running);
        running.into_iter().for_each(|id| self.tasks[id].is_asked_to_stop = true);
        let count = waiting.len();
        self.give_up(waiting, Status::Cancelled);
        count
    }

    /// Newest first, so that no key passes to one of them.
    fn give_up(&mut self, mut tasks: Vec<usize>, outcome: Status) {
        tasks.sort_unstable();
        tasks.into_iter().rev().for_each(|id| self.end(id, outcome, true));
    }

    fn is_key_held(&self, id: usize) -> bool {
        let key = self.tasks[id].spec.key;
        let holds = |task: &Task| {
            task.spec.key == key && matches!(task.phase, Phase::Runnable | Phase::Running)
        };
        key.is_some() && !self.those(holds).is_empty()
    }

    fn line_up(&mut self, id: usize) {
        self.turns += 1;
        self.tasks[id].turn = self.turns;
        self.tasks[id].phase =
            if self.is_key_held(id) { Phase::BehindKey } else { Phase::Runnable };
    }

    fn start(&mut self, id: usize) {
        (self.tasks[id].phase, self.tasks[id].has_run) = (Phase::Running, true);
        if self.tasks[id].spec.has_expired {
            self.run_to_end(id, false);
        }
    }

    fn run_to_end(&mut self, id: usize, is_on_caller: bool) {
        let Spec { has_expired, fails, .. } = self.tasks[id].spec;
        self.tasks[id].has_run = !has_expired;
        let outcome = if has_expired {
            Status::Expired
        } else if fails {
            Status::Failed
        } else {
            Status::Ok
        };
        self.end(id, outcome, is_on_caller);
    }

    /// A worker that ends a task can take the next of its key. Anyone else may have to start one.
    fn end(&mut self, id: usize, outcome: Status, is_by_outsider: bool) {
        (self.tasks[id].phase, self.tasks[id].outcome) = (Phase::Over, Some(outcome));
        let key = self.tasks[id].spec.key;
        let next = self.those(|task| task.phase == Phase::BehindKey && task.spec.key == key);
        if let Some(&next) = next.first().filter(|&&next| !self.is_key_held(next)) {
            self.line_up(next);
            let is_short = self.in_phase(Phase::Runnable).len() > self.free_workers();
            self.add_workers((is_by_outsider && is_short && self.may_grow_for_a_key()).into());
        }
    }

    fn add_workers(&mut self, count: usize) {
        self.workers += count;
        self.largest_workers = self.largest_workers.max(self.workers);
    }

    fn is_drained(&self) -> bool {
        self.is_shut_down && self.queued().is_empty() && self.timers().is_empty()
    }

    fn come_to_rest(&mut self) {
        loop {
            self.workers -= self.free_workers().min(self.workers.saturating_sub(self.setup.max));
            let runnable = self.in_phase(Phase::Runnable);
            let missing = self.setup.core.max(1).saturating_sub(self.workers);
            self.add_workers(missing.min(runnable.len().saturating_sub(self.free_workers())));
            let order = |&id: &usize| {
                let Task { spec, turn, .. } = self.tasks[id];
                (spec.timer.is_none() || spec.priority != 0, -spec.priority, turn)
            };
            match runnable.into_iter().min_by_key(order) {
                Some(next) if self.free_workers() > 0 => self.start(next),
                _ => break,
            }
        }
        if self.is_drained() {
            self.workers -= self.free_workers();
        }
    }
}
