//! How a command reaches a cluster, and what it reads there about the installed guard.

mod connection;
mod facts;
#[cfg(feature = "aws")]
pub mod identity;
pub mod open_losses;
pub mod ownership;
pub mod saved;
#[cfg(feature = "aws")]
pub mod site;
pub mod watched;

pub use connection::{Connection, Target};
