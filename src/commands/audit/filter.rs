//! Selects records by the flags of `audit`.

use jiff::Timestamp;

use crate::pattern::Pattern;
use crate::store::{Activity, Record, RecordVerdict};

pub struct Filter {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub verdicts: Vec<RecordVerdict>,
    pub user: Option<Pattern>,
    pub arn: Option<Pattern>,
    /// Allowed writes are in a collection of their own, which is read only on request.
    pub includes_allowed: bool,
}

impl Filter {
    pub fn selects(&self, record: &Record) -> bool {
        let writer = [&record.user, &record.iam_arn, &record.session_name];
        self.since.is_none_or(|since| record.last_seen >= since)
            && self.until.is_none_or(|until| record.first_seen <= until)
            && (self.verdicts.is_empty() || self.verdicts.contains(&record.verdict))
            && self
                .user
                .as_ref()
                .is_none_or(|user| matches_any(user, writer.into_iter().flatten()))
            && self
                .arn
                .as_ref()
                .is_none_or(|arn| matches_any(arn, texts_with_arns(record)))
    }
}

fn matches_any<'a>(pattern: &Pattern, texts: impl IntoIterator<Item = &'a String>) -> bool {
    texts
        .into_iter()
        .any(|text| pattern.matches(&text.to_lowercase()))
}

/// Every field of a record that can name a principal.
fn texts_with_arns(record: &Record) -> Vec<&String> {
    let mut texts = Vec::new();
    texts.extend(&record.iam_arn);
    texts.extend(record.changes.iter().map(|change| &change.arn));
    texts.extend(
        record
            .findings
            .iter()
            .filter_map(|finding| finding.arn.as_ref()),
    );
    if record.activity.contains(&Activity::Armed) {
        texts.extend(&record.overrides.allow_removal);
    }
    // A record about anything but the map names its principals in the summary.
    if record.object.is_some() {
        texts.push(&record.summary);
    }
    texts
}
