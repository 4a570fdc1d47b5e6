//! What runs in the cluster: the webhook with its background tasks, and the watcher.

mod audit;
mod history;
pub mod metrics;
pub mod reconcilers;
pub mod registration;
pub mod secret_paths;
pub mod tls;
mod watched;
#[cfg(feature = "aws")]
pub mod watcher;
pub mod webhook;

pub use audit::Audit;
pub use watched::WatchedState;
