//! The tasks behind one key. Their front part can be lent out and put back without moving any.

use std::mem;

use crate::task::{Lane, Task};

#[derive(Default)]
pub(super) struct Line {
    /// What came back from a loan.
    front: Lane<Task>,
    pub(super) back: Lane<Task>,
}

impl Line {
    pub(super) fn new(back: Lane<Task>) -> Self {
        Self { front: Lane::default(), back }
    }

    /// The part that has the oldest task, if there is one.
    #[inline(always)]
    pub(super) fn head(&mut self) -> &mut Lane<Task> {
        if self.front.len() > 0 { &mut self.front } else { &mut self.back }
    }

    /// Ends a loan of the [`head`](Self::head). Returns a lane that is empty.
    pub(super) fn put_back(&mut self, rest: Lane<Task>) -> Lane<Task> {
        mem::replace(&mut self.front, rest)
    }

    pub(super) fn remove(&mut self, ticket: u64) -> Option<Task> {
        self.front.remove(ticket).or_else(|| self.back.remove(ticket))
    }

    pub(super) fn items(&self) -> impl Iterator<Item = (u64, &Task)> {
        self.front.items().chain(self.back.items())
    }

    pub(super) fn into_lanes(self) -> [Lane<Task>; 2] {
        [self.front, self.back]
    }
}
