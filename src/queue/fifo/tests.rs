use super::*;
use crate::effort::{fetches, steps_of};
use crate::job::Once;
use crate::support::in_new_process;

/// A task's stamp if it is bare, or else its cell.
type Expected = Result<u64, CellRef>;

fn push(inbox: &mut Inbox, stamp: Option<u64>) -> Expected {
    let job = Once::new(|| ());
    let Some(stamp) = stamp else {
        let cell = CellRef::new(job, Kind::Task, (), (), ptr::null()).unwrap();
        inbox.push(Task::Cell(cell.clone()));
        return Err(cell);
    };
    assert!(inbox.reserve() && inbox.stamp_next(stamp));
    inbox.push(Task::bare(job).unwrap());
    Ok(stamp)
}

#[test]
fn it_agrees_with_a_plain_queue_and_each_bare_task_keeps_its_stamp() {
    let (mut inbox, mut outlet, mut model) = (Inbox::default(), Outlet::default(), VecDeque::new());
    let mut random = 1u64;
    for step in 0..40_000 {
        random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let (choice, position) =
            ((random >> 40) % 100, (random >> 20) as usize % model.len().max(1));
        let mut fifo = Fifo(&mut inbox, &mut outlet);
        // The queue swells and drains in turn.
        if model.is_empty() || choice < [75, 25][step as usize / 2000 % 2] {
            model.push_back(push(fifo.0, (choice % 3 > 0).then_some(step)));
        } else if let (0, Err(cell)) = (choice % 5, &model[position]) {
            fifo.withdraw(cell);
            model.remove(position);
        } else {
            let evicts = choice % 5 == 1;
            let task = if evicts { fifo.evict(position) } else { fifo.pop() }.unwrap();
            match model.remove(if evicts { position } else { 0 }).unwrap() {
                Ok(stamp) => {
                    assert!(task.cell().is_none() && (evicts || fifo.1.last_stamp == stamp))
                }
                Err(cell) => assert_eq!(task.cell().map(CellRef::as_ptr), Some(cell.as_ptr())),
            }
        }
        assert_eq!(fifo.len(), model.len());
    }
}

#[test]
fn a_few_survivors_of_many_cancellations_share_a_few_chunks() {
    let (mut inbox, mut outlet) = (Inbox::default(), Outlet::default());
    let tasks = Vec::from_iter(
        (0..100 * CHUNK as u64).map(|n| push(&mut inbox, (n % 50 == 0).then_some(n))),
    );
    let mut fifo = Fifo(&mut inbox, &mut outlet);
    tasks.iter().filter_map(|task| task.as_ref().err()).for_each(|cell| _ = fifo.withdraw(cell));
    assert!(fifo.0.older.iter().map(Vec::capacity).sum::<usize>() <= 6 * CHUNK);
    assert_eq!(std::iter::from_fn(|| fifo.pop()).count(), 2 * CHUNK);
}

fn push_bare(inbox: &mut Inbox, count: usize) {
    (0..count).for_each(|_| _ = push(inbox, Some(0)));
}

#[test]
fn chunks_are_small_until_one_overflows_and_are_then_used_again() {
    let (mut inbox, mut outlet) = (Inbox::default(), Outlet::default());
    push_bare(&mut inbox, SMALL_CHUNK);
    assert_eq!(inbox.newest.capacity(), SMALL_CHUNK);
    push_bare(&mut inbox, CHUNK + 1);
    assert_eq!(Vec::from_iter(inbox.chunks().map(|c| c.capacity())), [SMALL_CHUNK, CHUNK, CHUNK]);
    let first_chunk = inbox.older[0].as_ptr();
    (0..=SMALL_CHUNK).for_each(|_| drop(Fifo(&mut inbox, &mut outlet).pop()));
    assert_eq!(inbox.spare.as_ptr(), first_chunk);
}

#[test]
fn stamps_stay_in_the_inbox_while_the_outlet_has_enough() {
    let (mut inbox, mut outlet) = (Inbox::default(), Outlet::default());
    push_bare(&mut inbox, SMALL_CHUNK + CHUNK);
    (0..SMALL_CHUNK).for_each(|_| drop(Fifo(&mut inbox, &mut outlet).pop()));
    push_bare(&mut inbox, 1);
    Fifo(&mut inbox, &mut outlet).pop();
    assert_eq!(inbox.stamps.len(), 1);
}

#[test]
fn each_cell_after_the_first_is_fetched_in_turn_half_as_far_ahead_as_its_slot() {
    in_new_process(|| {
        let (mut inbox, mut outlet) = (Inbox::default(), Outlet::default());
        let cells = [(); 100].map(|()| push(&mut inbox, None).unwrap_err());
        let steps = steps_of(|| (0..10).for_each(|_| drop(Fifo(&mut inbox, &mut outlet).pop())));
        let is_fetched = cells.map(|cell| fetches(&steps).contains(&cell.as_ptr().addr().get()));
        assert!(is_fetched[1..10 + AHEAD / 2].iter().all(|&is_fetched| is_fetched));
        assert!(!is_fetched[AHEAD..].contains(&true));
    });
}

#[test]
fn dead_entries_are_swept_only_when_they_outnumber_the_live_ones() {
    let (mut inbox, mut outlet) = (Inbox::default(), Outlet::default());
    let cells = [(); 4].map(|()| push(&mut inbox, None).unwrap_err());
    let entries = cells.map(|cell| (Fifo(&mut inbox, &mut outlet).withdraw(&cell), inbox.len()).1);
    assert_eq!(entries, [4, 4, 1, 0]);
}

#[test]
fn buffers_are_released_only_after_a_burst_and_once_no_task_is_left() {
    for (tasks, is_released) in [(1, false), (SMALL_CHUNK + 1, true)] {
        let (mut inbox, mut outlet) = (Inbox::default(), Outlet::default());
        push_bare(&mut inbox, tasks);
        let mut fifo = Fifo(&mut inbox, &mut outlet);
        fifo.release_buffers();
        assert_eq!(std::iter::from_fn(|| fifo.pop()).count(), tasks);
        fifo.release_buffers();
        assert_eq!(outlet.tasks.capacity() == 0, is_released);
    }
}
