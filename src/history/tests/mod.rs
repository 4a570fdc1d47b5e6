//! The history, the webhook and `restore` together, on a simulated cluster.

mod backups;
mod properties;
mod replay;
mod sequences;
mod simulation;
