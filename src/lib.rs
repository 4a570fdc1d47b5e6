//! aws-auth-guard refuses writes to `kube-system/aws-auth` that would drop nodes or lock out admins.
//!
//! The product is the command line, the webhook and the chart. This library exposes only [`run`].
//! `docs/architecture.md` maps the modules.

mod access;
mod audit;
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
