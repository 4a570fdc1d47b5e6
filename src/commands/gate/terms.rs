//! Takes a change to its report.

use anyhow::Result;
use jiff::Timestamp;

use super::live::{LiveCluster, names_for_a_scope};
use super::proposer::Proposer;
use super::report::Report;
use crate::access::IamArn;
use crate::commands::flags::aws::Sources;
use crate::rules::gate::Gate;
use crate::rules::{ApprovalList, Exceptions};
use crate::sources::terraform::ClusterPlace;

/// What a change is judged by, beside the policy. It comes from the flags and the settings file.
#[derive(Clone, Default)]
pub struct Terms {
    pub approvals: Option<ApprovalList>,
    pub(super) exceptions: Exceptions,
    pub(super) is_strict: bool,
}

impl Terms {
    /// An approval may name a logical ID, and only the input knows the ARN behind that.
    pub fn add_aliases(&mut self, aliases: &[(String, IamArn)]) {
        if let Some(approvals) = &mut self.approvals {
            for (alias, arn) in aliases {
                approvals.add_alias(alias, arn);
            }
        }
    }

    /// Adds AWS's facts if `--aws` asks for them, and judges the change.
    pub async fn judge(
        &self,
        change: impl Proposer,
        mut live: LiveCluster,
        sources: &Sources<'_>,
    ) -> Result<Report> {
        let known = live.state.facts.clone();
        let creators = &live.state.policy.declared.creators;
        let principals = || [change.named_principals(&known), creators.clone()].concat();
        sources.inform(&mut live.state.facts, principals).await?;
        let place = sources.place().or(live.place());
        self.judge_offline(change, &live, place)
    }

    /// Judges the change with the facts that are in hand.
    pub fn judge_offline(
        &self,
        change: impl Proposer,
        live: &LiveCluster,
        place: Option<ClusterPlace>,
    ) -> Result<Report> {
        let now = Timestamp::now();
        let proposed = change.propose(&live.state.facts, place, now)?;
        let mut terms = self.clone();
        terms.add_aliases(&proposed.aliases);
        let gate = Gate {
            policy: &live.state.policy,
            approvals: terms.approvals.as_ref(),
            exceptions: &self.exceptions,
            caller: &live.caller,
            cluster_names: &names_for_a_scope(place, &live.chosen_names),
            now,
        };
        let judgement = gate.judge(&proposed.proposals);
        let conclusion = judgement.conclusion(&self.exceptions, self.is_strict);
        Ok(Report::new(judgement, conclusion, proposed))
    }
}
