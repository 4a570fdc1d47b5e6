//! Records for a terminal.

use super::records::Named;
use crate::commands::cluster::watched::cloudtrail_lookup;
use crate::render::output::section;
use crate::store::IN_AWS;
use crate::text::{listed, shown};

pub const COLUMNS: [&str; 7] = [
    "RECORD",
    "LAST SEEN",
    "COUNT",
    "VERDICT",
    "USER",
    "FIELD MANAGER",
    "AFFECTS",
];

impl Named {
    pub(super) fn row(&self) -> [String; 7] {
        let Self { name, record } = self;
        [
            name.clone(),
            format!("{:.0}", record.last_seen),
            record.count.to_string(),
            record.verdict.name().to_owned(),
            record.user.clone().unwrap_or_default(),
            record.field_manager.clone().unwrap_or_default(),
            record.summary.clone(),
        ]
    }

    pub(super) fn lookup(&self) -> Option<String> {
        let record = &self.record;
        (record.object.as_deref() == Some(IN_AWS))
            .then(|| cloudtrail_lookup(record.first_seen, record.last_seen))
    }

    pub(super) fn in_full(&self) -> String {
        let Self { name, record } = self;
        let fields = [
            ("Verdict", Some(record.verdict.name().to_owned())),
            (
                "Rules",
                Some(listed(
                    record.reasons.iter().map(|reason| reason.name()),
                    usize::MAX,
                ))
                .filter(|rules| !rules.is_empty()),
            ),
            (
                "Activity",
                Some(record.summary.clone()).filter(|_| !record.activity.is_empty()),
            ),
            ("Operation", Some(record.operation.clone())),
            ("Object", record.object.clone()),
            ("First seen", Some(format!("{:.0}", record.first_seen))),
            ("Last seen", Some(format!("{:.0}", record.last_seen))),
            ("Count", Some(record.count.to_string())),
            ("User", record.user.clone()),
            ("IAM ARN", record.iam_arn.clone()),
            ("Session", record.session_name.clone()),
            ("Who", self.lookup()),
            ("Field manager", record.field_manager.clone()),
            ("allow-removal", record.overrides.allow_removal.clone()),
            ("allow-until", record.overrides.allow_until.clone()),
            ("break-glass", record.overrides.break_glass.clone()),
        ];
        let fields = [("Record", Some(name.clone()))].into_iter().chain(fields);
        let fields: String = fields
            .filter_map(|(label, value)| {
                Some(format!("{:15}{}\n", format!("{label}:"), shown(&value?)))
            })
            .collect();
        let omitted = |count: usize| (count > 0).then(|| format!("and {count} more"));
        let findings = section(
            "Findings",
            record
                .findings
                .iter()
                .map(ToString::to_string)
                .chain(omitted(record.omitted_findings)),
        );
        let changes = section(
            "Access",
            record
                .changes
                .iter()
                .map(ToString::to_string)
                .chain(omitted(record.omitted_changes)),
        );
        let manifest = record
            .manifest
            .as_ref()
            .map(|_| "\nThe object as it was. To recreate it, pass this to kubectl apply -f -");
        format!(
            "{fields}{findings}{changes}{}",
            manifest.unwrap_or_default()
        )
    }
}
