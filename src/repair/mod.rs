//! Which losses are open, what `restore`, `migrate` and `rescue` would do, and the proof that they do only that.

mod harm;
pub mod history;
mod map;
pub mod migration;
#[cfg(test)]
mod properties;
mod rbac;
pub mod rescue;

pub use harm::EarlierGrant;
pub use map::repaired;
pub use rbac::{RbacRepair, rebound};
