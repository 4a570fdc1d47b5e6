//! Chooses who returns, and works out the map and the bindings that give them their access back.

use std::collections::HashSet;

use anyhow::{Context, Result};

use super::whole_version::whole_version_command;
use super::{Draft, MAP_IS_IDLE, Request, break_glass};
use crate::access::{AuthSource, IamArn};
use crate::aws_auth::{NAME, NAMESPACE};
use crate::commands::cluster::Connection;
use crate::commands::cluster::saved::Assessed;
use crate::commands::restore::rebind;
use crate::commands::restore::report::{OpenLoss, left_alone};
use crate::history::{EarlierGrant, Source};
use crate::kube_api::causes;
use crate::repair::selection::Selection;
use crate::repair::{LiveRbac, Returning, restoration};
use crate::rules::Protection;
use crate::text::shown;
use crate::typed_text::{Text, text};

impl Draft<'_> {
    pub(super) async fn undo_losses(
        &mut self,
        connection: &Connection,
        assessed: &Assessed,
    ) -> Result<()> {
        self.live = assessed.live.clone();
        self.state.facts.rbac = assessed.state.facts.rbac.clone();

        let mut selection = self.select(assessed)?;
        let live_rbac = self.read_rbac(connection, &mut selection).await;
        for number in &assessed.unknowable {
            self.report.note(format!(
                "version {number} lost access, and the version before it is gone or damaged"
            ));
        }
        self.report.left_alone = left_alone(&assessed.ledger, &selection.keys());
        if !selection.returning.is_empty() {
            return self.give_back(assessed, &selection, &live_rbac);
        }
        if !self.is_by_name() {
            self.report.notes.extend(break_glass::notes(assessed));
        }
        self.explain_why_nobody_returns(assessed);
        Ok(())
    }

    fn is_by_name(&self) -> bool {
        matches!(self.request, Request::Principals(_))
    }

    fn select(&mut self, assessed: &Assessed) -> Result<Selection> {
        let state = &assessed.state;
        let mut selection = match self.request {
            Request::Principals(arns) => select_by_name(arns, assessed)?,
            request => assessed.ledger.to_restore(matches!(request, Request::All)),
        };
        let returning = &mut selection.returning;
        if !state.facts.map_may_count() {
            // An admin who gets in by an access entry may still need a binding back.
            self.report.note(MAP_IS_IDLE);
            returning.retain(|principal| matches!(principal.had, EarlierGrant::AccessEntry(_)));
        }

        let facts = state.facts.without_aws().seen_by(&self.caller);
        let now = state.policy.on(&facts);
        for creator in returning.extract_if(.., |principal| demotes_the_creator(principal, now)) {
            self.report.note(format!(
                "{} stays out: its entry would take its admin access as the creator away",
                shown(&creator.had.name())
            ));
        }
        Ok(selection)
    }

    /// Someone who may not list RBAC still gets the map restored, without the bindings.
    async fn read_rbac(&mut self, connection: &Connection, selection: &mut Selection) -> LiveRbac {
        if !has_bindings(selection) {
            return LiveRbac::default();
        }
        let error = match rebind::live_objects(&connection.client).await {
            Ok(live_rbac) => return live_rbac,
            Err(error) => causes(&error),
        };
        self.report.note(format!("no binding is put back: {error}"));
        let returning = &mut selection.returning;
        returning.retain(|principal| principal.lost_its_entry);
        for principal in returning {
            principal.binding = None;
        }
        LiveRbac::default()
    }

    fn give_back(
        &mut self,
        assessed: &Assessed,
        selection: &Selection,
        live_rbac: &LiveRbac,
    ) -> Result<()> {
        let state = &assessed.state;
        let last_good = selection
            .last_good
            .and_then(|number| assessed.saved.versions.get(&number));
        let mut last_good_text = None;
        if let Some(version) = last_good {
            self.restores_from(version);
            // Unreadable text can only be replaced, so even one principal then needs the old text.
            if !self.is_by_name() || !state.facts.mapped().is_readable() {
                last_good_text = version.document()?;
            }
        }
        // If that version was deleted, the losses still hold the entries that replace the text.
        if !state.facts.mapped().is_readable() {
            last_good_text.get_or_insert_default();
        }
        // Access entries matter only where a binding made one of them an admin, or would.
        let facts = if has_bindings(selection) {
            state.facts.clone()
        } else {
            state.facts.without_aws()
        };

        let live = state.policy.on(&facts);
        match restoration(
            live,
            last_good_text.as_ref(),
            &selection.returning,
            live_rbac,
        ) {
            Ok(restoration) => {
                let refused = HashSet::from_iter(restoration.rbac.refused.iter().cloned());
                let repaired = &selection.keys() - &refused;
                self.report.left_alone = left_alone(&assessed.ledger, &repaired);
                // These messages stand only if it turns out that there is nothing to write.
                if self.report.left_alone.is_empty() {
                    self.report.message =
                        "Nothing to restore: the live map grants this already.".into();
                } else {
                    self.report.refuse("see the notes.");
                }
                self.adopt(restoration);
            }
            Err(why) => {
                let mut why = text![why, "."];
                if let Some(version) = last_good {
                    why += " To put the whole of the last good map back: ";
                    why += whole_version_command(version, state);
                }
                self.report.refuse(why);
            }
        }
        Ok(())
    }

    fn explain_why_nobody_returns(&mut self, assessed: &Assessed) {
        let left_alone = self.report.left_alone.iter();
        let unmet = Vec::from_iter(left_alone.filter(|loss| self.is_asked_for(loss)));
        let how_to_choose = text![
            "To choose a version or a principal to restore, see: ",
            Text::command("aws-auth-guard history")
        ];
        if let Some(loss) = unmet.iter().find(|loss| loss.needs_aws()) {
            let command = if self.is_by_name() {
                loss.command.clone()
            } else {
                "aws-auth-guard restore --aws --all".to_owned()
            };
            self.report.refuse(text![
                "what is open was lost in AWS, and takes: ",
                Text::command(command)
            ]);
        } else if !unmet.is_empty() {
            self.report.refuse("see the notes.");
        } else if self.is_by_name() {
            self.report.message =
                "Nothing to restore: it has what the history last shows it with.".into();
        } else if !assessed.unknowable.is_empty() {
            let why = text!["cannot tell whether a loss is open. ", how_to_choose];
            self.report.refuse(why);
        } else {
            self.report.message = text![no_loss_is_open(assessed), " ", how_to_choose];
        }
    }

    fn is_asked_for(&self, loss: &OpenLoss) -> bool {
        let Request::Principals(arns) = self.request else {
            return true;
        };
        let lost = IamArn::new(&loss.arn).key();
        arns.iter().any(|arn| IamArn::new(arn).key() == lost)
    }
}

fn select_by_name(arns: &[String], assessed: &Assessed) -> Result<Selection> {
    let ledger = &assessed.ledger;
    let facts = assessed.state.facts.without_aws();
    let live = assessed.state.policy.on(&facts);
    let lost_in_aws = ledger.open_principals(Source::Aws);

    let mut selection = Selection::default();
    for arn in arns {
        let key = IamArn::new(arn).key();
        let found = ledger.to_restore_of(&key, &assessed.saved.versions, live);
        let had_an_access_entry =
            lost_in_aws.contains(&key) || ledger.earlier_entry(&key).is_some();
        if found.is_err() && had_an_access_entry {
            continue;
        }
        let found = found.with_context(|| shown(arn))?;
        selection.returning.extend(found.returning);
        selection.last_good = selection.last_good.or(found.last_good);
    }
    Ok(selection)
}

fn has_bindings(selection: &Selection) -> bool {
    let mut returning = selection.returning.iter();
    returning.any(|principal| principal.binding.is_some())
}

/// The cluster's creator is an admin only while the map has no entry for it.
fn demotes_the_creator(principal: &Returning, now: Protection) -> bool {
    let EarlierGrant::Entry(entry) = &principal.had else {
        return false;
    };
    matches!(
        now.resolve(&principal.had.key()).source,
        AuthSource::Creator
    ) && principal.binding.is_none()
        && !now.supposing(entry).admin.is_granted()
}

fn no_loss_is_open(assessed: &Assessed) -> String {
    let facts = &assessed.state.facts;
    let oldest = assessed.saved.versions.values().next();
    let since = oldest.map(|version| format!(" since {:.0}", version.changed_at));
    let versions = format!("the versions saved{}", since.unwrap_or_default());
    let is_usable = facts.document().is_some() && facts.mapped().is_readable();
    if is_usable || !facts.map_may_count() {
        format!("Nothing to restore: {versions} show no open loss.")
    } else {
        format!("{NAMESPACE}/{NAME} is missing or unreadable, and {versions} show no open loss.")
    }
}
