//! How far each principal in the map is from an equivalent access entry, and whether the map can go.

mod equivalent;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use equivalent::Wanted;

use crate::access::{AccessEntry, AuthMode, EntryType, IamArn};
use crate::aws_auth::arn::SSO_PREFIX;
use crate::aws_auth::{Entry, Key};
use crate::rules::Protection;
use crate::rules::coverage::Coverage;
use crate::rules::diagnosis::By;
use crate::text::{listed, shown};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Covered,
    Missing,
    Different,
    CannotMove,
    NotChecked,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// As the map has it.
    pub arn: String,
    pub status: Status,
    /// Whether it would, or might, lose access at the switch.
    pub blocks_switch: bool,
    pub notes: Vec<String>,
    /// What its access entry should be, where that is for the user to make or keep.
    pub entry: Option<Wanted>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NextStep {
    TurnOnEntries,
    MendMap,
    CreateEntries,
    ResolveByHand,
    CheckWhatWasNot,
    AddAdmin,
    Switch,
    Done,
}

pub struct Migration {
    pub rows: Vec<Row>,
    pub next: NextStep,
}

impl Row {
    fn new(arn: &str, status: Status, notes: impl IntoIterator<Item = String>) -> Self {
        let blocks_switch = status != Status::Covered;
        Self { arn: arn.to_owned(), status, blocks_switch, notes: notes.into_iter().collect(), entry: None }
    }

    /// It grants nothing today, so it must not become a working entry unasked.
    fn idle(arn: &str, why: &str) -> Self {
        Self { blocks_switch: false, ..Self::new(arn, Status::CannotMove, [format!("it grants nothing today: {why}")]) }
    }
}

impl Protection<'_> {
    pub fn migration(self) -> Migration {
        let map = self.facts.mapped();
        let mut rows: Vec<Row> = map.principals().map(|(_, mapped)| self.row(mapped)).collect();
        rows.extend(map.never_matching.iter().rev().map(|entry| Row::idle(&entry.arn, entry.flaw.unwrap_or_default())));
        rows.extend(map.accounts.iter().map(|account| {
            let why = "access entries have nothing like mapAccounts. Give each principal that gets in by it an entry, then \
                       remove the account from the map";
            Row::new(&format!("account {account}"), Status::CannotMove, [why.to_owned()])
        }));
        Migration { next: self.next_step(&rows), rows }
    }

    fn next_step(self, rows: &[Row]) -> NextStep {
        let facts = self.facts;
        let blocking = || rows.iter().filter(|row| row.blocks_switch);
        let has_admin =
            || self.ways_in().values().any(|way| way.by == By::AccessEntry && way.admin && way.works != Some(false));
        if !facts.map_may_count() {
            NextStep::Done
        } else if [Key::Roles, Key::Users].into_iter().any(|key| facts.mapped().unreadable(key).is_some()) {
            NextStep::MendMap
        } else if facts.mode() == Some(AuthMode::ConfigMap) {
            NextStep::TurnOnEntries
        } else if blocking().any(|row| row.entry.as_ref().is_some_and(Wanted::changes_anything)) {
            NextStep::CreateEntries
        } else if blocking().any(|row| row.status != Status::NotChecked) {
            NextStep::ResolveByHand
        } else if blocking().next().is_some() || !facts.map.is_whole() || facts.may_have_unseen_entries() {
            NextStep::CheckWhatWasNot
        } else if !has_admin() {
            NextStep::AddAdmin
        } else {
            NextStep::Switch
        }
    }

    fn row(self, mapped: &Entry) -> Row {
        let (facts, key, arn) = (self.facts, &mapped.principal, mapped.arn.as_str());
        if facts.iam.has(key) == Some(false) {
            return Row::idle(arn, &format!("IAM has no such principal{}", facts.did_you_mean(key)));
        }
        if key.as_str().starts_with(SSO_PREFIX) {
            let roles = facts.iam.seen().into_iter().flat_map(|iam| iam.matched_by(key)).map(|role| role.arn.as_str());
            let roles =
                Some(listed(roles, 5)).filter(|roles| !roles.is_empty()).map(|roles| format!("it matches {roles}"));
            let why =
                "access entries have nothing like an sso matcher. List each role in the map by its ARN, in its place";
            return Row::new(arn, Status::CannotMove, [why.to_owned()].into_iter().chain(roles));
        }
        let mut row = match facts.access_entry(key) {
            Some(existing) => self.beside(mapped, existing),
            None if facts.may_have_unseen_entries() => {
                return Row::new(arn, Status::NotChecked, ["the access entries could not be listed".to_owned()]);
            }
            None => match self.equivalent(mapped) {
                Err(why) => Row::new(arn, Status::CannotMove, [why]),
                Ok(_) if self.is_made_by_eks(mapped) => {
                    Row::new(arn, Status::Missing, ["EKS makes its entry when access entries are turned on".to_owned()])
                }
                Ok((wanted, notes)) => Row { entry: Some(wanted), ..Row::new(arn, Status::Missing, notes) },
            },
        };
        if facts.iam.has(key).is_none() {
            row.notes.push(
                "it was not checked in IAM, so it may not exist, and a role may have a path that its entry needs"
                    .to_owned(),
            );
        }
        row
    }

    fn is_made_by_eks(self, mapped: &Entry) -> bool {
        let has_compute = self.facts.eks.seen().is_some_and(|eks| eks.compute_with(&mapped.principal).is_some());
        self.facts.mode() == Some(AuthMode::ConfigMap) && (has_compute || self.policy.is_creator(&mapped.principal))
    }

    fn beside(self, mapped: &Entry, existing: &AccessEntry) -> Row {
        let (arn, key) = (mapped.arn.as_str(), &mapped.principal);
        if self.facts.has_outlived_its_principal(existing) {
            let why = "its access entry is older than the principal, so it lets nobody in. Delete the entry, and run this again";
            return Row::new(arn, Status::Different, [why.to_owned()]);
        }
        if existing.is_rescues() {
            let why = "its access entry is the one that aws-auth-guard rescue made. Delete that, and run this again";
            return Row::new(arn, Status::Different, [why.to_owned()]);
        }
        let has_admin_policy = self.facts.eks.seen().is_some_and(|eks| eks.has_admin_policy(key));
        let as_it_is = Wanted::existing(existing, has_admin_policy);
        match self.coverage(mapped, self.is_admin(mapped)) {
            Coverage::Covered => {
                let renamed = existing.username.as_ref().filter(|name| {
                    !mapped.is_node()
                        && !mapped.username.is_empty()
                        && **name != crate::rules::coverage::username_for_entry(mapped)
                });
                let note = renamed
                    .map(|name| format!("its username is \"{}\", not \"{}\"", shown(name), shown(&mapped.username)));
                Row { entry: as_it_is, ..Row::new(arn, Status::Covered, note) }
            }
            Coverage::Unknown | Coverage::Missing => {
                Row::new(arn, Status::NotChecked, ["what its access entry grants could not be read".to_owned()])
            }
            Coverage::Weak(_, why) => match (self.equivalent(mapped), as_it_is) {
                (Err(obstacle), _) => Row::new(arn, Status::Different, [why, obstacle]),
                (Ok((wanted, notes)), Some(as_it_is)) if [&wanted, &as_it_is].iter().all(|own| own.is_standard()) => {
                    Row {
                        entry: Some(as_it_is.raised_to(wanted)),
                        ..Row::new(arn, Status::Different, [why].into_iter().chain(notes))
                    }
                }
                _ => Row::new(
                    arn,
                    Status::Different,
                    [why, "a type cannot be changed. Delete the entry, and run this again".to_owned()],
                ),
            },
        }
    }
}

impl Wanted {
    fn is_standard(&self) -> bool {
        self.entry_type == EntryType::Standard.name()
    }

    pub fn principal(&self) -> IamArn {
        IamArn::new(&self.principal_arn)
    }
}
