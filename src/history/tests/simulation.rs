//! A cluster, its guard and `restore`, made of the pure parts alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::access::{Caller, Fact, Facts, RbacObject};
use crate::aws_auth::{Annotations, AuthMap, Document, PrincipalKey, Snapshot};
use crate::history::{
    AwsObservation, EarlierGrant, Inputs, Ledger, Outcome, Position, RbacObservation, Source,
    Version, Versions,
};
use crate::repair::entries::Chosen;
use crate::repair::selection::Selection;
use crate::repair::{LiveRbac, restoration};
use crate::rules::tests::{ROLE, admin, entry, map, node, now};
use crate::rules::{Approval, Mode, Policy, RbacWrite, Write};
use crate::store::{Occurrence, Record, Retention};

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

#[derive(Clone)]
pub struct Simulation {
    pub live: Option<Document>,
    /// By kind and name.
    pub objects: BTreeMap<String, Value>,
    /// EKS and IAM, if they are watched.
    pub aws: Facts,
    pub versions: Versions,
    pub ledger: Ledger,
    pub is_up: bool,
    pub records: Vec<(String, Record)>,
    pub policy: Arc<Policy>,
    uid: String,
    revision: u64,
    has_missed: bool,
}

impl Simulation {
    /// In warn mode, so that every write is stored. It keeps three versions.
    pub fn new(first: Document) -> Self {
        let mut cluster = Self::without_guard("first", first);
        cluster.set_up(true);
        cluster
    }

    /// Every cluster counts its resourceVersions from the same start.
    pub fn without_guard(uid: &str, first: Document) -> Self {
        let policy = Policy {
            mode: Mode::Warn,
            node_managers: vec!["eks".into()],
            ..Policy::default()
        };
        let mut cluster = Self {
            live: None,
            objects: BTreeMap::new(),
            aws: Facts::default(),
            versions: Versions::new(),
            ledger: Ledger::default(),
            is_up: false,
            records: Vec::new(),
            policy: policy.into(),
            uid: uid.to_owned(),
            revision: 0,
            has_missed: false,
        };
        cluster.ledger.cluster_uid = uid.to_owned();
        cluster.apply(role("cluster-admin", "*")).write(first);
        cluster
    }

    /// Restores another cluster's stored objects into this one, whose guard has not run yet.
    pub fn restore_backup_of(&mut self, other: &Self) -> &mut Self {
        self.ledger = other.ledger.clone();
        self.ledger.start_over(&self.uid);
        self.versions = other.versions.clone();
        self.records = other.records.clone();
        self
    }

    /// Replaces the stored versions and records under a running guard, which goes on as `LoadedHistory` does.
    pub fn replace_stored_objects(&mut self, backup: &Self) -> &mut Self {
        let latest = self
            .own_versions(&self.versions)
            .into_values()
            .max_by_key(|version| version.revision)
            .unwrap();
        self.versions = backup.versions.clone();
        self.records = backup.records.clone();
        let again = latest.saved_again(self.next_number(&self.versions).max(latest.number + 1));
        self.versions.insert(again.number, again);
        self.set_up(true)
    }

    fn own_versions(&self, versions: &Versions) -> Versions {
        versions
            .clone()
            .into_iter()
            .filter(|(_, version)| version.belongs_to(&self.ledger))
            .collect()
    }

    fn next_number(&self, versions: &Versions) -> u64 {
        versions
            .keys()
            .last()
            .copied()
            .unwrap_or(0)
            .max(self.ledger.state.assessed.version)
            + 1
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
            used_up_approvals: self.ledger.state.used_approvals.used_up().into(),
            ..self.aws.with_map(self.live.clone())
        }
    }

    fn review(&mut self, write: Write) {
        let decision = self.policy.judge(&write);
        if let Some(Occurrence {
            name, mut record, ..
        }) = Occurrence::reviewed(&self.policy, &write, &decision, None)
            && self.is_up
        {
            record.cluster_uid = Some(self.uid.clone());
            self.records.push((name, record));
        }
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
            ledger.forget_applied_acceptances();
            let names = versions.keys().map(|&number| ObjectMeta {
                name: Some(Version::name(number)),
                ..ObjectMeta::default()
            });
            let retention = Retention {
                records: 0,
                record_age: SignedDuration::ZERO,
                versions: 3,
            };
            let surplus = retention.surplus_versions(names.collect(), &ledger.needed());
            self.ledger = ledger.trim_for_storing().unwrap().current().unwrap();
            self.versions = versions;
            self.versions.retain(|&number, _| {
                surplus
                    .iter()
                    .all(|gone| Version::number_in(gone) != Some(number))
            });
        }
        self.is_up = is_up;
        self.has_missed = !is_up;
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
        let map_revision = self
            .live
            .as_ref()
            .map(|map| map.resource_version.as_ref().unwrap().parse().unwrap());
        let snapshot = Snapshot {
            document: self.live.clone(),
            revision: map_revision.unwrap_or(self.revision),
            uid: None,
            is_watched: !self.has_missed,
        };
        let number = self.next_number(&versions);
        let latest = match self.own_versions(&versions).into_values().last() {
            None => Version::first(number, &self.uid, &snapshot, at),
            Some(mut latest) if latest.holds(self.live.as_ref()).unwrap() => {
                if let Some(map) = &self.live {
                    latest.note_overrides(snapshot.revision, &map.annotations);
                }
                latest
            }
            Some(latest) => latest.next(number, &self.uid, &snapshot, at).unwrap(),
        };
        let version = latest.number;
        versions.insert(version, latest);

        let (rbac, map) = (facts.rbac.seen().unwrap(), self.live.as_ref());
        let observation = RbacObservation {
            rbac,
            map,
            version,
            policy: &self.policy,
            at,
            follows_outage: self.has_missed,
        };
        ledger.observe_rbac(&observation, &self.own_versions(&versions));
        if facts.mode().is_some() {
            let approvals =
                &Vec::from_iter(map.map(|map| Approval::in_cluster(&map.annotations, &facts, at)));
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
        self.assessed_through(Position::END)
    }

    /// Only the changes up to `overdue` stop waiting for their records.
    pub fn assessed_through(&self, overdue: Position) -> (Ledger, Versions) {
        let (mut ledger, mut versions) = self.observed();
        let facts = self.facts();
        let own_records = self
            .records
            .iter()
            .filter(|(_, record)| record.belongs_to(&ledger));
        let records: Vec<_> = own_records
            .filter_map(|(name, record)| record.as_admitted(name))
            .collect();
        let state = ledger.folded(Inputs {
            policy: &self.policy,
            versions: &self.own_versions(&versions),
            has_more_versions: false,
            records: &records,
            overdue,
            current_aws: facts.mode().map(|_| &facts),
        });
        for incident in state.concluded_since(&ledger.state) {
            if incident.source == Source::Map && incident.outcome != Outcome::Harmless {
                versions.get_mut(&incident.after.version).unwrap().outcome = incident.outcome;
            }
        }
        ledger.state = state;
        (ledger, versions)
    }

    /// The letters of the open losses, oldest first.
    pub fn open(&self) -> String {
        let (ledger, _) = self.assessed();
        let losses = ledger
            .state
            .open_incidents()
            .flat_map(|incident| incident.open());
        losses.map(|loss| loss.key().name().to_owned()).collect()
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
        let versions = self.own_versions(&versions);
        let in_aws = ledger
            .state
            .open_incidents()
            .filter(|incident| incident.source == Source::Aws);
        let lost = in_aws.flat_map(|incident| incident.restorable());
        for loss in lost {
            let (facts, EarlierGrant::AccessEntry(had)) = (self.facts(), &loss.had) else {
                continue;
            };
            let repair = self
                .policy
                .on(&facts)
                .repair_entry(had, Chosen::AmongOthers)
                .ok();
            self.aws.eks = self.policy.on(&facts).with_entries_repaired(&repair).eks;
        }
        let selection = ledger.to_restore(all);
        let last_good = selection
            .last_good
            .and_then(|number| versions.get(&number)?.document().unwrap());
        self.put_back(selection, Some(last_good.unwrap_or_default()))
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
        (self.ledger, self.versions) = self.observed();
        let through = Position {
            version: *self.versions.keys().last().unwrap(),
            step: self.ledger.last_step_number(),
        };
        self.ledger.accept(&[key(name)], through);
        self.set_up(self.is_up)
    }
}
