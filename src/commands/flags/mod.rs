//! The flags and inputs that several commands share.

#[cfg_attr(not(feature = "aws"), path = "no_aws.rs")]
pub mod aws;
pub mod cluster;
pub mod input;
pub mod rules;
mod values;
