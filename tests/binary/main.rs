//! Tests of the built binary that need no cluster. Those that do are in `tests/cluster/`.
#![cfg(test)]

mod decisions;
mod limits;
mod manifests;
mod plans;
mod server;
mod serving;
mod support;
