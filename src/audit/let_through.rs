//! What a record proves about a stored loss: that the guard saw the write, and why it let it pass.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::record::VERDICT_LABEL;
use super::{Record, RecordVerdict, Store, Version};
use crate::aws_auth::PrincipalKey;
use crate::cluster::is_permanent;
use crate::policy::Lift;

/// Between a review and the time that the API server gives the write, clocks included.
const CREATE_TOLERANCE: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone)]
pub struct LetThrough {
    pub name: String,
    is_create: bool,
    is_of_map: bool,
    last_seen: Timestamp,
    first_seen: Timestamp,
    /// Each span holds a resourceVersion that the write was judged against.
    revisions: Vec<(u64, u64)>,
    grounds: HashMap<PrincipalKey, Grounds>,
    /// For whoever a record was too long to name.
    unnamed: Option<Grounds>,
    pub overall: Grounds,
}

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grounds {
    WarnMode,
    BreakGlass,
    Approved,
}

impl LetThrough {
    pub fn of(name: &str, record: &Record) -> Option<Self> {
        // One without a user is an earlier settlement's own.
        record.user.as_ref()?;
        let overall = match record.verdict {
            RecordVerdict::Warned => Grounds::WarnMode,
            RecordVerdict::Overridden if record.overrides.break_glass.is_some() => Grounds::BreakGlass,
            RecordVerdict::Overridden | RecordVerdict::Excused => Grounds::Approved,
            RecordVerdict::Denied | RecordVerdict::Unguarded | RecordVerdict::Allowed => return None,
        };
        let mut grounds = HashMap::new();
        for (key, lift) in
            record.findings.iter().filter_map(|finding| Some((finding.principal_key()?, finding.lifted_by)))
        {
            let own = lift.map_or(Grounds::WarnMode, |lift| {
                if lift == Lift::BreakGlass { Grounds::BreakGlass } else { Grounds::Approved }
            });
            grounds.entry(key).and_modify(|weakest| *weakest = own.min(*weakest)).or_insert(own);
        }
        let mut revisions: Vec<_> = record.revisions.iter().map(|&revision| (revision, revision)).collect();
        // An earlier release kept only the first and the last.
        if record.revisions.last() != Some(&record.last_revision) {
            revisions.push((record.first_revision, record.last_revision));
        }
        Some(Self {
            name: name.to_owned(),
            is_create: record.operation == "CREATE",
            is_of_map: record.object.is_none(),
            first_seen: record.first_seen,
            last_seen: record.last_seen,
            revisions,
            grounds,
            unnamed: (record.omitted_findings > 0).then_some(overall),
            overall,
        })
    }

    /// Where the records are missing or may not be read, none can explain anything.
    pub async fn all_in(store: &Store) -> kube::Result<Vec<Self>> {
        let labels = format!("{VERDICT_LABEL} in (overridden,excused,warned)");
        match store.records.list(&labels, |stored| Self::of(stored.metadata.name.as_deref()?, &stored.spec)).await {
            Err(error) if is_permanent(&error) => Ok(Vec::new()),
            listing => Ok(listing?.items),
        }
    }

    /// Whether it may be the write that led from one version to the other.
    pub fn lies_between(&self, previous: &Version, version: &Version) -> bool {
        if self.is_create {
            // A create was judged against no resourceVersion, so only its time can place it.
            let is_near = |time: Timestamp| time.duration_since(version.changed_at).abs() <= CREATE_TOLERANCE;
            return previous.deleted && (is_near(self.first_seen) || is_near(self.last_seen));
        }
        self.is_of_map
            && self.revisions.iter().any(|&(first, last)| last >= previous.revision && first < version.revision)
    }

    pub fn is_since(&self, time: Timestamp) -> bool {
        self.last_seen >= time
    }

    pub fn grounds_for(&self, key: &PrincipalKey) -> Option<Grounds> {
        self.grounds.get(key).copied().or(self.unnamed)
    }
}
