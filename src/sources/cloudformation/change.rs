//! A change from one set of stacks to another, and the proposals that it comes to.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};

use super::assembly::{Assembly, Form};
use super::contents::Contents;
use super::deployment::Deployment;
use super::evaluator::Shared;
use super::given::{Given, StackResources};
use super::lifecycle::{self, Fate};
use super::names::Names;
use super::resource_type::ResourceType;
use super::scope::{Scope, scopes};
use super::template::Template;
use super::unknown::is_known;
use super::{account, cluster, iam, not_read, notes, pairing};
use crate::access::{Access, BeforeAfter, Declared, Fact, Facts, IamArn, Proposal, Tool};
use crate::pattern::Pattern;
use crate::text::listed;

const PSEUDO_PARAMETERS: [&str; 5] = [
    "AWS::AccountId",
    "AWS::Partition",
    "AWS::Region",
    "AWS::StackName",
    "AWS::URLSuffix",
];

pub struct StackChange {
    sides: BeforeAfter<Assembly>,
    given: Given,
}

/// What a change comes to.
pub struct StackFacts {
    /// One for each cluster, and at least one.
    pub proposals: Vec<Proposal>,
    /// What was assumed or not seen, though it blocks nothing.
    pub notes: Vec<String>,
    /// Other words by which an approval may name a principal, such as its logical ID.
    pub aliases: Vec<(String, IamArn)>,
}

/// Both sides with their values worked out.
struct Resolved {
    sides: BeforeAfter<Deployment>,
    names: Names,
}

impl StackChange {
    pub fn new(mut sides: BeforeAfter<Assembly>, given: Given) -> Result<Self> {
        pairing::line_up(&mut sides)?;
        Ok(Self { sides, given })
    }

    /// `live` is what is known of one cluster from outside the templates, and `live_name` its name.
    pub fn facts(&self, live: &Facts, live_name: Option<&str>) -> Result<StackFacts> {
        let mut notes = Vec::new();
        let Resolved { sides, names } = self.resolve_in_its_account(live, &mut notes)?;
        let fates = lifecycle::fates(&sides);
        let mut proposals = cluster_proposals(&fates, &names, live, live_name)?;

        let states = proposals.iter().flat_map(|proposal| proposal.states.iter());
        let granted: Vec<IamArn> = states.flat_map(Facts::named_principals).collect();
        let iam =
            iam::iam(&fates, &names, &granted).map(|side| live.iam.after(&Fact::partial(side)));
        let tool = self.tool();
        for proposal in &mut proposals {
            proposal.tool = tool;
            let writes = proposal.writes.iter_mut().map(|write| &mut write.states);
            for states in writes.chain([&mut proposal.states]) {
                states.before.iam = iam.before.clone();
                states.after.iam = iam.after.clone();
            }
        }
        if let Some(first) = proposals.first_mut() {
            let keys = granted.iter().map(IamArn::key).collect();
            first
                .circumstances
                .extend(not_read::circumstances(&sides, &names, &keys));
        }

        notes.extend(notes::unseen_stacks(&sides.after));
        notes.extend(notes::touched_principals(&proposals));
        if !self.given.protect.is_empty() && self.given.resources.is_empty() {
            notes.extend(notes::unmatched_by_protect(&granted));
        }
        let mut aliases = entry_aliases(&sides.before, &names);
        aliases.extend(names.aliases);
        Ok(StackFacts {
            proposals,
            notes,
            aliases,
        })
    }

    /// Who gets in once the new side is deployed, with notes on how it was read.
    pub fn deployed(&self, live: &Facts, live_name: Option<&str>) -> Result<(Facts, Vec<String>)> {
        let StackFacts {
            proposals, notes, ..
        } = self.facts(live, live_name)?;
        match <[Proposal; 1]>::try_from(proposals) {
            Ok([only]) => {
                // EKS makes the entries of managed compute itself, so no template holds them.
                let access = Access {
                    facts: &only.states.after,
                    declared: &Declared::default(),
                };
                Ok((access.once_eks_has_acted(live), notes))
            }
            Err(several) => bail!(
                "it holds several clusters ({}); pass the template of one stack",
                listed(several.iter().filter_map(|it| it.cluster.as_ref()), 5)
            ),
        }
    }

    /// The principals on either side that IAM can be asked about.
    pub fn principals_with_arns(&self, live: &Facts) -> Vec<IamArn> {
        // Any error comes again when the change is judged, and is reported then.
        let proposals = self
            .facts(live, None)
            .or_else(|_| self.facts(&Facts::default(), None));
        let proposals = proposals.map(|facts| facts.proposals).unwrap_or_default();
        let states = proposals.iter().flat_map(|proposal| proposal.states.iter());
        let named = states.flat_map(Facts::named_principals);
        named.filter(|arn| arn.key().flaw().is_none()).collect()
    }

    fn tool(&self) -> Tool {
        let is_from_cdk = |template: &Template| {
            template
                .section("Rules")
                .contains_key("CheckBootstrapVersion")
                || template
                    .section("Resources")
                    .values()
                    .any(|resource| resource.pointer("/Metadata/aws:cdk:path").is_some())
        };
        let new = &self.sides.after;
        if new.form == Form::CdkOut || new.templates().any(is_from_cdk) {
            Tool::Cdk
        } else {
            Tool::CloudFormation
        }
    }

    fn resolve_in_its_account(&self, live: &Facts, notes: &mut Vec<String>) -> Result<Resolved> {
        let resources = &self.given.resources;
        let stated = resources.iter().find_map(StackResources::account);
        let stated = stated.or(live
            .cluster()
            .and_then(|cluster| cluster.account.as_deref()));
        let resolved = self.resolve(stated)?;
        let roots = &self.sides.before.roots;
        let is_settled = stated.is_some()
            || self.given.value("", "AWS::AccountId").is_some()
            || roots.iter().all(|root| root.account.is_some());
        if is_settled {
            return Ok(resolved);
        }

        let patterns = self.given.protect.iter();
        let mut known_arns: Vec<String> = patterns.map(|it| it.as_str().to_owned()).collect();
        known_arns.extend(live.named_principals().map(|arn| arn.as_str().to_owned()));
        let mut inferred = account::by_namesakes(
            &resolved.sides.before,
            resolved.names.unknowns(),
            &known_arns,
        );
        if inferred.is_none() && !resources.is_empty() {
            inferred = account::written_in(&self.sides.before);
        }
        let Some(account) = inferred else {
            return Ok(resolved);
        };
        notes.push(format!(
            "The stack is taken to be in the account {account}. If it is not, pass --parameter AWS::AccountId=ACCOUNT."
        ));
        self.resolve(Some(&account))
    }

    fn resolve(&self, account: Option<&str>) -> Result<Resolved> {
        let scopes = self.sides.as_ref().map(scopes);
        let mut shared = Shared::new(&self.given);
        shared.account = account;
        shared.partition = account::partition(&self.sides.before);
        for listing in &self.given.resources {
            let stack = listing.stack_among(&scopes.before)?;
            for (logical_id, physical_id) in listing.physical_ids() {
                shared
                    .physical_ids
                    .insert(stack.address_of(logical_id), physical_id);
            }
        }
        let before = Deployment::evaluate(&scopes.before, &mut shared).context("OLD")?;
        shared.physical_ids.clear();
        let after = Deployment::evaluate(&scopes.after, &mut shared).context("NEW")?;

        let mut valid_keys = shared.imports;
        valid_keys.extend(scopes.iter().flatten().flat_map(parameter_keys));
        self.given.ensure_keys_among(&valid_keys)?;

        let mut sides = BeforeAfter { before, after };
        let names = Names::new(&sides, shared.unknowns, |resource, arn| {
            let is_pinned = |pattern: &Pattern| pattern.matches(arn.key().as_str());
            shared.physical_names.contains_key(&resource.identity)
                || (is_known(&resource.name) && self.given.protect.iter().any(is_pinned))
        });
        for side in [&mut sides.before, &mut sides.after] {
            for resource in side.resources.values_mut() {
                if resource.resource_type == ResourceType::CdkManifest {
                    resource.manifest = Contents::read(resource.property("Manifest"), &names);
                }
            }
        }
        Ok(Resolved { sides, names })
    }
}

/// The keys that `--parameter` may give for a stack. A nested stack gets its values from its parent.
fn parameter_keys(scope: &Scope) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    if scope.parent.is_none() {
        let declared = scope.template.section("Parameters").keys();
        for name in declared.map(String::as_str).chain(PSEUDO_PARAMETERS) {
            keys.insert(name.to_owned());
            if !scope.root.key.is_empty() {
                keys.insert(format!("{}:{name}", scope.root.key));
            }
        }
    }
    keys
}

fn cluster_proposals(
    fates: &[Fate],
    names: &Names,
    live: &Facts,
    live_name: Option<&str>,
) -> Result<Vec<Proposal>> {
    let clusters = cluster::by_cluster(fates);
    let has_live_facts =
        live.map.seen().is_some() || live.rbac.seen().is_some() || live.eks.seen().is_some();
    let live_position = if has_live_facts {
        cluster::live_cluster(&clusters, live_name, names)?
    } else {
        None
    };
    let unseen = Facts::default();
    let mut proposals = Vec::new();
    for (position, cluster) in clusters.iter().enumerate() {
        let is_live = live_position == Some(position);
        let mut proposal = cluster.proposal(if is_live { live } else { &unseen }, names)?;
        if clusters.len() > 1 {
            proposal.cluster = Some(cluster.label(names));
        }
        proposals.push(proposal);
    }
    // A stack with nothing but roles can still lock someone out of the live cluster.
    if proposals.is_empty() || (has_live_facts && live_position.is_none()) {
        proposals.push(Proposal {
            states: BeforeAfter::new(live.clone(), live.clone()),
            ..Proposal::default()
        });
    }
    Ok(proposals)
}

/// A principal that is an import, or in an account that is not known, is awkward to spell. So an
/// approval may name its access entry's logical ID instead.
fn entry_aliases(deployment: &Deployment, names: &Names) -> Vec<(String, IamArn)> {
    let mut aliases = Vec::new();
    for resource in deployment.resources.values() {
        if let Some(arn) = resource.text("PrincipalArn") {
            let principal = names.principal(arn);
            if principal.has_placeholder() {
                aliases.push((resource.address.clone(), principal));
            }
        }
    }
    aliases
}
