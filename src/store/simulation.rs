//! A cluster, its guard and `restore`, made of the pure parts alone.

use jiff::SignedDuration;
use kube::api::ObjectMeta;

use super::occurrence::Occurrence;
use super::retention::{Needed, Retention};
use crate::access::Caller;
use crate::aws_auth::{Annotations, AuthMap, Document, PrincipalKey, Snapshot};
use crate::repair::history::open_losses::{Assessment, Assessor, Versions};
use crate::repair::history::{Damage, LetThrough, Version, recovery};
use crate::repair::repaired;
use crate::rules::tests::{ROLE, admin, entry, map, node, now};
use crate::rules::{ClusterState, Mode, Policy, Verdict, Write};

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
    let arns: Vec<String> = names.chars().map(|name| format!("{ROLE}{}", name.to_ascii_lowercase())).collect();
    Document { annotations: Annotations { allow_removal: Some(arns.join(" ")), ..map.annotations }, ..map }
}

pub fn forced(map: Document, reason: &str) -> Document {
    Document { annotations: Annotations { break_glass: Some(reason.to_owned()), ..map.annotations }, ..map }
}

pub struct Simulation {
    pub live: Option<Document>,
    pub versions: Versions,
    pub is_up: bool,
    state: ClusterState,
    revision: u64,
    records: Vec<LetThrough>,
}

impl Simulation {
    /// In warn mode, so that every write is stored. It keeps three versions.
    pub fn new(first: Document) -> Self {
        let policy = Policy { mode: Mode::Warn, node_managers: vec!["eks".into()], ..Policy::default() };
        let state = ClusterState { policy: policy.into(), ..ClusterState::default() };
        let mut simulation =
            Self { live: None, versions: Versions::new(), is_up: true, state, revision: 0, records: Vec::new() };
        simulation.write(first);
        simulation
    }

    pub fn write(&mut self, new: Document) -> &mut Self {
        self.write_as("pat", Some(new))
    }

    pub fn write_as(&mut self, username: &str, new: Option<Document>) -> &mut Self {
        let (states, policy) = (self.state.facts.around_write(self.live.take(), new.clone()), &self.state.policy);
        let write = Write {
            caller: &Caller { username: username.into(), ..Caller::default() },
            ..Write::between(&states, now())
        };
        let decision = policy.judge(&write);
        let occurrence = Occurrence::reviewed(policy, &write, &decision, None)
            .filter(|_| self.is_up && decision.verdict != Verdict::Allowed);
        self.records.extend(occurrence.and_then(|occurrence| LetThrough::of(&occurrence.name, &occurrence.record)));
        self.revision += 1;
        self.live = new.map(|map| Document { resource_version: Some(self.revision.to_string()), ..map });
        self.set_up(self.is_up)
    }

    pub fn set_up(&mut self, is_up: bool) -> &mut Self {
        self.is_up = is_up;
        if is_up {
            let (assessment, versions) = self.assessed();
            let needed = Needed::of(&versions, &assessment, *versions.keys().last().unwrap());
            let names = versions
                .keys()
                .map(|&number| ObjectMeta { name: Some(Version::name(number)), ..ObjectMeta::default() });
            let surplus = Retention { records: 0, record_age: SignedDuration::ZERO, versions: 3 }
                .surplus_versions(names.collect(), &needed);
            self.versions = versions;
            self.versions.retain(|&number, _| surplus.iter().all(|gone| Version::number_in(gone) != Some(number)));
        }
        self
    }

    /// With the live map saved, as the guard or `restore` would have it.
    pub fn assessed(&self) -> (Assessment, Versions) {
        let mut versions = self.versions.clone();
        match versions.values_mut().last().filter(|latest| latest.holds(self.live.as_ref()).unwrap()) {
            Some(latest) => self.live.iter().for_each(|map| latest.note_overrides(self.revision, &map.annotations, 0)),
            None => {
                let (latest, snapshot) = (
                    self.versions.values().last(),
                    Snapshot { document: self.live.clone(), revision: self.revision, uid: None },
                );
                let version =
                    Version::after(latest, latest.map_or(0, |latest| latest.number), &snapshot, &self.state, now())
                        .unwrap();
                versions.insert(version.number, version);
            }
        }
        let assessor =
            Assessor { records: &self.records, state: &self.state, is_overdue: &|_| true, complete_through: u64::MAX };
        (assessor.assess(&mut versions), versions)
    }

    /// The letters of the open losses, oldest first.
    pub fn open(&self) -> String {
        self.assessed()
            .0
            .lossy
            .iter()
            .flat_map(|lossy_version| lossy_version.open())
            .map(|loss| loss.had.key().name().to_owned())
            .collect()
    }

    /// The letters of the live map, in the alphabet's order.
    pub fn names(&self) -> String {
        let live = AuthMap::of(self.live.as_ref());
        let letter = |name: char| {
            let entry = live.get(&PrincipalKey::of(&format!("{ROLE}{name}")))?;
            Some(if entry.groups == ["view"] { name.to_ascii_uppercase() } else { name })
        };
        ('a'..='z').filter_map(letter).collect()
    }

    pub fn restore(&mut self, all: bool) -> &mut Self {
        let (assessment, versions) = self.assessed();
        let selection = recovery::of_lossy_versions(&assessment.lossy, all);
        let Some(last_good) = selection.last_good.map(|number| versions[&number].document().unwrap()) else {
            return self;
        };
        let facts = self.state.facts.with_map(self.live.clone());
        self.write(repaired(self.state.policy.on(&facts), last_good.as_ref(), &selection.returning).unwrap())
    }

    pub fn restore_one(&mut self, name: char) -> &mut Self {
        let ((assessment, versions), facts) = (self.assessed(), self.state.facts.with_map(self.live.clone()));
        let live = self.state.policy.on(&facts);
        let selection =
            recovery::of_principal(&PrincipalKey::of(&format!("{ROLE}{name}")), &assessment.lossy, &versions, live)
                .unwrap();
        self.write(repaired(live, None, &selection.returning).unwrap())
    }

    pub fn accept(&mut self, name: char) -> &mut Self {
        let (assessment, versions) = self.assessed();
        self.versions = versions;
        for lossy_version in assessment.lossy {
            self.versions
                .get_mut(&lossy_version.version)
                .unwrap()
                .accepted
                .insert(Damage::id(&PrincipalKey::of(&format!("{ROLE}{name}"))));
        }
        self.set_up(self.is_up)
    }
}
