//! Turns resolved access into findings, and decides what becomes of them.
//!
//! ```text
//! facts before and after ─► rules ─► findings ─► decide ─► a verdict or a report
//! ```
//!
//! Each rule is one file in `catalog/`, and sees no other rule's result. `webhook/` runs the rules
//! on one write, `gate/` on a whole change before it is made, and `state/` on a cluster as it
//! stands. All three hand their findings to the one function in `decide.rs`.

mod allowed_admins;
mod approval_list;
mod catalog;
mod changes;
mod cluster_state;
mod comparison;
mod decide;
mod decision;
mod definition;
mod exceptions;
mod finding;
pub mod gate;
mod overrides;
#[cfg(test)]
mod properties;
mod protection;
mod remedy;
mod scope;
mod settings;
mod severity;
mod state;
#[cfg(test)]
pub mod tests;
mod unlisted_admins;
mod webhook;
#[cfg(test)]
pub mod world;
#[cfg(test)]
pub mod worlds;
mod write;

pub use approval_list::{ApprovalList, DatedApproval, approved_principal, name_in_a_template};
pub use catalog::Rule;
pub use catalog::admin_not_allowed::restored as restored_though_unlisted;
pub use changes::{Change, Grant, map_changes, resolved_changes};
pub use cluster_state::ClusterState;
pub use comparison::Comparison;
pub use decision::{Decision, Verdict, WARN_MODE_PREFIX};
pub use definition::Family;
pub use exceptions::{Exceptions, Ignore};
pub use finding::{Exemption, Finding, HOW_TO_APPROVE, HOW_TO_APPROVE_IN_GIT, Outcome};
pub use overrides::Approval;
pub use protection::Protection;
pub use scope::{Occasion, Scope};
pub use settings::{BindingsMode, Mode, Policy, Settings};
pub use severity::Severity;
pub use write::{RbacWrite, Write};
