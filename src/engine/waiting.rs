//! Waiting for a future or a fork, and what a pool's own threads do meanwhile.
//!
//! A joiner helps with the descendants of what it waits for. And when every worker waits, one
//! whose task is still queued runs it, since nobody else ever would.

use std::sync::Arc;
use std::task::Waker;

use super::forks::{Deques, Fork, lineage_of};
use super::{Engine, Frame, Locked};
use crate::effort::note;
use crate::fork_join::Lineage;
use crate::sync::{Deadline, Interrupts, Parker, Patience, wait_sliced};
use crate::task::{CellRef, Task, Watcher};
use crate::{Error, sys};

/// Something that a thread can wait for.
pub(crate) trait Awaited {
    fn is_ready(&self) -> bool;

    /// Has `waker` woken when it becomes ready. The caller checks again afterwards.
    fn watch(&self, waker: &Waker);

    fn unwatch(&self, waker: &Waker);

    /// Whether it is work of this pool.
    fn belongs_to(&self, engine: &Engine) -> bool;

    /// The fork whose descendants the waiter may help with.
    fn lineage(&self) -> Option<&Arc<Lineage>> {
        None
    }

    /// Tasks of this pool that would make it ready.
    fn tasks(&self, _engine: &Engine) -> Vec<CellRef> {
        Vec::new()
    }
}

impl Awaited for CellRef {
    #[inline]
    fn is_ready(&self) -> bool {
        self.is_settled()
    }

    fn watch(&self, waker: &Waker) {
        let _ = (**self).watch(Watcher::Waiter(waker.clone()));
    }

    fn unwatch(&self, waker: &Waker) {
        (**self).unwatch(waker);
    }

    fn belongs_to(&self, engine: &Engine) -> bool {
        self.pool == engine.id()
    }

    fn lineage(&self) -> Option<&Arc<Lineage>> {
        lineage_of(self)
    }

    fn tasks(&self, _engine: &Engine) -> Vec<CellRef> {
        vec![self.clone()]
    }
}

/// A stolen side of a join, or a scope. Only its maker waits for it.
impl Awaited for Arc<Lineage> {
    fn is_ready(&self) -> bool {
        self.is_finished()
    }

    fn watch(&self, waker: &Waker) {
        self.set_joiner(waker.clone());
    }

    /// The next waker replaces this one.
    fn unwatch(&self, _waker: &Waker) {}

    fn belongs_to(&self, _engine: &Engine) -> bool {
        true
    }

    fn lineage(&self) -> Option<&Arc<Lineage>> {
        Some(self)
    }
}

/// The pool's own threads that are asleep in an untimed wait for its work.
#[derive(Default)]
pub(super) struct Waiters {
    list: Vec<Waiter>,
    stuck_workers: usize,
    joiners: usize,
}

struct Waiter {
    waker: Waker,
    is_stuck_worker: bool,
    joins: Option<Arc<Lineage>>,
    tasks: Vec<CellRef>,
    /// What it is to do when it wakes.
    next: Next,
}

impl Waiters {
    pub(super) fn want_forks(&self) -> bool {
        self.joiners > 0
    }

    fn add(&mut self, waiter: Waiter) {
        self.stuck_workers += usize::from(waiter.is_stuck_worker);
        self.joiners += usize::from(waiter.joins.is_some());
        self.list.push(waiter);
    }

    /// Stops counting a waiter that is about to go on.
    fn release(&mut self, index: usize) -> &mut Waiter {
        let waiter = &mut self.list[index];
        self.stuck_workers -= usize::from(std::mem::take(&mut waiter.is_stuck_worker));
        self.joiners -= usize::from(waiter.joins.take().is_some());
        waiter
    }

    fn remove(&mut self, waker: &Waker) -> Next {
        let index = self.list.iter().rposition(|waiter| waiter.waker.data() == waker.data());
        let index = index.expect("a waiter is listed until it removes itself");
        self.release(index);
        self.list.swap_remove(index).next
    }
}

impl Locked<'_> {
    /// Wakes those who may help with a new fork of this lineage.
    pub(super) fn wake_joiners_of(&mut self, fork: &Lineage) {
        let waiters = &mut self.control.waiters;
        for index in 0..waiters.list.len() {
            if waiters.list[index].joins.as_ref().is_some_and(|joined| fork.descends_from(joined)) {
                self.after.wake(waiters.release(index).waker.clone());
            }
        }
    }

    #[inline]
    pub(super) fn rescue_stalled_workers(&mut self) {
        let stuck = self.control.waiters.stuck_workers;
        if stuck > 0 && stuck >= self.control.crew.workers && self.runnable() > 0 {
            self.rescue();
        }
    }

    #[cold]
    fn rescue(&mut self) {
        note!(SlowPath);
        sys::secure_headroom();
        let stuck = self.control.waiters.list.iter().enumerate().filter(|(_, w)| w.is_stuck_worker);
        let awaited: Vec<_> = stuck
            .flat_map(|(index, w)| w.tasks.iter().rev().map(move |cell| (index, cell.clone())))
            .collect();
        let found = awaited
            .iter()
            .rev()
            .find_map(|(index, cell)| Some((*index, self.first_in_line(cell)?)));
        let Some((index, cell)) = found else { return };
        // A serial pool has promised that no task starts inside another.
        let task = if self.engine.serial { None } else { self.withdraw(&cell) };
        self.control.outsiders += isize::from(task.is_some());
        self.publish_length();
        let waiter = self.control.waiters.release(index);
        waiter.next = task.map_or(Next::Deadlock, Next::Rescue);
        self.after.wake(waiter.waker.clone());
    }
}

enum Next {
    LookAgain,
    Help { fork: Fork, stolen: bool },
    Rescue(Task),
    Deadlock,
}

// SAFETY: a waiter that is listed never holds a `Next::Help`, the one variant with a raw pointer.
#[allow(unsafe_code)]
unsafe impl Send for Waiter {}

/// Waits until `goal` is ready.
#[inline]
pub(crate) fn wait_for(
    goal: &dyn Awaited,
    deadline: Deadline,
    interrupts: Interrupts,
) -> Result<(), Error> {
    Frame::with_current(|frame| {
        let frame = frame.filter(|_| deadline == Deadline::NEVER);
        let joiner = frame.filter(|frame| frame.may_fork() && goal.belongs_to(frame.engine()));
        let joining = joiner.zip(goal.lineage());
        let worker = frame.and_then(Frame::worker).filter(|frame| goal.belongs_to(frame.engine()));
        let engine = joining.map(|(frame, _)| frame).or(worker).map(Frame::engine);
        let is_stuck_worker =
            worker.zip(engine).is_some_and(|(worker, engine)| worker.serves(engine));
        Wait { goal, engine, joining, is_stuck_worker }.finish(deadline, interrupts)
    })
}

struct Wait<'a> {
    goal: &'a dyn Awaited,
    /// Set if the pool should know of this wait.
    engine: Option<&'a Engine>,
    joining: Option<(&'a Frame, &'a Arc<Lineage>)>,
    is_stuck_worker: bool,
}

impl Wait<'_> {
    fn finish(&self, deadline: Deadline, interrupts: Interrupts) -> Result<(), Error> {
        while !self.goal.is_ready() {
            let next = match self.joining.and_then(|(frame, joined)| frame.take_own_fork(joined)) {
                Some(fork) => Next::Help { fork, stolen: false },
                None => {
                    let mut patience = Patience::new();
                    wait_sliced(deadline, interrupts, |slice| self.rest(slice, &mut patience))?
                }
            };
            match (next, self.engine) {
                (Next::Help { fork, stolen }, Some(engine)) => engine.run_fork(fork, stolen),
                (Next::Rescue(task), Some(engine)) => engine.run_as_outsider(task),
                (Next::Deadlock, _) => return Err(Error::WouldDeadlock),
                _ => {}
            }
        }
        Ok(())
    }

    fn deques(&self) -> Option<Deques> {
        self.joining.map(|(frame, _)| frame.engine().control.lock().deques.clone())
    }

    fn poll(&self, deques: Option<&Deques>) -> Option<Next> {
        if self.goal.is_ready() {
            return Some(Next::LookAgain);
        }
        let fork = deques?.steal(Some(self.joining?.1))?;
        Some(Next::Help { fork, stolen: true })
    }

    /// Spins and then sleeps, until there is something to do.
    fn rest(&self, deadline: Deadline, patience: &mut Patience) -> Option<Next> {
        let deques = self.deques();
        let mut next = self.poll(deques.as_ref());
        if next.is_some() || deadline.has_passed() {
            return next;
        }
        let found = || {
            next = self.poll(deques.as_ref());
            next.is_some()
        };
        if patience.spin(deadline, found) { next } else { self.sleep(deadline) }
    }

    fn sleep(&self, deadline: Deadline) -> Option<Next> {
        if self.engine.is_some() {
            // Polling would hide the wait from the pool, which may have to rescue it.
            sys::secure_headroom();
        }
        let parker = Parker::for_wait(deadline)?;
        let waker = parker.waker();
        self.goal.watch(&waker);
        if let Some(engine) = self.engine {
            let waiter = Waiter {
                waker: waker.clone(),
                is_stuck_worker: self.is_stuck_worker,
                joins: self.joining.map(|(_, joined)| Arc::clone(joined)),
                tasks: self.goal.tasks(engine),
                next: Next::LookAgain,
            };
            engine.lock().control.waiters.add(waiter);
        }
        let found = self.poll(self.deques().as_ref());
        let woken = found.is_some() || parker.park(deadline);
        self.goal.unwatch(&waker);
        // A joiner has no task to rescue, so a fork that it found never meets an order.
        match self.engine.map(|engine| engine.lock().control.waiters.remove(&waker)) {
            Some(Next::LookAgain) | None => found.or(woken.then_some(Next::LookAgain)),
            ordered => ordered,
        }
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;
    use crate::Config;
    use crate::effort::{Step, steps_of};
    use crate::engine::rig::{Rig, fill};

    fn waiter(is_stuck_worker: bool, joins: Option<Arc<Lineage>>) -> Waiter {
        let (waker, tasks) = (Waker::noop().clone(), Vec::new());
        Waiter { waker, is_stuck_worker, joins, tasks, next: Next::LookAgain }
    }

    #[test]
    fn forks_are_announced_only_while_a_joiner_sleeps() {
        let mut waiters = Waiters::default();
        waiters.add(waiter(false, Some(Lineage::new(None, None))));
        assert!(waiters.want_forks());
        waiters.remove(Waker::noop());
        assert!(!waiters.want_forks());
    }

    #[test]
    fn a_rescue_is_sought_only_if_a_worker_is_stuck_and_work_waits() {
        let seeks = |mut locked: Locked<'_>| {
            steps_of(|| locked.rescue_stalled_workers()).contains(&Step::SlowPath)
        };
        let rig = Rig::new(Config::fixed(1));
        rig.lock().control.waiters.add(waiter(true, None));
        assert!(!seeks(rig.lock()));
        fill(&rig.pool, 1);
        assert!(seeks(rig.lock()));

        let mut locked = rig.lock();
        locked.control.waiters.remove(Waker::noop());
        locked.control.remove_worker();
        assert!(!seeks(locked));
    }
}
