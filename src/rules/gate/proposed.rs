//! What the gate's rules look at.

use std::ops::Deref;

use crate::access::{
    AccessEntry, AuthMode, BeforeAfter, Caller, Circumstance, Eks, Facts, IamArn, Identity,
    Principal, Proposal, Tool, Topic, WriteAction,
};
use crate::aws_auth::PrincipalKey;
use crate::rules::comparison::Comparison;
use crate::rules::decision::Decision;
use crate::rules::remedy::Vocabulary;
use crate::rules::settings::{BindingsMode, Policy};
use crate::rules::write::Write;

/// A change to one cluster that is yet to be made. It derefs to the comparison of that cluster now
/// and once the whole change is applied.
pub struct ProposedChange<'a> {
    comparison: &'a Comparison<'a>,
    pub proposal: &'a Proposal,
    /// The proposals for every cluster in the input, this one among them.
    pub all_proposals: &'a [Proposal],
    pub writes: Vec<JudgedWrite>,
    /// The new access entries whose principal is unknown until apply.
    pub unknown_entries: Vec<&'a AccessEntry>,
}

/// One write that the change will make, with the answer that the webhook would give.
pub struct JudgedWrite {
    pub origin: String,
    /// A manifest is applied in a way that its file does not show, so it has none.
    pub action: Option<WriteAction>,
    pub states: BeforeAfter,
    pub has_unknown_overrides: bool,
    pub decision: Decision,
}

impl<'a> Deref for ProposedChange<'a> {
    type Target = Comparison<'a>;

    fn deref(&self) -> &Comparison<'a> {
        self.comparison
    }
}

impl<'a> ProposedChange<'a> {
    pub(super) fn new(
        comparison: &'a Comparison<'a>,
        proposal: &'a Proposal,
        all_proposals: &'a [Proposal],
        caller: &Caller,
    ) -> Self {
        let mut change = Self {
            comparison,
            proposal,
            all_proposals,
            writes: Vec::new(),
            unknown_entries: unknown_entries(proposal),
        };
        change.writes = if change.is_one_write() {
            vec![change.judge_as_one_write(caller)]
        } else {
            change.judge_each_write()
        };
        change
    }

    /// Whether the change is a file whose map and RBAC objects are judged together, as one write.
    pub fn is_one_write(&self) -> bool {
        matches!(self.proposal.tool, Tool::Manifest | Tool::Eksctl)
    }

    fn judge_as_one_write(&self, caller: &Caller) -> JudgedWrite {
        let states = &self.proposal.states;
        let decision = self.policy.judge(&Write {
            before: &states.before,
            after: &states.after,
            caller,
            ..*self.write
        });
        JudgedWrite {
            origin: String::new(),
            action: None,
            states: states.clone(),
            has_unknown_overrides: false,
            decision,
        }
    }

    fn judge_each_write(&self) -> Vec<JudgedWrite> {
        // New admins, and what a change to RBAC costs, are judged once for the whole change.
        let policy = Policy {
            bindings_mode: BindingsMode::Off,
            ..self.policy.for_losses()
        };
        let mut judged = Vec::new();
        for write in &self.proposal.writes {
            let decision = policy.judge(&Write {
                before: &write.states.before,
                after: &write.states.after,
                ..*self.write
            });
            judged.push(JudgedWrite {
                origin: write.origin.clone(),
                action: Some(write.action),
                states: write.states.clone(),
                has_unknown_overrides: write.has_unknown_overrides,
                decision,
            });
        }
        judged
    }

    pub fn vocabulary(&self) -> &'static Vocabulary {
        Vocabulary::of(self.proposal.tool)
    }

    pub fn has_unknown_content(&self) -> bool {
        self.proposal
            .circumstances
            .iter()
            .any(|(_, circumstance)| matches!(circumstance, Circumstance::UnknownContent { .. }))
    }

    /// Whether `--aws` supplied what is outside the input.
    pub fn was_read_from_aws(&self) -> bool {
        was_read_from_aws(self.write.before)
    }

    /// What would show who has a group or a username afterwards, if that was not seen.
    pub fn what_hides_members(&self) -> Option<Topic> {
        let after = self.write.after;
        let entries_are_on = after.mode() > Some(AuthMode::ConfigMap);
        if after.not_checked().contains(&Topic::Map) {
            Some(Topic::Map)
        } else if entries_are_on && after.may_have_unseen_entries() {
            Some(Topic::AccessEntries)
        } else {
            None
        }
    }

    /// The roles and users that are known afterwards, with what the change does to each.
    pub fn identities(&self) -> impl Iterator<Item = (&'a PrincipalKey, &'a Identity)> + use<'a> {
        let iam = self.write.after.iam.seen();
        iam.into_iter().flat_map(|iam| &iam.identities)
    }

    /// The cluster afterwards, as it would be if the change left RBAC alone.
    pub fn with_old_bindings(&self) -> Facts {
        Facts {
            rbac: self.write.before.rbac.clone(),
            ..self.write.after.clone()
        }
    }
}

fn unknown_entries(proposal: &Proposal) -> Vec<&AccessEntry> {
    // In a plan, a placeholder stands for an ARN that is unknown until apply. In a file or a
    // template it is a name like any other.
    let is_stand_in = |arn: &IamArn| proposal.tool == Tool::Terraform && arn.has_placeholder();
    let eks = proposal.states.after.eks.seen();
    eks.into_iter()
        .flat_map(Eks::entries)
        .filter(|entry| entry.is_being_made() && entry.principal.as_ref().is_none_or(is_stand_in))
        .collect()
}

pub(super) fn was_read_from_aws(facts: &Facts) -> bool {
    facts.iam.seen().is_some_and(|iam| iam.was_asked)
        || facts.eks.seen().is_some_and(|eks| eks.has_every_entry)
}

/// Gives the topic of the map if it would decide for this principal, and was not seen.
pub fn unseen_map(principal: &Principal) -> Option<Topic> {
    principal.unseen.get(&Topic::Map).copied()
}
