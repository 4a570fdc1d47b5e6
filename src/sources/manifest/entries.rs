//! Access entries as eksctl's `accessConfig` and ACK's `AccessEntry` state them.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::objects::{api_version, kind, metadata};
use crate::access::{
    AccessEntry, Association, AuthMode, Cluster, Compute, Eks, EntryType, Fact, Freshness, IamArn,
    NodeKind,
};
use crate::text::shown;

const DELETION_POLICY: &str = "/metadata/annotations/services.k8s.aws~1deletion-policy";

/// What one file says of EKS.
#[derive(Clone, Default)]
pub struct Stated {
    pub cluster: Option<String>,
    mode: Option<AuthMode>,
    entries: Vec<StatedEntry>,
    compute: Vec<Compute>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatedEntry {
    #[serde(skip)]
    origin: String,
    /// It stays in EKS when it leaves the file.
    #[serde(skip)]
    is_retained: bool,
    #[serde(rename = "principalARN")]
    principal: String,
    #[serde(rename = "type")]
    entry_type: Option<String>,
    kubernetes_groups: Option<Vec<String>>,
    #[serde(alias = "kubernetesUsername")]
    username: Option<String>,
    access_policies: Option<Vec<StatedPolicy>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatedPolicy {
    #[serde(rename = "policyARN")]
    policy_arn: String,
    access_scope: Option<Scope>,
}

#[derive(Clone, Deserialize)]
struct Scope {
    #[serde(rename = "type")]
    kind: Option<String>,
    namespaces: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct AccessConfig {
    authentication_mode: Option<String>,
    access_entries: Option<Vec<StatedEntry>>,
}

impl Stated {
    pub fn read(objects: &[Value], eksctl: Option<&Value>) -> Result<Self> {
        let mut stated = eksctl.map(Self::of_eksctl).transpose()?.unwrap_or_default();
        let is_ack = |object: &&Value| {
            kind(object) == Some("AccessEntry")
                && api_version(object)
                    .is_some_and(|version| version.starts_with("eks.services.k8s.aws/"))
        };
        for object in objects.iter().filter(is_ack) {
            let origin = format!(
                "AccessEntry {}",
                metadata(object, "name").unwrap_or_default()
            );
            let entry = StatedEntry::deserialize(object.get("spec").unwrap_or(&Value::Null));
            let entry = entry.with_context(|| {
                format!("the spec of {} is not as ACK expects it", shown(&origin))
            })?;
            stated.is_of(object.pointer("/spec/clusterName").and_then(Value::as_str))?;
            let is_retained = object
                .pointer(DELETION_POLICY)
                .is_some_and(|policy| policy == "retain");
            stated.entries.push(StatedEntry {
                origin,
                is_retained,
                ..entry
            });
        }
        Ok(stated)
    }

    fn of_eksctl(config: &Value) -> Result<Self> {
        let access =
            Option::<AccessConfig>::deserialize(config.get("accessConfig").unwrap_or(&Value::Null));
        let access = access
            .context("accessConfig is not as eksctl expects it")?
            .unwrap_or_default();
        let mode = access.authentication_mode.map(|name| {
            AuthMode::parse(&name).with_context(|| {
                format!(
                    "authenticationMode is {}, and not CONFIG_MAP, API_AND_CONFIG_MAP or API",
                    shown(&name)
                )
            })
        });
        let entries = access.access_entries.into_iter().flatten().enumerate();
        let groups = config
            .get("managedNodeGroups")
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        let compute = groups.filter_map(|group| {
            let field = |pointer| group.pointer(pointer).and_then(Value::as_str);
            let kind = if field("/amiFamily").is_some_and(|family| family.starts_with("Windows")) {
                NodeKind::Windows
            } else {
                NodeKind::Linux
            };
            Some(Compute {
                origin: format!("node group {}", field("/name")?),
                kind,
                role: Some(IamArn::new(field("/iam/instanceRoleARN")?)),
            })
        });
        Ok(Self {
            cluster: metadata(config, "name").map(str::to_owned),
            mode: mode.transpose()?,
            entries: entries
                .map(|(index, entry)| StatedEntry {
                    origin: format!("accessEntries[{index}]"),
                    is_retained: true,
                    ..entry
                })
                .collect(),
            compute: compute.collect(),
        })
    }

    /// Fails if it is for another cluster.
    pub fn is_of(&mut self, cluster: Option<&str>) -> Result<()> {
        let Some(name) = cluster.filter(|name| !name.contains(['$', '{'])) else {
            return Ok(());
        };
        let own = self
            .cluster
            .take()
            .filter(|own| !own.contains(['$', '{']))
            .unwrap_or_else(|| name.to_owned());
        ensure!(
            own == name,
            "it has access entries for the cluster {}, and the rest is for {}; check one cluster at a time",
            shown(&own),
            shown(name)
        );
        self.cluster = Some(own);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.mode.is_none() && self.entries.is_empty()
    }

    pub fn principals(&self) -> impl Iterator<Item = IamArn> {
        self.entries
            .iter()
            .map(|entry| IamArn::new(entry.principal.trim()))
    }

    pub fn respell(&mut self, respell: impl Fn(&str) -> Option<String>) {
        self.entries.iter_mut().for_each(|entry| {
            entry.principal = respell(&entry.principal).unwrap_or(entry.principal.clone())
        });
    }

    /// Those that leave the file, and stay in EKS.
    pub fn left_by<'a>(&'a self, new: &'a Self) -> impl Iterator<Item = IamArn> + 'a {
        let retained = self
            .principals()
            .zip(&self.entries)
            .filter(|(_, entry)| entry.is_retained);
        retained
            .map(|(arn, _)| arn)
            .filter(|arn| !new.principals().any(|own| own.is(arn)))
    }

    /// What EKS holds with this file applied, and then `new`. What was read from EKS beats this file's word.
    pub fn around(&self, new: &Self, live: &Fact<Eks>, prunes: bool) -> [Fact<Eks>; 2] {
        if self.is_empty() && new.is_empty() {
            return [live.clone(), live.clone()];
        }
        let (mut owned, mut planned) = (Eks::default(), Eks::default());
        let stored = live.seen().filter(|live| live.has_every_entry);
        match stored {
            Some(live) => self
                .principals()
                .chain(new.principals())
                .for_each(|arn| owned.copy_entry(live, &arn)),
            None => self
                .entries
                .iter()
                .for_each(|entry| entry.add_to(&mut owned, None)),
        }
        new.entries
            .iter()
            .for_each(|entry| entry.add_to(&mut planned, Some(&owned)));
        for (arn, _) in self
            .principals()
            .zip(&self.entries)
            .filter(|(_, entry)| entry.is_retained || !prunes)
        {
            planned.copy_entry(&owned, &arn);
        }
        let known = live.seen().and_then(|live| live.cluster.clone());
        let stated = (self.mode.is_some() || new.mode.is_some()).then(|| Cluster {
            origin: "accessConfig".to_owned(),
            mode: self.mode,
            ..Cluster::default()
        });
        owned.cluster = known.or(stated);
        planned.cluster = owned.cluster.clone().map(|cluster| Cluster {
            mode: new.mode.or(cluster.mode),
            ..cluster
        });
        // Whether its node groups exist yet, no file shows.
        if live.seen().is_none() {
            (owned.compute, planned.compute) = (new.compute.clone(), new.compute.clone());
        }
        let eks = live.around(&crate::access::BeforeAfter::new(owned, planned));
        [eks.before, eks.after]
    }
}

impl StatedEntry {
    /// As it is stored, or as a change to `earlier`.
    fn add_to(&self, eks: &mut Eks, earlier: Option<&Eks>) {
        let arn = IamArn::new(self.principal.trim());
        let mut entry = AccessEntry {
            origin: self.origin.clone(),
            groups: Some(self.kubernetes_groups.clone().unwrap_or_default()),
            username: Some(self.username.clone().unwrap_or_default()),
            ..AccessEntry::new(
                arn.clone(),
                self.entry_type
                    .as_deref()
                    .filter(|name| !name.is_empty())
                    .map_or(EntryType::Standard, EntryType::parse),
            )
        };
        let old = earlier
            .and_then(|earlier| earlier.entry(&arn))
            .filter(|old| old.entry_type.is_none() || old.entry_type == entry.entry_type);
        // EKS fills in a node's names, and keeps a username that is left out.
        if let Some(old) = old {
            entry.groups = if entry.has_node_type() && self.kubernetes_groups.is_none() {
                old.groups.clone()
            } else {
                entry.groups
            };
            entry.username = self.username.clone().or(old.username.clone());
        }
        entry.freshness = match old {
            None if earlier.is_some() => Freshness::New,
            Some(old) if (&old.groups, &old.username) != (&entry.groups, &entry.username) => {
                Freshness::Updated
            }
            _ => Freshness::Stored,
        };
        for StatedPolicy {
            policy_arn,
            access_scope,
        } in self.access_policies.iter().flatten()
        {
            let is_stored = earlier.is_none_or(|earlier| {
                old.is_some()
                    && earlier
                        .associations_of(Some(&arn.key()))
                        .iter()
                        .any(|own| own.name() == policy_arn.rsplit('/').next())
            });
            eks.add_association(Association {
                origin: self.origin.clone(),
                principal: Some(arn.clone()),
                policy_arn: Some(policy_arn.clone()),
                is_cluster_wide: Some(
                    access_scope
                        .as_ref()
                        .and_then(|scope| scope.kind.as_deref())
                        == Some("cluster"),
                ),
                namespaces: access_scope
                    .as_ref()
                    .and_then(|scope| scope.namespaces.clone())
                    .unwrap_or_default(),
                freshness: if is_stored {
                    Freshness::Stored
                } else {
                    Freshness::New
                },
            });
        }
        eks.add_entry(entry);
    }
}
