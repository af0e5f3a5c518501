use super::*;
use crate::job::Once;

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
