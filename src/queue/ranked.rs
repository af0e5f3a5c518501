//! Tasks that cannot simply wait their turn: those with a priority other than 0, and those whose
//! key is held by another task.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::atomic::Ordering::Relaxed;

use crate::Key;
use crate::task::{CellRef, Kind, Place, Tag};

/// How many empty lanes are kept, so that a level that comes and goes does not allocate each time.
const SPARE_LANES: usize = 64;

/// Cells in the order of their tickets. Taking one from the middle leaves a hole.
#[derive(Default)]
struct Lane {
    slots: VecDeque<(u64, Option<CellRef>)>,
    len: usize,
}

impl Lane {
    fn cells(&self) -> impl Iterator<Item = &CellRef> {
        self.slots.iter().filter_map(|(_, cell)| cell.as_ref())
    }

    fn remove(&mut self, ticket: u64) -> Option<CellRef> {
        self.remove_at(self.slots.binary_search_by_key(&ticket, |(ticket, _)| *ticket).ok()?)
    }

    /// The first slot is never left a hole.
    fn remove_at(&mut self, index: usize) -> Option<CellRef> {
        let cell = self.slots.get_mut(index)?.1.take()?;
        self.len -= 1;
        while self.slots.pop_front_if(|(_, cell)| cell.is_none()).is_some() {}
        self.slots.iter().take(2).filter_map(|(_, cell)| cell.as_ref()).for_each(CellRef::prefetch);
        if self.slots.len() > 2 * self.len {
            self.slots.retain(|(_, cell)| cell.is_some());
        }
        if self.slots.capacity() > 256 && self.slots.len() < self.slots.capacity() / 4 {
            self.slots.shrink_to(self.slots.capacity() / 2);
        }
        Some(cell)
    }
}

/// Timers wait here too when they are due, but they take no queue slot.
#[derive(Default)]
pub(crate) struct Count {
    pub(crate) tasks: usize,
    pub(crate) timers: usize,
}

impl Count {
    fn of(&mut self, cell: &CellRef) -> &mut usize {
        if cell.kind.is_timer() { &mut self.timers } else { &mut self.tasks }
    }
}

#[derive(Default)]
pub(crate) struct Ranked {
    /// In `levels`.
    pub(crate) runnable: Count,
    /// In `keys`.
    pub(crate) behind_keys: Count,
    /// How many are in levels above 0.
    urgent: usize,
    /// No lane here is empty.
    levels: BTreeMap<i32, Lane>,
    /// A key is here exactly while some task holds it.
    keys: HashMap<Key, Lane, BuildHasherDefault<AlreadyHashed>>,
    spare_lanes: Vec<Lane>,
    last_ticket: u64,
}

#[derive(Default)]
struct AlreadyHashed(u64);

impl Hasher for AlreadyHashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, _bytes: &[u8]) {
        unreachable!("a key hashes as one number");
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }
}

fn tag(cell: &CellRef) -> &Tag {
    cell.tag().expect("only tagged cells are ranked")
}

fn may_evict(cell: &&CellRef) -> bool {
    cell.kind == Kind::Task
}

impl Ranked {
    /// Whether something here goes before the FIFO.
    #[inline]
    pub(crate) fn has_urgent(&self) -> bool {
        self.urgent > 0
    }

    pub(crate) fn is_held(&self, key: &Key) -> bool {
        self.keys.contains_key(key)
    }

    /// Makes sure that there is memory to add a task with this tag, as far as that can grow large.
    pub(crate) fn reserve(&mut self, tag: &Tag) -> bool {
        let is_small = self.runnable.tasks + self.behind_keys.tasks + self.keys.len() < 256;
        if is_small || (tag.priority == 0 && tag.key.is_none()) {
            return true;
        }
        let lane = match tag.wanted_key().and_then(|key| self.keys.get_mut(key)) {
            Some(lane) => Some(lane),
            None => self.levels.get_mut(&tag.priority),
        };
        lane.is_none_or(|lane| lane.slots.try_reserve(1).is_ok())
            && (tag.key.is_none() || self.keys.try_reserve(1).is_ok())
    }

    /// Gives the task its key and returns it, or else keeps it until the key is released.
    pub(crate) fn take_key(&mut self, cell: CellRef) -> Option<CellRef> {
        let Some(key) = tag(&cell).wanted_key() else { return Some(cell) };
        let Some(lane) = self.keys.get_mut(key) else {
            self.keys.insert(key.clone(), Lane::default());
            tag(&cell).holds_key.store(true, Relaxed);
            return Some(cell);
        };
        *self.behind_keys.of(&cell) += 1;
        Self::append(lane, &mut self.last_ticket, cell, Place::BehindKey);
        None
    }

    /// Passes the key of this task, if it holds one, to the next task, and returns that.
    pub(crate) fn release_key(&mut self, holder: &Tag) -> Option<CellRef> {
        let key = holder.held_key()?;
        holder.holds_key.store(false, Relaxed);
        let Some(next) = self.keys.get_mut(key)?.remove_at(0) else {
            self.keys.remove(key);
            if self.keys.capacity() > 256 && self.keys.len() < self.keys.capacity() / 8 {
                self.keys.shrink_to(2 * self.keys.len());
            }
            return None;
        };
        *self.behind_keys.of(&next) -= 1;
        tag(&next).holds_key.store(true, Relaxed);
        Some(next)
    }

    pub(crate) fn push_to_level(&mut self, cell: CellRef) {
        *self.runnable.of(&cell) += 1;
        self.urgent += usize::from(tag(&cell).priority > 0);
        let new_lane = || self.spare_lanes.pop().unwrap_or_default();
        let lane = self.levels.entry(tag(&cell).priority).or_insert_with(new_lane);
        Self::append(lane, &mut self.last_ticket, cell, Place::Level);
    }

    fn append(lane: &mut Lane, last_ticket: &mut u64, cell: CellRef, place: Place) {
        *last_ticket += 1;
        tag(&cell).ticket.store(*last_ticket, Relaxed);
        cell.move_to(place);
        lane.slots.push_back((*last_ticket, Some(cell)));
        lane.len += 1;
    }

    /// Takes the oldest task of the highest level.
    pub(crate) fn pop(&mut self) -> Option<CellRef> {
        self.remove_from_level(None)
    }

    /// Takes this task, or else the oldest of the highest level.
    fn remove_from_level(&mut self, which: Option<&Tag>) -> Option<CellRef> {
        let mut level = match which.map(|tag| self.levels.entry(tag.priority)) {
            Some(Entry::Occupied(level)) => level,
            Some(Entry::Vacant(_)) => return None,
            None => self.levels.last_entry()?,
        };
        let cell = match which {
            Some(tag) => level.get_mut().remove(tag.ticket.load(Relaxed)),
            None => level.get_mut().remove_at(0),
        }?;
        self.urgent -= usize::from(*level.key() > 0);
        if level.get().len == 0 {
            let lane = level.remove();
            let is_worth_keeping =
                self.spare_lanes.len() < SPARE_LANES && lane.slots.capacity() <= 16;
            self.spare_lanes.extend(is_worth_keeping.then_some(lane));
        }
        *self.runnable.of(&cell) -= 1;
        cell.move_to(Place::Nowhere);
        Some(cell)
    }

    /// Takes out a task, if it is in a level or behind a key.
    pub(crate) fn remove(&mut self, cell: &CellRef) -> Option<CellRef> {
        let (tag, ticket) = (tag(cell), tag(cell).ticket.load(Relaxed));
        if cell.place() == Place::Level {
            return self.remove_from_level(Some(tag));
        }
        let cell = self.keys.get_mut(tag.key.as_ref()?)?.remove(ticket)?;
        *self.behind_keys.of(&cell) -= 1;
        cell.move_to(Place::Nowhere);
        Some(cell)
    }

    /// Those in the levels, in the order in which they would run.
    pub(crate) fn in_levels(&self) -> impl Iterator<Item = &CellRef> {
        self.levels.values().rev().flat_map(Lane::cells)
    }

    /// Takes out all that are `wanted`.
    pub(crate) fn take_if(&mut self, wanted: impl Fn(Kind) -> bool) -> Vec<CellRef> {
        let all = self.in_levels().chain(self.keys.values().flat_map(Lane::cells));
        let chosen: Vec<_> = all.filter(|cell| wanted(cell.kind)).cloned().collect();
        chosen.iter().filter_map(|cell| self.remove(cell)).collect()
    }

    /// The first of each level and of each key.
    pub(crate) fn heads(&self) -> impl Iterator<Item = &CellRef> {
        let keys = (self.behind_keys.tasks > 0).then(|| self.keys.values()).into_iter().flatten();
        self.levels.values().chain(keys).filter_map(|lane| lane.cells().next())
    }

    /// How many are in levels above this priority.
    pub(crate) fn count_above(&self, priority: i32) -> usize {
        self.levels
            .range(priority..)
            .filter(|(level, _)| **level > priority)
            .map(|(_, lane)| lane.len)
            .sum()
    }

    /// The oldest task of the lowest priority that may be evicted. Each key offers only its first.
    /// `claimed` says how many of a level's first tasks have a worker coming for them.
    pub(crate) fn eviction_candidate(&self, claimed: impl Fn(i32) -> usize) -> Option<&CellRef> {
        let mut levels = self.levels.iter();
        let in_level = levels
            .find_map(|(&priority, lane)| lane.cells().skip(claimed(priority)).find(may_evict));
        let keys = (self.behind_keys.tasks > 0).then(|| self.keys.values()).into_iter().flatten();
        let candidates =
            in_level.into_iter().chain(keys.filter_map(|lane| lane.cells().find(may_evict)));
        candidates.min_by_key(|cell| (tag(cell).priority, tag(cell).ticket.load(Relaxed)))
    }
}
