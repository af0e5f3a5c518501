//! Tasks that cannot simply wait their turn: those with a priority other than 0, and those whose
//! key is held by another task.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::atomic::Ordering::Relaxed;

use super::line::Line;
use crate::Key;
use crate::effort::note;
use crate::sys::has_headroom;
use crate::task::{CellRef, Kind, Place, SMALL_LANE, Tag, Task};

/// How many empty lanes are kept, so that a level that comes and goes does not allocate each time.
const SPARE_LANES: usize = 64;

/// How many tasks ahead their cells are fetched.
const AHEAD: usize = 6;

type Lane = crate::task::Lane<Task>;

#[inline(always)]
fn push_last(lane: &mut Lane, last_ticket: &mut u64, task: Task, place: Place) {
    *last_ticket += 1;
    task.tag().into_iter().for_each(|tag| tag.ticket.store(*last_ticket, Relaxed));
    task.move_to(place);
    lane.push(*last_ticket, task);
}

#[inline(always)]
pub(crate) fn pop_first(lane: &mut Lane) -> Option<Task> {
    let upcoming = [1, AHEAD].into_iter().filter_map(|ahead| lane.peek(ahead)?.cell());
    upcoming.for_each(CellRef::prefetch);
    lane.pop()
}

/// Where a task waits.
pub(crate) struct Spot {
    pub(crate) priority: i32,
    ticket: u64,
    /// The task, if it is behind its key.
    behind_key: Option<CellRef>,
}

impl Spot {
    fn in_level(priority: i32, ticket: u64) -> Self {
        Self { priority, ticket, behind_key: None }
    }

    /// That of a cell which is in a level or behind a key.
    pub(crate) fn of(cell: &CellRef) -> Self {
        let tag = tag(cell);
        let behind_key = (cell.place() == Place::BehindKey).then(|| cell.clone());
        Self { priority: tag.priority, ticket: tag.ticket.load(Relaxed), behind_key }
    }
}

/// Timers wait here too when they are due, but they take no queue slot.
#[derive(Default)]
pub(crate) struct Count {
    pub(crate) tasks: usize,
    pub(crate) timers: usize,
}

impl Count {
    fn of(&mut self, kind: Kind) -> &mut usize {
        if kind.is_timer() { &mut self.timers } else { &mut self.tasks }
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
    keys: HashMap<Key, Line, BuildHasherDefault<AlreadyHashed>>,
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

/// Whether the table of keys is worth shrinking.
fn is_mostly_empty(keys: usize, capacity: usize) -> bool {
    capacity > 128 && keys < capacity / 8
}

fn tag(cell: &CellRef) -> &Tag {
    cell.tag().expect("a ranked cell has a tag")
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

    /// Makes sure that there is memory to add such a task.
    #[inline]
    pub(crate) fn reserve(&mut self, priority: i32, key: Option<&Key>) -> bool {
        if let Some(line) = key.and_then(|key| self.keys.get_mut(key)) {
            return line.back.reserve();
        }
        (key.is_none() || self.keys.try_reserve(1).is_ok())
            && (priority == 0
                || self.levels.get_mut(&priority).map_or_else(has_headroom, Lane::reserve))
    }

    /// Gives the task its key and returns it, or else keeps it until the key is released.
    #[inline]
    pub(crate) fn take_key(&mut self, cell: CellRef) -> Option<CellRef> {
        let Some(key) = tag(&cell).wanted_key() else { return Some(cell) };
        let Some(line) = self.keys.get_mut(key) else {
            self.keys.insert(key.clone(), Line::new(self.spare_lanes.pop().unwrap_or_default()));
            tag(&cell).holds_key.store(true, Relaxed);
            return Some(cell);
        };
        *self.behind_keys.of(cell.kind) += 1;
        push_last(&mut line.back, &mut self.last_ticket, Task::Cell(cell), Place::BehindKey);
        None
    }

    /// Passes the key of this task, if it holds one, to the next task, and returns that.
    #[inline]
    pub(crate) fn release_key(&mut self, holder: &Tag) -> Option<CellRef> {
        let key = holder.held_key()?;
        holder.holds_key.store(false, Relaxed);
        let Some(Task::Cell(next)) = pop_first(self.keys.get_mut(key)?.head()) else {
            self.forget_key(key);
            return None;
        };
        *self.behind_keys.of(next.kind) -= 1;
        tag(&next).holds_key.store(true, Relaxed);
        Some(next)
    }

    /// Takes the first tasks behind a key, if there are this many. They are still counted here.
    pub(crate) fn lend(&mut self, key: &Key, at_least: usize) -> Option<Lane> {
        let lane = self.keys.get_mut(key).map(Line::head).filter(|lane| lane.len() >= at_least)?;
        Some(std::mem::replace(lane, self.spare_lanes.pop().unwrap_or_default()))
    }

    /// Ends a loan, of which `started` tasks have got the key and the `rest` have not.
    pub(crate) fn take_back(&mut self, key: &Key, started: usize, rest: Lane) {
        self.behind_keys.tasks -= started;
        let line = self.keys.get_mut(key).expect("a key is held while its tasks are lent");
        let empty = line.put_back(rest);
        self.keep_as_spare(empty);
    }

    fn forget_key(&mut self, key: &Key) {
        let lanes = self.keys.remove(key).into_iter().flat_map(Line::into_lanes);
        lanes.for_each(|lane| self.keep_as_spare(lane));
        if is_mostly_empty(self.keys.len(), self.keys.capacity()) {
            // Not `shrink_to`, which aborts if there is no memory for the smaller table.
            let mut smaller = HashMap::default();
            if smaller.try_reserve(self.keys.len()).is_ok() {
                smaller.extend(self.keys.drain());
                self.keys = smaller;
            }
        }
    }

    fn keep_as_spare(&mut self, lane: Lane) {
        if self.spare_lanes.len() < SPARE_LANES
            && (1..=SMALL_LANE).contains(&lane.capacity())
            && self.spare_lanes.try_reserve(1).is_ok()
        {
            self.spare_lanes.push(lane);
        }
    }

    #[inline(always)]
    pub(crate) fn push_to_level(&mut self, priority: i32, task: Task) {
        *self.runnable.of(task.kind()) += 1;
        self.urgent += usize::from(priority > 0);
        let new_lane = || self.spare_lanes.pop().unwrap_or_default();
        let lane = self.levels.entry(priority).or_insert_with(new_lane);
        push_last(lane, &mut self.last_ticket, task, Place::Level);
    }

    /// Takes the oldest task of the highest level.
    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<Task> {
        let mut highest = self.levels.last_entry()?;
        let (priority, task) = (*highest.key(), pop_first(highest.get_mut())?);
        let emptied = (highest.get().len() == 0).then(|| highest.remove());
        Some(self.leave_level(priority, task, emptied))
    }

    #[inline(always)]
    fn leave_level(&mut self, priority: i32, task: Task, emptied: Option<Lane>) -> Task {
        emptied.into_iter().for_each(|lane| self.keep_as_spare(lane));
        self.urgent -= usize::from(priority > 0);
        *self.runnable.of(task.kind()) -= 1;
        task.move_to(Place::Nowhere);
        task
    }

    /// Takes a task out of turn.
    pub(crate) fn remove(&mut self, spot: &Spot) -> Option<Task> {
        let Some(cell) = &spot.behind_key else {
            let Entry::Occupied(mut level) = self.levels.entry(spot.priority) else { return None };
            let task = level.get_mut().remove(spot.ticket)?;
            let emptied = (level.get().len() == 0).then(|| level.remove());
            return Some(self.leave_level(spot.priority, task, emptied));
        };
        let task = self.keys.get_mut(tag(cell).key.as_ref()?)?.remove(spot.ticket)?;
        *self.behind_keys.of(task.kind()) -= 1;
        task.move_to(Place::Nowhere);
        Some(task)
    }

    /// Those in the levels, in the order in which they would run.
    pub(crate) fn in_levels(&self) -> impl Iterator<Item = (Spot, &Task)> {
        self.levels.iter().rev().flat_map(|(&priority, lane)| {
            lane.items().map(move |(ticket, task)| (Spot::in_level(priority, ticket), task))
        })
    }

    /// The lines behind keys, unless no task is in any.
    fn key_lines(&self) -> impl Iterator<Item = &Line> {
        (self.behind_keys.tasks > 0).then(|| self.keys.values()).into_iter().flatten()
    }

    /// Takes out all that are `wanted`.
    pub(crate) fn take_if(&mut self, wanted: impl Fn(Kind) -> bool) -> Vec<Task> {
        let behind_keys = self.keys.values().flat_map(Line::items);
        let behind_keys = behind_keys.filter_map(|(_, task)| Some((Spot::of(task.cell()?), task)));
        let all = self.in_levels().chain(behind_keys);
        let chosen: Vec<_> =
            all.filter_map(|(spot, task)| wanted(task.kind()).then_some(spot)).collect();
        chosen.iter().filter_map(|spot| self.remove(spot)).collect()
    }

    pub(crate) fn len(&self) -> usize {
        [&self.runnable, &self.behind_keys].iter().map(|count| count.tasks + count.timers).sum()
    }

    /// Takes out everything, which needs no memory. Keys are forgotten, so no task may come again.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Task> + use<> {
        let in_levels = self.levels.values().flat_map(Lane::items);
        let all = in_levels.chain(self.keys.values().flat_map(Line::items));
        all.for_each(|(_, task)| task.move_to(Place::Nowhere));
        let Self { levels, keys, .. } = std::mem::take(self);
        let lanes = levels.into_values().rev().chain(keys.into_values().flat_map(Line::into_lanes));
        lanes.flat_map(Lane::into_items)
    }

    /// The first of each level and of each key.
    pub(crate) fn heads(&self) -> impl Iterator<Item = &Task> {
        let in_levels = self.levels.values().filter_map(|lane| lane.items().next());
        in_levels
            .chain(self.key_lines().filter_map(|line| line.items().next()))
            .map(|(_, task)| task)
    }

    /// How many are in levels above this priority.
    pub(crate) fn count_above(&self, priority: i32) -> usize {
        note!(SlowPath);
        self.levels.range((Excluded(priority), Unbounded)).map(|(_, lane)| lane.len()).sum()
    }

    /// The oldest task of the lowest priority that may be evicted. Each key offers only its first.
    /// `claimed` says how many of a level's first tasks have a worker coming for them.
    pub(crate) fn eviction_candidate(&self, claimed: impl Fn(i32) -> usize) -> Option<Spot> {
        let may_evict = |(_, task): &(u64, &Task)| task.kind() == Kind::Task;
        let in_level = self.levels.iter().find_map(|(&priority, lane)| {
            let (ticket, _) = lane.items().skip(claimed(priority)).find(may_evict)?;
            Some(Spot::in_level(priority, ticket))
        });
        let behind_keys =
            self.key_lines().filter_map(|line| line.items().find(may_evict)?.1.cell());
        let candidates = in_level.into_iter().chain(behind_keys.map(Spot::of));
        candidates.min_by_key(|spot| (spot.priority, spot.ticket))
    }
}

#[cfg(test)]
#[cfg(not(loom))]
mod tests {
    use std::hash::BuildHasher;

    use super::*;
    use crate::job::Once;

    #[test]
    fn different_keys_spread_over_the_table() {
        let hash = |key: u64| Ranked::default().keys.hasher().hash_one(Key::from(key)) % 1024;
        assert!(std::collections::BTreeSet::from_iter((0..1024).map(hash)).len() > 512);
    }

    #[test]
    fn only_a_large_table_that_is_less_than_an_eighth_full_shrinks() {
        let tables = [(0, 128), (0, 129), (99, 800), (100, 800)];
        assert_eq!(
            tables.map(|(keys, room)| is_mostly_empty(keys, room)),
            [false, true, true, false]
        );
    }

    #[test]
    fn a_bounded_number_of_emptied_lanes_is_kept() {
        let mut ranked = Ranked::default();
        (1..=100)
            .for_each(|level| ranked.push_to_level(level, Task::bare(Once::new(|| ())).unwrap()));
        while ranked.pop().is_some() {}
        assert_eq!(ranked.spare_lanes.len(), SPARE_LANES);
    }

    #[test]
    fn keys_are_not_searched_while_no_task_is_behind_one() {
        let mut ranked = Ranked::default();
        ranked.keys.insert(Key::from(1), Line::default());
        assert_eq!(ranked.key_lines().count(), 0);
    }
}
