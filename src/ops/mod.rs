//! What the commands do. Each operation returns a typed report, and plans apart from writing.

pub mod accept;
#[cfg(test)]
mod agreement;
pub mod allow;
pub mod audit;
pub mod check;
pub mod child;
mod connection;
#[cfg(feature = "aws")]
pub mod doctor;
pub mod history;
mod holders;
#[cfg(feature = "aws")]
pub mod migrate;
pub mod overview;
mod ownership;
pub mod plan;
mod rebind;
mod repair_write;
#[cfg(feature = "aws")]
pub mod rescue;
pub mod restore;
#[cfg(feature = "aws")]
pub mod restore_entries;
pub mod restore_report;
mod saved;
pub mod show;
#[cfg(feature = "aws")]
pub mod site;
pub mod status;
pub mod views;
pub mod watched;

pub use connection::{Connection, Target};
