use super::*;
use crate::effort::{self, pauses, set_global_lock, steps_of, steps_with};
use crate::engine::rig::{Rig, fill};
use crate::{Config, PoolHandle, UNBOUNDED};

/// Plays one of the busy workers.
fn as_worker<T>(rig: &Rig, code: impl FnOnce(&mut Worker<'_>) -> T) -> T {
    let mut result = None;
    rig.enter_as_worker(1, |frame| result = Some(code(&mut Worker::new(rig, frame))));
    result.unwrap()
}

fn run(worker: &mut Worker<'_>, cell: CellRef) -> Ended {
    worker.engine.run_now(worker.frame, Task::Cell(cell))
}

#[test]
fn a_worker_goes_on_to_a_bare_task_with_only_its_own_lock() {
    let rig = Rig::new(Config::fixed(1));
    fill(&rig.pool, 2);
    rig.take();
    let finish = |worker: &mut Worker<'_>| worker.finish(Ended::default());
    let steps = steps_of(|| assert!(matches!(as_worker(&rig, finish), Next::Bare)));
    assert_eq!(rig.locks_in(&steps), [0, 1]);
}

#[test]
fn a_worker_settles_unwatched_futures_in_one_loop() {
    let rig = Rig::new(Config::fixed(1));
    let futures = [(); 3].map(|()| rig.pool.submit(|| ()).unwrap());
    as_worker(&rig, |worker| worker.run_cells(rig.take_cell()));
    assert_eq!(futures.map(|future| future.is_settled()), [true, true, false]);
}

#[test]
fn a_worker_has_caught_up_with_a_stream_if_the_last_chunk_had_several_tasks() {
    for (tasks, is_stream) in [(1, false), (2, true), (CHUNK, false)] {
        let rig = Rig::new(Config::fixed(1));
        fill(&rig.pool, tasks);
        rig.take();
        let streaming = as_worker(&rig, |worker| {
            while !matches!(worker.finish(Ended::default()), Next::Search) {}
            worker.streaming
        });
        assert_eq!(streaming, is_stream, "{tasks}");
    }
}

#[test]
fn a_worker_lingers_while_a_submitter_is_fast_and_the_queue_has_room() {
    let cases = [
        (UNBOUNDED, 0, 0, 1),
        (UNBOUNDED, 0, STREAM_RATE - 1, 1),
        (UNBOUNDED, 0, STREAM_RATE, 4),
        (UNBOUNDED, 1, STREAM_RATE, 4),
        (UNBOUNDED, 0, CHUNK / 2, 2),
        (6 * STREAM_RATE, 0, STREAM_RATE, 3),
    ];
    for (capacity, priority, tasks_in_each_gap, gaps) in cases {
        let rig = Rig::new(Config::new(1, 1, capacity));
        let submit = |step| {
            if let effort::Step::Pause(_) = step {
                fill(&rig.with_priority(priority), tasks_in_each_gap);
            }
        };
        let steps = steps_with(submit, || as_worker(&rig, |worker| worker.linger()));
        assert_eq!(pauses(&steps), LINGER_GAPS[..gaps], "{capacity} {tasks_in_each_gap}");
    }
}

#[test]
fn a_searcher_takes_a_hinted_task_at_once_unless_it_streams_without_a_global_lock() {
    for (streaming, global_lock, gaps) in [(false, false, 0), (true, true, 0), (true, false, 1)] {
        let rig = Rig::new(Config::fixed(1));
        set_global_lock(global_lock);
        fill(&rig.pool, 1);
        rig.searchers.add(false);
        let steps = steps_of(|| {
            as_worker(&rig, |worker| {
                (worker.streaming, worker.must_report) = (streaming, false);
                assert!(matches!(worker.search(), Step::Run(_)));
            })
        });
        assert_eq!(pauses(&steps), LINGER_GAPS[..gaps]);
        assert!(!steps.contains(&effort::Step::Park));
    }
}

#[test]
fn at_most_half_the_cpus_spin_and_a_hint_ends_the_spin() {
    let half = sys::cpu_count() / 2;
    for others in 0..=half + 1 {
        let rig = Rig::new(Config::fixed(1));
        fill(&rig.pool, 1);
        rig.searchers.add(false);
        rig.spinners.store(others, Relaxed);
        let steps = steps_of(|| as_worker(&rig, |worker| worker.rest(&mut Patience::endless())));
        let (spins, parks) = (pauses(&steps).len(), steps.contains(&effort::Step::Park));
        assert_eq!((spins, parks), (usize::from(others < half), others >= half));
    }
}

/// Runs the first task of a key, and gives the second.
fn start_on_key(rig: &Rig, worker: &mut Worker<'_>) -> CellRef {
    let ended = run(worker, rig.take_cell());
    let Next::Cell(next) = worker.finish(ended) else { panic!("the key has more tasks") };
    next
}

#[test]
fn a_worker_borrows_two_or_more_tasks_of_its_key_and_passes_it_on_with_only_its_own_lock() {
    for (behind, locks) in [(1, [1, 1]), (2, [0, 1])] {
        let rig = Rig::new(Config::fixed(1));
        fill(&rig.with_key(), 2 + behind);
        as_worker(&rig, |worker| {
            let second = start_on_key(&rig, worker);
            let ended = run(worker, second);
            let steps = steps_of(|| assert!(matches!(worker.finish(ended), Next::Cell(_))));
            assert_eq!(rig.locks_in(&steps), locks);
        });
    }
}

#[test]
fn a_worker_lets_the_next_loan_grow_only_if_that_delays_nobody() {
    type Setting = fn(&Rig, &PoolHandle);
    let cases: [(bool, Setting, &[u32]); 6] = [
        (false, |_, _| (), &[KEY_LINGER]),
        (false, |_, keyed| fill(keyed, 1), &[KEY_LINGER]),
        (true, |_, _| (), &[]),
        (false, |_, _| set_global_lock(true), &[]),
        (false, |rig, _| fill(&rig.pool, 1), &[]),
        (false, |rig, _| drop(rig.lock()), &[]),
    ];
    for (case, (is_awaited, meanwhile, expected)) in cases.into_iter().enumerate() {
        let rig = Rig::new(Config::fixed(1));
        set_global_lock(false);
        fill(&rig.with_key(), 3);
        let _future = is_awaited.then_some(rig.with_key().submit(|| ()).unwrap());
        as_worker(&rig, |worker| {
            let mut cell = start_on_key(&rig, worker);
            for _ in 0..2 {
                let ended = run(worker, cell);
                let Next::Cell(next) = worker.finish(ended) else { panic!("two were lent") };
                cell = next;
            }
            meanwhile(&rig, &rig.with_key());
            let ended = run(worker, cell);
            assert_eq!(pauses(&steps_of(|| worker.finish(ended))), expected, "case {case}");
        });
    }
}
