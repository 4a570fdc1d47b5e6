//! The history of access, and the losses that are open in it.
//!
//! Two things are stored. Each state of the aws-auth ConfigMap is a [`Version`], and each change to
//! the admins' RBAC or in AWS is a [`Step`] of the [`Ledger`]. `order.rs` merges them, with the
//! webhook's records, into one list of events. `fold.rs` turns that list into a state for each
//! loss. The server and every command get their open losses from there.

mod acceptance;
mod admitted_write;
mod costs;
mod earlier_grant;
mod facts;
mod fold;
mod incident;
mod last_binding;
mod ledger;
mod loss;
mod observe_aws;
mod observe_rbac;
mod order;
mod packing;
mod past;
mod position;
mod retention;
mod saved_entry;
mod step;
#[cfg(test)]
mod tests;
mod timeline;
mod used_approvals;
mod version;
mod watching;

pub use admitted_write::{AdmittedWrite, Grounds};
pub use costs::step_findings;
pub use earlier_grant::EarlierGrant;
pub use facts::RbacFact;
pub use fold::State;
pub use incident::Incident;
pub use ledger::{Conversion, Ledger, StoredLedger};
pub use loss::{CloseReason, Loss, LossState};
pub use observe_aws::AwsObservation;
pub use observe_rbac::RbacObservation;
pub use order::Inputs;
pub use past::{Moment, Past};
pub use position::{Position, Source};
pub use retention::Needed;
pub use saved_entry::SavedEntry;
pub use step::Step;
pub use timeline::Timeline;
pub use version::{Outcome, Version, Versions, loses_access};
pub use watching::Watching;

/// The number of every stored format but the ledger's. A release may add fields to a format. One
/// that changes a field takes the next number, and must still read this one.
pub const FORMAT: u32 = 1;
