//! Which task and which pool a piece of code belongs to, when they nest.

use std::sync::{Arc, OnceLock};
use std::thread;

use oxpool::{Config, Error, FOREVER, Failure, Policy, PoolHandle, TaskFuture};

use crate::support::*;

fn thread_name() -> String {
    thread::current().name().unwrap().to_owned()
}

#[test]
fn joins_forks_and_scopes_of_another_pool_run_on_that_pool() {
    let (home, other) = (pool(Config::fixed(1)), pool(Config::fixed(1).thread_name("other")));
    let [own, far] = [home.handle(), other.handle()];
    assert!(!own.is_own_thread());
    let names = home.submit(move || {
        assert!(own.is_own_thread() && !far.is_own_thread());
        // The first leaves this task ready to fork.
        own.join(|| (), || ()).unwrap();
        let scoped = OnceLock::new();
        far.scope(|scope| scope.fork(|_| _ = scoped.set(thread_name()))).unwrap();
        [
            far.join(|| (), thread_name).unwrap().1,
            far.fork(thread_name).unwrap().wait().unwrap(),
            scoped.into_inner().unwrap(),
        ]
    });
    assert_eq!(names.unwrap().wait().unwrap(), ["other-1"; 3]);
}

#[test]
fn a_scope_that_is_lent_to_another_pool_runs_its_forks_there_at_once() {
    let ([home, other], ran) = ([(); 2].map(|()| pool(Config::fixed(1))), Counter::default());
    let joined =
        home.scope(|scope| other.join(|| (scope.fork(|_| _ = ran.add()), ran.get()).1, || ()));
    assert_eq!(joined, Ok(Ok((1, ()))));
}

#[test]
fn a_worker_neither_runs_nor_rescues_the_work_of_another_pool() {
    let (home, other) = (pool(Config::fixed(1)), pool(Config::fixed(1).thread_name("other")));
    let (gate, far, forked) = (Gate::default(), other.handle(), Arc::new(OnceLock::new()));
    let (held, slot) = (gate.clone(), forked.clone());
    other
        .execute(move || (slot.set(far.fork(thread_name).unwrap()).unwrap(), held.pass()).1)
        .unwrap();
    gate.await_arrivals(1);
    let queued = other.submit(thread_name).unwrap();
    let waiter = home.submit(move || {
        assert_eq!(forked.get().unwrap().wait_settled(MS), Err(Error::TimedOut));
        [queued.wait(), forked.get().unwrap().get(FOREVER).cloned()]
    });
    let (waiter, behind) = (waiter.unwrap(), home.submit(|| ()).unwrap());
    assert_eq!(behind.wait_settled(30 * MS), Err(Error::TimedOut));
    gate.open();
    assert_eq!(waiter.wait().unwrap().map(Result::unwrap), ["other-1"; 2]);
}

#[test]
fn a_task_on_its_caller_keeps_its_forks_in_its_own_pool_and_runs_those_that_are_left() {
    let full = pool(Config::new(1, 1, 0).rejection(Policy::CallerRuns));
    let (home, gate, log) = (pool(Config::fixed(1)), full.occupy(1), Log::default());
    let (far, seen) = (full.handle(), log.clone());
    let task = move || {
        oxpool::join(|| (), || ());
        let (inner, add) = (far.clone(), seen.adder("fork"));
        far.execute(move || drop(inner.fork(add))).unwrap();
        seen.add("returned");
    };
    home.submit(task).unwrap().wait().unwrap();
    assert_eq!(log.get(), ["fork", "returned"]);
    gate.open();
}

#[test]
fn in_a_callback_a_fork_is_a_submission() {
    let pool = pool(Config::fixed(1));
    let (gate, own) = (pool.occupy(1), pool.handle());
    let fork_in_destructor = on_drop(move || drop(own.fork(|| ())));
    assert!(pool.submit(move || drop(fork_in_destructor)).unwrap().cancel());
    assert_eq!(pool.now().queued, 1);
    gate.open();
}

#[test]
fn a_scope_and_a_stolen_side_are_inside_their_task() {
    let (pool, own) = (pool(Config::fixed(2)), Arc::new(OnceLock::<TaskFuture<_>>::new()));
    let (handle, slot) = (pool.handle(), own.clone());
    let task = move || {
        let (stolen, wait) = (Gate::default(), || slot.wait().wait_settled(FOREVER));
        [
            handle.scope(|_| wait()).unwrap(),
            oxpool::join(|| stolen.pass(), || (stolen.open(), wait()).1).1,
        ]
    };
    own.set(pool.submit(task).unwrap()).unwrap();
    assert_eq!(
        own.wait().get(FOREVER),
        Ok(&[Err(Error::WouldDeadlock), Err(Error::WouldDeadlock)])
    );
}

#[test]
fn a_join_in_a_task_that_has_failed_has_an_outcome_of_its_own() {
    let (pool, log) = (pool(Config::fixed(1)), Log::default());
    let (own, seen) = (pool.handle(), log.clone());
    let task = pool.submit(move || {
        own.join(|| (), || ()).unwrap();
        oxpool::fail_current(Failure::new("outer"));
        seen.add(format!("{:?}", own.join(|| 1, || 2)));
        seen.add(failure_of(own.join(|| (), || oxpool::fail_current(Failure::new("inner")))));
    });
    assert_eq!(failure_of(task.unwrap().wait()), "outer");
    assert_eq!(log.get(), ["Ok((1, 2))", "inner"]);
}

/// Forks a child that another worker steals, and waits until `child` has begun there.
fn stolen(pool: &PoolHandle, child: impl FnOnce() + Send + 'static) -> TaskFuture<()> {
    let begun = Gate::default();
    let open = begun.clone();
    let future = pool.fork(move || (open.open(), child()).1).unwrap();
    begun.pass();
    future
}

#[test]
fn a_joiner_helps_with_the_descendants_of_its_fork_and_with_no_other_fork() {
    let (pool, log) = (pool(Config::fixed(3)), Log::default());
    let (bystander, thief) = (Gate::default(), Gate::default());
    let (own, held, seen, begun) = (pool.handle(), bystander.clone(), log.clone(), thief.clone());
    let unrelated = move || {
        begun.await_arrivals(1);
        let add = seen.adder("unrelated");
        own.scope(|scope| (scope.fork(|_| add()), held.pass()).1).unwrap();
    };
    pool.execute(unrelated).unwrap();
    let (own, held, seen) = (pool.handle(), thief.clone(), log.clone());
    let joiner = pool.submit(move || {
        let inner = own.clone();
        let child = move || {
            // Only the joiner is free to take it.
            stolen(&inner, seen.adder("descendant")).wait().unwrap();
            held.pass();
        };
        stolen(&own, child).wait().unwrap();
    });
    bystander.await_arrivals(1);
    assert_eq!(joiner.as_ref().unwrap().wait_settled(20 * MS), Err(Error::TimedOut));
    assert_eq!(log.get(), ["descendant"]);
    [thief, bystander].iter().for_each(Gate::open);
}

#[test]
fn waiting_for_the_fork_of_another_pool_does_not_run_it() {
    let (own, other, gate) = (pool(Config::fixed(1)), pool(Config::fixed(1)), Gate::default());
    let ((sender, receiver), handle, held) =
        (std::sync::mpsc::channel(), other.handle(), gate.clone());
    let forker = other.submit(move || {
        sender.send(handle.fork(|| thread::current().id()).unwrap()).unwrap();
        held.pass();
        thread::current().id()
    });
    let waiter = own.submit(move || receiver.recv().unwrap().wait()).unwrap();
    assert_eq!(waiter.wait_settled(20 * MS), Err(Error::TimedOut));
    gate.open();
    assert_eq!(waiter.wait().flatten(), forker.unwrap().wait());
}

#[test]
fn a_join_in_a_fork_that_has_failed_shares_the_stop_request_of_its_task() {
    let (pool, gate, log) = (pool(Config::fixed(1)), Gate::default(), Log::default());
    let (own, inner, held, seen) = (pool.handle(), pool.handle(), gate.clone(), log.clone());
    let fork = move || {
        oxpool::fail_current(Failure::new("early"));
        held.pass();
        seen.add(inner.join(oxpool::stop_requested, || ()).unwrap().0);
    };
    let task = pool.submit(move || failure_of(own.fork(fork).unwrap().wait())).unwrap();
    gate.await_arrivals(1);
    assert!(!task.cancel());
    gate.open();
    assert_eq!((task.wait().unwrap(), log.get()), ("early".into(), vec!["true".into()]));
}

#[test]
fn a_callback_that_waits_for_a_fork_does_not_run_it() {
    let (pool, gate) = (pool(Config::fixed(1)), Gate::default());
    let ((sender, receiver), own, held) = (std::sync::mpsc::channel(), pool.handle(), gate.clone());
    let forker = pool.submit(move || {
        sender.send(own.fork(|| thread::current().id()).unwrap()).unwrap();
        held.pass();
        thread::current().id()
    });
    let (fork, mut ran_on) = (receiver.recv().unwrap(), None);
    pool.execute(|| ()).unwrap();
    pool.cancel_oldest_with(|_| {
        let poll = fork.wait_settled(MS);
        gate.open();
        ran_on = Some((poll, fork.wait()));
    })
    .unwrap();
    assert_eq!(ran_on, Some((Err(Error::TimedOut), forker.unwrap().wait())));
}
