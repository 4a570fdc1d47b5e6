//! Which losses are open, what `restore`, `migrate` and `rescue` would do, and the proof that they do only that.

pub mod entries;
mod harm;
pub mod history;
mod map;
pub mod migration;
#[cfg(test)]
mod properties;
mod rbac;
pub mod rescue;
mod restoration;
mod saved_entry;

pub use harm::EarlierGrant;
pub use rbac::{LiveRbac, RbacRepair};
pub use restoration::{Restoration, Returning, restoration};
pub use saved_entry::SavedEntry;
