//! What the commands do. Each operation returns a typed report, and plans apart from writing.

pub mod accept;
pub mod allow;
pub mod audit;
pub mod check;
pub mod child;
mod connection;
pub mod history;
mod holders;
pub mod plan;
mod rebind;
mod repair_write;
pub mod restore;
mod saved;
pub mod show;
pub mod status;

pub use connection::{Connection, Target};
