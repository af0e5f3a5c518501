use oxpool::{CompletionQueue, Config, Error, FOREVER, Policy};

use crate::support::*;

type Boxed<T> = Box<dyn FnOnce() -> T + Send>;

#[test]
fn run_all_gives_results_in_input_order() {
    let pool = pool(Config::fixed(4));
    let mut results = pool
        .run_all((0..100).map(|n| move || if n == 99 { boom("last") } else { n }), FOREVER)
        .unwrap();
    assert_eq!(failure_of(results.pop().unwrap()), "last");
    assert_eq!(results, (0..99).map(Ok).collect::<Vec<_>>());
    assert_eq!(pool.run_all(Vec::<Boxed<()>>::new(), NOW), Ok(vec![]));
}

#[test]
fn a_timeout_cancels_what_has_not_ended_also_while_waiting_for_room() {
    let pool = pool(Config::new(1, 1, 2).rejection(Policy::Block { timeout: FOREVER }));
    let (gate, log) = (pool.occupy(1), Log::default());
    let results = pool.run_all_jobs((0..4).map(|n| log.probe(n)), 20 * MS).unwrap();
    assert_eq!(results, vec![Err(Error::TimedOut); 4]);
    assert_eq!(pool.run_any_jobs((4..8).map(|n| log.probe(n)), 20 * MS), Err(Error::TimedOut));
    let mut ended = log.get();
    ended.sort();
    assert_eq!(ended, (0..8).map(|n| format!("end {n} Err(Cancelled)")).collect::<Vec<_>>());
    assert_eq!(pool.now().queued, 0);
    gate.open();
}

#[test]
fn a_refusal_cancels_the_batch_and_ends_every_job() {
    let (pool, log) = (pool(Config::new(1, 1, 2)), Log::default());
    let gate = pool.occupy(1);
    assert_eq!(pool.run_all_jobs((0..5).map(|n| log.probe(n)), FOREVER), Err(Error::Rejected));
    assert_eq!((log.get().len(), pool.now().queued), (5, 0));
    gate.open();
}

#[test]
fn run_any_gives_the_first_success_and_cancels_the_rest() {
    let pool = pool(Config::fixed(3));
    let tasks: [Boxed<u8>; 4] = [
        Box::new(|| boom("a loser")),
        Box::new(|| oxpool::sleep(HOUR).map_or(0, |()| 1)),
        Box::new(|| 7),
        Box::new(|| oxpool::sleep(HOUR).map_or(0, |()| 1)),
    ];
    assert_eq!(pool.run_any(tasks, FOREVER), Ok(7));
    assert_eq!(pool.idle().active, 0);
}

#[test]
fn run_any_gives_the_last_failure_if_all_fail() {
    let pool = pool(Config::single());
    assert_eq!(
        failure_of(pool.run_any(["a", "b", "c"].map(|m| move || boom::<()>(m)), FOREVER)),
        "c"
    );
    assert!(
        pool.run_any(Vec::<Boxed<()>>::new(), FOREVER).unwrap_err().to_string().contains("tasks")
    );
}

#[test]
fn a_completion_queue_gives_whichever_finishes_next() {
    let (pool, finished) = (pool(Config::cached()), CompletionQueue::new());
    let gates = [(); 3].map(|()| Gate::default());
    for (n, gate) in gates.iter().cloned().enumerate() {
        finished.push(pool.submit(move || (gate.pass(), n).1).unwrap()).unwrap();
    }
    assert_eq!(
        [NOW, MS].map(|timeout| finished.pop(timeout).unwrap_err()),
        [Error::TimedOut, Error::TimedOut]
    );
    for n in [2, 0, 1] {
        gates[n].open();
        assert_eq!(finished.pop(FOREVER).unwrap().wait(), Ok(n));
    }
    assert!(finished.is_empty());
}

#[test]
fn several_threads_can_pop_and_each_future_comes_out_once() {
    let (pool, finished, seen) =
        (pool(Config::fixed(3)), CompletionQueue::<()>::new(), Counter::default());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..1000)
                    .for_each(|_| drop(finished.pop(FOREVER).unwrap().wait().map(|()| seen.add())))
            });
        }
        (0..4000).for_each(|_| finished.push(pool.submit(|| ()).unwrap()).unwrap());
    });
    assert_eq!((seen.get(), finished.len()), (4000, 0));
}

#[test]
fn an_event_loop_is_woken_once_for_a_batch_and_not_by_a_push() {
    let (pool, finished, woken) =
        (pool(Config::single()), CompletionQueue::new(), Counter::default());
    let gate = pool.occupy(1);
    finished.notify_when_ready(woken.waker()).unwrap();
    (0..5).for_each(|_| finished.push(pool.submit(|| ()).unwrap()).unwrap());
    assert_eq!(woken.get(), 0);
    gate.open();
    pool.idle();
    assert_eq!((woken.get(), finished.len()), (1, 5));
}

#[test]
fn a_completion_queue_shows_what_it_holds() {
    let (pool, queue, mut sum) = (pool(Config::fixed(1)), CompletionQueue::new(), 0);
    (1..=3).for_each(|n| queue.push(pool.submit(move || n).unwrap()).unwrap());
    pool.idle();
    queue.for_each_item(|future| sum += future.get(NOW).unwrap());
    assert_eq!(sum, 6);
}
