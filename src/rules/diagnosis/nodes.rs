//! Node groups, Fargate profiles and running nodes whose role does not get in as a node.

use std::collections::BTreeMap;

use super::ways_in::{By, WaysIn};
use super::{Kind, Problem, Severity};
use crate::access::{AuthMode, Compute, EntryType, Facts, IamArn};
use crate::aws_auth::{Preset, PrincipalKey};
use crate::rules::protection::Protection;
use crate::text::{listed, shell_quoted, shown};

/// A role that nodes need.
pub struct Need {
    pub role: IamArn,
    pub entry_type: EntryType,
    /// What needs it, in words.
    pub users: Vec<String>,
}

impl Need {
    pub fn standing(&self) -> Preset {
        match self.entry_type {
            EntryType::Windows => Preset::WindowsNode,
            EntryType::Fargate => Preset::Fargate,
            _ => Preset::Node,
        }
    }

    /// What lets its nodes in while the map counts.
    fn command(&self) -> String {
        let standing = clap::ValueEnum::to_possible_value(&self.standing()).unwrap_or_default();
        format!("aws-auth-guard add {} --as {}", shell_quoted(self.role.as_mapped().as_str()), standing.get_name())
    }
}

impl Facts {
    pub fn managed_needs(&self) -> BTreeMap<PrincipalKey, Need> {
        let mut needs = BTreeMap::new();
        for compute in self.eks.seen().into_iter().flat_map(|eks| &eks.compute) {
            let Compute { role: Some(role), origin, is_windows, .. } = compute else { continue };
            let first = || Need { role: role.clone(), entry_type: compute.entry_type(), users: Vec::new() };
            let need = needs.entry(role.key()).or_insert_with(first);
            need.users.push(origin.clone());
            // It serves Linux nodes too.
            if *is_windows {
                need.entry_type = EntryType::Windows;
            }
        }
        needs
    }

    /// Whether the map's entry is one that nodes of this type get in by.
    pub fn map_serves(&self, key: &PrincipalKey, entry_type: &EntryType) -> bool {
        self.mapped().get(key).filter(|mapped| mapped.is_node() && mapped.has_working_node_username()).is_some_and(
            |mapped| EntryType::for_node(mapped).first().is_some_and(|usual| usual.serves_nodes_of(entry_type)),
        )
    }
}

pub fn problems(Protection { facts, .. }: Protection, ways_in: &WaysIn) -> Vec<Problem> {
    let managed = facts.managed_needs();
    let mut problems: Vec<Problem> =
        managed.iter().filter_map(|(key, need)| unmet(facts, ways_in, key, need, true)).collect();
    let Some(nodes) = facts.nodes.seen() else { return problems };
    for key in nodes.roles().filter(|key| !managed.contains_key(key)) {
        let users = vec![format!("running nodes ({})", nodes.describe_use(key))];
        let role = facts.iam.seen().and_then(|iam| iam.identities.get(key)).map(|identity| identity.arn.clone());
        let need =
            Need { role: role.unwrap_or_else(|| IamArn::new(key.as_str())), entry_type: EntryType::Linux, users };
        problems.extend(unmet(facts, ways_in, key, &need, false));
    }
    problems
}

fn unmet(facts: &Facts, ways_in: &WaysIn, key: &PrincipalKey, need: &Need, knows_type: bool) -> Option<Problem> {
    let (role, wanted) = (&need.role, &need.entry_type);
    let lead = format!("{role} is the role of {}", listed(&need.users, 5));
    let problem = |severity, kind, rest: String| {
        Some(Problem::new(severity, kind, Some(role.as_str()), format!("{lead}, {rest}")))
    };
    let error = |rest| problem(Severity::Error, Kind::NodeWithoutAccess, rest);
    let way = ways_in.get(key);
    if facts.iam.has(key) == Some(false) {
        let rest =
            format!("and IAM has no such role{}. Replace those nodes, or recreate the role.", facts.did_you_mean(key));
        return error(rest).filter(|_| !way.is_some_and(|way| way.node));
    }
    if let Some(entry) = facts.access_entry(key) {
        return match entry.entry_type.as_ref()? {
            // It has a finding of its own.
            EntryType::Standard => None,
            EntryType::AutoMode if facts.eks.seen()?.associations_of(Some(key)).is_empty() => {
                error("and its EC2 access entry has no policy. Associate AmazonEKSAutoNodePolicy.".to_owned())
            }
            actual if knows_type && !actual.serves_nodes_of(wanted) => {
                error(format!("and its access entry has type {actual}. Delete it, and create one of type {wanted}."))
            }
            EntryType::Fargate
                if facts.mode() == Some(AuthMode::Both) && facts.map.is_whole() && !facts.map_serves(key, wanted) =>
            {
                let rest = format!(
                    "and only an access entry lets it in. Users have seen Fargate pods fail to start that way while both are on. \
                     Test a new pod, and if it fails, run: {}",
                    need.command()
                );
                problem(Severity::Note, Kind::FargateByEntryAlone, rest)
            }
            _ => None,
        };
    }
    let is_served = if knows_type {
        facts.map_may_count() && facts.map_serves(key, wanted)
    } else {
        way.is_some_and(|way| way.by == By::Map && way.node && way.works != Some(false))
    };
    if is_served || (facts.map_may_count() && !facts.map.is_whole()) {
        return None;
    }
    let remedy = if facts.map_may_count() {
        format!("If it was lost, run aws-auth-guard restore. Or add it: {}", need.command())
    } else {
        format!("Create an access entry of type {} for it.", shown(wanted.name()))
    };
    if facts.may_have_unseen_entries() {
        let rest = format!("and aws-auth does not let it in. Its access entry was not checked; it needs one. {remedy}");
        return problem(Severity::Warning, Kind::NodeWithoutAccess, rest);
    }
    error(format!("and it has no way in as a node of type {wanted}. {remedy}"))
}
