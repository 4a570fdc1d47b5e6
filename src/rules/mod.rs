//! From resolved access to findings. `webhook/` judges one write, `gate/` a whole change before it
//! is made, and `state/` a cluster as it stands.

mod approval_list;
mod changes;
mod cluster_state;
mod comparison;
mod decision;
mod finding;
pub mod gate;
mod list;
mod overrides;

#[cfg(test)]
mod properties;
mod protection;
mod settings;
mod state;
#[cfg(test)]
pub mod tests;
mod webhook;
#[cfg(test)]
pub mod world;
mod write;

pub use approval_list::ApprovalList;
pub use changes::Change;
pub use changes::Grant;
pub use changes::map_changes;
pub use cluster_state::ClusterState;
pub use comparison::Comparison;
pub use decision::Decision;
pub use decision::Verdict;
pub use decision::WARN_MODE_PREFIX;
pub use finding::Finding;
pub use finding::Lift;
pub use list::Rule;
pub use list::Severity;
pub use overrides::Approval;
pub use protection::Protection;
pub use settings::BindingsMode;
pub use settings::Mode;
pub use settings::Policy;
pub use settings::Settings;
pub use write::RbacWrite;
pub use write::Write;
