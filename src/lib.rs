//! aws-auth-guard refuses writes to `kube-system/aws-auth` that would drop nodes or lock out
//! admins.
//!
//! The product is the command line, the webhook and the chart. This library exposes only [`run`].
//! `docs/architecture.md` maps the modules.

// The facts and rules about AWS need no SDK. They compile without the `aws` feature, but go unused.
#![cfg_attr(not(feature = "aws"), allow(dead_code, unused_imports))]

mod access;
mod aws_auth;
mod commands;
mod digest;
mod duration;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod history;
mod kube_api;
mod log;
mod pattern;
mod render;
mod repair;
mod retry;
mod rules;
mod server;
mod signals;
mod sources;
mod store;
mod supervisor;
mod table;
mod text;
mod typed_text;

pub use commands::run;
