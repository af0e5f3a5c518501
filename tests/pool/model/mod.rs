//! Random sequences of operations on a real pool and on a model of the contract. After each, the
//! pool must come to rest exactly where the model is. `OXPOOL_MODEL_SEEDS` sets how many run.

#[cfg(feature = "capi")]
mod c_front;
mod contract;
mod operations;
mod rust_front;

use std::sync::Arc;
use std::time::Instant;

use contract::{Model, Phase};
use operations::*;

use crate::support::{Random, Watchdog, patience, until};

const RULES: [Rule; 6] = [
    Rule::Abort,
    Rule::CallerRuns,
    Rule::Discard,
    Rule::DiscardOldest,
    Rule::DiscardOldest,
    Rule::BlockBriefly,
];
const CAPACITIES: [usize; 7] = [0, 1, 2, 4, 8, oxpool::UNBOUNDED, oxpool::UNBOUNDED];

/// Makes only operations whose effect does not depend on a race.
struct Generator {
    random: Random,
    /// With a second worker, the order in which expired tasks pass their keys on is a race.
    has_one_worker: bool,
    has_options: bool,
    has_a_busy_key: bool,
}

impl Generator {
    fn new(seed: u64) -> Self {
        Self {
            random: Random(seed).split(),
            has_one_worker: seed.is_multiple_of(3),
            has_options: !seed.is_multiple_of(4),
            has_a_busy_key: seed.is_multiple_of(5),
        }
    }

    fn sizes(&mut self) -> (usize, usize) {
        let max = if self.has_one_worker { 1 } else { 1 + self.random.below(4) };
        (self.random.below(max + 1), max)
    }

    fn setup(&mut self) -> Setup {
        let ((core, max), random) = (self.sizes(), &mut self.random);
        let (capacity, rule) = (random.pick(&CAPACITIES), random.pick(&RULES));
        Setup { core, max, capacity, rule, is_eager: random.one_in(3), is_timed: random.one_in(4) }
    }

    fn spec(&mut self, model: &Model) -> Spec {
        let random = &mut self.random;
        let has_future = random.one_in(2);
        let mut spec =
            Spec { has_future, fails: has_future && random.one_in(5), ..Spec::default() };
        spec.timer = random
            .one_in(8)
            .then(|| random.pick(&[Timer::Due, Timer::Due, Timer::Distant, Timer::Periodic]));
        if self.has_options {
            spec.priority = random.pick(&[0, 0, 0, 0, -2, -1, 1, 2]);
            spec.rule = random.one_in(6).then(|| random.pick(&RULES));
            spec.is_in_group = random.one_in(5);
            spec.key = (spec.timer.is_none() && random.one_in(3)).then(|| random.below(3) as u64);
            spec.has_expired = spec.timer.is_none()
                && (self.has_one_worker || spec.key.is_none())
                && random.one_in(7);
        }
        if self.has_a_busy_key && !random.one_in(5) {
            spec = Spec { key: Some(0), timer: None, has_expired: false, ..spec };
        }
        // Which of two keys passes on first, when their holders go in one step, is left open.
        let holds_key =
            |task: &contract::Task| task.spec.key.is_some() && task.phase != Phase::Over;
        let is_other = |task: &contract::Task| {
            holds_key(task) && task.spec.has_expired && task.spec.key != spec.key
        };
        spec.has_expired &= spec.key.is_none() || model.those(is_other).is_empty();
        spec
    }

    fn operation(&mut self, model: &Model) -> Operation {
        let running = model.in_phase(Phase::Running);
        let futures = model.those(|task| {
            task.spec.has_future && (task.phase != Phase::Over || task.outcome.is_some())
        });
        match self.random.below(200) {
            0..48 if !running.is_empty() => Operation::Finish(self.random.pick(&running)),
            48..64 if !futures.is_empty() => {
                Operation::Cancel(self.random.pick(&futures[futures.len().saturating_sub(6)..]))
            }
            64..72 => {
                let (core, max) = self.sizes();
                Operation::Resize(core, max)
            }
            72..77 => Operation::SetCapacity(self.random.pick(&CAPACITIES)),
            77..82 => Operation::SetRule(self.random.pick(&RULES)),
            82..85 => Operation::Prestart,
            85..87 => Operation::CancelQueued,
            87..89 => Operation::CancelTimers,
            // A new worker might take a member that is about to be cancelled.
            89..91 if !model.may_grow_for_a_key() => Operation::CancelGroup,
            91 if model.tasks.len() > 10 => {
                self.random.pick(&[Operation::Shutdown, Operation::ShutdownNow])
            }
            _ => Operation::Submit(self.spec(model)),
        }
    }
}

struct Trial<F> {
    // Dropped before the witnesses.
    front: F,
    model: Model,
    witnesses: Vec<Arc<Witness>>,
    history: String,
}

impl<F: Front> Trial<F> {
    fn apply(&mut self, operation: Operation) {
        let id = self.witnesses.len();
        self.history += &format!("\n[{id}] {operation:?}");
        let answer = match operation {
            Operation::Submit(spec) => {
                self.witnesses.push(Arc::new(Witness::new(spec)));
                self.front.submit(id, spec, &self.witnesses[id]).map(|()| 0)
            }
            Operation::Finish(id) => {
                self.witnesses[id].gate.open();
                Ok(0)
            }
            _ => self.front.call(operation),
        };
        assert_eq!(answer, self.model.apply(operation), "{}", self.history);
        let start = Instant::now();
        until(|| {
            let difference = self.difference();
            assert!(
                difference.is_none() || start.elapsed() < patience() / 2,
                "{}\n{}",
                self.history,
                difference.unwrap()
            );
            difference.is_none()
        });
    }

    fn difference(&self) -> Option<String> {
        let (found, expected) = (self.front.counts(), self.model.counts());
        if found != expected {
            return Some(format!("found {found:?}\nmodel {expected:?}"));
        }
        self.model.tasks.iter().zip(&self.witnesses).enumerate().find_map(
            |(id, (task, witness))| {
                let found = witness.record.lock().unwrap().clone();
                let expected = Record {
                    runs: task.has_run.into(),
                    saw_stop_request: task.is_asked_to_stop && task.phase == Phase::Over,
                    outcomes: task.outcome.into_iter().collect(),
                };
                let has_future =
                    task.spec.has_future && (task.phase != Phase::Over || task.outcome.is_some());
                let settled = if has_future { self.front.settled(id) } else { task.outcome };
                (found != expected || settled != task.outcome).then(|| {
                    format!("task {id}: found {found:?}, settled as {settled:?}\nmodel {task:?}")
                })
            },
        )
    }
}

fn agrees_with_the_model<F: Front>(first_seed: u64) {
    let seeds = std::env::var("OXPOOL_MODEL_SEEDS").map_or(300, |text| text.parse().unwrap());
    for seed in first_seed..first_seed + seeds {
        let (_watchdog, mut generator) = (Watchdog::start(None), Generator::new(seed));
        let setup = generator.setup();
        let mut trial = Trial {
            front: F::new(setup),
            model: Model::new(setup),
            witnesses: Vec::new(),
            history: format!("seed {seed}: {setup:?}"),
        };
        for _ in 0..20 + generator.random.below(60) {
            trial.apply(generator.operation(&trial.model));
        }
        trial.apply(Operation::Shutdown);
        while let Some(&id) = trial.model.in_phase(Phase::Running).first() {
            trial.apply(Operation::Finish(id));
        }
        trial.apply(Operation::CancelTimers);
        assert_eq!(trial.front.counts().state, oxpool::State::Terminated as usize);
    }
}

#[test]
fn the_rust_api_agrees_with_the_model() {
    agrees_with_the_model::<rust_front::RustFront>(0);
}

#[cfg(feature = "capi")]
#[test]
fn the_c_abi_agrees_with_the_model_and_calls_done_exactly_once() {
    agrees_with_the_model::<c_front::CFront>(1 << 32);
}
