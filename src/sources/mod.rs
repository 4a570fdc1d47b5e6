//! Each source fills in facts, and judges nothing.

#[cfg(feature = "aws")]
pub mod aws;
pub mod cloudformation;
mod eks_calls;
mod foreign;
pub mod kube;
pub mod manifest;
pub mod terraform;
