//! What runs in a replica.

pub mod metrics;
pub mod reconcilers;
pub mod tls;
mod watched;
#[cfg(feature = "aws")]
pub mod watcher;
pub mod webhook;

pub use watched::WatchedState;
