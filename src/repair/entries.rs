//! Works out the writes that put a lost access entry and its policies back.
//!
//! A repair starts from what EKS holds now, so it is safe to plan again after a run was cut off. It
//! keeps the groups and the policies that the entry has gained since.

use std::collections::{BTreeMap, BTreeSet};

use crate::access::{
    ADMIN_POLICY, AUTO_NODE_POLICY, AccessEntry, EntryType, Facts, Freshness, Refusal,
};
use crate::history::{EarlierGrant, SavedEntry};
use crate::rules::Protection;
use crate::text::shown;

/// Each policy's ARN with its namespaces, of which there are none at cluster scope.
type Policies = BTreeMap<String, BTreeSet<String>>;

#[derive(Clone, Debug, PartialEq)]
pub enum EntryWrite {
    Delete,
    Create,
    Update,
    Associate {
        policy: String,
        namespaces: Vec<String>,
    },
}

/// One entry as it is to be, and the writes that make it so.
pub struct EntryRepair {
    pub wanted: SavedEntry,
    pub writes: Vec<EntryWrite>,
}

/// How the user asked for a principal.
#[derive(Clone, Copy, PartialEq)]
pub enum Chosen {
    ByName,
    AmongOthers,
}

/// Why an entry is not put back.
pub enum NotRepaired {
    NotInIam,
    /// IAM has a newer principal of that name, and the user has not asked for it by name.
    Recreated,
    /// The principal got in by the map.
    HadNoEntry,
    /// The repair would fail or do harm, as these words say.
    Unsafe(String),
}

impl SavedEntry {
    fn is_standard(&self) -> bool {
        self.entry_type == EntryType::Standard.name()
    }

    /// EKS chooses a node's groups, and refuses a request that names any.
    pub fn groups_to_request(&self) -> Vec<String> {
        if self.is_standard() {
            self.groups.iter().cloned().collect()
        } else {
            Vec::new()
        }
    }

    /// A username that is an ARN is asked for like any other. It need not be the one that EKS
    /// would choose, and bindings may name it.
    pub fn username_to_request(&self) -> Option<&str> {
        (self.is_standard() && !self.username.is_empty()).then_some(&self.username)
    }
}

impl EntryRepair {
    /// Makes an entry where there is none.
    fn creating(wanted: SavedEntry) -> Self {
        let mut writes = vec![EntryWrite::Create];
        writes.extend(associations(&wanted.policies, &Policies::new()));
        Self { wanted, writes }
    }

    /// Adds to a live entry what it has lost.
    fn amending(mut wanted: SavedEntry, live: &SavedEntry) -> Self {
        wanted.groups.extend(live.groups.iter().cloned());
        if wanted.username_to_request().is_none() {
            wanted.username = live.username.clone();
        }
        // Associating a policy again replaces its scope, so the new scope must cover the live one.
        for (policy, live_scope) in &live.policies {
            let lost_scope = wanted.policies.get(policy).unwrap_or(live_scope);
            let scope = if live_scope.is_empty() || lost_scope.is_empty() {
                BTreeSet::new()
            } else {
                live_scope | lost_scope
            };
            wanted.policies.insert(policy.clone(), scope);
        }

        let mut writes = Vec::new();
        if wanted.groups_to_request() != live.groups_to_request()
            || wanted.username_to_request() != live.username_to_request()
        {
            writes.push(EntryWrite::Update);
        }
        writes.extend(associations(&wanted.policies, &live.policies));
        Self { wanted, writes }
    }
}

/// The policy that closes the loss comes last, so that a run that is cut off leaves the loss open.
fn associations(wanted: &Policies, live: &Policies) -> Vec<EntryWrite> {
    let mut missing = Vec::from_iter(wanted);
    missing.retain(|(policy, scope)| live.get(*policy) != Some(scope));
    missing.sort_by_key(|(policy, _)| {
        policy.ends_with(ADMIN_POLICY) || policy.ends_with(AUTO_NODE_POLICY)
    });
    let writes = missing
        .into_iter()
        .map(|(policy, scope)| EntryWrite::Associate {
            policy: policy.clone(),
            namespaces: scope.iter().cloned().collect(),
        });
    writes.collect()
}

impl Protection<'_> {
    pub fn repair_entry(
        self,
        had: &SavedEntry,
        chosen: Chosen,
    ) -> Result<EntryRepair, NotRepaired> {
        let key = had.arn().key();
        let Some(eks) = self.facts.eks.seen() else {
            let why = "the access entries were not read";
            return Err(NotRepaired::Unsafe(why.to_owned()));
        };
        if self.facts.iam.has(&key) == Some(false) {
            return Err(NotRepaired::NotInIam);
        }
        let mut wanted = SavedEntry {
            created: None,
            ..had.clone()
        };
        if let Some(identity) = self.facts.identity(&key) {
            if let Some(principal_created) = identity.created
                && let Some(entry_created) = had.created
                && principal_created.as_second() > entry_created.as_second()
                && chosen != Chosen::ByName
            {
                return Err(NotRepaired::Recreated);
            }
            // A role that was made again may have another path.
            wanted.principal = identity.arn.as_str().to_owned();
        }

        let now = self.resolve(&key);
        let repair = match now.entry().and_then(|entry| SavedEntry::of(entry, eks)) {
            None => EntryRepair::creating(wanted),
            // No update can change an entry's type, or tie it to a role that was made again.
            Some(live) if now.is_unusable() || live.entry_type != had.entry_type => {
                let mut repair = EntryRepair::creating(wanted);
                repair.writes.insert(0, EntryWrite::Delete);
                repair
            }
            Some(live) => EntryRepair::amending(wanted, &live),
        };
        self.prove_entry(had, &repair)
            .map_err(NotRepaired::Unsafe)?;
        Ok(repair)
    }

    pub fn with_entries_repaired<'r>(
        self,
        repairs: impl IntoIterator<Item = &'r EntryRepair>,
    ) -> Facts {
        self.facts.with_eks(|eks| {
            for EntryRepair { wanted, .. } in repairs {
                eks.remove_entry(&wanted.arn());
                wanted.add_to(eks);
            }
        })
    }

    /// Shows that EKS would take the repair, that it gives the access back, and that it does no more.
    fn prove_entry(self, had: &SavedEntry, repair: &EntryRepair) -> Result<(), String> {
        if let Some(why) = self.why_eks_would_refuse(repair) {
            return Err(format!("EKS would refuse its entry: {why}"));
        }
        let key = repair.wanted.arn().key();
        let repaired_facts = self.with_entries_repaired([repair]);
        let repaired = self.policy.on(&repaired_facts);
        let after = repaired.resolve(&key);

        let losses = self.resolve(&key).real_losses(&after);
        if let Some(loss) = losses.iter().find(|loss| loss.is_vital()) {
            return Err(format!("it would lose what it has now: {}", loss.words));
        }
        let changed = self.difference(*repaired);
        if let Some(bystander) = changed.iter().find(|diff| diff.before.key != key) {
            let arn = shown(bystander.before.arn());
            return Err(format!("that would also change the access of {arn}"));
        }
        if !EarlierGrant::AccessEntry(had.clone()).is_held_by(&after, self.policy) {
            return Err("its old entry would not give it that access now".to_owned());
        }
        Ok(())
    }

    fn why_eks_would_refuse(self, EntryRepair { wanted, writes }: &EntryRepair) -> Option<Refusal> {
        let arn = wanted.arn();
        let request = AccessEntry {
            groups: Some(wanted.groups_to_request()),
            username: Some(wanted.username_to_request().unwrap_or_default().to_owned()),
            freshness: if writes.contains(&EntryWrite::Create) {
                Freshness::New
            } else {
                Freshness::Updated
            },
            ..AccessEntry::new(arn.clone(), EntryType::parse(&wanted.entry_type))
        };
        let requested = self.facts.with_eks(|eks| {
            eks.remove_entry(&arn);
            eks.add_entry(request);
        });
        requested.refusal_of_entry(requested.eks.seen()?.entry(&arn)?)
    }
}
