//! The background tasks that keep the store, the Events and the gauges true to the cluster.

pub mod event;
mod gauges;
mod nodes;
mod recorder;
pub mod retention;

pub use gauges::run as report_live_map;
pub use nodes::NodeReconciler;
pub use recorder::{Recorder, count_dropped};
