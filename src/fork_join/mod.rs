//! Where forks wait, and how they are related.

mod deque;
mod lineage;

pub(crate) use deque::{Deque, Entry};
pub(crate) use lineage::Lineage;
