//! Reads the aws-auth ConfigMap exactly as aws-iam-authenticator reads it.
//!
//! The text goes through three steps:
//!
//! 1. `yaml` loads the text of each key as the authenticator's YAML library does.
//! 2. `reading` and `decode` turn each item into an [`Entry`], and note every [`Defect`].
//! 3. `map` picks the entry that counts for each principal, which gives an [`AuthMap`].
//!
//! `edit` goes the other way, and changes the text for a repair.

mod annotations;
pub mod arn;
mod decode;
mod defect;
mod document;
pub mod edit;
mod entry;
mod key;
mod managers;
mod map;
mod new_entry;
pub mod node;
mod preset;
mod reading;
mod recent;
mod snapshot;
mod takeover;
#[cfg(test)]
mod tests;
mod yaml;

pub use annotations::{ALLOW_REMOVAL, ALLOW_UNTIL, Annotations, BREAK_GLASS};
pub use arn::PrincipalKey;
pub use defect::{Defect, DefectKind};
pub use document::{Document, NAME, NAMESPACE};
pub use entry::Entry;
pub use key::Key;
pub use managers::{Manager, is_present};
pub use map::AuthMap;
pub use preset::Preset;
#[cfg(any(fuzzing, test))]
pub use reading::assert_an_edit_reads_the_same;
pub use recent::RecentReadings;
pub use snapshot::{Snapshot, revision};
pub use takeover::Takeover;
pub use yaml::{Unreadable, nests_deeper_than};
