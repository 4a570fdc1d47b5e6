//! aws-auth-guard refuses writes to `kube-system/aws-auth` that would drop nodes or lock out admins.
//!
//! The product is the command line, the webhook and the chart. This library exposes only [`run`].
//! `docs/architecture.md` maps the modules.

// The facts and rules about AWS are pure, so they compile either way.
#![cfg_attr(not(feature = "aws"), allow(dead_code, unused_imports))]

mod access;
mod audit;
#[cfg(feature = "aws")]
mod aws;
mod aws_auth;
mod cli;
mod cluster;
mod duration;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod log;
mod manifest;
mod metrics;
mod nodes;
mod ops;
mod policy;
mod retry;
mod signals;
mod supervisor;
mod terraform;
mod text;
mod tls;
mod webhook;

pub use cli::run;
