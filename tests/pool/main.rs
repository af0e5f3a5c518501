//! The pool's behaviour, through its public API.

#![cfg(not(loom))]

mod admission;
mod bulk;
mod claims;
mod faults;
mod fork_join;
mod forked_child;
mod futures;
mod groups;
mod hooks;
mod keys;
mod lifecycle;
mod metrics;
mod model;
mod nesting;
mod overload;
mod priorities;
mod promises;
mod quiet;
mod rejection;
mod rescue;
mod spares;
#[path = "../support/mod.rs"]
mod support;
mod threads;
mod timers;
mod traces;
mod workers;
