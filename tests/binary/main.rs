//! Tests of the built binary that need no cluster. Those that do are in `tests/cluster/`.
#![cfg(test)]

mod allowed_admins;
mod commands;
mod deciding;
mod decisions;
mod docs;
mod entry_files;
mod entry_rules;
mod files;
mod layers;
mod limits;
mod losses;
mod manifests;
mod map_rules;
mod plan_rules;
mod planned;
mod plans;
mod server;
mod serving;
mod settings_file;
mod stacks;
mod support;
