//! Puts lost access entries and policies back. Each write is safe to plan again from wherever a run was cut off.

use std::collections::BTreeSet;

use crate::access::{
    ADMIN_POLICY, AUTO_NODE_POLICY, AccessEntry, EntryType, Facts, Freshness, IamArn,
};
use crate::history::EarlierGrant;
use crate::history::SavedEntry;
use crate::rules::Protection;
use crate::text::shown;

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

impl SavedEntry {
    pub fn is_standard(&self) -> bool {
        self.entry_type == EntryType::Standard.name()
    }

    /// The groups and the username to ask for. EKS chooses a node's, and a username that is an ARN.
    pub fn names(&self) -> (Vec<String>, Option<&str>) {
        let username = Some(self.username.as_str())
            .filter(|name| self.is_standard() && !name.is_empty() && !name.starts_with("arn:"));
        (
            self.groups
                .iter()
                .filter(|_| self.is_standard())
                .cloned()
                .collect(),
            username,
        )
    }
}

impl Protection<'_> {
    /// Or why it is left alone. `is_named` says that the user has asked for this very principal.
    pub fn entry_repair(self, had: &SavedEntry, is_named: bool) -> Result<EntryRepair, String> {
        let (key, eks) = (
            had.arn().key(),
            self.facts
                .eks
                .seen()
                .ok_or("the access entries were not read")?,
        );
        let (identity, now) = (self.facts.identity(&key), self.resolve(&key));
        if self.facts.iam.has(&key) == Some(false) {
            return Err(
                "IAM no longer has it. Make it again, and then name it with --arn".to_owned(),
            );
        }
        let is_remade = identity
            .and_then(|own| own.created)
            .zip(had.created)
            .is_some_and(|(own, entry)| own.as_second() > entry.as_second());
        if is_remade && !is_named {
            return Err(
                "it was made again in IAM, and the new one may be someone else's. If it is not, name it with --arn"
                    .to_owned(),
            );
        }
        let principal = identity.map_or(had.principal.clone(), |own| own.arn.as_str().to_owned());
        let live = now.entry().and_then(|entry| SavedEntry::of(entry, eks));
        let kept = live
            .clone()
            .filter(|live| !now.is_void() && live.entry_type == had.entry_type);
        let mut wanted = SavedEntry {
            principal,
            created: None,
            ..had.clone()
        };
        let mut writes = match (&live, &kept) {
            (_, Some(kept)) => {
                wanted.groups.extend(kept.groups.iter().cloned());
                wanted.username = had.names().1.map_or(kept.username.clone(), str::to_owned);
                Vec::from_iter((wanted.names() != kept.names()).then_some(EntryWrite::Update))
            }
            (Some(_), None) => vec![EntryWrite::Delete, EntryWrite::Create],
            (None, None) => vec![EntryWrite::Create],
        };
        let held = kept.map(|own| own.policies).unwrap_or_default();
        for (policy, own) in &held {
            let lost = wanted.policies.get(policy).unwrap_or(own);
            wanted.policies.insert(
                policy.clone(),
                if own.is_empty() || lost.is_empty() {
                    BTreeSet::new()
                } else {
                    own | lost
                },
            );
        }
        let mut missing: Vec<_> = wanted
            .policies
            .iter()
            .filter(|(policy, scope)| held.get(*policy) != Some(scope))
            .collect();
        // The one that closes the loss comes last, so that a run that is cut off leaves it open.
        missing.sort_by_key(|(policy, _)| {
            policy.ends_with(ADMIN_POLICY) || policy.ends_with(AUTO_NODE_POLICY)
        });
        writes.extend(
            missing
                .into_iter()
                .map(|(policy, scope)| EntryWrite::Associate {
                    policy: policy.clone(),
                    namespaces: scope.iter().cloned().collect(),
                }),
        );
        let repair = EntryRepair { wanted, writes };
        self.prove_entry(had, &repair).map(|()| repair)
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

    fn prove_entry(self, had: &SavedEntry, repair: &EntryRepair) -> Result<(), String> {
        let (arn, after): (IamArn, _) = (repair.wanted.arn(), self.with_entries_repaired([repair]));
        let (will_be, (groups, username)) = (self.policy.on(&after), repair.wanted.names());
        let request = AccessEntry {
            groups: Some(groups),
            username: Some(username.unwrap_or_default().to_owned()),
            freshness: if repair.writes.contains(&EntryWrite::Create) {
                Freshness::New
            } else {
                Freshness::Updated
            },
            ..AccessEntry::new(arn.clone(), EntryType::parse(&had.entry_type))
        };
        let asked = self.facts.with_eks(|eks| {
            eks.remove_entry(&arn);
            eks.add_entry(request);
        });
        let refusal = asked
            .eks
            .seen()
            .and_then(|eks| asked.entry_refusal(eks.entry(&arn)?));
        let (then, now) = (self.resolve(&arn.key()), will_be.resolve(&arn.key()));
        let cost = then
            .real_losses(&now)
            .into_iter()
            .find(|loss| loss.is_vital())
            .map(|loss| format!("it would lose what it has now: {}", loss.words));
        let bystander = self
            .difference(*will_be)
            .into_iter()
            .find(|shift| shift.before.key != arn.key());
        let flaws = [
            refusal.map(|why| format!("EKS would refuse its entry: {why}")),
            cost,
            bystander.map(|shift| {
                format!(
                    "that would also change the access of {}",
                    shown(shift.before.arn())
                )
            }),
            (!EarlierGrant::AccessEntry(had.clone()).is_held_by(&now, self.policy))
                .then(|| "its old entry would not give it that access now".to_owned()),
        ];
        flaws.into_iter().flatten().next().map_or(Ok(()), Err)
    }
}
