//! Options for single tasks.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use crate::Policy;

/// Options for the tasks that are submitted through one
/// [handle](crate::PoolHandle::with_options). They apply to timers too, and not to forks, which
/// are part of their task.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TaskOptions {
    pub(crate) rejection: Option<Policy>,
    pub(crate) never_wait: bool,
    pub(crate) never_discard: bool,
    pub(crate) priority: Option<i32>,
    pub(crate) key: Option<Key>,
    pub(crate) expires_after: Option<Duration>,
}

impl TaskOptions {
    /// No options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Higher priorities leave the queue first, and equal ones in order. The default is 0.
    ///
    /// Due timers go ahead of the whole queue, unless they have a priority other than 0.
    pub fn priority(mut self, priority: i32) -> Self {
        self.priority = Some(priority);
        self
    }

    /// Tasks with equal keys run one at a time, in the order of submission. Those that wait for
    /// their key hold a queue slot and no worker.
    pub fn key(mut self, key: impl Into<Key>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// A task that has not started within this time ends as [`Expired`](crate::Error::Expired).
    ///
    /// For a timer it counts from the due time, and a periodic one only skips that run, and any
    /// others that it has missed.
    pub fn expires_after(mut self, time: Duration) -> Self {
        self.expires_after = Some(time);
        self
    }

    /// Replaces the pool's policy or handler. [`Policy::Abort`] makes a try-submit, and
    /// [`Policy::Block`] a timed one.
    pub fn rejection(mut self, policy: Policy) -> Self {
        self.rejection = Some(policy);
        self
    }

    /// Where the policy would make the submitter wait or run the task, the submission fails as
    /// [`TimedOut`](crate::Error::TimedOut) instead, and is not counted as rejected. It is for event
    /// loops, together with [`notify_when_room`](crate::PoolHandle::notify_when_room).
    pub fn never_wait(mut self) -> Self {
        self.never_wait = true;
        self
    }

    /// The task waits for room under every policy but abort, and is never evicted.
    pub fn never_discard(mut self) -> Self {
        self.never_discard = true;
        self
    }

    /// These options, and those of `base` that they leave open.
    pub(crate) fn over(self, base: &Self) -> Self {
        Self {
            rejection: self.rejection.or(base.rejection),
            never_wait: self.never_wait || base.never_wait,
            never_discard: self.never_discard || base.never_discard,
            priority: self.priority.or(base.priority),
            key: self.key.or_else(|| base.key.clone()),
            expires_after: self.expires_after.or(base.expires_after),
        }
    }
}

/// Names a sequence of tasks: a number, or bytes or text. Text equals its UTF-8 bytes.
///
/// ```
/// # use oxpool::Key;
/// assert_eq!([Key::from(7_usize), Key::from("a")], [Key::from(7_i32), Key::from(&b"a"[..])]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    /// Computed once, outside the pool's lock.
    hash: u64,
    name: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Name {
    Number(u64),
    Bytes(Arc<[u8]>),
}

impl Key {
    fn new(name: Name) -> Self {
        // Keys often come from clients, who must not be able to make them collide.
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self { hash: HASHER.hash_one(&name), name }
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.hash);
    }
}

macro_rules! keys_from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Key {
            fn from(number: $integer) -> Self {
                Self::new(Name::Number(number as u64))
            }
        }
    )*};
}

keys_from_integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl From<&[u8]> for Key {
    fn from(bytes: &[u8]) -> Self {
        Self::new(Name::Bytes(bytes.into()))
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for Key {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}
