//! How far each principal in the map is from an equivalent access entry, and whether the map can go.

mod equivalent;
mod row;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use equivalent::Wanted;
pub use row::{Row, Status};

use crate::access::{AccessEntry, AuthMode, Facts, Lost, Obstacle, Principal};
use crate::aws_auth::node::INSTANCE_TEMPLATE;
use crate::aws_auth::{Entry, PrincipalKey};
use crate::rules::Protection;
use crate::text::{listed, shown};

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

#[derive(Default)]
pub struct MigrateOptions {
    /// Whose difference is intended.
    pub accepted: Vec<PrincipalKey>,
    /// Whose entry is to gain what the map has.
    pub raised: Vec<PrincipalKey>,
}

pub struct Migration {
    pub rows: Vec<Row>,
    pub next: NextStep,
}

impl Protection<'_> {
    pub fn migration(self, wishes: &MigrateOptions) -> Migration {
        let (map, entries_on) = (self.facts.mapped(), self.with_entries_on());
        let mut rows: Vec<Row> = map
            .principals()
            .map(|(_, mapped)| self.row(mapped, &entries_on, wishes))
            .collect();
        rows.extend(
            map.never_matching
                .iter()
                .rev()
                .map(|entry| Row::idle(&entry.arn, entry.flaw.unwrap_or_default())),
        );
        rows.extend(map.accounts.iter().map(|account| {
            let why = "access entries have nothing like mapAccounts. Give each principal that gets in by it an entry, then \
                       remove the account from the map";
            Row::new(&format!("account {account}"), Status::CannotMove, [why.to_owned()])
        }));
        for row in rows
            .iter_mut()
            .filter(|row| row.status != Status::NotChecked && wishes.accepted.contains(&row.key()))
        {
            (row.accepted, row.blocks_switch) = (true, false);
            row.entry.take_if(|entry| entry.changes_anything());
        }
        self.prove(&mut rows);
        Migration {
            next: self.next_step(&rows),
            rows,
        }
    }

    /// The facts once these entries are applied.
    pub fn migrated(self, rows: &[Row]) -> Facts {
        self.with_entries_on().with_eks(|eks| {
            rows.iter()
                .filter_map(|row| row.entry.as_ref())
                .for_each(|entry| entry.apply_to(eks))
        })
    }

    /// Withdraws each entry that EKS would refuse, or that would not give exactly what is meant.
    fn prove(self, rows: &mut [Row]) {
        let after = self.migrated(rows);
        for row in rows {
            let Some(entry) = row.entry.as_ref().filter(|entry| entry.changes_anything()) else {
                continue;
            };
            let key = row.key();
            let (had, now) = (
                self.by_map_alone(&key),
                self.policy.on(&after).resolve(&key),
            );
            let planned = after
                .eks
                .seen()
                .map_or(&[][..], |eks| eks.entries_of(Some(&key)));
            let refusal = planned
                .iter()
                .find_map(|own| after.entry_refusal(own))
                .map(|why| format!("EKS would refuse its entry: {why}"));
            // An entry that is raised keeps its own username.
            let loss = had
                .real_losses(&now)
                .into_iter()
                .find(|loss| !(entry.exists && loss.of == Lost::Username));
            let is_gain =
                !entry.exists && (now.is_admin(), now.is_node()) != (had.is_admin(), had.is_node());
            let flaw =
                refusal.or(loss.map(|loss| format!("no entry is equivalent: {}", loss.words)));
            if let Some(why) = flaw
                .or(is_gain.then(|| "an access entry would grant what the map does not".to_owned()))
            {
                *row = Row::new(
                    &row.arn,
                    if entry.exists {
                        Status::Different
                    } else {
                        Status::CannotMove
                    },
                    [why],
                );
            }
        }
    }

    fn next_step(self, rows: &[Row]) -> NextStep {
        let (facts, switched) = (self.facts, self.facts.in_mode(AuthMode::Api));
        let blocking = || rows.iter().filter(|row| row.blocks_switch);
        let admins: Vec<Principal> = self.policy.on(&switched).possible_admins().collect();
        if !facts.map_may_count() {
            NextStep::Done
        } else if !facts.mapped().is_readable() {
            NextStep::MendMap
        } else if facts.mode() == Some(AuthMode::ConfigMap) {
            NextStep::TurnOnEntries
        } else if blocking().any(|row| row.entry.as_ref().is_some_and(Wanted::changes_anything)) {
            NextStep::CreateEntries
        } else if blocking().any(|row| row.status != Status::NotChecked) {
            NextStep::ResolveByHand
        } else if blocking().next().is_some()
            || !facts.map.is_whole()
            || facts.may_have_unseen_entries()
        {
            NextStep::CheckWhatWasNot
        } else if admins
            .iter()
            .any(|admin| admin.is_admin() && admin.gets_in == Some(true))
        {
            NextStep::Switch
        } else if admins.is_empty() {
            NextStep::AddAdmin
        } else {
            NextStep::CheckWhatWasNot
        }
    }

    fn row(self, mapped: &Entry, entries_on: &Facts, wishes: &MigrateOptions) -> Row {
        let (facts, key, arn) = (self.facts, &mapped.principal, mapped.arn.as_str());
        let (had, now, once_on) = (
            self.supposing(mapped),
            self.resolve(key),
            self.policy.on(entries_on).resolve(key),
        );
        match had.obstacle {
            Some(Obstacle::NotInIam) => {
                return Row::idle(
                    arn,
                    &format!("IAM has no such principal{}", facts.did_you_mean(key)),
                );
            }
            Some(_) => {
                return Row::idle(
                    arn,
                    &format!("{INSTANCE_TEMPLATE} fails the login of anything but an instance"),
                );
            }
            None => {}
        }
        if key.is_matcher() {
            let roles = facts
                .iam
                .seen()
                .into_iter()
                .flat_map(|iam| iam.matched_by(key))
                .map(|role| role.arn.as_str());
            let roles = Some(listed(roles, 5))
                .filter(|roles| !roles.is_empty())
                .map(|roles| format!("it matches {roles}"));
            let why = "access entries have nothing like an sso matcher. List each role in the map by its ARN, in its place";
            return Row::new(
                arn,
                Status::CannotMove,
                [why.to_owned()].into_iter().chain(roles),
            );
        }
        let mut row = match (now.entry(), once_on.entry()) {
            (Some(_), _) => self.beside(&had, &now, wishes.raised.contains(key)),
            _ if facts.may_have_unseen_entries() => {
                return Row::new(
                    arn,
                    Status::NotChecked,
                    ["the access entries could not be listed".to_owned()],
                );
            }
            (None, Some(_)) => match had
                .real_losses(&once_on)
                .first()
                .filter(|_| !once_on.is_admin())
            {
                None => Row::new(
                    arn,
                    Status::Missing,
                    ["EKS makes its entry when access entries are turned on".to_owned()],
                ),
                Some(loss) => {
                    let why = format!(
                        "turning access entries on makes EKS give it one at once, and {}. Give whoever needs that a role of their own first",
                        loss.words
                    );
                    Row::new(arn, Status::CannotMove, [why])
                }
            },
            (None, None) => match self.equivalent(&had) {
                Err(why) => Row::new(arn, Status::CannotMove, [why]),
                Ok((wanted, notes)) => Row {
                    entry: Some(wanted),
                    ..Row::new(arn, Status::Missing, notes)
                },
            },
        };
        if facts.iam.has(key).is_none() {
            row.notes.push(
                "it was not checked in IAM, so it may not exist, and a role may have a path that its entry needs"
                    .to_owned(),
            );
            // The entry may be that of an earlier role of this name. Another account can never be checked.
            if row.status == Status::Covered
                && key.account()
                    == facts
                        .cluster()
                        .and_then(|cluster| cluster.account.as_deref())
            {
                (row.status, row.blocks_switch) = (Status::NotChecked, true);
            }
        }
        row
    }

    fn beside(self, had: &Principal, now: &Principal, is_raised: bool) -> Row {
        let different = |notes: Vec<String>| Row::new(had.arn(), Status::Different, notes);
        if now.is_void() {
            return different(vec!["its access entry is older than the principal, so it lets nobody in. Delete the entry, and run this again".into()]);
        }
        if now.entry().is_some_and(AccessEntry::is_rescues) {
            return different(vec![
                "its access entry is the one that aws-auth-guard rescue made. Delete that, and run this again".into(),
            ]);
        }
        let losses = had.real_losses(now);
        let Some(as_it_is) = Wanted::existing(now).filter(|_| {
            losses
                .iter()
                .all(|loss| loss.is_certain || loss.of == Lost::Node)
        }) else {
            return Row::new(
                had.arn(),
                Status::NotChecked,
                ["what its access entry grants could not be read".to_owned()],
            );
        };
        let Some(why) = losses.into_iter().next().map(|loss| loss.words) else {
            let names = had.username.as_deref().zip(now.username.as_deref());
            let renamed = names.filter(|(old, new)| {
                !had.node.is_granted() && !old.is_empty() && had.filled(old) != *new
            });
            let note = renamed.map(|(old, new)| {
                format!("its username is \"{}\", not \"{}\"", shown(new), shown(old))
            });
            return Row {
                entry: Some(as_it_is),
                ..Row::new(had.arn(), Status::Covered, note)
            };
        };
        match self.equivalent(had) {
            Err(obstacle) => different(vec![why, obstacle]),
            Ok((wanted, _)) if !(wanted.is_standard() && as_it_is.is_standard()) => {
                different(vec![
                    why,
                    "a type cannot be changed. Delete the entry, and run this again".to_owned(),
                ])
            }
            Ok((wanted, notes)) if is_raised => Row {
                entry: Some(as_it_is.raised_to(wanted)),
                ..different([vec![why], notes].concat())
            },
            Ok(_) => {
                let choice = "the entry decides already, and the map may be the stale one. Name it with --raise to add what the \
                              map has, or with --accept to leave it so";
                Row {
                    entry: Some(as_it_is),
                    ..different(vec![why, choice.to_owned()])
                }
            }
        }
    }
}
