//! Keeps the stored history up to date.
//!
//! Every replica and every watcher does the same work, and there is no leader. A version's name is
//! its number and the ledger is replaced only if it is unchanged, so the API server picks the one
//! whose work counts.

mod deadlines;
mod folding;
mod keeper;
mod loaded;
mod saving;

pub use folding::{Commit, RoundOptions};
pub use keeper::{Keeper, Progress};
pub use loaded::LoadedHistory;
