//! Which losses are open, what `restore`, `migrate` and `rescue` would do, and the proof that they do only that.

pub mod entries;
mod map;
pub mod migration;
#[cfg(test)]
mod properties;
mod rbac;
pub mod rescue;
mod restoration;
pub mod selection;

pub use rbac::{LiveRbac, RbacRepair};
pub use restoration::{Restoration, Returning, restoration};
