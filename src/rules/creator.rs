//! The cluster's creator is an admin that the map does not show, and only while the map has no
//! answer for it.

use std::collections::BTreeMap;

use super::Comparison;
use super::settings::Policy;
use super::violation::{Reason, Violation};
use super::write::Caller;
use crate::access::IamArn;
use crate::aws_auth::node::MASTERS;
use crate::aws_auth::{AuthMap, Defect, DefectKind, Key, PrincipalKey, arn};

impl Policy {
    /// Those that are named, and a caller who is an admin with no entry to explain it.
    fn creators_without_entry(&self, map: &AuthMap, caller: &Caller) -> BTreeMap<PrincipalKey, IamArn> {
        let caller = caller.arn.as_deref().filter(|_| caller.groups.iter().any(|group| group == MASTERS));
        let creators = self.creators.iter().cloned().chain(caller.map(IamArn::new));
        creators.map(|arn| (arn.key(), arn)).filter(|(key, _)| map.get(key).is_none()).collect()
    }

    /// A defect for each named creator that `mapAccounts` may hide.
    pub fn hidden_creators(&self, map: &AuthMap) -> Vec<Defect> {
        let creators = self.creators_without_entry(map, &Caller::default());
        creators.iter().filter_map(|(key, arn)| hidden_by_account(key, arn, map)).collect()
    }
}

fn hidden_by_account(key: &PrincipalKey, arn: &IamArn, map: &AuthMap) -> Option<Defect> {
    (map.get(key).is_none() && map.accounts.contains(key.account()?)).then(|| Defect {
        key: Key::Accounts,
        line: None,
        arn: Some(arn.as_str().into()),
        kind: DefectKind::MayHideCreator,
    })
}

pub fn newly_hidden(Comparison { policy, write, before, after, .. }: &Comparison) -> Vec<Defect> {
    let creators = policy.creators_without_entry(before, write.caller);
    let exposed = creators.iter().filter(|(key, arn)| hidden_by_account(key, arn, before).is_none());
    exposed.filter_map(|(key, arn)| hidden_by_account(key, arn, after)).collect()
}

/// Its first entry replaces the access that it has.
pub fn demotions(Comparison { policy, write, before, after, will_be, .. }: &Comparison) -> Vec<Violation> {
    let demoted = policy.creators_without_entry(before, write.caller).into_keys().filter_map(|key| {
        let mut entries = after.get(&key).into_iter().chain(after.twins(&key));
        let entry = entries.find(|entry| !will_be.is_admin(entry) || entry.is_for_instances())?;
        // An entry that was only hidden by broken text is not a first one: this write is a repair.
        let old_text = write.old_map().and_then(|old| old.text(entry.key)).unwrap_or_default();
        let was_hidden = before.defects.iter().any(|defect| {
            defect.key == entry.key && matches!(defect.kind, DefectKind::Unreadable(_) | DefectKind::NeverRead { .. })
        }) && arn::mentioned_in(old_text).any(|arn| arn.eq_ignore_ascii_case(key.as_str()));
        (!was_hidden).then(|| {
            let loss = "loses the admin access that it has as the cluster's creator".to_owned();
            let cause = format!("its first entry, at {} line {}, is not a working admin", entry.key, entry.line);
            Violation::new(Reason::CreatorDemoted, Some(&entry.arn), loss, cause)
        })
    });
    demoted.collect()
}
