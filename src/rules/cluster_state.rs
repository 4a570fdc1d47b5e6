//! The settings and the facts against which a write is judged.

use std::sync::Arc;

use super::protection::Protection;
use super::settings::Policy;
use crate::access::Facts;

#[derive(Clone, Default)]
pub struct ClusterState {
    pub policy: Arc<Policy>,
    pub facts: Facts,
}

impl ClusterState {
    pub fn protection(&self) -> Protection<'_> {
        self.policy.on(&self.facts)
    }
}
