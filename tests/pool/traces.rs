//! Replays what the JDK's `ThreadPoolExecutor` did.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use oxpool::{Config, Error, Failure, Job, Outcome, Policy};

use crate::support::*;

#[derive(Default)]
struct Seen {
    running: BTreeSet<u32>,
    results: HashMap<u32, &'static str>,
}

struct Held {
    number: u32,
    gate: Gate,
    caller: ThreadId,
    seen: Arc<Mutex<Seen>>,
}

impl Job for Held {
    type Output = ();

    fn run(&mut self) -> Result<(), Failure> {
        if thread::current().id() == self.caller {
            self.seen.lock().unwrap().results.insert(self.number, "ran_on_caller");
        } else {
            self.seen.lock().unwrap().running.insert(self.number);
            self.gate.pass();
        }
        Ok(())
    }

    fn end(self, outcome: Outcome<'_>) {
        let mut seen = self.seen.lock().unwrap();
        seen.running.remove(&self.number);
        if outcome == Err(&Error::Discarded) {
            seen.results.insert(self.number, "discarded");
        }
    }
}

struct Replay {
    pool: Pool,
    gates: HashMap<u32, Gate>,
    seen: Arc<Mutex<Seen>>,
}

impl Replay {
    fn new(header: &str) -> Self {
        let values: Vec<_> =
            header.split(' ').map(|pair| pair.split_once('=').unwrap().1).collect();
        let size = |index: usize| match values[index] {
            "unbounded" => oxpool::UNBOUNDED,
            number => number.parse().unwrap(),
        };
        let policy = match values[3] {
            "abort" => Policy::Abort,
            "caller_runs" => Policy::CallerRuns,
            "discard" => Policy::Discard,
            "discard_oldest" => Policy::DiscardOldest,
            other => panic!("unknown policy {other}"),
        };
        let config = Config::new(size(0), size(1), size(2)).keep_alive(HOUR).rejection(policy);
        Self { pool: pool(config), gates: HashMap::new(), seen: Arc::default() }
    }

    fn step(&mut self, step: &str) -> String {
        let ok = |result: Result<(), Error>| result.map(|()| "ok".to_owned()).unwrap();
        match step.split(' ').collect::<Vec<_>>()[..] {
            ["execute", number] => self.execute(number.parse().unwrap()).to_owned(),
            ["finish", number] => {
                self.gates[&number.parse().unwrap()].open();
                "ok".to_owned()
            }
            ["resize", core, max] => {
                ok(self.pool.resize(core.parse().unwrap(), max.parse().unwrap()))
            }
            ["prestart"] => format!("started:{}", self.pool.prestart().unwrap()),
            ["shutdown"] => ok(self.pool.shutdown()),
            ["shutdown_now"] => format!("dropped:{}", self.pool.shutdown_now().unwrap()),
            _ => panic!("unknown step {step}"),
        }
    }

    fn execute(&mut self, number: u32) -> &'static str {
        let gate = self.gates.entry(number).or_default().clone();
        let job = Held { number, gate, caller: thread::current().id(), seen: self.seen.clone() };
        match self.pool.execute_job(job).map_err(Error::from) {
            Ok(()) => self.seen.lock().unwrap().results.get(&number).copied().unwrap_or("accepted"),
            Err(Error::Rejected) => "rejected",
            Err(Error::ShutDown) => "shut_down",
            Err(other) => panic!("{other}"),
        }
    }

    /// `None` while a task is starting or ending.
    fn describe(&self) -> Option<String> {
        let stats = self.pool.now();
        let running: Vec<_> =
            self.seen.lock().unwrap().running.iter().map(u32::to_string).collect();
        let list = if running.is_empty() { "-".to_owned() } else { running.join(",") };
        let (queued, workers, state) = (stats.queued, stats.workers, stats.state.name());
        (stats.active == running.len())
            .then(|| format!("running={list} queued={queued} workers={workers} state={state}"))
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        self.gates.values().for_each(Gate::open);
    }
}

#[test]
fn every_scenario_replays_with_no_difference() {
    let (mut replay, mut steps) = (None, 0);
    for (number, line) in (1..).zip(include_str!("../jdk.traces").lines()) {
        if let Some(header) = line.strip_prefix("pool ") {
            replay = Some(Replay::new(header));
        } else if let Some((step, expected)) =
            line.split_once(" => ").filter(|_| !line.starts_with('#'))
        {
            let replay = replay.as_mut().unwrap();
            let (result, at_rest) = expected.split_once(' ').unwrap();
            assert_eq!(replay.step(step), result, "line {number}");
            let start = Instant::now();
            until(|| {
                let seen = replay.describe();
                assert!(start.elapsed() < Duration::from_secs(20), "line {number}: {seen:?}");
                seen.as_deref() == Some(at_rest)
            });
            steps += 1;
        }
    }
    assert_eq!(steps, 1555);
}
