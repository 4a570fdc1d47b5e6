//! From resolved access to findings. `webhook/` judges one write, `gate/` a whole change before it
//! is made, and `state/` a cluster as it stands.

mod approval_list;
mod changes;
mod cluster_state;
mod comparison;
mod decision;
mod explanations;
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
#[cfg(test)]
pub mod worlds;
mod write;

pub use approval_list::ApprovalList;
pub use changes::{Change, Grant, map_changes, resolved_changes};
pub use cluster_state::ClusterState;
pub use comparison::Comparison;
pub use decision::{Decision, Verdict, WARN_MODE_PREFIX};
pub use finding::HOW_TO_APPROVE;
pub use finding::{Exemption, Finding};
pub use list::Family;
pub use list::{Rule, Severity};
pub use overrides::Approval;
pub use protection::Protection;
pub use settings::{BindingsMode, Mode, Policy, Settings};
pub use write::{RbacWrite, Write};
