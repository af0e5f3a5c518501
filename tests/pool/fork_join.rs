use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use oxpool::{Config, Error, FOREVER, Failure, Growth, Policy, PoolHandle, Scope, join};

use crate::support::*;

fn fib(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = join(|| fib(n - 1), || fib(n - 2));
    a + b
}

fn fib_by_futures(pool: PoolHandle, n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let [a, b] = [1, 2]
        .map(|less| (pool.clone(), n - less))
        .map(|(own, n)| pool.fork(move || fib_by_futures(own, n)).unwrap());
    a.wait().unwrap() + b.wait().unwrap()
}

/// Runs `b` on another worker, for certain.
fn join_stolen<A: Send, B: Send>(
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    let both = Barrier::new(2);
    join(|| (both.wait(), a()).1, || (both.wait(), b()).1)
}

fn panic_of<T>(code: impl FnOnce() -> T) -> &'static str {
    *catch_unwind(AssertUnwindSafe(code)).err().unwrap().downcast().unwrap()
}

#[test]
fn recursion_gives_the_right_answer_on_any_pool() {
    let eager = Config::new(0, 4, 1).growth(Growth::Eager);
    for config in
        [Config::single(), Config::fork_join(2), Config::fork_join(9), Config::cached(), eager]
    {
        let pool = pool(config);
        for _ in 0..10 {
            assert_eq!(pool.join(|| fib(19), || fib(18)), Ok((4181, 2584)));
            assert_eq!(fib_by_futures(pool.handle(), 14), 377);
        }
        let stats = pool.idle();
        assert_eq!((stats.accepted, stats.completed), (30 + stats.steals, 30 + stats.steals));
    }
    assert_eq!(fib(10), 55);
}

#[test]
fn two_sides_that_wait_for_each_other_finish_on_two_workers_at_any_depth() {
    fn beneath(depth: u32) {
        if depth == 0 {
            _ = join_stolen(|| (), || ())
        } else {
            _ = join(|| beneath(depth - 1), || ())
        }
    }
    let pool = pool(Config::fixed(2));
    for round in 0..500 {
        pool.submit(move || beneath(round % 20)).unwrap().wait().unwrap();
        // Here the second worker is a sleeping joiner, and must wake for its fork's descendants.
        pool.submit(move || join_stolen(|| (), || beneath(round % 20))).unwrap().wait().unwrap();
    }
    assert!(pool.now().steals >= 1500);
}

#[test]
fn a_joiner_wakes_for_each_descendant_while_another_joiner_sleeps() {
    let (pool, gate) = (pool(Config::fixed(4)), Gate::default());
    let held = gate.clone();
    pool.execute(move || _ = join_stolen(|| (), || held.pass())).unwrap();
    gate.await_arrivals(1);
    let fork_repeatedly = || {
        for _ in 0..20 {
            // Long enough for both joiners to fall asleep, though the test holds either way.
            thread::sleep(MS);
            join_stolen(|| (), || ());
        }
    };
    pool.submit(move || join_stolen(|| (), fork_repeatedly)).unwrap().wait().unwrap();
    gate.open();
    assert_eq!(pool.idle().steals, 22);
}

#[test]
fn a_joiner_never_runs_an_unrelated_task() {
    let (pool, lock) = (pool(Config::fork_join(4)), Mutex::new(0));
    pool.parallel_for(0..300, |_| *lock.lock().unwrap() += fib(12)).unwrap();
    assert_eq!(*lock.lock().unwrap(), 300 * 144);

    let lock = Arc::new(lock);
    let task = |lock: Arc<Mutex<u64>>| move || *lock.lock().unwrap() -= fib(12);
    pool.run_all((0..300).map(|_| task(lock.clone())), FOREVER).unwrap();
    assert_eq!(*lock.lock().unwrap(), 0);
}

#[test]
fn a_panic_reaches_the_joiner_only_after_borrowers_have_stopped() {
    let errors = Log::default();
    let pool = pool(errors.errors_of(Config::fork_join(2)));
    let (unwinding, stopped) = (AtomicBool::new(false), AtomicBool::new(false));
    let panicking = || {
        let _flag = on_drop(|| unwinding.store(true, SeqCst));
        boom::<()>("one side")
    };
    let borrower = || {
        until(|| unwinding.swap(false, SeqCst));
        (0..100).for_each(|_| thread::yield_now());
        stopped.store(true, SeqCst);
    };
    let ways: [&(dyn Fn() + Sync); 4] = [
        &|| _ = join_stolen(panicking, borrower),
        &|| _ = join_stolen(borrower, panicking),
        &|| pool.scope(|scope| (scope.fork(|_| borrower()), panicking()).1).unwrap(),
        &|| {
            pool.scope(|scope| (scope.fork(|_| borrower()), scope.fork(|_| panicking())).1).unwrap()
        },
    ];
    for way in ways {
        assert_eq!(panic_of(|| pool.join(way, || ())), "one side");
        assert!(stopped.swap(false, SeqCst));
    }
    assert!(errors.get().is_empty());
    assert_eq!(panic_of(|| pool.join(|| boom::<()>("first"), || boom::<()>("second"))), "first");
    assert_eq!(errors.get(), ["second"]);
}

#[test]
fn a_declared_failure_reaches_the_joiner() {
    let pool = pool(Config::fork_join(2));
    let fail = |message| oxpool::fail_current(Failure::new(message));
    assert_eq!(failure_of(pool.join(|| join_stolen(|| (), || fail("stolen")), || ())), "stolen");
    assert_eq!(failure_of(pool.scope(|scope| scope.fork(|_| fail("scoped")))), "scoped");
    let handled = pool.join(|| failure_of(pool.parallel_for(0..50, |_| fail("inner"))), || ());
    assert_eq!(handled.unwrap().0, "inner");
    let earlier = pool.join(|| (fail("earlier"), assert!(pool.join(|| (), || ()).is_ok())), || ());
    assert_eq!(failure_of(earlier), "earlier");
}

#[test]
fn a_task_that_has_failed_still_joins_on_the_pool_that_it_names() {
    let (home, other) = (pool(Config::fork_join(1)), pool(Config::fork_join(1)));
    let mut joined = None;
    let fail_and_join = || {
        oxpool::fail_current(Failure::new("earlier"));
        joined = Some(other.join(|| other.is_own_thread(), || other.is_own_thread()));
    };
    assert_eq!(failure_of(home.join(fail_and_join, || ())), "earlier");
    assert_eq!(joined, Some(Ok((true, true))));
}

#[test]
fn a_hundred_thousand_forks_from_one_task_and_a_deep_recursion_work() {
    fn depth(n: u32) -> u32 {
        if n == 0 { 0 } else { join(|| (), || join(|| depth(n - 1), || ()).0).1 + 1 }
    }
    for workers in [1, 4] {
        let (pool, ran) = (pool(Config::fork_join(workers)), Counter::default());
        pool.scope(|scope| (0..100_000).for_each(|_| scope.fork(|_| _ = ran.add()))).unwrap();
        let handle = pool.handle();
        let sum = pool.submit(move || {
            let forks: Vec<_> = (0..100_000u64).map(|n| handle.fork(move || n).unwrap()).collect();
            forks.into_iter().map(|fork| fork.wait().unwrap()).sum::<u64>()
        });
        assert_eq!((ran.get(), sum.unwrap().wait()), (100_000, Ok(4_999_950_000)));
        assert_eq!(pool.submit(|| depth(2000)).unwrap().wait(), Ok(2000));
    }
}

#[test]
fn forks_of_forks_belong_to_the_scope() {
    fn spread<'a>(scope: &Scope<'a>, ran: &'a Counter, depth: u32) {
        ran.add();
        for _ in (0..2).filter(|_| depth > 0) {
            join(|| scope.fork(move |scope| spread(scope, ran, depth - 1)), || ());
        }
    }
    for workers in [1, 3] {
        let (pool, ran) = (pool(Config::fork_join(workers)), Counter::default());
        pool.scope(|outer| {
            pool.scope(|inner| (inner.fork(|_| ()), spread(outer, &ran, 10))).unwrap()
        })
        .unwrap();
        assert_eq!(ran.get(), 2047);
    }
}

#[test]
fn a_fork_bypasses_the_queue_and_the_hooks_and_runs_even_if_nobody_joins_it() {
    let (hooks, ran) = (Counter::default(), Counter::default());
    let count = hooks.adder();
    let pool = pool(Config::new(1, 1, 0).before_task(move |_| count()));
    let (handle, counter) = (pool.handle(), ran.clone());
    let parent = pool.submit(move || {
        (0..10).for_each(|_| drop(handle.fork(counter.adder()).unwrap()));
        assert!(handle.fork(counter.adder()).unwrap().cancel());
    });
    parent.unwrap().wait().unwrap();
    let stats = pool.idle();
    assert_eq!((ran.get(), hooks.get(), stats.accepted, stats.completed), (10, 1, 1, 1));
}

#[test]
fn a_fork_runs_while_its_parent_blocks_and_shares_its_stop_request() {
    let (pool, gate) = (pool(Config::fork_join(3)), Gate::default());
    let (handle, started) = (pool.handle(), gate.clone());
    gate.open();
    let parent = pool.submit(move || {
        let (first, second) = (started.clone(), started.clone());
        let fork = handle.fork(move || (first.pass(), oxpool::sleep(HOUR)).1).unwrap();
        let sides = join(|| started.await_arrivals(2), || (second.pass(), oxpool::sleep(HOUR)).1);
        (fork.wait().unwrap(), sides.1)
    });
    gate.await_arrivals(2);
    assert!(!parent.as_ref().unwrap().cancel());
    assert_eq!(parent.unwrap().wait(), Ok((Err(Error::Cancelled), Err(Error::Cancelled))));
}

#[test]
fn shutdown_in_mid_computation_loses_nothing() {
    for now in [false, true] {
        let (pool, gate) = (pool(Config::fork_join(3)), Gate::default());
        let (handle, held) = (pool.handle(), gate.clone());
        let result = pool.submit(move || {
            let after = || (held.pass(), join_stolen(|| fib(18), oxpool::stop_requested)).1;
            join(after, || fib_by_futures(handle, 15))
        });
        gate.await_arrivals(1);
        if now {
            drop(pool.shutdown_now())
        } else {
            pool.shutdown().unwrap()
        }
        gate.open();
        assert_eq!(result.unwrap().wait(), Ok(((2584, now), 610)));
        assert_eq!(pool.join(|| unreachable!(), || ()), Err::<((), ()), _>(Error::ShutDown));
    }
}

#[test]
fn an_entry_waits_for_room_under_every_policy_but_abort_and_is_never_evicted() {
    for policy in [Policy::Abort, Policy::CallerRuns, Policy::Discard, Policy::DiscardOldest] {
        let pool = pool(Config::new(1, 1, 1).rejection(policy));
        let (gate, caller) = (pool.occupy(1), thread::current().id());
        thread::scope(|scope| {
            let entry = || {
                pool.join(
                    || thread::current().name().map(str::to_owned),
                    || thread::current().id() != caller,
                )
            };
            let queued = scope.spawn(entry);
            pool.until(|stats| stats.queued == 1);
            let _ = pool.execute(|| ());
            let blocked = scope.spawn(entry);
            until(|| policy != Policy::Abort || blocked.is_finished());
            gate.open();
            let ran = Ok((Some("oxpool-1".to_owned()), true));
            assert_eq!(queued.join().unwrap(), ran);
            assert_eq!(
                blocked.join().unwrap(),
                if policy == Policy::Abort { Err(Error::Rejected) } else { ran }
            );
        });
    }
}

#[test]
fn loops_cover_each_index_once_and_reduce_in_order() {
    let pool = pool(Config::fork_join(4));
    for len in [0, 1, 2, 17, 1000, 100_003] {
        let visits: Vec<_> = (0..len).map(|_| AtomicU8::new(0)).collect();
        pool.parallel_for(5..5 + len, |index| _ = visits[index - 5].fetch_add(1, SeqCst)).unwrap();
        assert!(visits.iter().all(|visits| visits.load(SeqCst) == 1));
        let concat = |mut left: Vec<usize>, right| (left.extend(right), left).1;
        assert_eq!(
            pool.map_reduce(0..len, Vec::new, |index| vec![index], concat),
            Ok((0..len).collect())
        );
    }
    assert_eq!(
        pool.map_reduce_chunks(0..usize::MAX, |chunk| chunk.len(), |a, b| a + b),
        Ok(Some(usize::MAX))
    );
    let all_at_once = Barrier::new(4);
    pool.parallel_for(0..4, |_| _ = all_at_once.wait()).unwrap();
}

#[test]
fn declared_blocking_adds_spares_up_to_max_and_they_stop_afterwards() {
    let (pool, gate) = (pool(Config::new(2, 5, oxpool::UNBOUNDED)), Gate::default());
    for gate in [(); 7].map(|()| gate.clone()) {
        pool.execute(move || oxpool::blocking(|| oxpool::blocking(|| gate.pass()))).unwrap();
    }
    gate.await_arrivals(5);
    assert_eq!((pool.now().workers, pool.now().queued), (5, 2));
    gate.open();
    pool.idle();

    let later = Gate::default();
    (0..5).for_each(|_| drop(pool.wait_at(&later)));
    later.await_arrivals(2);
    assert_eq!(
        (pool.wait_idle(5 * MS), later.arrivals(), pool.now().queued),
        (Err(Error::TimedOut), 2, 3)
    );
    later.open();
}

#[test]
fn a_spare_takes_the_fork_of_a_blocked_worker() {
    let (pool, ran) = (pool(Config::fork_join(1)), Counter::default());
    for round in 1..=200 {
        pool.join(|| oxpool::blocking(|| until(|| ran.get() == round)), || ran.add()).unwrap();
    }
    assert_eq!(pool.now().largest_workers, 2);
}

#[test]
fn a_task_that_joined_all_its_forks_frees_its_worker_before_its_future_settles() {
    let pool = pool(Config::new(1, 1, 0));
    for _ in 0..3000 {
        let handle = pool.handle();
        assert_eq!(pool.submit(move || fib(3) + fib_by_futures(handle, 3)).unwrap().wait(), Ok(4));
    }
}

#[test]
fn a_fork_is_not_starved_by_a_queue_that_never_empties() {
    fn resubmit(pool: PoolHandle) {
        let own = pool.clone();
        _ = pool.execute(move || resubmit(own));
    }
    let pool = pool(Config::fixed(2));
    (0..10).for_each(|_| resubmit(pool.handle()));
    assert_eq!(pool.submit(|| join_stolen(|| 1, || 2)).unwrap().wait(), Ok((1, 2)));
}

#[test]
fn a_thread_that_has_done_forking_leaves_the_forks_of_others_visible() {
    let (pool, gate) = (pool(Config::new(2, 2, 0).rejection(Policy::CallerRuns)), Gate::default());
    let (other, held) = (pool.occupy(1), gate.clone());
    let forker = pool.submit(move || {
        let barrier = Barrier::new(2);
        join(|| (), || ());
        held.pass();
        join(|| _ = barrier.wait(), || _ = barrier.wait());
    });
    gate.await_arrivals(1);
    pool.execute(|| _ = join(|| (), || ())).unwrap();
    assert_eq!(pool.now().ran_on_caller, 1);
    [other, gate].iter().for_each(Gate::open);
    forker.unwrap().wait().unwrap();
}
