//! A cluster, its guard and `restore`, made of the pure parts alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::occurrence::Occurrence;
use super::retention::{Needed, Retention};
use crate::access::{Caller, Fact, Facts, RbacObject};
use crate::aws_auth::{Annotations, AuthMap, Document, PrincipalKey, Snapshot};
use crate::history::EarlierGrant;
use crate::history::{
    AdmittedWrite, Assessor, AwsObservation, Damage, Ledger, Position, RbacObservation, Source,
    Unreviewed, Version, Versions,
};
use crate::repair::selection::Selection;
use crate::repair::{LiveRbac, restoration};
use crate::rules::tests::{ROLE, admin, entry, map, node, now};
use crate::rules::{Approval, ClusterState, Mode, Policy, RbacWrite, Write};

/// A letter a principal: `a` to `f` are admins, `m` to `r` nodes and `u` to `z` viewers. In upper
/// case, each is a viewer with other groups.
pub fn roles(names: &str) -> Document {
    let one = |name: char| match name {
        'a'..='f' => admin(&name.to_string()),
        'm'..='r' => node(&name.to_string()),
        'u'..='z' => entry(&name.to_string(), "viewer", "view, audit"),
        _ => entry(&name.to_ascii_lowercase().to_string(), "viewer", "view"),
    };
    map(&names.chars().map(one).collect::<String>())
}

pub fn approved(map: Document, names: &str) -> Document {
    let arns: Vec<String> = names
        .chars()
        .map(|name| format!("{ROLE}{}", name.to_ascii_lowercase()))
        .collect();
    Document {
        annotations: Annotations {
            allow_removal: Some(arns.join(" ")),
            ..map.annotations
        },
        ..map
    }
}

pub fn forced(map: Document, reason: &str) -> Document {
    Document {
        annotations: Annotations {
            break_glass: Some(reason.to_owned()),
            ..map.annotations
        },
        ..map
    }
}

pub fn key(name: char) -> PrincipalKey {
    PrincipalKey::of(&format!("{ROLE}{name}"))
}

pub fn binding(name: &str, role: &str, groups: &[&str]) -> Value {
    let subjects: Value = groups
        .iter()
        .map(|name| json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": name}))
        .collect();
    json!({"kind": "ClusterRoleBinding", "metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects})
}

pub fn role(name: &str, verb: &str) -> Value {
    json!({"kind": "ClusterRole", "metadata": {"name": name}, "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": [verb]}]})
}

pub struct Simulation {
    pub live: Option<Document>,
    /// By kind and name.
    pub objects: BTreeMap<String, Value>,
    /// EKS and IAM, if they are watched.
    pub aws: Facts,
    pub versions: Versions,
    pub ledger: Ledger,
    pub is_up: bool,
    pub records: Vec<AdmittedWrite>,
    policy: Arc<Policy>,
    revision: u64,
    has_missed: bool,
}

impl Simulation {
    /// In warn mode, so that every write is stored. It keeps three versions.
    pub fn new(first: Document) -> Self {
        let policy = Policy {
            mode: Mode::Warn,
            node_managers: vec!["eks".into()],
            ..Policy::default()
        }
        .into();
        let (objects, aws, versions, ledger, records) = Default::default();
        let mut simulation = Self {
            live: None,
            objects,
            aws,
            versions,
            ledger,
            is_up: true,
            records,
            policy,
            revision: 0,
            has_missed: false,
        };
        simulation.write(first).apply(role("cluster-admin", "*"));
        simulation
    }

    fn now(&self) -> Timestamp {
        now() + SignedDuration::from_secs(self.revision as i64 * 10)
    }

    fn read(object: &Value) -> Arc<RbacObject> {
        RbacObject::read(object).unwrap().into()
    }

    pub fn facts(&self) -> Facts {
        Facts {
            rbac: Fact::of_cluster(self.objects.values().map(Self::read)),
            ..self.aws.with_map(self.live.clone())
        }
    }

    fn review(&mut self, write: Write) {
        let occurrence =
            Occurrence::reviewed(&self.policy, &write, &self.policy.judge(&write), None)
                .filter(|_| self.is_up);
        self.records.extend(
            occurrence
                .and_then(|occurrence| AdmittedWrite::of(&occurrence.name, &occurrence.record)),
        );
        self.revision += 1;
    }

    pub fn write(&mut self, new: Document) -> &mut Self {
        self.write_as("pat", Some(new))
    }

    pub fn write_as(&mut self, username: &str, new: Option<Document>) -> &mut Self {
        self.write_by(
            &Caller {
                username: username.into(),
                ..Caller::default()
            },
            new,
        )
    }

    pub fn write_by(&mut self, caller: &Caller, new: Option<Document>) -> &mut Self {
        let states = self
            .facts()
            .without_aws()
            .around_write(self.live.clone(), new.clone());
        self.review(Write {
            caller,
            ..Write::between(&states, self.now())
        });
        self.live = new.map(|map| Document {
            resource_version: Some(self.revision.to_string()),
            ..map
        });
        self.set_up(self.is_up)
    }

    pub fn apply(&mut self, mut object: Value) -> &mut Self {
        object["metadata"]["resourceVersion"] = (self.revision + 1).to_string().into();
        self.write_object(Self::read(&object).to_string(), Some(object))
    }

    pub fn unbind(&mut self, name: &str) -> &mut Self {
        self.write_object(format!("ClusterRoleBinding {name}"), None)
    }

    fn write_object(&mut self, name: String, new: Option<Value>) -> &mut Self {
        let Some(object) = RbacWrite::between(
            self.objects.get(&name).map(Self::read),
            new.as_ref().map(Self::read),
        ) else {
            return self;
        };
        let (states, caller) = (
            object.states(&self.facts().without_aws(), true),
            Caller {
                username: "pat".into(),
                ..Caller::default()
            },
        );
        self.review(Write {
            caller: &caller,
            object: Some(&object),
            ..Write::between(&states, self.now())
        });
        self.objects.remove(&name);
        self.objects.extend(new.map(|object| (name, object)));
        self.set_up(self.is_up)
    }

    pub fn set_aws(&mut self, aws: Facts) -> &mut Self {
        (self.aws, self.revision) = (aws, self.revision + 1);
        self.set_up(self.is_up)
    }

    pub fn set_up(&mut self, is_up: bool) -> &mut Self {
        if is_up {
            let (mut ledger, versions) = self.assessed();
            let names = versions.keys().map(|&number| ObjectMeta {
                name: Some(Version::name(number)),
                ..ObjectMeta::default()
            });
            let surplus = Retention {
                records: 0,
                record_age: SignedDuration::ZERO,
                versions: 3,
            }
            .surplus_versions(names.collect(), &Needed::of(&ledger));
            (self.ledger, self.versions) = (ledger.stored().unwrap().open().unwrap(), versions);
            self.versions.retain(|&number, _| {
                surplus
                    .iter()
                    .all(|gone| Version::number_in(gone) != Some(number))
            });
        }
        (self.is_up, self.has_missed) = (is_up, !is_up);
        self
    }

    /// With the live cluster saved, as the guard or `restore` would have it.
    fn observed(&self) -> (Ledger, Versions) {
        let (mut ledger, mut versions, facts, at) = (
            self.ledger.clone(),
            self.versions.clone(),
            self.facts(),
            self.now(),
        );
        match versions
            .values_mut()
            .last()
            .filter(|latest| latest.holds(self.live.as_ref()).unwrap())
        {
            Some(latest) => self.live.iter().for_each(|map| {
                latest.note_overrides(
                    map.resource_version.as_ref().unwrap().parse().unwrap(),
                    &map.annotations,
                    0,
                )
            }),
            None => {
                let snapshot = Snapshot {
                    document: self.live.clone(),
                    revision: self.revision,
                    uid: None,
                    is_watched: !self.has_missed,
                };
                let (latest, state) = (
                    self.versions.values().last(),
                    ClusterState {
                        policy: self.policy.clone(),
                        facts: facts.without_aws(),
                    },
                );
                let version = Version::after(
                    latest,
                    latest.map_or(0, |latest| latest.number),
                    &snapshot,
                    &state,
                    at,
                )
                .unwrap();
                versions.insert(version.number, version);
            }
        }
        let (rbac, map, version) = (
            facts.rbac.seen().unwrap(),
            self.live.as_ref(),
            *versions.keys().last().unwrap(),
        );
        ledger.observe_rbac(
            &RbacObservation {
                rbac,
                map,
                version,
                policy: &self.policy,
                at,
                follows_outage: self.has_missed,
            },
            &versions,
        );
        if facts.mode().is_some() {
            let approvals = &Vec::from_iter(
                map.map(|map| Approval::on_map(&map.annotations, facts.mapped(), at)),
            );
            ledger.observe_aws(&AwsObservation {
                now: self.policy.on(&facts),
                approvals,
                version,
                at,
                since: None,
            });
        }
        (ledger, versions)
    }

    pub fn assessed(&self) -> (Ledger, Versions) {
        let (mut ledger, mut versions) = self.observed();
        let (policy, records, report) =
            (&*self.policy, &self.records[..], &mut |_: Unreviewed| None);
        let assessor = &mut Assessor {
            policy,
            records,
            versions: &versions,
            complete_through: u64::MAX,
            overdue: Position::END,
            report,
        };
        let outcomes = BTreeMap::from_iter(assessor.assess(&mut ledger).outcomes);
        versions.values_mut().for_each(|own| {
            own.conclude(
                outcomes.get(&own.number).copied(),
                Some(ledger.damage_of(own.number)),
            )
        });
        (ledger, versions)
    }

    /// The letters of the open losses, oldest first.
    pub fn open(&self) -> String {
        self.assessed()
            .0
            .incidents
            .iter()
            .flat_map(|incident| incident.open())
            .map(|loss| loss.key().name().to_owned())
            .collect()
    }

    /// The letters of the live map, in the alphabet's order.
    pub fn names(&self) -> String {
        let live = AuthMap::of(self.live.as_ref());
        let letter = |name: char| {
            Some(if live.get(&key(name))?.groups == ["view"] {
                name.to_ascii_uppercase()
            } else {
                name
            })
        };
        ('a'..='z').filter_map(letter).collect()
    }

    pub fn admins(&self) -> String {
        let facts = self.facts();
        ('a'..='z')
            .filter(|name| self.policy.on(&facts).resolve(&key(*name)).is_admin())
            .collect()
    }

    pub fn restore(&mut self, all: bool) -> &mut Self {
        let (ledger, versions) = self.assessed();
        let lost = ledger
            .incidents
            .iter()
            .filter(|own| own.source == Source::Aws)
            .flat_map(|own| &own.losses);
        for loss in lost {
            let (facts, EarlierGrant::AccessEntry(had)) = (self.facts(), &loss.had) else {
                continue;
            };
            let repair = self.policy.on(&facts).entry_repair(had, false).ok();
            self.aws.eks = self.policy.on(&facts).with_entries_repaired(&repair).eks;
        }
        let selection = ledger.to_restore(all);
        let last_good = selection
            .last_good
            .and_then(|number| versions[&number].document().unwrap());
        self.put_back(selection, last_good)
    }

    pub fn restore_one(&mut self, name: char) -> &mut Self {
        let ((ledger, versions), facts) = (self.assessed(), self.facts());
        let selection = ledger
            .to_restore_of(&key(name), &versions, self.policy.on(&facts))
            .unwrap();
        self.put_back(selection, None)
    }

    fn put_back(&mut self, selection: Selection, last_good: Option<Document>) -> &mut Self {
        let (facts, live) = (
            self.facts(),
            LiveRbac {
                objects: self.objects.clone().into_iter().collect(),
                role_bindings: Some(Vec::new()),
            },
        );
        let restored = restoration(
            self.policy.on(&facts),
            last_good.as_ref(),
            &selection.returning,
            &live,
        )
        .unwrap();
        assert_eq!(restored.rbac.refused, []);
        if !selection.returning.is_empty() {
            self.write(restored.map.document);
        }
        restored
            .rbac
            .repairs
            .into_iter()
            .fold(self.set_up(self.is_up), |cluster, repair| {
                cluster.apply(repair.manifest)
            })
    }

    pub fn accept(&mut self, name: char) -> &mut Self {
        let incidents = self.assessed().0.incidents;
        (self.ledger, self.versions) = self.observed();
        for incident in incidents {
            match incident.source {
                Source::Map => drop(
                    self.versions
                        .get_mut(&incident.after.version)
                        .unwrap()
                        .accepted
                        .insert(Damage::id(&key(name))),
                ),
                _ => self.ledger.accept(&incident, &[key(name)]),
            }
        }
        self.set_up(self.is_up)
    }
}
