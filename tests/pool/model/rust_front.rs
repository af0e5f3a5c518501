use std::collections::HashMap;
use std::sync::Arc;

use oxpool::{
    Config, Error, Failure, Group, Growth, Job, Outcome, Policy, Repeat, TaskFuture, TaskOptions,
};

use super::operations::*;
use crate::support::{HOUR, NOW, Pool, pool};

pub struct RustFront {
    pool: Pool,
    group: Group,
    futures: HashMap<usize, TaskFuture<()>>,
}

struct Witnessed(Arc<Witness>);

impl Job for Witnessed {
    type Output = ();

    fn run(&mut self) -> Result<(), Failure> {
        self.0.run(oxpool::stop_requested).ok_or_else(|| Failure::new("as asked"))
    }

    fn end(self, outcome: Outcome<'_>) {
        self.0.end(outcome.map_or_else(status, |()| Status::Ok));
    }
}

fn status(error: &Error) -> Status {
    match error {
        Error::Rejected => Status::Rejected,
        Error::ShutDown => Status::ShutDown,
        Error::Failed(_) => Status::Failed,
        Error::Cancelled => Status::Cancelled,
        Error::Discarded => Status::Discarded,
        Error::Expired => Status::Expired,
        Error::GroupCancelled => Status::GroupCancelled,
        other => panic!("the contract has no {other:?} here"),
    }
}

fn policy(rule: Rule) -> Policy {
    use Policy::*;
    [Abort, CallerRuns, Discard, DiscardOldest, Block { timeout: NOW }][rule as usize]
}

impl Front for RustFront {
    fn new(setup: Setup) -> Self {
        let config = Config::new(setup.core, setup.max, setup.capacity)
            .keep_alive(HOUR)
            .growth(if setup.is_eager { Growth::Eager } else { Growth::QueueFirst })
            .rejection(policy(setup.rule))
            .timing(setup.is_timed);
        let pool = pool(config);
        Self { group: pool.group(), pool, futures: HashMap::new() }
    }

    fn submit(&mut self, id: usize, spec: Spec, witness: &Arc<Witness>) -> Result<(), Status> {
        let options = TaskOptions::new().priority(spec.priority);
        let options = spec.key.into_iter().fold(options, TaskOptions::key);
        let options = spec.rule.map(policy).into_iter().fold(options, TaskOptions::rejection);
        let options = if spec.has_expired { options.expires_after(NOW) } else { options };
        let view = match spec.is_in_group {
            true => self.group.with_options(options),
            false => self.pool.with_options(options),
        };
        let (job, keep) = (Witnessed(witness.clone()), |future| {
            self.futures.extend(spec.has_future.then_some((id, future)));
        });
        match spec.timer {
            None if spec.has_future => view.submit_job(job, keep),
            None => view.execute_job(job),
            Some(Timer::Due) => view.schedule_job(NOW, Repeat::Never, job, keep),
            Some(Timer::Distant) => view.schedule_job(HOUR, Repeat::Never, job, keep),
            Some(Timer::Periodic) => view.schedule_job(HOUR, Repeat::FixedRate(HOUR), job, keep),
        }
        .map_err(|refused| status(&refused.error))
    }

    fn call(&self, operation: Operation) -> Result<usize, Status> {
        let pool = &self.pool;
        match operation {
            Operation::Cancel(id) => Ok(self.futures[&id].cancel().into()),
            Operation::CancelQueued => pool.cancel_queued(),
            Operation::CancelTimers => pool.cancel_timers(),
            Operation::CancelGroup => self.group.cancel(),
            Operation::Resize(core, max) => pool.resize(core, max).map(|()| 0),
            Operation::SetCapacity(capacity) => pool.set_queue_capacity(capacity).map(|()| 0),
            Operation::SetRule(rule) => pool.set_rejection(policy(rule)).map(|()| 0),
            Operation::Prestart => pool.prestart(),
            Operation::Shutdown => pool.shutdown().map(|()| 0),
            Operation::ShutdownNow => pool.shutdown_now(),
            Operation::Submit(_) | Operation::Finish(_) => unreachable!(),
        }
        .map_err(|error| status(&error))
    }

    fn counts(&self) -> Counts {
        let stats = self.pool.now();
        Counts {
            state: stats.state as usize,
            limits: [stats.core_workers, stats.max_workers, stats.queue_capacity],
            workers: stats.workers,
            largest_workers: stats.largest_workers,
            active: stats.active,
            queued: stats.queued,
            timers: stats.timers,
            accepted: stats.accepted as usize,
            ended: [stats.completed, stats.failed, stats.cancelled, stats.discarded, stats.expired]
                .map(|total| total as usize),
            rejected: stats.rejected as usize,
            ran_on_caller: stats.ran_on_caller as usize,
            timed_runs: stats.timing.map_or(0, |timing| timing.run_time.count as usize),
        }
    }

    fn settled(&self, id: usize) -> Option<Status> {
        match self.futures[&id].get(NOW) {
            Ok(()) => Some(Status::Ok),
            Err(Error::TimedOut) => None,
            Err(error) => Some(status(&error)),
        }
    }
}
