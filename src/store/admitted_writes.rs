//! Reads from the audit why the webhook let each write pass.

use std::collections::HashMap;

use super::collection::Stored;
use super::record::{Record, RecordVerdict, VERDICT_LABEL};
use super::{Store, migrate};
use crate::aws_auth::PrincipalKey;
use crate::history::{AdmittedWrite, Grounds, Ledger};
use crate::kube_api::is_permanent;
use crate::rules::{Exemption, Rule};

impl Record {
    /// A backup may have brought it from another cluster, whose resourceVersions mean nothing here.
    pub fn belongs_to(&self, ledger: &Ledger) -> bool {
        migrate::is_of_cluster(self.cluster_uid.as_deref(), self.last_seen, ledger)
    }

    /// Gives `None` unless the webhook let the write pass, and it cost access or was a write to RBAC.
    pub fn as_admitted(&self, name: &str) -> Option<AdmittedWrite> {
        // The history writes the records that name no user, and they explain nothing.
        self.user.as_ref()?;
        let grounds = match self.verdict {
            RecordVerdict::Warned => Some(Grounds::WarnMode),
            RecordVerdict::Overridden if self.overrides.break_glass.is_some() => {
                Some(Grounds::BreakGlass)
            }
            RecordVerdict::Overridden => Some(Grounds::Approved),
            RecordVerdict::Excused => Some(Grounds::Excused),
            RecordVerdict::Allowed if self.object.is_some() => None,
            RecordVerdict::Denied | RecordVerdict::Unguarded | RecordVerdict::Allowed => {
                return None;
            }
        };
        let demotion = self
            .findings
            .iter()
            .find(|finding| finding.rule == Rule::CreatorDemoted);
        Some(AdmittedWrite {
            name: name.to_owned(),
            is_create: self.operation == "CREATE",
            object: self.object.clone(),
            object_revision: self.object_revision,
            demoted_creator: demotion.and_then(|finding| finding.arn.clone()),
            first_seen: self.first_seen,
            last_seen: self.last_seen,
            revisions: migrate::reviewed_revisions(self),
            grounds_by_principal: self.grounds_by_principal(),
            is_cut_short: self.omitted_findings > 0,
            grounds,
        })
    }

    /// A principal may lose several things in one write, and then the weakest grounds count.
    fn grounds_by_principal(&self) -> HashMap<PrincipalKey, Grounds> {
        let mut by_principal = HashMap::new();
        // What let a grant through justifies no loss.
        let findings = self.findings.iter();
        for finding in findings.filter(|finding| finding.rule != Rule::AdminNotAllowed) {
            let Some(key) = finding.principal_key() else {
                continue;
            };
            let grounds = match finding.lifted_by {
                None => Grounds::WarnMode,
                Some(Exemption::BreakGlass) => Grounds::BreakGlass,
                Some(Exemption::NodeManager) => Grounds::Excused,
                Some(_) => Grounds::Approved,
            };
            let weakest = by_principal.entry(key).or_insert(grounds);
            *weakest = grounds.min(*weakest);
        }
        by_principal
    }
}

impl Store {
    /// Every stored record of this cluster that could explain a change.
    pub async fn admitted_writes(&self, ledger: &Ledger) -> kube::Result<Vec<AdmittedWrite>> {
        let labels = format!("{VERDICT_LABEL} in (overridden,excused,warned,allowed)");
        let admitted = |Stored {
                            metadata,
                            spec: record,
                        }: Stored<Record>| {
            if record.belongs_to(ledger) {
                record.as_admitted(metadata.name.as_deref()?)
            } else {
                None
            }
        };
        let mut all = Vec::new();
        for collection in [&self.records, &self.changes] {
            match collection.list(&labels, admitted).await {
                Ok(listing) => all.extend(listing.items),
                // Without its records a loss just stays open, which is the safe side.
                Err(error) if is_permanent(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(all)
    }
}
