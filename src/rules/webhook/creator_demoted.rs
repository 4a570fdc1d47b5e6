//! The cluster's creator is an admin that the map does not show, so its first entry replaces that access.

use std::iter::once;

use crate::access::{AuthSource, Loss, PrincipalDiff};
use crate::aws_auth::arn::mentioned_in;
use crate::aws_auth::{Defect, DefectKind, Entry, Key};
use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::rules::protection::Protection;

pub fn findings(
    Comparison {
        write,
        before,
        after,
        will_be,
        shifts,
        ..
    }: &Comparison,
) -> Vec<Finding> {
    let creators = shifts
        .iter()
        .filter(|shift| matches!(shift.before.way, AuthSource::Creator));
    let demoted = creators.filter_map(
        |PrincipalDiff {
             before: creator,
             after: now,
         }| {
            let is_weaker = |entry: &&Entry| {
                creator
                    .losses(&will_be.supposing(entry))
                    .iter()
                    .any(Loss::is_vital)
            };
            let entry = once(now.map_entry()?)
                .chain(after.twins(&creator.key))
                .find(is_weaker)?;
            // An entry that was only hidden by broken text is not a first one: this write is a repair.
            let old_text = write
                .old_map()
                .and_then(|old| old.text(entry.key))
                .unwrap_or_default();
            let was_hidden = before.defects.iter().any(|defect| {
                defect.key == entry.key
                    && matches!(
                        defect.kind,
                        DefectKind::Unreadable(_) | DefectKind::NeverRead { .. }
                    )
            }) && mentioned_in(old_text)
                .any(|arn| arn.eq_ignore_ascii_case(creator.key.as_str()));
            (!was_hidden).then(|| {
                Finding::new(
                    Rule::CreatorDemoted,
                    "loses the admin access that it has as the cluster's creator",
                )
                .about(&entry.arn)
                .because(format!(
                    "its first entry, at {} line {}, is not a working admin",
                    entry.key, entry.line
                ))
            })
        },
    );
    demoted.collect()
}

impl Protection<'_> {
    /// A defect for each creator that `mapAccounts` may hide.
    pub fn hidden_creators(self) -> Vec<Defect> {
        let creators = self.creators().map(|creator| self.resolve(&creator.key()));
        let hidden = creators.filter(|own| {
            matches!(own.way, AuthSource::Creator) && own.obstacle.is_none() && !own.is_admin()
        });
        let mut hidden: Vec<Defect> = hidden
            .map(|own| Defect {
                key: Key::Accounts,
                line: None,
                arn: Some(own.arn().into()),
                kind: DefectKind::MayHideCreator,
            })
            .collect();
        hidden.dedup_by_key(|defect| defect.arn.clone());
        hidden
    }
}
