//! Reads from a record why the guard let a write pass.

use std::collections::HashMap;

use super::Store;
use super::record::{Record, RecordVerdict, VERDICT_LABEL};
use crate::history::{AdmittedWrite, Grounds};
use crate::kube_api::is_permanent;
use crate::rules::{Exemption, Rule};

impl AdmittedWrite {
    pub fn of(name: &str, record: &Record) -> Option<Self> {
        // One without a user is an earlier settlement's own.
        record.user.as_ref()?;
        let overall = match record.verdict {
            RecordVerdict::Warned => Grounds::WarnMode,
            RecordVerdict::Overridden if record.overrides.break_glass.is_some() => {
                Grounds::BreakGlass
            }
            RecordVerdict::Overridden | RecordVerdict::Excused => Grounds::Approved,
            RecordVerdict::Allowed if record.object.is_some() => Grounds::Grant,
            RecordVerdict::Denied | RecordVerdict::Unguarded | RecordVerdict::Allowed => {
                return None;
            }
        };
        let mut grounds = HashMap::new();
        for (key, lift) in record
            .findings
            .iter()
            .filter_map(|finding| Some((finding.principal_key()?, finding.lifted_by)))
        {
            let own = lift.map_or(Grounds::WarnMode, |lift| {
                if lift == Exemption::BreakGlass {
                    Grounds::BreakGlass
                } else {
                    Grounds::Approved
                }
            });
            grounds
                .entry(key)
                .and_modify(|weakest| *weakest = own.min(*weakest))
                .or_insert(own);
        }
        let mut revisions: Vec<_> = record
            .revisions
            .iter()
            .map(|&revision| (revision, revision))
            .collect();
        // An earlier release kept only the first and the last.
        if record.revisions.last() != Some(&record.last_revision) {
            revisions.push((record.first_revision, record.last_revision));
        }
        Some(Self {
            name: name.to_owned(),
            is_create: record.operation == "CREATE",
            object: record.object.clone(),
            object_revision: record.object_revision,
            creator: record
                .findings
                .iter()
                .find(|own| own.rule == Rule::CreatorDemoted)
                .and_then(|own| own.arn.clone()),
            first_seen: record.first_seen,
            last_seen: record.last_seen,
            revisions,
            grounds,
            unnamed: (record.omitted_findings > 0).then_some(overall),
            overall,
        })
    }

    /// Where the records are missing or may not be read, none can explain anything.
    pub async fn all_in(store: &Store, with_grants: bool) -> kube::Result<Vec<Self>> {
        let (labels, mut all) = (
            format!("{VERDICT_LABEL} in (overridden,excused,warned,allowed)"),
            Vec::new(),
        );
        for collection in [&store.records]
            .into_iter()
            .chain(with_grants.then_some(&store.changes))
        {
            match collection
                .list(&labels, |stored| {
                    Self::of(stored.metadata.name.as_deref()?, &stored.spec)
                })
                .await
            {
                Err(error) if is_permanent(&error) => {}
                listing => all.extend(listing?.items),
            }
        }
        Ok(all)
    }
}
