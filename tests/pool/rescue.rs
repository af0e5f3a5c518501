//! A pool whose workers all wait for its own futures.

use oxpool::{CompletionQueue, Config, Error, FOREVER, PoolHandle};

use crate::support::*;

fn count_leaves(pool: PoolHandle, depth: u32) -> u32 {
    if depth == 0 {
        return 1;
    }
    let halves = [pool.clone(), pool.clone()]
        .map(|own| pool.submit(move || count_leaves(own, depth - 1)).unwrap());
    halves.into_iter().map(|half| half.wait().unwrap()).sum()
}

#[test]
fn a_waiter_runs_its_queued_task_when_every_worker_waits() {
    for workers in [1, 2, 5] {
        let pool = pool(Config::fixed(workers));
        assert_eq!(count_leaves(pool.handle(), 9), 512);
        assert_eq!((pool.idle().completed, pool.now().largest_workers), (1022, workers));
    }
}

#[test]
fn it_does_not_while_another_worker_could_or_the_wait_is_timed() {
    let pool = pool(Config::fixed(2));
    let handle = pool.handle();
    // A wait that is over does not count.
    let earlier = pool.submit(move || handle.schedule(5 * MS, || ()).unwrap().wait());
    assert_eq!(earlier.unwrap().wait(), Ok(Ok(())));
    let (gate, handle) = (pool.occupy(1), pool.handle());
    let waiter = pool.submit(move || {
        let inner = handle.submit(|| std::thread::current().id()).unwrap();
        (inner.get(MS).copied(), inner.wait().unwrap() == std::thread::current().id())
    });
    pool.until(|stats| stats.queued == 1);
    assert_eq!(waiter.as_ref().unwrap().wait_settled(10 * MS), Err(Error::TimedOut));
    gate.open();
    let (_, ran_it_itself) = waiter.unwrap().wait().unwrap();
    assert!(!ran_it_itself);

    let (pool, handle) = (crate::support::pool(Config::fixed(1)), Later::default());
    handle.set(&pool);
    let timed = pool.submit(move || handle.get().submit(|| ()).unwrap().wait_settled(5 * MS));
    assert_eq!(timed.unwrap().wait(), Ok(Err(Error::TimedOut)));
}

#[test]
fn bulk_forms_timers_and_joins_are_rescued_too() {
    let pool = pool(Config::fixed(1));
    let handle = pool.handle();
    let results = pool.submit(move || {
        let forks = CompletionQueue::new();
        forks.push(handle.fork(|| 5).unwrap()).unwrap();
        [
            handle.run_all([|| 1], FOREVER).unwrap().remove(0),
            handle.run_any(
                [0, 0, 2].map(|n| move || if n == 0 { boom("a loser") } else { n }),
                FOREVER,
            ),
            handle.schedule(MS, || 3).unwrap().wait(),
            oxpool::join(|| handle.submit(|| 4).unwrap().wait(), || ()).0,
            forks.pop(FOREVER).unwrap().wait(),
        ]
    });
    assert_eq!(results.unwrap().wait().unwrap(), [1, 2, 3, 4, 5].map(Ok));
}

#[test]
fn a_joiner_counts_as_waiting() {
    let (pool, both) = (pool(Config::fixed(2)), std::sync::Barrier::new(2));
    let stolen = || (both.wait(), pool.submit(|| 7).unwrap().wait()).1;
    assert_eq!(pool.join(|| _ = both.wait(), stolen), Ok(((), Ok(7))));
}

#[test]
fn a_single_pool_fails_the_wait_instead_and_stays_serial() {
    let (pool, log) = (pool(Config::single()), Log::default());
    let (handle, seen) = (pool.handle(), log.clone());
    pool.execute(move || seen.add(handle.submit(seen.adder("inner")).unwrap().wait().unwrap_err()))
        .unwrap();
    pool.idle();
    assert_eq!(log.get(), [Error::WouldDeadlock.to_string().as_str(), "inner"]);
}

#[test]
fn a_group_is_rescued_although_its_oldest_and_newest_members_are_timers() {
    let pool = pool(Config::fixed(1));
    let group = pool.group();
    let waiter = pool.submit(move || {
        let own = group.clone();
        group.schedule(HOUR, || ()).unwrap();
        group.execute(move || _ = own.cancel()).unwrap();
        group.schedule(HOUR, || ()).unwrap();
        group.wait(FOREVER)
    });
    assert_eq!(waiter.unwrap().wait(), Ok(Ok(())));
}

#[test]
fn a_worker_that_waits_for_another_pool_is_not_stalled() {
    for by_group in [false, true] {
        let (own, other) = (pool(Config::fixed(2)), pool(Config::fixed(1)));
        let (gate, group, handle) = (other.occupy(1), other.group(), own.handle());
        let finished = CompletionQueue::new();
        finished.push(group.submit(|| ()).unwrap()).unwrap();
        let wait =
            move || if by_group { group.wait(FOREVER) } else { finished.pop(FOREVER).map(drop) };
        own.submit(wait).unwrap();
        let outer = own.submit(move || handle.submit(|| ()).unwrap().wait()).unwrap();
        assert_eq!(outer.wait_settled(20 * MS), Err(Error::TimedOut));
        gate.open();
        assert_eq!(outer.wait(), Ok(Ok(())));
    }
}
