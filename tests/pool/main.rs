//! The pool's behaviour, through its public API.

#![cfg(not(loom))]

mod admission;
mod bulk;
mod fork_join;
mod futures;
mod groups;
mod hooks;
mod keys;
mod lifecycle;
mod metrics;
mod priorities;
mod promises;
mod rejection;
mod rescue;
mod support;
mod threads;
mod timers;
mod traces;
mod workers;
