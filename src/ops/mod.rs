//! What the commands do. Each operation returns a typed report, and plans apart from writing.

pub mod allow;
pub mod check;
pub mod child;
mod connection;
mod holders;
pub mod plan;
pub mod show;

pub use connection::{Connection, Target};
