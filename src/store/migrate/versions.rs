//! Finds the open losses in versions that no ledger of today's format has folded.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::or_default_if_refused;
use crate::access::{BeforeAfter, Facts};
use crate::aws_auth::PrincipalKey;
use crate::digest::digest;
use crate::history::{
    AdmittedWrite, EarlierGrant, Incident, Inputs, Ledger, Loss, LossState, Outcome, Position,
    Source, Version, Versions,
};
use crate::rules::Policy;
use crate::store::{OUTCOME_LABEL, Spec, Store, Stored};

/// A version with the fields that only earlier releases wrote.
#[derive(Clone, Serialize, Deserialize)]
pub struct EarlierVersion {
    #[serde(flatten)]
    pub version: Version,
    /// Those who were still missing, of the principals that this version removed or weakened.
    #[serde(skip_serializing_if = "Option::is_none")]
    damage: Option<Damage>,
    /// The digests of the principals whose loss `restore --accept` closed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    accepted: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Damage {
    /// These two hold digests of principals.
    protected: BTreeSet<String>,
    others: BTreeSet<String>,
    checked_through: u64,
    records: Vec<String>,
}

impl Spec for EarlierVersion {
    /// It is never written.
    fn describe(&self, _: &mut ObjectMeta) {}
}

fn digest_of(key: &PrincipalKey) -> String {
    digest([key.as_str().as_bytes()])
}

/// The versions that bear on open losses: each that was not harmless, the one before it, and the newest.
#[derive(Default)]
pub struct EarlierVersions {
    pub by_number: BTreeMap<u64, EarlierVersion>,
    pub newest: Option<Stored<EarlierVersion>>,
    pub highest: u64,
}

impl EarlierVersions {
    pub async fn read(store: &Store) -> Result<Self> {
        let collection = store.versions.of_type::<EarlierVersion>();
        let listed = or_default_if_refused(collection.list_metadata().await)?;
        let highest = listed
            .iter()
            .filter_map(Version::number_in)
            .max()
            .unwrap_or_default();
        let newest = if highest > 0 {
            collection.find(&Version::name(highest)).await?.readable()
        } else {
            None
        };

        let mut by_number = BTreeMap::new();
        by_number.extend(newest.iter().map(|stored| (highest, stored.spec.clone())));
        let is_harmless = |metadata: &ObjectMeta| {
            let outcome = metadata
                .labels
                .as_ref()
                .and_then(|labels| labels.get(OUTCOME_LABEL));
            outcome.is_some_and(|outcome| outcome == Outcome::Harmless.name())
        };
        for number in listed
            .iter()
            .filter(|metadata| !is_harmless(metadata))
            .filter_map(Version::number_in)
        {
            let Some(earlier) = collection.get(&Version::name(number)).await? else {
                continue;
            };
            let previous_number = earlier.version.follows();
            by_number.insert(number, earlier);
            if !by_number.contains_key(&previous_number)
                && let Some(previous) = collection.get(&Version::name(previous_number)).await?
            {
                by_number.insert(previous_number, previous);
            }
        }
        Ok(Self {
            by_number,
            newest,
            highest,
        })
    }

    /// Folds the versions whose outcome was settled, and takes over what was concluded about each.
    /// It stops before one that is pending, which the ordinary fold then deals with.
    pub fn replay(&self, ledger: &mut Ledger, records: &[AdmittedWrite], policy: &Policy) {
        for earlier in self.by_number.values() {
            let version = &earlier.version;
            if version.outcome == Outcome::Pending {
                break;
            }
            // A harmless version is compared with nothing. It only shows who has access again.
            let previous = if version.outcome == Outcome::Harmless {
                None
            } else {
                self.previous_of(version)
            };
            let versions: Versions = previous
                .into_iter()
                .chain([version])
                .map(|version| (version.number, version.clone().opened_with(ledger)))
                .collect();
            let inputs = Inputs {
                policy,
                versions: &versions,
                has_more_versions: true,
                records,
                overdue: Position::END,
                current_aws: None,
            };
            ledger.state = ledger.folded(inputs);

            let facts = ledger.latest_facts();
            let incident = ledger
                .state
                .incidents
                .last_mut()
                .filter(|incident| incident.after.version == version.number);
            match (incident, previous, &earlier.damage) {
                (Some(incident), Some(previous), Some(damage)) => {
                    if let Some(states) = states_around(previous, version, &facts) {
                        damage.replace_losses_of(incident, &states, policy);
                    }
                }
                (_, None, _) if earlier.may_have_open_loss() => {
                    ledger.state.unknowable.push(version.number)
                }
                _ => {}
            }
        }
    }

    /// Acceptances were kept on the version that caused the loss, and as digests.
    pub fn apply_acceptances(&self, ledger: &mut Ledger) {
        for earlier in self
            .by_number
            .values()
            .filter(|earlier| !earlier.accepted.is_empty())
        {
            let version = &earlier.version;
            let states = self
                .previous_of(version)
                .and_then(|previous| states_around(previous, version, &Facts::default()));
            let mut principals: Vec<PrincipalKey> = states
                .iter()
                .flat_map(possible_losses)
                .map(|had| had.key())
                .collect();
            let of_map = ledger
                .state
                .incidents
                .iter()
                .filter(|incident| incident.source == Source::Map);
            principals.extend(of_map.flat_map(|incident| &incident.losses).map(Loss::key));
            principals.retain(|key| earlier.accepted.contains(&digest_of(key)));
            ledger.accept(
                &principals,
                Position {
                    version: version.number,
                    step: 0,
                },
            );
        }
    }

    fn previous_of(&self, version: &Version) -> Option<&Version> {
        let previous = &self.by_number.get(&version.follows())?.version;
        if previous.document().is_ok() {
            Some(previous)
        } else {
            None
        }
    }
}

impl EarlierVersion {
    fn may_have_open_loss(&self) -> bool {
        let was_unapproved = matches!(self.version.outcome, Outcome::Warned | Outcome::Unguarded);
        was_unapproved
            && self
                .damage
                .as_ref()
                .is_none_or(|damage| !damage.protected.is_empty())
    }
}

impl Damage {
    /// The list counts for more than a new judgement, since the records and settings of the time may be gone.
    fn replace_losses_of(&self, incident: &mut Incident, states: &BeforeAfter, policy: &Policy) {
        incident.records.clone_from(&self.records);
        incident.losses.clear();
        for had in possible_losses(states) {
            let digest = digest_of(&had.key());
            let is_protected = self.protected.contains(&digest);
            if is_protected || self.others.contains(&digest) {
                let mut loss = Loss::new(
                    had,
                    is_protected,
                    states.as_ref().map(|facts| policy.on(facts)),
                );
                loss.state = LossState::Open;
                incident.losses.push(loss);
            }
        }
    }
}

fn states_around(previous: &Version, version: &Version, facts: &Facts) -> Option<BeforeAfter> {
    Some(facts.around_write(previous.document().ok()?, version.document().ok()?))
}

/// Everything that a write could have taken. A new entry may have demoted the cluster's creator.
fn possible_losses(states: &BeforeAfter) -> Vec<EarlierGrant> {
    let before = states.before.mapped();
    let added = states
        .after
        .mapped()
        .principals()
        .filter(|(key, _)| before.get(key).is_none());
    let mut grants: Vec<_> = before
        .principals()
        .map(|(_, entry)| EarlierGrant::Entry(entry.clone()))
        .collect();
    grants.extend(before.accounts.iter().cloned().map(EarlierGrant::Account));
    grants.extend(added.map(|(_, entry)| EarlierGrant::NoEntry(entry.arn.clone())));
    grants
}

/// Each version lists the break-glass reasons that were used before it. Those of the first release
/// did not, so the latest one is given the list.
pub async fn carry_break_glass_reasons_forward(store: &Store, ledger: &Ledger) -> Result<()> {
    let Some(conversion) = ledger.conversion else {
        return Ok(());
    };
    let name = Version::name(conversion.through_version);
    let Some(mut collected) = or_default_if_refused(store.versions.get(&name).await)? else {
        return Ok(());
    };
    let collect = |earlier: Stored<Version>| {
        collected.remember_reasons_of(&earlier.spec);
        None::<()>
    };
    store.versions.list("", collect).await?;
    store
        .versions
        .amend(&name, |latest| latest.remember_reasons_of(&collected))
        .await?;
    Ok(())
}
