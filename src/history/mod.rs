//! One history of access. A version is a stored state of the map, and a step of the ledger is one
//! of RBAC or of AWS. `open_losses.rs` goes through both in order, and alone says what is open.

mod aws_sighting;
pub mod earlier_admins;
mod facts;
mod harm;
mod incident;
mod ledger;
mod let_through;
mod open_losses;
mod packing;
mod past;
mod rbac_sighting;
mod saved_entry;
mod settlement;
mod step_losses;
mod timeline;
mod version;
mod watching;

pub use aws_sighting::AwsObservation;
pub use facts::RbacFact;
pub use harm::EarlierGrant;
pub use incident::{Incident, Loss, Position, Source};
pub use ledger::{Ledger, Step, StoredLedger};
pub use let_through::{AdmittedWrite, Grounds};
pub use open_losses::{Assessment, Assessor, Unreviewed};
pub use past::{Moment, Past};
pub use rbac_sighting::RbacObservation;
pub use saved_entry::SavedEntry;
pub use version::{Damage, Outcome, Version, Versions};
pub use watching::Watching;

/// Of the stored formats. A release may add fields to it. One that changes a field takes the next
/// number, and must still read this.
pub const FORMAT: u32 = 1;
