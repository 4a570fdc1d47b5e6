//! Fills in each cluster's facts before and after a CloudFormation or CDK deployment.
//!
//! The steps, in their order:
//! 1. `assembly` reads each side's templates, and `pairing` lines their stacks up.
//! 2. `evaluator` resolves their values into a `deployment`. What it cannot know is `unknown`.
//! 3. `lifecycle` says what is created, kept, deleted or retained.
//! 4. `cluster` turns that into one proposal for each cluster, with `eks`, `kubectl` and `iam`.
//! 5. `not_read` reports what differs and could not be read.

mod account;
mod assembly;
mod change;
mod cluster;
mod contents;
mod deployment;
mod eks;
mod evaluator;
mod existence;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod given;
mod iam;
mod kubectl;
mod lifecycle;
mod manifest;
mod names;
mod not_read;
mod notes;
mod pairing;
mod references;
mod resource_type;
mod scope;
mod syntax;
mod template;
mod unknown;
mod unreadable;

pub use assembly::Assembly;
pub use change::StackChange;
pub use given::{Given, Parameter, StackResources};
pub use template::is_template;
