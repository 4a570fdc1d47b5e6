//! Plans a repair of the map. `repair_write.rs` carries it out.

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;

use super::rebind;
use super::report::{Ending, Report, left_alone, restore_command};
use crate::access::{AuthSource, BeforeAfter, Caller, Facts, IamArn};
use crate::aws_auth::edit::NewEntry;
use crate::aws_auth::{Document, NAME, NAMESPACE};
use crate::commands::cluster::Connection;
use crate::commands::cluster::saved::{Assessed, Saved};
use crate::history::EarlierGrant;
use crate::history::{Source, Version};
use crate::kube_api::causes;
use crate::repair::selection;
use crate::repair::selection::Selection;
use crate::repair::{LiveRbac, RbacRepair, Restoration, Returning, restoration};
use crate::rules::{ClusterState, Write, map_changes};
use crate::sources::kube::live;
use crate::text::shown;

pub const MAP_IS_IDLE: &str = "the mode is API, so aws-auth counts for nothing";

pub enum Request {
    Latest,
    All,
    Principals(Vec<String>),
    Version {
        number: u64,
        allows_loss: bool,
    },
    /// Entries that no saved version need hold.
    Add(Vec<NewEntry>),
}

pub struct Plan {
    /// As it stands if nothing more is done.
    pub report: Report,
    /// `None` where there is nothing to write, or it is refused.
    pub write: Option<PlannedWrite>,
}

pub struct PlannedWrite {
    pub live: Option<ConfigMap>,
    pub states: BeforeAfter,
    pub state: ClusterState,
    pub caller: Caller,
    pub rbac: Vec<RbacRepair>,
    pub breaks_glass: bool,
    /// Of the last good version, where that is known. Any other owner of a key got it by the damage.
    pub rightful_owner: Option<String>,
}

/// `state` may hold AWS's side.
pub async fn plan(connection: &Connection, state: ClusterState, request: &Request) -> Result<Plan> {
    // It only sharpens the preview and names the restorer, so it must not stand in a repair's way.
    let caller = connection.caller().await.unwrap_or_default();
    let mut draft = Draft {
        report: Report::new(Ending::Unchanged, ""),
        state,
        caller,
        rightful_owner: None,
        rbac: Vec::new(),
    };
    let (live, new) = match request {
        Request::Version { number, .. } => {
            let saved = Saved::read(connection, &draft.state.policy).await?;
            draft.report.notes.extend(
                (!saved.ledger.facts_at(u64::MAX).map_may_count()
                    || !draft.state.facts.map_may_count())
                .then(|| MAP_IS_IDLE.to_owned()),
            );
            let version = saved.get(*number)?;
            let map = version.document()?.with_context(|| {
                format!("version {number} is the map's deletion; choose an earlier one")
            })?;
            draft.restores_from(version);
            draft.report.message = "The live map already holds this version.".to_owned();
            (live::get(&connection.client).await?, Some(map))
        }
        Request::Add(entries) => {
            let live = live::get(&connection.client).await?;
            let new = draft.adding(entries, live.as_ref())?;
            (live, new)
        }
        _ => {
            let assessed = Assessed::read(connection, &draft.state).await?;
            draft.state.facts.rbac = assessed.state.facts.rbac.clone();
            let new = draft.merging(connection, request, &assessed).await?;
            (assessed.live, new)
        }
    };
    Ok(draft.into_plan(
        live,
        new,
        matches!(
            request,
            Request::Version {
                allows_loss: true,
                ..
            }
        ),
    ))
}

struct Draft {
    report: Report,
    state: ClusterState,
    caller: Caller,
    rightful_owner: Option<String>,
    rbac: Vec<RbacRepair>,
}

impl Draft {
    fn restores_from(&mut self, version: &Version) {
        (self.report.version, self.rightful_owner) =
            (Some(version.number), version.field_manager.clone());
    }

    fn facts_of(&self, live: Option<&ConfigMap>) -> Facts {
        self.state
            .facts
            .without_aws()
            .with_map(live.map(live::document))
    }

    fn refuse(&mut self, message: String) -> Option<Document> {
        (self.report.result, self.report.message) = (Ending::Refused, message);
        None
    }

    fn adding(
        &mut self,
        entries: &[NewEntry],
        live: Option<&ConfigMap>,
    ) -> Result<Option<Document>> {
        let facts = self.facts_of(live);
        let added = entries.iter().map(|entry| {
            entry
                .on_top_of(facts.mapped().get(&entry.key()))
                .map(EarlierGrant::Entry)
        });
        let added: Vec<EarlierGrant> = added
            .collect::<Option<_>>()
            .context("that entry could never match")?;
        self.report.message = "The live map already grants this.".to_owned();
        let added: Vec<Returning> = added.into_iter().map(Returning::from).collect();
        Ok(
            match restoration(
                self.state.policy.on(&facts),
                None,
                &added,
                &LiveRbac::default(),
            ) {
                Ok(restoration) => Some(self.adopt(restoration)),
                Err(why) => self.refuse(format!(
                    "Refused: {why}. Mend that first, with aws-auth-guard restore or kubectl edit."
                )),
            },
        )
    }

    fn adopt(&mut self, Restoration { map, rbac }: Restoration) -> Document {
        let rewritten = map.rewritten.iter().map(|key| {
            format!(
                "the layout of {key} cannot be kept, so it is written afresh, without its comments"
            )
        });
        let regrouped = rbac.regrouped.iter().map(|own| {
            format!(
                "{} gets a group of its own, since binding its old name would raise someone else too",
                shown(&own.arn)
            )
        });
        let refused = rbac.refused.iter().map(|key| {
            format!(
                "no binding makes {} an admin without raising someone else too; bind it by hand",
                shown(key.as_str())
            )
        });
        self.report
            .notes
            .extend(rewritten.chain(regrouped).chain(refused));
        self.rbac = rbac.repairs;
        map.document
    }

    fn selection(
        &mut self,
        request: &Request,
        Assessed {
            saved,
            ledger,
            state,
            ..
        }: &Assessed,
    ) -> Result<Selection> {
        let in_cluster = state.facts.without_aws();
        let mut selection = ledger.to_restore(matches!(request, Request::All));
        if let Request::Principals(arns) = request {
            selection = Selection::default();
            let in_aws = ledger.open_principals(&[Source::Aws]);
            for arn in arns {
                let key = IamArn::new(arn).key();
                match ledger.to_restore_of(&key, &saved.versions, state.policy.on(&in_cluster)) {
                    Err(_) if in_aws.contains(&key) || ledger.earlier_entry(&key).is_some() => {}
                    one => {
                        let one = one.with_context(|| shown(arn))?;
                        selection.returning.extend(one.returning);
                        selection.last_good = selection.last_good.or(one.last_good);
                    }
                }
            }
        }
        if !state.facts.map_may_count() {
            self.report.notes.push(MAP_IS_IDLE.to_owned());
            selection
                .returning
                .retain(|own| matches!(own.had, EarlierGrant::AccessEntry(_)));
        }
        // Without an entry the creator is an admin, and the webhook would deny its own write of a weaker one.
        let seen_by_caller = in_cluster.seen_by(&self.caller);
        let demotes_creator = |own: &mut Returning| {
            let now = state.policy.on(&seen_by_caller);
            matches!((now.resolve(&own.had.key()).way, &own.had), (AuthSource::Creator, EarlierGrant::Entry(entry)) if own.binding.is_none() && !now.supposing(entry).admin.is_granted())
        };
        for own in selection.returning.extract_if(.., demotes_creator) {
            self.report.notes.push(format!(
                "{} stays out: its entry would take its admin access as the creator away",
                shown(&own.had.name())
            ));
        }
        Ok(selection)
    }

    async fn merging(
        &mut self,
        connection: &Connection,
        request: &Request,
        assessed: &Assessed,
    ) -> Result<Option<Document>> {
        let Assessed {
            saved,
            ledger,
            state,
            unknowable,
            ..
        } = assessed;
        let mut selection = self.selection(request, assessed)?;
        let mut objects = LiveRbac::default();
        if selection.returning.iter().any(|own| own.binding.is_some()) {
            match rebind::live_objects(&connection.client).await {
                Ok(live) => objects = live,
                Err(error) => {
                    self.report
                        .notes
                        .push(format!("no binding is put back: {}", causes(&error)));
                    selection.returning.retain(|own| own.lost_its_entry);
                    selection
                        .returning
                        .iter_mut()
                        .for_each(|own| own.binding = None);
                }
            }
        }
        self.report.notes.extend(unknowable.iter().map(|number| {
            format!("version {number} lost access, and the version before it is gone or damaged")
        }));
        self.report.left_alone = left_alone(ledger, &selection.keys());
        if selection.returning.is_empty() {
            if !matches!(request, Request::Principals(_)) {
                self.note_forced_losses(assessed);
            }
            return Ok(self.nothing(request, assessed));
        }
        let last_good = selection
            .last_good
            .and_then(|number| saved.versions.get(&number));
        last_good.inspect(|version| self.restores_from(version));
        self.report.message = "Nothing to restore: the live map grants this already.".to_owned();
        // Unreadable text can only be replaced, so one principal needs the last good text too.
        let is_readable = state.facts.mapped().is_readable();
        let text = last_good
            .filter(|_| !is_readable || !matches!(request, Request::Principals(_)))
            .map(Version::document)
            .transpose()?
            .flatten();
        // Access entries matter here only where a binding made one of them an admin, or would.
        let has_bindings = selection.returning.iter().any(|own| own.binding.is_some());
        let facts = if has_bindings {
            state.facts.clone()
        } else {
            state.facts.without_aws()
        };
        Ok(
            match restoration(
                state.policy.on(&facts),
                text.as_ref(),
                &selection.returning,
                &objects,
            ) {
                Ok(restoration) => {
                    let refused = restoration.rbac.refused.iter().cloned().collect();
                    self.report.left_alone = left_alone(ledger, &(&selection.keys() - &refused));
                    if !self.report.left_alone.is_empty() {
                        (self.report.result, self.report.message) =
                            (Ending::Refused, "Refused: see the notes.".to_owned());
                    }
                    Some(self.adopt(restoration))
                }
                Err(why) => {
                    let whole = last_good.map(|version| {
                        format!(
                            " To put the whole of the last good map back: {}",
                            self.whole_command(version, assessed)
                        )
                    });
                    self.refuse(format!("Refused: {why}.{}", whole.unwrap_or_default()))
                }
            },
        )
    }

    fn whole_command(&self, version: &Version, Assessed { state, .. }: &Assessed) -> String {
        let states = state.facts.without_aws().around_write(
            state.facts.document().cloned(),
            version.document().ok().flatten(),
        );
        let drops = !state
            .policy
            .judge(&Write::between(&states, Timestamp::now()))
            .violations
            .is_empty();
        format!(
            "aws-auth-guard restore {}{}",
            version.number,
            if drops { " --allow-loss" } else { "" }
        )
    }

    fn nothing(
        &mut self,
        request: &Request,
        Assessed {
            saved,
            state,
            unknowable,
            ..
        }: &Assessed,
    ) -> Option<Document> {
        let (facts, left) = (&state.facts, &self.report.left_alone);
        let is_sound =
            !facts.map_may_count() || (facts.document().is_some() && facts.mapped().is_readable());
        let choose = "To choose what to restore, by VERSION or --arn, run aws-auth-guard history";
        let since = saved
            .versions
            .values()
            .next()
            .map(|oldest| format!(" since {:.0}", oldest.changed_at))
            .unwrap_or_default();
        let is_asked_for = |arn: &String| !matches!(request, Request::Principals(arns) if arns.iter().all(|own| IamArn::new(own).key() != IamArn::new(arn).key()));
        self.report.message = match request {
            _ if left
                .iter()
                .any(|own| own.source == Source::Aws && is_asked_for(&own.arn)) =>
            {
                return self.refuse(
                    "Refused: what is open was lost in AWS, and takes restore --aws.".to_owned(),
                );
            }
            _ if left.iter().any(|own| is_asked_for(&own.arn)) => {
                return self.refuse("Refused: see the notes.".to_owned());
            }
            Request::Principals(_) => {
                "Nothing to restore: it has what the history last shows it with.".to_owned()
            }
            _ if !unknowable.is_empty() => {
                return self.refuse(format!("Cannot tell whether a loss is open. {choose}."));
            }
            _ if is_sound => format!(
                "Nothing to restore: the versions saved{since} show no open loss. {choose}."
            ),
            _ => format!(
                "{NAMESPACE}/{NAME} is missing or unreadable, and the versions saved{since} show no open loss. {choose}."
            ),
        };
        None
    }

    /// Says how to undo a slip under break-glass, with a command that has been tried on the live map.
    fn note_forced_losses(
        &mut self,
        assessed @ Assessed {
            saved,
            ledger,
            state,
            ..
        }: &Assessed,
    ) {
        let in_cluster = ClusterState {
            facts: state.facts.without_aws(),
            ..state.clone()
        };
        let live = in_cluster.protection();
        let Some((version, previous, missing)) =
            selection::forced_out(&saved.versions, &in_cluster, live)
        else {
            return;
        };
        let whole = saved
            .versions
            .get(&previous)
            .map(|previous| self.whole_command(previous, assessed))
            .unwrap_or_default();
        for had in missing {
            let is_enough = |own: Selection| {
                let text = own
                    .last_good
                    .and_then(|number| saved.versions.get(&number)?.document().ok()?);
                let restored =
                    restoration(live, text.as_ref(), &own.returning, &LiveRbac::default());
                restored.is_ok_and(|own| {
                    had.is_mended(
                        false,
                        state
                            .policy
                            .on(&live.facts.with_map(Some(own.map.document))),
                    )
                })
            };
            let is_readable = live.facts.mapped().is_readable();
            let by_arn = is_readable
                && ledger
                    .to_restore_of(&had.key(), &saved.versions, live)
                    .is_ok_and(is_enough);
            let command = if by_arn {
                restore_command(Source::Map, &had.name())
            } else {
                whole.clone()
            };
            self.report.notes.push(format!(
                "break-glass let version {version} take access from {}. If that was a slip: {command}",
                shown(&had.name())
            ));
        }
    }

    fn into_plan(self, live: Option<ConfigMap>, new: Option<Document>, allows_loss: bool) -> Plan {
        let Self {
            mut report,
            state,
            caller,
            rightful_owner,
            rbac,
        } = self;
        let old = live.as_ref().map(live::document);
        let Some(new) = new
            .filter(|new| !rbac.is_empty() || old.as_ref().is_none_or(|old| old.data != new.data))
        else {
            return Plan {
                report,
                write: None,
            };
        };
        let is_immutable = old
            .as_ref()
            .is_some_and(|old| old.immutable && old.data != new.data);
        report.rbac = rbac.iter().map(|repair| repair.object.manifest()).collect();
        let new = Document {
            data: new.data,
            ..old.clone().unwrap_or_default()
        };
        let states = state.facts.without_aws().around_write(
            old.clone(),
            Some(new).filter(|new| old.is_some() || !new.data.is_empty()),
        );
        report.changes = map_changes(states.before.mapped(), states.after.mapped()).collect();
        // An approval that happens to be armed was given for some other write, so a lifted finding counts too.
        let rebound = states.clone().map(|facts| Facts {
            rbac: facts
                .rbac
                .changed([], rbac.iter().map(|own| own.object.clone())),
            ..facts
        });
        report.findings = state
            .policy
            .judge(&Write {
                caller: &caller,
                ..Write::between(&rebound, Timestamp::now())
            })
            .violations;
        if live
            .as_ref()
            .is_some_and(|map| map.metadata.deletion_timestamp.is_some())
        {
            report.notes.push(
                "the map is terminating, so this lasts only until its last finalizer goes"
                    .to_owned(),
            );
        }
        let refusal = if !report.findings.is_empty() && !allows_loss {
            "Refused. To add back what was lost and drop nobody, run aws-auth-guard restore. To put a whole version \
             back all the same, pass --allow-loss."
        } else if is_immutable {
            "Refused: the live map is immutable, so it can only be deleted and then restored. See the runbook."
        } else {
            let write = PlannedWrite {
                live,
                states,
                state,
                caller,
                rbac,
                breaks_glass: allows_loss,
                rightful_owner,
            };
            return Plan {
                report: report.ending(Ending::DryRun, "Dry run: nothing was written."),
                write: Some(write),
            };
        };
        Plan {
            report: report.ending(Ending::Refused, refusal),
            write: None,
        }
    }
}
