//! The pipeline that `plan`, `check` and `allow` share. It reads what is known of the live cluster,
//! asks the input what it would change, runs the rules and says whether the change passes.

mod live;
mod report;

use anyhow::Result;
use jiff::Timestamp;

pub use live::{LiveCluster, LiveFlags};
pub use report::Report;

use crate::access::{Facts, IamArn, Proposal};
use crate::commands::flags::aws::Sources;
use crate::rules::gate::Gate;
use crate::rules::{ApprovalList, Exceptions, Rule};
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

#[derive(clap::Args, Default)]
pub struct GateFlags {
    /// Let the change replace or destroy a cluster
    #[arg(long)]
    allow_cluster_delete: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Fail on a finding of this kind, however severe (repeatable)
    #[arg(
        long,
        value_enum,
        value_name = "KIND",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    fail_on: Vec<Rule>,
    /// Make a finding of this kind a note (repeatable)
    #[arg(
        long,
        value_enum,
        value_name = "KIND",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    ignore: Vec<Rule>,
}

impl GateFlags {
    /// Adds AWS's facts if `--aws` asks for them, and judges the change.
    pub async fn judge(
        &self,
        change: impl Proposer,
        mut live: LiveCluster,
        sources: &Sources<'_>,
        approvals: Option<&ApprovalList>,
    ) -> Result<Report> {
        let known = live.state.facts.clone();
        let creators = &live.state.policy.declared.creators;
        let principals = || [change.named_principals(&known), creators.clone()].concat();
        sources.inform(&mut live.state.facts, principals).await?;
        let place = sources.place().or(live.place());
        self.judge_offline(change, &live, place, approvals)
    }

    /// Judges the change with the facts that are in hand.
    pub fn judge_offline(
        &self,
        change: impl Proposer,
        live: &LiveCluster,
        place: Option<ClusterPlace>,
        approvals: Option<&ApprovalList>,
    ) -> Result<Report> {
        let now = Timestamp::now();
        let proposed = change.propose(&live.state.facts, place, now)?;
        let mut approvals = approvals.cloned();
        if let Some(approvals) = &mut approvals {
            for (alias, arn) in &proposed.aliases {
                approvals.add_alias(alias, arn);
            }
        }
        let exceptions = Exceptions {
            allows_cluster_delete: self.allow_cluster_delete,
            ignore: self.ignore.clone(),
            fail_on: self.fail_on.clone(),
        };
        let gate = Gate {
            policy: &live.state.policy,
            approvals: approvals.as_ref(),
            exceptions: &exceptions,
            caller: &live.caller,
            now,
        };
        let judgement = gate.judge(&proposed.proposals);
        let conclusion = judgement.conclusion(&exceptions, self.strict);
        Ok(Report::new(judgement, conclusion, proposed))
    }
}
