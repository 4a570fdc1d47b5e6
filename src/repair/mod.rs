//! Works out what `restore`, `add`, `migrate` and `rescue` would write, and proves that it does no
//! more than was asked. Nothing here talks to a cluster or to AWS.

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
