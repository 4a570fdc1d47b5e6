//! Judges a manifest against the one before it, or against the live cluster.

use crate::access::{Caller, Facts, IamArn, NotChecked};
use crate::aws_auth::{Key, NAME};
use crate::commands::cluster::Connection;
use crate::render::views::of_a_change;
use crate::rules::gate::{Gate, seen_from_aws};
use crate::rules::{
    ApprovalList, Change, Comparison, Decision, Finding, Policy, Settings, Severity, Verdict, Write,
};
use crate::sources::manifest::{Applied, Base, Manifest, Placeholders};
use crate::text::{fitted, listed, shown};
use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

const MAX_AWS_ADVICE_BYTES: usize = 6000;

/// What the new manifest is judged against.
pub struct Baseline {
    pub base: Base,
    pub policy: Policy,
    pub caller: Caller,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// By the webhook, whatever `--strict` makes of its warnings.
    pub allowed: bool,
    pub passed: bool,
    pub verdict: Verdict,
    pub findings: Vec<Finding>,
    /// About what no webhook sees: access entries, the mode and the last admin.
    #[serde(serialize_with = "of_a_change")]
    pub access_findings: Vec<Finding>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    pub changes: Vec<Change>,
    pub message: Option<String>,
    pub command: Option<String>,
    pub not_checked: NotChecked,
}

impl Baseline {
    pub async fn live(connection: &Connection, settings: Settings) -> Result<Self> {
        let state = connection
            .whole_state(settings, connection.map().await?)
            .await;
        let base = Base::live(state.facts);
        Ok(Self {
            base,
            policy: Policy::clone(&state.policy),
            caller: connection.caller().await?,
        })
    }

    /// Everyone whom OLD or NEW names.
    pub fn named_by(&self, new: &Manifest, is_patch: bool) -> Vec<IamArn> {
        let states = new
            .applied_to(&self.base, is_patch)
            .map(|applied| applied.proposal.states)
            .unwrap_or_default();
        states
            .iter()
            .flat_map(Facts::named_principals)
            .chain(self.policy.declared.creators.clone())
            .collect()
    }

    pub fn judge(&self, new: &Manifest, options: &Options) -> Result<Report> {
        let Applied {
            proposal,
            placeholders,
            left_in_eks,
        } = new.applied_to(&self.base, options.is_patch)?;
        let states = &proposal.states;
        let write = Write {
            caller: &self.caller,
            approvals: options.approvals,
            ..Write::between(states, Timestamp::now())
        };
        let mut decision = self.policy.judge(&write);
        let gate = Gate {
            policy: &self.policy,
            approvals: options.approvals,
            allows_cluster_delete: false,
            now: write.time,
        };
        let (access_findings, changes) = gate.judge_beside_the_map(&proposal, &decision);
        let mut seen_from_aws = Vec::new();
        if self.base.facts.eks.seen().is_some() {
            decision.warnings.extend(seen_from_aws::warnings(
                &Comparison::new(&self.policy, &write),
                &access_findings,
            ));
            seen_from_aws = seen_from_aws::losses(self.policy.on(write.before), &decision);
        }
        decision.warnings.extend(left_in_eks.iter().map(|arn| {
            format!("{arn} leaves the file, and its access entry stays in EKS until you delete it")
        }));
        decision.warnings.extend(
            new.unread
                .iter()
                .map(|object| format!("{} is Crossplane's, which is not read", shown(object))),
        );
        let has = |severity| {
            access_findings
                .iter()
                .any(|finding| finding.severity == severity)
        };
        let is_warned = has(Severity::Warning) || !decision.warnings.is_empty();
        let not_checked = NotChecked::of(states.iter());
        let advice = [
            fitted(seen_from_aws.iter(), MAX_AWS_ADVICE_BYTES),
            advice(&write, &decision, new, options),
            Vec::from_iter(not_checked.sentence()),
        ]
        .concat();
        let allowed = decision.verdict != Verdict::Denied;
        Ok(Report {
            allowed,
            passed: allowed && !has(Severity::Error) && !(options.is_strict && is_warned),
            verdict: decision.verdict,
            changes,
            access_findings,
            message: decision
                .denial
                .as_ref()
                .map(|denial| denial.message_with(&advice)),
            command: decision.denial.and_then(|denial| denial.command),
            findings: decision.violations,
            warnings: decision.warnings,
            notes: decision
                .notes
                .into_iter()
                .chain(placeholder_note(&placeholders))
                .collect(),
            not_checked,
        })
    }
}

pub struct Options<'a> {
    pub is_patch: bool,
    pub is_strict: bool,
    pub approvals: Option<&'a ApprovalList>,
}

pub fn placeholder_note(placeholders: &Placeholders) -> Option<String> {
    placeholders.names().next()?;
    Some(format!(
        "each placeholder is taken for one valid value, so render the file before you apply it: {}",
        listed(placeholders.names(), 10)
    ))
}

/// What the command line offers and the webhook does not.
fn advice(write: &Write, decision: &Decision, new: &Manifest, options: &Options) -> Vec<String> {
    let mut advice = Vec::new();
    let is_left_out = |key: &Key| {
        write.new_map().is_some_and(|map| map.text(*key).is_none())
            && decision
                .standing()
                .filter_map(Finding::principal_key)
                .any(|lost| {
                    write
                        .before
                        .mapped()
                        .get(&lost)
                        .is_some_and(|entry| entry.key == *key)
                })
    };
    let left_out: Vec<&str> = Key::ALL
        .into_iter()
        .filter(is_left_out)
        .map(Key::name)
        .collect();
    if let Some(objects) = new
        .instead_of_the_map()
        .filter(|_| !options.is_patch && write.new_map().is_none())
    {
        advice.push(format!(
            "NEW holds no {NAME}, only {objects}. If it only adds to what is there, pass --patch."
        ));
    } else if !left_out.is_empty() && !options.is_patch {
        advice.push(format!(
            "NEW has no {}. If it is a merge patch, which leaves other keys as they are, pass --patch.",
            listed(left_out, 3)
        ));
    }
    if decision.is_approvable() {
        advice.push(
            "To approve it in Git, name each ARN in the file that you pass as --approvals."
                .to_owned(),
        );
    }
    advice.extend(
        decision
            .standing()
            .next()
            .map(|loss| format!("To learn more: aws-auth-guard explain {}", loss.rule)),
    );
    advice
}
