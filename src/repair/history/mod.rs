//! The saved states of a cluster, and the losses between them.

pub mod bound_admins;
mod let_through;
pub mod open_losses;
pub mod recovery;
mod settlement;
mod version;

pub use let_through::{Grounds, LetThrough};
pub use version::{Damage, Outcome, Version};

/// Of the stored formats. A release may add fields to it. One that changes a field takes the next
/// number, and must still read this.
pub const FORMAT: u32 = 1;
