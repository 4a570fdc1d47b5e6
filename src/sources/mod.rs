//! Each source fills in facts, and judges nothing.

#[cfg(feature = "aws")]
pub mod aws;
mod foreign;
pub mod kube;
pub mod manifest;
pub mod terraform;
