//! How much memory a pool uses, and what it does when there is none.

#![cfg(not(loom))]

mod support;

use std::sync::Mutex;

use oxpool::{Config, Error, TaskOptions, UNBOUNDED};
use support::allocator::{Counting, in_use, with_budget};
use support::*;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
/// The count is the whole process's, so tests take turns.
static TURN: Mutex<()> = Mutex::new(());

const SLACK: usize = 64 << 10;

/// Returns a function that gives the bytes allocated since now.
fn baseline() -> impl Fn() -> usize {
    let turn = TURN.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    // The first pool sets the reserve aside.
    drop(pool(Config::single()));
    let start = in_use();
    move || (&turn, in_use().saturating_sub(start)).1
}

#[test]
fn memory_follows_what_is_queued_and_is_given_back() {
    let used = baseline();
    let pool = pool(Config::new(1, UNBOUNDED, UNBOUNDED - 1));
    let gate = pool.occupy(1);
    assert!(used() < SLACK);
    (0..500_000).for_each(|n| pool.execute(move || assert!(n >= 0)).unwrap());
    assert!((31..=33).contains(&(used() / 500_000)), "{}", used());
    gate.open();
    until(|| used() < SLACK);
}

#[test]
fn cancelled_tasks_do_not_pile_up_behind_a_blocked_worker() {
    let used = baseline();
    let pool = pool(Config::single());
    let gate = pool.occupy(1);
    for round in 0..200_000 {
        assert!(pool.submit(|| ()).unwrap().cancel());
        if round % 1000 == 0 {
            pool.execute(|| ()).unwrap();
        }
    }
    assert!(used() < 2 * SLACK, "{}", used());
    gate.open();
}

#[test]
fn cancelled_timers_give_their_memory_back() {
    let used = baseline();
    let pool = pool(Config::scheduled(1));
    // Many more would be in pages that the allocator does not see. The C tests watch those.
    let timers: Vec<_> =
        (0..16_000).map(|n| pool.schedule(HOUR + n % 977 * MS, || ()).unwrap()).collect();
    assert!((100..=130).contains(&(used() / 16_000)), "{}", used());
    assert!(timers.into_iter().all(|timer| timer.cancel()));
    assert!(used() < SLACK, "{}", used());
}

#[test]
fn a_long_task_that_forks_and_joins_stays_flat() {
    let used = baseline();
    let pool = pool(Config::fork_join(1));
    let (handle, done) = (pool.handle(), Gate::default());
    let held = done.clone();
    let forker = move || {
        let mut previous = handle.fork(|| ()).unwrap();
        for _ in 0..200_000 {
            std::mem::replace(&mut previous, handle.fork(|| ()).unwrap()).wait().unwrap();
        }
        held.pass();
    };
    pool.execute(forker).unwrap();
    done.await_arrivals(1);
    assert!(used() < SLACK, "{}", used());
    done.open();
}

#[test]
fn a_failed_allocation_refuses_the_task_and_the_pool_keeps_working() {
    let _turn = baseline();
    let pool = pool(Config::single());
    let (gate, large) = (Gate::default(), [0u8; 100]);
    let running = pool.wait_at(&gate).unwrap();
    let (errors, waits) = with_budget(0, || {
        let errors = [
            pool.execute(|| ()).err().map(Error::from),
            pool.execute(move || assert_eq!(large[0], 0)).err().map(Error::from),
            pool.submit(|| ()).err().map(Error::from),
            pool.schedule(MS, || ()).err().map(Error::from),
        ];
        let waits = [pool.wait_idle(MS), running.wait_settled(MS), pool.await_termination(MS)];
        gate.open();
        pool.wait_idle(oxpool::FOREVER).unwrap();
        (errors, waits)
    });
    assert_eq!(waits, [(); 3].map(|()| Err(Error::TimedOut)));
    assert_eq!(errors, [(); 4].map(|()| Some(Error::NoMemory)));
    assert_eq!((pool.submit(|| 1).unwrap().wait(), pool.now().accepted), (Ok(1), 2));
}

/// Each step of the budget makes a later allocation the first to fail.
#[test]
fn whichever_allocation_fails_a_submission_is_refused_or_runs() {
    let _turn = baseline();
    let budgets = (0..4 << 10).step_by(56).chain((4 << 10..160 << 10).step_by(1000));
    let (mut refusals, mut runs) = (0, 0);
    for (turn, budget) in budgets.enumerate() {
        let pool = pool(Config::new(1, 2, 400).timing(turn % 2 == 0));
        let (gate, ran, group, large) =
            (pool.occupy(1), Counter::default(), pool.group(), [0u8; 100]);
        let views: Vec<_> = (0..60)
            .map(|n| match (n + turn) % 5 {
                0 => pool.handle(),
                1 | 2 => pool.with_options(TaskOptions::new().priority(n as i32 - 9)),
                3 => pool.with_options(TaskOptions::new().key(n as u64 / 10)),
                _ => group.with_options(TaskOptions::new().expires_after(HOUR)),
            })
            .collect();
        let (config, mut errors) = (Config::fixed(1), Vec::with_capacity(601));
        with_budget(budget, || {
            errors.push(
                oxpool::ThreadPool::new(config).err().filter(|error| *error != Error::NoMemory),
            );
            for (n, view) in views.iter().cycle().take(600).enumerate() {
                let add = ran.adder();
                errors.push(match n % 7 {
                    0 => view.submit(add).err().map(Error::from),
                    1 => view
                        .execute(move || (add(), assert_eq!(large[0], 0)).0)
                        .err()
                        .map(Error::from),
                    2 if n % 10 == 0 => view.schedule(NOW + MS, add).err().map(Error::from),
                    _ => view.execute(add).err().map(Error::from),
                });
            }
        });
        gate.open();
        pool.terminate();
        let refused = errors.iter().flatten().count();
        assert!(
            errors
                .iter()
                .flatten()
                .all(|error| matches!(error, Error::NoMemory | Error::NoThread | Error::Rejected))
        );
        assert_eq!(ran.get() + refused, 600, "with {budget} bytes");
        refusals += errors.iter().filter(|error| **error == Some(Error::NoMemory)).count();
        runs += ran.get();
    }
    assert!(refusals > 10_000 && runs > 10_000, "{refusals} {runs}");
}

#[test]
fn a_queue_that_cannot_grow_refuses_timers_and_timed_tasks() {
    let _turn = baseline();
    let pool = pool(Config::fixed(1).timing(true));
    let gate = pool.occupy(1);
    pool.schedule(HOUR, || ()).unwrap();
    for budget in (0..300_000).step_by(7000) {
        let errors = with_budget(budget, || {
            std::iter::repeat_with(|| pool.schedule(HOUR, || ()))
                .find_map(Result::err)
                .map(Error::from)
        });
        assert_eq!(errors, Some(Error::NoMemory));
        let errors = with_budget(budget, || {
            std::iter::repeat_with(|| pool.execute(|| ())).find_map(Result::err).map(Error::from)
        });
        assert_eq!(errors, Some(Error::NoMemory));
    }
    pool.shutdown_now().unwrap();
    gate.open();
}

#[test]
fn a_future_forgets_the_waits_and_queues_that_gave_up_on_it() {
    let used = baseline();
    let pool = pool(Config::single());
    let gate = pool.occupy(1);
    let future = pool.submit(|| ()).unwrap();
    for _ in 0..20_000 {
        oxpool::CompletionQueue::<(), _>::new().push(&future).unwrap();
    }
    let (queue, group) = (oxpool::CompletionQueue::<()>::new(), pool.group());
    group.execute(|| ()).unwrap();
    let (before, moment) = (in_use(), 200 * MS / 1000);
    for _ in 0..500 {
        assert!(queue.pop(moment).is_err() && group.wait(moment).is_err());
        assert!(pool.wait_idle(moment).is_err() && pool.await_termination(moment).is_err());
    }
    assert!(in_use() < before + 10_000, "{}", in_use() - before);
    assert!(used() < SLACK, "{}", used());
    gate.open();
}

#[test]
fn unused_keys_levels_and_groups_cost_no_memory() {
    let used = baseline();
    let pool = pool(Config::single());
    let (gate, group) = (pool.occupy(1), pool.group());
    for n in 0..100_000 {
        let options = TaskOptions::new().key(n / 2).priority(n % 5000);
        group.with_options(options).execute(|| ()).unwrap();
    }
    gate.open();
    until(|| used() < SLACK);
}

#[test]
fn new_futures_take_the_places_between_those_that_are_kept() {
    let used = baseline();
    let pool = pool(Config::fixed(1));
    let mut kept = Vec::with_capacity(2000);
    for _ in 0..100 {
        let burst = Vec::from_iter((0..640).map(|_| pool.submit(|| ()).unwrap()));
        pool.idle();
        kept.extend(burst.into_iter().step_by(64));
    }
    assert!(used() < 8 * SLACK, "{}", used());
}

#[test]
fn a_result_whose_destructor_panics_leaves_no_cell_behind() {
    let used = baseline();
    let pool = pool(Config::fixed(1));
    for _ in 0..3000 {
        let future = pool.submit(|| on_drop(|| boom("no"))).unwrap();
        future.wait_settled(oxpool::FOREVER).unwrap();
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(future))).is_err());
    }
    assert!(used() < SLACK, "{}", used());
}

#[test]
fn threads_without_memory_can_wait_for_a_lock() {
    const THREADS: usize = 64;
    let _turn = baseline();
    let (pool, arrived) = (pool(Config::single()), Counter::default());
    let queue = oxpool::CompletionQueue::new();
    queue.push(pool.submit(|| ()).unwrap()).unwrap();
    std::thread::scope(|scope| {
        // The visitor runs under the queue's lock.
        queue.for_each_item(|_| {
            for _ in 0..THREADS {
                scope.spawn(|| assert_eq!(with_budget(0, || (arrived.add(), queue.len()).1), 1));
            }
            until(|| arrived.get() == THREADS);
        });
    });
}

#[test]
fn a_timer_that_found_no_memory_when_it_was_due_runs_later() {
    let _turn = baseline();
    let pool = pool(Config::fixed(1));
    pool.schedule(MS, || ()).unwrap().wait().unwrap();
    let gate = pool.occupy(1);
    // They fill the list of due timers, so that the next needs much memory.
    (0..4096).for_each(|_| drop(pool.schedule(NOW, || ()).unwrap()));
    let timer = with_budget(48 << 10, || pool.schedule(NOW, || 1)).unwrap();
    gate.open();
    assert_eq!(timer.wait(), Ok(1));
}

#[test]
fn a_pool_is_not_idle_while_due_timers_wait_for_memory() {
    const TIMERS: usize = 10_000;
    let _turn = baseline();
    let (clock, ran) = (Gate::default(), Counter::default());
    let pool = pool(clock.delaying_thread(2, Config::fixed(1)));
    pool.prestart().unwrap();
    let timers = Vec::from_iter((0..TIMERS).map(|_| pool.schedule(MS, ran.adder()).unwrap()));
    until(|| timers[TIMERS - 1].time_left() == Some(NOW));
    let waited = with_budget(100 << 10, || pool.wait_idle(100 * MS));
    assert!(waited == Err(Error::TimedOut) || ran.get() == TIMERS, "{}", ran.get());
    clock.open();
    until(|| ran.get() == TIMERS);
}

#[test]
fn whichever_allocation_fails_a_batch_fork_or_completion_is_refused_or_runs() {
    let _turn = baseline();
    let pool = pool(Config::fixed(1));
    let mut refusals = 0;
    for budget in (0..4 << 10).step_by(200).chain((4 << 10..200 << 10).step_by(7000)) {
        let (own, ran, ended) = (pool.handle(), Counter::default(), Counter::default());
        let task = || {
            let (add, guard) = (ran.adder(), on_drop(ended.adder()));
            move || (add(), drop(guard)).0
        };
        let (mut tasks, mut errors) = (Vec::from_iter((0..3000).map(|_| task())), Vec::new());
        errors.reserve(2002);
        let (forks, queue) = (tasks.split_off(2000), oxpool::CompletionQueue::new());
        with_budget(budget, || {
            errors.push(pool.run_all(tasks.drain(..500), oxpool::FOREVER).err());
            errors.push(pool.run_any(tasks.drain(..500), oxpool::FOREVER).err());
            for task in tasks.drain(..) {
                let future = pool.submit(task).map_err(Error::from);
                errors.push(future.and_then(|future| Ok(queue.push(future)?)).err());
            }
        });
        let forker = move || {
            with_budget(budget, || {
                errors.extend(forks.into_iter().map(|task| own.fork(task).err().map(Error::from)));
            });
            errors
        };
        let errors = pool.submit(forker).unwrap().wait().unwrap();
        pool.idle();
        assert!(errors.iter().flatten().all(|error| *error == Error::NoMemory));
        let refused = errors.iter().flatten().count();
        assert!(ended.get() == 3000 && ran.get() + refused >= 2000, "with {budget} bytes");
        refusals += refused;
    }
    assert!(refusals > 1000, "{refusals}");
}

#[test]
fn joins_and_scopes_go_on_when_their_deque_cannot_grow() {
    fn depth(levels: usize) -> usize {
        if levels == 0 { 0 } else { oxpool::join(|| depth(levels - 1), || 1).0 + 1 }
    }
    let _turn = baseline();
    let (pool, ran) = (pool(Config::fixed(1)), Counter::default());
    let sum = pool.scope(|scope| {
        // Twice this ring is more than the reserve.
        (0..1 << 16).for_each(|_| scope.fork(|_| _ = ran.add()));
        with_budget(100_000, || {
            let refused = pool.fork(|| ()).err().map(Error::from);
            (0..3).for_each(|_| scope.fork(|_| _ = ran.add()));
            (depth(3), pool.map_reduce(0..4, || 0, |n| n, |a, b| a + b), refused)
        })
    });
    assert_eq!((sum, ran.get()), (Ok((3, Ok(6), Some(Error::NoMemory))), (1 << 16) + 3));
}

#[test]
fn a_cancel_that_cannot_list_its_tasks_changes_nothing() {
    let _turn = baseline();
    let pool = pool(Config::fixed(1));
    let (gate, group) = (pool.occupy(1), pool.group());
    let view = group.with_options(TaskOptions::new().priority(1));
    (0..10_000).for_each(|_| drop(pool.schedule(HOUR, || ()).unwrap()));
    let cancels = with_budget(0, || [pool.cancel_queued(), pool.cancel_timers()]);
    assert_eq!(cancels, [Ok(0), Err(Error::NoMemory)]);
    (0..70_000).for_each(|_| view.execute(|| ()).unwrap());
    let cancels = with_budget(0, || [group.cancel(), pool.cancel_queued()]);
    assert_eq!(cancels, [(); 2].map(|()| Err(Error::NoMemory)));
    view.execute(|| ()).unwrap();
    assert_eq!(with_budget(0, || pool.shutdown_now()), Ok(80_001));
    gate.open();
}

#[test]
fn a_batch_has_room_for_a_result_before_it_submits_the_task() {
    let _turn = baseline();
    let pool = pool(Config::single());
    let gate = pool.occupy(1);
    // Enough for the task's cell or for its result, and not for both.
    let ran = with_budget(60_000, || pool.run_all([|| [0u8; 40_000]], HOUR).map(drop));
    assert_eq!((ran, pool.now().accepted), (Err(Error::NoMemory), 1));
    gate.open();
}

#[test]
fn a_completion_queue_that_cannot_grow_gives_the_future_back() {
    let _turn = baseline();
    let pool = pool(Config::single());
    let gate = pool.occupy(1);
    for budget in (0..40_000).step_by(500) {
        let queue = oxpool::CompletionQueue::new();
        let mut futures = Vec::from_iter((0..1000).map(|_| pool.submit(|| ()).unwrap()));
        let refused =
            with_budget(budget, || futures.drain(..).find_map(|future| queue.push(future).err()));
        assert!(refused.is_some_and(|refused| refused.task.cancel()));
        pool.cancel_queued().unwrap();
    }
    gate.open();
}

#[test]
fn metrics_are_refused_unless_there_is_memory_for_all_their_text() {
    let _turn = baseline();
    for name in ["a".into(), "\"".repeat(2000)] {
        let pool = pool(Config::single().timing(true).name(name));
        let render = |budget| with_budget(budget, || oxpool::prometheus_text(&[&pool]));
        let outcomes = Vec::from_iter((8..23).map(|power| render(1 << power).err()));
        assert_eq!((&outcomes[0], &outcomes[14]), (&Some(Error::NoMemory), &None));
    }
}
