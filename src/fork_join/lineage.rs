//! The family tree of forks, which tells a joiner what it may help with.

use std::sync::{Arc, Weak};
use std::task::Waker;

use crate::Failure;
use crate::sync::Mutex;
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::sys::{sanitizer, secure_memory};
use crate::task::CellRef;

/// A stolen side of a join, a scope, or a fork with a future. A join that nobody steals from
/// needs no node.
///
/// It is also the latch that the joiner waits on. That is shared, rather than on the joiner's
/// stack, so that the last fork to end can still touch it.
pub(crate) struct Lineage {
    /// Weak, so that an endless chain of forks is not kept whole.
    parent: Weak<Lineage>,
    /// The task that all this is part of, whose stop request it shares.
    pub(crate) task: Option<CellRef>,
    unfinished: AtomicUsize,
    ending: Mutex<Ending>,
}

#[derive(Default)]
struct Ending {
    joiner: Option<Waker>,
    failure: Option<Failure>,
}

impl Lineage {
    /// A node with one unfinished fork.
    pub(crate) fn new(parent: Option<&Arc<Self>>, task: Option<CellRef>) -> Arc<Self> {
        // With its two counts.
        secure_memory(size_of::<(Self, [usize; 2])>());
        Arc::new(Self {
            parent: parent.map_or_else(Weak::new, Arc::downgrade),
            task,
            unfinished: AtomicUsize::new(1),
            ending: Mutex::default(),
        })
    }

    /// A node counts as its own descendant.
    pub(crate) fn descends_from(&self, ancestor: &Self) -> bool {
        std::ptr::eq(self, ancestor)
            || std::iter::successors(self.parent.upgrade(), |node| node.parent.upgrade())
                .any(|node| std::ptr::eq(&*node, ancestor))
    }

    pub(crate) fn add_fork(&self) {
        self.unfinished.fetch_add(1, Relaxed);
    }

    pub(crate) fn finish_fork(&self) {
        sanitizer::release(self);
        if self.unfinished.fetch_sub(1, AcqRel) == 1 {
            let joiner = self.ending.lock().joiner.take();
            joiner.into_iter().for_each(Waker::wake);
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        let finished = self.unfinished.load(Acquire) == 0;
        sanitizer::acquire(self);
        finished
    }

    pub(crate) fn set_joiner(&self, joiner: Waker) {
        self.ending.lock().joiner = Some(joiner);
    }

    /// Keeps the first failure for the joiner, and gives back any later one.
    pub(crate) fn fail(&self, failure: Failure) -> Option<Failure> {
        let mut ending = self.ending.lock();
        if ending.failure.is_some() { Some(failure) } else { ending.failure.replace(failure) }
    }

    pub(crate) fn take_failure(&self) -> Option<Failure> {
        self.ending.lock().failure.take()
    }
}
