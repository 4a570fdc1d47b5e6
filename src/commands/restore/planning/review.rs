//! Judges the wanted map as the webhook would, since the webhook may be down.

use jiff::Timestamp;

use super::{Draft, Plan, Request};
use crate::access::{BeforeAfter, Facts};
use crate::aws_auth::Document;
use crate::commands::restore::report::restore_command;
use crate::commands::restore::write::PlannedWrite;
use crate::history::Source;
use crate::rules::{Comparison, Finding, Mode, Rule, Write, map_changes};
use crate::sources::kube::live;
use crate::text::shown;
use crate::typed_text::{Text, text};

impl Draft<'_> {
    pub(super) fn review(mut self) -> Plan {
        let Some(wanted) = self.wanted.take() else {
            return self.without_a_write();
        };
        let old = self.live.as_ref().map(live::document);
        let changes_the_map = old.as_ref().is_none_or(|old| old.data != wanted.data);
        if !changes_the_map && self.rbac.is_empty() {
            return self.without_a_write();
        }
        let is_immutable = old.as_ref().is_some_and(|old| old.immutable);

        let states = self.around_the_write(old, wanted);
        let manifests = self.rbac.iter().map(|repair| repair.object.manifest());
        self.report.rbac = manifests.collect();
        self.report.changes = map_changes(states.before.mapped(), states.after.mapped()).collect();
        self.report.findings = self.violations(&states);
        if let Some(live) = &self.live
            && live.metadata.deletion_timestamp.is_some()
        {
            self.report
                .note("the map is terminating, so this lasts only until its last finalizer goes");
        }

        if !self.report.findings.is_empty() && !self.request.allows_loss() {
            self.report.refuse(why_harmful(self.request));
            return self.without_a_write();
        }
        if let Some(why) = self.note_or_refuse_unlisted_admins(&states) {
            self.report.refuse(why);
            return self.without_a_write();
        }
        if is_immutable && changes_the_map {
            self.report.refuse(
                "the live map is immutable, so it can only be deleted and then restored. See the \
                 runbook.",
            );
            return self.without_a_write();
        }
        self.report.end_as_dry_run();
        Plan {
            report: self.report,
            write: Some(PlannedWrite {
                request: self.request.clone(),
                live: self.live,
                states,
                state: self.state,
                caller: self.caller,
                rbac: self.rbac,
                rightful_owner: self.rightful_owner,
            }),
        }
    }

    fn without_a_write(self) -> Plan {
        Plan {
            report: self.report,
            write: None,
        }
    }

    /// Only the map's data changes. A missing map stays missing if it would be empty.
    fn around_the_write(&self, old: Option<Document>, wanted: Document) -> BeforeAfter {
        let new = if old.is_none() && wanted.data.is_empty() {
            None
        } else {
            Some(Document {
                data: wanted.data,
                ..old.clone().unwrap_or_default()
            })
        };
        self.state.facts.without_aws().around_write(old, new)
    }

    fn with_bindings_back(&self, facts: &Facts) -> Facts {
        let objects = self.rbac.iter().map(|repair| repair.object.clone());
        Facts {
            rbac: facts.rbac.changed([], objects),
            ..facts.clone()
        }
    }

    /// The list of admins never stops a repair. `add` can also make a new admin, and that it does stop.
    fn note_or_refuse_unlisted_admins(&mut self, states: &BeforeAfter) -> Option<Text> {
        let repaired = self.with_bindings_back(&states.after);
        let states = BeforeAfter::new(states.before.clone(), repaired);
        let write = Write::between(&states, Timestamp::now());
        let repair = Comparison::new(&self.state.policy, &write);
        let mut admins = repair.new_unlisted_admins().into_values();
        if matches!(self.request, Request::Add(_))
            && let Some(admin) = admins.find(|admin| !admin.is_restored)
            && self.state.policy.mode == Mode::Enforce
        {
            let arn = admin.principal.arn();
            return Some(text![
                format!(
                    "{} is not on the list of allowed admins ({}). Add it to rules.allowedAdmins \
                     first, or in an emergency edit aws-auth with break-glass. If it was an admin \
                     before: ",
                    shown(arn),
                    Rule::AdminNotAllowed
                ),
                Text::command(restore_command(Source::Map, arn))
            ]);
        }
        self.report.note_unlisted_admins(&repair);
        None
    }

    /// An active approval was given for some other write, so what it covers counts here too.
    fn violations(&self, states: &BeforeAfter) -> Vec<Finding> {
        let with_bindings_back = states.as_ref().map(|facts| self.with_bindings_back(facts));
        let write = Write {
            caller: &self.caller,
            ..Write::between(&with_bindings_back, Timestamp::now())
        };
        self.state.policy.for_losses().judge(&write).violations
    }
}

/// Only a whole version can be forced, so only its refusal names `--allow-loss`.
fn why_harmful(request: &Request) -> Text {
    match request {
        Request::Version { .. } => text![
            "that version would drop protected access or break the map. To put it back all the \
             same, pass --allow-loss. To add back what was lost and drop nobody: ",
            Text::command("aws-auth-guard restore")
        ],
        Request::Add(_) => "that entry would do the harm that is listed above.".into(),
        Request::Latest | Request::All | Request::Principals(_) => text![
            "this would do the harm that is listed above. To choose a whole version instead, see: ",
            Text::command("aws-auth-guard history")
        ],
    }
}
