//! Items in the order of their tickets, from which any can be taken.

use std::collections::VecDeque;

/// A lane never shrinks below this many slots.
pub(crate) const SMALL_LANE: usize = 64;

/// Taking an item from the middle leaves a hole. Holes go when they outnumber the items, and the
/// first slot is never one.
pub(crate) struct Lane<T> {
    slots: VecDeque<(u64, Option<T>)>,
    len: usize,
}

impl<T> Default for Lane<T> {
    fn default() -> Self {
        Self { slots: VecDeque::new(), len: 0 }
    }
}

impl<T> Lane<T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn capacity(&self) -> usize {
        self.slots.capacity()
    }

    /// Each with its ticket.
    pub(crate) fn items(&self) -> impl DoubleEndedIterator<Item = (u64, &T)> {
        self.slots.iter().filter_map(|(ticket, item)| Some((*ticket, item.as_ref()?)))
    }

    /// The item that is about this far from the front.
    #[inline]
    pub(crate) fn peek(&self, ahead: usize) -> Option<&T> {
        self.slots.get(ahead)?.1.as_ref()
    }

    /// Makes sure that the next push needs no memory. False if there is none.
    #[inline]
    pub(crate) fn reserve(&mut self) -> bool {
        self.slots.try_reserve(1).is_ok()
    }

    /// The ticket is above all that came before.
    #[inline(always)]
    pub(crate) fn push(&mut self, ticket: u64, item: T) {
        self.slots.push_back((ticket, Some(item)));
        self.len += 1;
    }

    pub(crate) fn into_items(self) -> impl DoubleEndedIterator<Item = T> {
        self.slots.into_iter().filter_map(|(_, item)| item)
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<T> {
        let (_, first) = self.slots.pop_front()?;
        self.close_ranks();
        first
    }

    pub(crate) fn remove(&mut self, ticket: u64) -> Option<T> {
        if self.slots.front()?.0 == ticket {
            return self.pop();
        }
        let index = self.slots.binary_search_by_key(&ticket, |(ticket, _)| *ticket).ok()?;
        self.slots[index].1.take().inspect(|_| self.close_ranks())
    }

    #[inline]
    fn close_ranks(&mut self) {
        self.len -= 1;
        while self.slots.pop_front_if(|(_, item)| item.is_none()).is_some() {}
        if self.slots.len() > 2 * self.len {
            self.slots.retain(|(_, item)| item.is_some());
        }
        if self.slots.capacity() > SMALL_LANE.max(4 * self.slots.len()) {
            self.slots.shrink_to(self.slots.capacity() / 2);
        }
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use super::*;

    #[test]
    fn its_memory_follows_its_items_behind_one_that_stays() {
        let mut lane = Lane::default();
        (0..10_000).for_each(|ticket| lane.push(ticket, ticket));
        for ticket in (1..10_000).rev().filter(|ticket| ticket % 100 != 0) {
            assert_eq!((lane.remove(ticket), lane.remove(ticket)), (Some(ticket), None));
            assert!(lane.capacity() <= 8 * lane.len());
        }
        assert_eq!(lane.peek(0), Some(&0));
        assert!(std::iter::from_fn(|| lane.pop()).eq((0..10_000).step_by(100)));
        assert_eq!(lane.capacity(), SMALL_LANE);
    }

    #[test]
    fn holes_go_only_when_they_outnumber_the_items() {
        let mut lane = Lane::default();
        (0..10).for_each(|ticket| lane.push(ticket, ()));
        let slots = [1, 2, 3, 4, 5, 6].map(|ticket| (lane.remove(ticket), lane.slots.len()).1);
        assert_eq!(slots, [10, 10, 10, 10, 10, 4]);
    }

    #[test]
    fn it_shrinks_only_when_it_is_less_than_a_quarter_full() {
        let mut lane = Lane::default();
        (0..1024).for_each(|ticket| lane.push(ticket, ()));
        while lane.capacity() == 1024 {
            lane.pop();
        }
        assert_eq!((lane.len(), lane.capacity()), (255, 512));
    }
}
