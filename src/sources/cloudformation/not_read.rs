//! Reports each place that decides access, differs between the two sides, and was not read.
//! A place that is the same on both sides changes nothing, whatever it holds.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use super::deployment::{Deployment, Resource};
use super::iam::TRUST_POLICY;
use super::names::Names;
use super::resource_type::ResourceType;
use super::unknown::{Doubt, Unknown};
use crate::access::{BeforeAfter, Circumstance};
use crate::aws_auth::PrincipalKey;
use crate::text::{shell_quoted, shown};

type Sides<'a> = BeforeAfter<Option<&'a Resource>>;

/// `granted` are the principals whom the clusters let in. No other role matters here.
pub fn circumstances(
    sides: &BeforeAfter<Deployment>,
    names: &Names,
    granted: &HashSet<PrincipalKey>,
) -> Vec<(String, Circumstance)> {
    let mut found = Vec::new();
    for pair in pairs(sides.as_ref().map(|side| &side.unreadable)) {
        let Some(last) = pair.after.or(pair.before) else {
            continue;
        };
        let is_left_alone =
            pair.after.is_none() && last.existence.outlives_removal(&sides.after.nested_stacks);
        let contents = pair.map(|side| side.map(|part| &part.content));
        if contents.before != contents.after && !is_left_alone {
            let circumstance = Circumstance::NotRead {
                what: format!("{} was not read, and it is {}.", last.what, verb(&pair)),
                advice: Some(last.advice.to_owned()),
            };
            found.push((last.origin.clone(), circumstance));
        }
    }
    for pair in pairs(sides.as_ref().map(|side| &side.resources)) {
        let Some(last) = pair.after.or(pair.before) else {
            continue;
        };
        let is_left_alone =
            pair.after.is_none() && last.existence.outlives_removal(&sides.after.nested_stacks);
        let is_granted = |side: &Option<&Resource>| {
            side.is_some_and(|role| granted.contains(&names.principal(&role.arn).key()))
        };
        if is_left_alone || (last.resource_type.is_principal() && !pair.iter().any(is_granted)) {
            continue;
        }
        let comparison = Comparison { pair, last, names };
        found.extend(
            comparison
                .all()
                .into_iter()
                .map(|it| (last.origin.clone(), it)),
        );
    }
    found
}

/// What each key holds on either side.
fn pairs<T>(sides: BeforeAfter<&BTreeMap<String, T>>) -> Vec<BeforeAfter<Option<&T>>> {
    let keys: BTreeSet<&String> = sides.iter().flat_map(|side| side.keys()).collect();
    let pair = |key: &String| sides.map(|side| side.get(key));
    keys.into_iter().map(pair).collect()
}

fn verb<T>(pair: &BeforeAfter<Option<T>>) -> &'static str {
    match (&pair.before, &pair.after) {
        (None, _) => "added",
        (_, None) => "removed",
        _ => "changed",
    }
}

/// One logical ID on both sides.
struct Comparison<'a> {
    pair: Sides<'a>,
    last: &'a Resource,
    names: &'a Names,
}

impl Comparison<'_> {
    fn all(&self) -> Vec<Circumstance> {
        let mut found = self.of_properties();
        found.extend(self.of_condition());
        found.extend(self.of_manifest());
        found.extend(self.of_creation_role());
        found
    }

    fn values(&self, path: &str) -> BeforeAfter<Option<&Value>> {
        self.pair
            .map(|side| side.map(|resource| resource.property(path)))
    }

    fn differs(&self, path: &str) -> bool {
        let values = self.values(path);
        values.before != values.after
    }

    fn is_replaced(&self) -> bool {
        let identities = self
            .pair
            .map(|side| side.map(|resource| &resource.identity));
        identities.before != identities.after
    }

    /// The properties that say what is granted.
    fn granting_properties(&self) -> Vec<&'static str> {
        match self.last.resource_type {
            ResourceType::AccessEntry => {
                vec!["Type", "KubernetesGroups", "Username", "AccessPolicies"]
            }
            other => Vec::from_iter(other.mode_property()),
        }
    }

    /// The properties that say which cluster, principal or permission set is meant.
    fn naming_properties(&self) -> Vec<&'static str> {
        let resource_type = self.last.resource_type;
        let mut paths = Vec::from_iter(resource_type.principal_property());
        if resource_type.is_cluster() || resource_type == ResourceType::PermissionSet {
            paths.extend(resource_type.replacing_properties());
        } else if self.bears_on_access() {
            paths.extend(resource_type.cluster_property());
        }
        paths
    }

    fn bears_on_access(&self) -> bool {
        let mut sides = self.pair.iter().flatten();
        match self.last.resource_type {
            ResourceType::CdkManifest => sides.any(|side| side.manifest.bears_on_access()),
            ResourceType::InstanceProfile | ResourceType::Assignment => false,
            _ => true,
        }
    }

    fn of_properties(&self) -> Vec<Circumstance> {
        let is_on_both_sides = self.pair.iter().all(Option::is_some);
        let mut places = Vec::new();
        for path in self.granting_properties() {
            if self.differs(path) || self.is_replaced() {
                places.push((path, Doubt::Input));
            }
        }
        for path in self.naming_properties() {
            // An import names one thing well enough, but it cannot be told from another name.
            if is_on_both_sides && self.differs(path) {
                places.push((path, Doubt::Input));
            } else if self.differs(path) && Some(path) != self.last.resource_type.cluster_property()
            {
                places.push((path, Doubt::Unresolved));
            }
        }
        if is_on_both_sides && self.differs(TRUST_POLICY) {
            places.push((TRUST_POLICY, Doubt::Unresolved));
        }

        let mut found = Vec::new();
        let mut reported = HashSet::new();
        for (path, least) in places {
            let values = self.values(path);
            let mut sides = [values.after, values.before].into_iter().flatten();
            if let Some(unknown) = sides.find_map(|value| self.names.doubtful(value, least))
                && reported.insert(&unknown.label)
            {
                found.push(self.unresolved(&format!("Its {path}"), verb(&self.pair), unknown));
            }
        }
        found
    }

    fn of_condition(&self) -> Option<Circumstance> {
        let conditions = self
            .pair
            .map(|side| side.map(|resource| &resource.existence.open_conditions));
        let open = conditions.iter().flatten().find_map(|all| all.first())?;
        let mut deciding = self.granting_properties();
        deciding.push("Manifest");
        let differs = conditions.before != conditions.after
            || self.is_replaced()
            || deciding.iter().any(|path| self.differs(path));
        if !(differs && self.bears_on_access()) {
            return None;
        }
        let unknown = self.names.unknowns().worst_in(open)?;
        Some(Circumstance::NotRead {
            what: format!(
                "It is {}, and whether it exists rests on a condition that could not be resolved.",
                verb(&self.pair)
            ),
            advice: Some(advice(unknown)),
        })
    }

    fn of_manifest(&self) -> Vec<Circumstance> {
        let nothing = BTreeMap::new();
        let unread = self
            .pair
            .map(|side| side.map_or(&nothing, |resource| &resource.manifest.unread));
        let phrases: BTreeSet<&String> = unread.iter().flat_map(|side| side.keys()).collect();
        let mut found = Vec::new();
        for phrase in phrases {
            let contents = unread.map(|side| side.get(phrase));
            if contents.before == contents.after {
                continue;
            }
            let mut sides = contents.iter().flatten();
            found.push(
                match sides.find_map(|it| self.names.doubtful(it, Doubt::Input)) {
                    Some(unknown) => self.unresolved(&shown(phrase), "changed", unknown),
                    None => Circumstance::NotRead {
                        what: format!(
                            "{} was not read, and it is {}.",
                            shown(phrase),
                            verb(&contents)
                        ),
                        advice: None,
                    },
                },
            );
        }
        found.extend(self.of_mapped_principals());
        found
    }

    /// One unknown ARN leaves the map and another comes. They may be the same.
    fn of_mapped_principals(&self) -> Option<Circumstance> {
        let old = &self.pair.before?.manifest.unknown_principals;
        let new = &self.pair.after?.manifest.unknown_principals;
        old.difference(new).next()?;
        let coming = new.difference(old).next()?;
        let unknown = self.names.doubtful(&coming.as_str().into(), Doubt::Input)?;
        Some(self.unresolved("An ARN in aws-auth", "changed", unknown))
    }

    /// The role that created the cluster is the admin that CDK's handlers use. No template shows
    /// that access, so no rule would miss it.
    fn of_creation_role(&self) -> Option<Circumstance> {
        let is_kept_cluster =
            self.last.resource_type == ResourceType::CdkCluster && !self.is_replaced();
        if !(is_kept_cluster && self.differs("AssumeRoleArn")) {
            return None;
        }
        Some(Circumstance::NotRead {
            what: "The cluster's creation role changes. Only the role that created the cluster is \
                   an admin, and nothing shows that CDK's handlers can get in with the new one."
                .to_owned(),
            advice: Some("Keep the old role's logical ID, name and path.".to_owned()),
        })
    }

    fn unresolved(&self, place: &str, verb: &str, unknown: &Unknown) -> Circumstance {
        Circumstance::NotRead {
            what: format!(
                "{place} is {verb}, and holds ${{{}}}, which could not be resolved.",
                unknown.label
            ),
            advice: Some(advice(unknown)),
        }
    }
}

pub fn advice(unknown: &Unknown) -> String {
    match &unknown.parameter {
        Some(key) => format!("Pass --parameter {}=VALUE.", shell_quoted(&shown(key))),
        None => "Write the value out in the template, or review this change yourself.".to_owned(),
    }
}
