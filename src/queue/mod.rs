//! Where accepted tasks wait. Most pass through the FIFO alone.

mod fifo;
mod line;
mod ranked;

pub(crate) use fifo::{CHUNK, Fifo, Inbox, Outlet};
pub(crate) use ranked::{Ranked, Spot, pop_first};
