//! The C ABI. Its doc comments become `include/oxpool.h`.
//!
//! It translates types and errors, and has no policy of its own. Pointer parameters are
//! `Option<&T>` where that is possible, so that none can be used unchecked. The safety contract of
//! every export is its comment together with the rules at the top of the header.

#![allow(unsafe_code, non_camel_case_types)]

// In the order of the header, which blank lines keep rustfmt from sorting.
mod status;

mod failure;

mod task;

mod config;
mod hooks;
mod thread;

mod pool;

mod live;
mod stats;
mod submit;
mod task_options;

mod future;

mod current;

mod fork_join;

mod bulk;
mod completion_queue;
mod group;
mod metrics;

mod boundary;
