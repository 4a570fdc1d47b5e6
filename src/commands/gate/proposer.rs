//! What the pipeline asks of an input.

use anyhow::Result;
use jiff::Timestamp;

use crate::access::{Facts, IamArn, Proposal};
use crate::sources::terraform::ClusterPlace;

/// An input that describes a change: a plan, a pair of manifests or a pair of templates.
pub trait Proposer {
    /// The principals that the change names, which `--aws` looks up in IAM.
    fn named_principals(&self, live: &Facts) -> Vec<IamArn>;

    /// Applies the change to what is known of the live cluster, which is at `place`.
    fn propose(self, live: &Facts, place: Option<ClusterPlace>, now: Timestamp)
    -> Result<Proposed>;
}

#[derive(Default)]
pub struct Proposed {
    /// There is one for each cluster.
    pub proposals: Vec<Proposal>,
    /// Sentences about how the input was read.
    pub notes: Vec<String>,
    /// Other names that an approval may use for a principal, such as a logical ID.
    pub aliases: Vec<(String, IamArn)>,
}
