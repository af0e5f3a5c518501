//! A set of tasks that somebody waits for together.

use super::{CellRef, Lane, Place};

/// In the order of adding.
#[derive(Default)]
pub(crate) struct Unsettled {
    cells: Lane<CellRef>,
    last_number: u64,
}

impl Unsettled {
    /// Makes sure that the next `add` needs no memory. False if there is none.
    pub(crate) fn reserve(&mut self) -> bool {
        self.cells.reserve()
    }

    /// Returns a number that no other has, and that is never zero.
    pub(crate) fn draw_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// Returns the number to remove it by.
    pub(crate) fn add(&mut self, cell: CellRef) -> u64 {
        let number = self.draw_number();
        self.cells.push(number, cell);
        number
    }

    pub(crate) fn len(&self) -> usize {
        self.cells.len()
    }

    pub(crate) fn remove(&mut self, number: u64) {
        self.cells.remove(number);
    }

    pub(crate) fn cells(&self) -> impl DoubleEndedIterator<Item = &CellRef> {
        self.cells.items().map(|(_, cell)| cell)
    }

    pub(crate) fn of_pool(&self, pool: *const ()) -> impl DoubleEndedIterator<Item = &CellRef> {
        self.cells().filter(move |cell| cell.pool == pool)
    }

    /// The oldest and the newest that wait in a pool, for a stalled worker to run. Once the newest
    /// has left a FIFO, all have.
    pub(crate) fn waiting_ends(&self, pool: *const ()) -> Vec<CellRef> {
        let mut waiting = self
            .of_pool(pool)
            .filter(|cell| !matches!(cell.place(), Place::Nowhere | Place::Withdrawn));
        let oldest = waiting.next();
        oldest
            .into_iter()
            .chain(waiting.rfind(|cell| cell.place() != Place::PendingTimers))
            .cloned()
            .collect()
    }
}
