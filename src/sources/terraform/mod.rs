//! Fills in each cluster's facts before and after a Terraform or OpenTofu plan, and hands them to
//! the rules. What it finds on its own is about Terraform: owners, unknowns and replacements.

mod aws;
mod blind_spots;
mod cluster;
mod identities;
mod map_writes;
mod owners;
mod rbac;
mod reader;
mod resource;
mod scopes;
mod stream;
mod writer;

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;

pub use reader::{Plan, read};

use crate::access::{Fact, Facts, IamArn, Topic};
use crate::aws_auth::arn;
use crate::rules::{ApprovalList, Finding, Kind, Lift, Mode, Policy, Severity, Write};
use identities::Identities;
use map_writes::Playback;
use resource::{Resource, Side};
use scopes::Scope;

pub struct Options<'a> {
    pub policy: &'a Policy,
    /// What is known of the cluster from outside the plan.
    pub live: &'a Facts,
    /// Its name in EKS, where that is known.
    pub live_name: Option<&'a str>,
    pub approvals: Option<&'a ApprovalList>,
    pub allow_cluster_delete: bool,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Judgement {
    /// Most severe first.
    pub findings: Vec<Finding>,
    pub not_checked: BTreeSet<Topic>,
    /// The approved losses that the webhook may meet during the apply, as the map spells them.
    pub to_arm: BTreeSet<String>,
}

pub fn judge(plan: &Plan, options: &Options) -> Result<Judgement> {
    let mut judgement = Judgement::default();
    let identities = Identities::new(plan);
    let has_live_facts =
        options.live.map.seen().is_some() || options.live.rbac.seen().is_some() || options.live_name.is_some();
    for scope in scopes::scopes(&plan.resources, has_live_facts, options.live_name)? {
        judgement.add(scope, plan, &identities, options);
    }
    let findings = &mut judgement.findings;
    for cluster in plan
        .resources
        .iter()
        .filter(|resource| resource.kind == resource::ResourceKind::Cluster && !resource.is_data_source)
    {
        findings.extend(cluster::deletion(cluster, options.allow_cluster_delete));
        findings.extend(cluster::perpetual_tags(cluster));
    }
    if !plan.is_complete {
        let message = "The plan is partial (-target or deferred changes). Only what it holds was judged.";
        findings.push(Finding::new(Severity::Note, Kind::PartialPlan, [""; 0], message));
    }
    if options.policy.mode == Mode::Warn {
        findings.iter_mut().for_each(|finding| finding.severity = finding.severity.max(Severity::Warning));
    }
    findings.sort_by_key(|finding| finding.severity);
    Ok(judgement)
}

impl Plan {
    /// Everyone to whom it gives an access entry, or whom it writes into the map.
    pub fn named_principals(&self) -> Vec<IamArn> {
        let in_eks: Vec<&Resource> = self.resources.iter().filter(|resource| resource.kind.is_eks()).collect();
        let facts = Facts { eks: aws::eks(&in_eks, &Identities::new(self), Side::After), ..Facts::default() };
        let written = self.resources.iter().filter_map(writer::Writer::of).flat_map(|writer| {
            let values = writer.resource.values(Side::After).to_string().replace('\\', " ");
            arn::mentioned_in(&values).map(IamArn::new).collect::<Vec<_>>()
        });
        facts.named_principals().chain(written).collect()
    }
}

impl Judgement {
    fn add(&mut self, scope: Scope, plan: &Plan, identities: &Identities, options: &Options) {
        let policy = &options.policy.enforcing();
        let live = if scope.is_supplied { options.live.clone() } else { Facts::default() };
        let [rbac_before, rbac_after] = rbac::before_and_after(&live.rbac, &scope.rbac);
        let eks =
            |side| if scope.in_aws.is_empty() { Fact::Unknown } else { aws::eks(&scope.in_aws, identities, side) };
        let (sources, writers): (Vec<_>, Vec<_>) =
            scope.writers.into_iter().partition(|writer| writer.resource.is_data_source);
        let map = map_writes::map_before(&live.map, &sources, &writers);
        let [eks_before, eks_after] = live.eks.around([eks(Side::Before), eks(Side::After)]);
        let before = Facts { map, rbac: rbac_before, eks: eks_before, ..live };
        let after =
            Facts { rbac: rbac_after, eks: eks_after, iam: before.iam.after(&identities.iam), ..before.clone() };

        self.findings.extend(owners::conflicts(&writers));
        let first = self.findings.len();
        let mut playback = Playback { states: [before, after], policy, options, findings: &mut self.findings };
        playback.play(&writers);
        let states = playback.states;
        self.findings.extend(
            writers.iter().flat_map(|writer| blind_spots::of(writer, &writers, &plan.drift, policy.on(&states[0]))),
        );
        let change = Write { approvals: options.approvals, ..Write::between(&states, options.now) };
        self.findings.extend(policy.judge_cluster(&change));
        if scope.is_supplied && options.live_name.is_some() {
            self.findings.extend(policy.new_in_aws(&change));
        }

        let has_unknown_content = writers.iter().any(|writer| writer.applies() && !writer.unknown_keys.is_empty());
        self.not_checked
            .extend(states.iter().flat_map(Facts::not_checked).chain(has_unknown_content.then_some(Topic::Map)));
        let seen = self.findings.iter().skip(first).flat_map(|finding| &finding.losses);
        self.to_arm
            .extend(seen.filter(|loss| loss.lifted_by == Some(Lift::Approvals)).filter_map(|loss| loss.arn.clone()));
        // No plan shows what unknown content drops, or the write that EKS makes when a role's last node group goes.
        let has_compute = |facts: &Facts, key| facts.eks.seen().is_some_and(|eks| eks.compute_with(key).is_some());
        let unseen = change.before.mapped().principals().filter(|(key, _)| {
            (has_unknown_content || (has_compute(change.before, key) && !has_compute(change.after, key)))
                && change.approval_of(key).is_some()
        });
        self.to_arm.extend(unseen.map(|(_, entry)| entry.arn.clone()));
    }
}
