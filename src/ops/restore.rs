//! Plans a repair of the map. `repair_write.rs` carries it out.

use std::collections::HashSet;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Serialize;

use super::connection::Connection;
use super::rebind;
use super::saved::{Assessed, Saved};
use crate::access::{Caller, Facts, IamArn, Way};
use crate::aws_auth::edit::NewEntry;
use crate::aws_auth::{Document, Key, NAME, NAMESPACE, PrincipalKey};
use crate::repair::history::Version;
use crate::repair::history::bound_admins::BindingLoss;
use crate::repair::history::open_losses::LossyVersion;
use crate::repair::history::recovery::{self, Selection};
use crate::repair::{EarlierGrant, RbacRepair, repaired};
use crate::rules::{Change, ClusterState, Finding, Settings, Write, map_changes};
use crate::sources::kube::live;
use crate::text::{shell_quoted, shown};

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

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Restored,
    Unchanged,
    DryRun,
    Declined,
    Refused,
    Conflict,
    Accepted,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub result: Ending,
    /// The last good one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    pub changes: Vec<Change>,
    /// The ClusterRoleBindings and ClusterRoles that it writes, as they will be.
    pub rbac: Vec<serde_json::Value>,
    pub findings: Vec<Finding>,
    pub left_alone: Vec<OpenLoss>,
    pub notes: Vec<String>,
    pub message: String,
}

#[derive(Serialize)]
pub struct OpenLoss {
    pub arn: String,
    /// The one that lost it. `None` for an admin who lost a binding.
    pub version: Option<u64>,
    pub command: String,
}

pub struct Plan {
    /// As it stands if nothing more is done.
    pub report: Report,
    /// `None` where there is nothing to write, or it is refused.
    pub write: Option<PlannedWrite>,
}

pub struct PlannedWrite {
    pub live: Option<ConfigMap>,
    pub states: [Facts; 2],
    pub state: ClusterState,
    pub caller: Caller,
    pub rbac: Vec<RbacRepair>,
    pub breaks_glass: bool,
    /// Of the last good version, where that is known. Any other owner of a key got it by the damage.
    pub rightful_owner: Option<String>,
}

impl Report {
    pub fn new(result: Ending, message: impl Into<String>) -> Self {
        Self {
            result,
            version: None,
            changes: Vec::new(),
            rbac: Vec::new(),
            findings: Vec::new(),
            left_alone: Vec::new(),
            notes: Vec::new(),
            message: message.into(),
        }
    }

    pub fn passed(&self) -> bool {
        !matches!(self.result, Ending::Declined | Ending::Refused | Ending::Conflict)
    }

    pub fn ending(self, result: Ending, message: impl Into<String>) -> Self {
        Self { result, message: message.into(), ..self }
    }
}

pub async fn plan(connection: &Connection, settings: Settings, request: &Request) -> Result<Plan> {
    let state = connection.state(settings).await;
    // It only sharpens the preview and names the restorer, so it must not stand in a repair's way.
    let caller = connection.caller().await.unwrap_or_default();
    let mut draft =
        Draft { report: Report::new(Ending::Unchanged, ""), state, caller, rightful_owner: None, rbac: Vec::new() };
    let (live, new) = match request {
        Request::Version { number, .. } => {
            let saved = Saved::read(connection).await?;
            let version = saved.get(*number)?;
            let map = version
                .document()?
                .with_context(|| format!("version {number} is the map's deletion; choose an earlier one"))?;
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
            let entries = draft.rebinding(connection, request, &assessed).await?;
            let new = draft.merging(request, &assessed, entries)?;
            (assessed.live, new)
        }
    };
    Ok(draft.into_plan(live, new, matches!(request, Request::Version { allows_loss: true, .. })))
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
        (self.report.version, self.rightful_owner) = (Some(version.number), version.field_manager.clone());
    }

    fn facts_of(&self, live: Option<&ConfigMap>) -> Facts {
        self.state.facts.with_map(live.map(live::document))
    }

    fn refuse(&mut self, message: String) -> Option<Document> {
        (self.report.result, self.report.message) = (Ending::Refused, message);
        None
    }

    fn adding(&mut self, entries: &[NewEntry], live: Option<&ConfigMap>) -> Result<Option<Document>> {
        let facts = self.facts_of(live);
        let added =
            entries.iter().map(|entry| entry.on_top_of(facts.mapped().get(&entry.key())).map(EarlierGrant::Entry));
        let added: Vec<EarlierGrant> = added.collect::<Option<_>>().context("that entry could never match")?;
        self.report.message = "The live map already grants this.".to_owned();
        Ok(repaired(self.state.policy.on(&facts), None, &added).map_or_else(
            |why| self.refuse(format!("Refused: {why}. Mend that first, with aws-auth-guard restore or kubectl edit.")),
            Some,
        ))
    }

    /// Plans the repair of lost bindings, which comes after that of the map unless all are asked for.
    /// Gives the entries that those admins have lost as well.
    async fn rebinding(
        &mut self,
        connection: &Connection,
        request: &Request,
        assessed: &Assessed,
    ) -> Result<Vec<EarlierGrant>> {
        let state = ClusterState { facts: self.facts_of(assessed.live.as_ref()), ..self.state.clone() };
        let losses = rebind::open_losses(&assessed.saved.store, &state).await.unwrap_or_else(|error| {
            self.report.notes.push(format!("lost bindings were not checked: {}", crate::kube_api::causes(&error)));
            Vec::new()
        });
        let is_chosen = |(loss, admin): &(&BindingLoss, NewEntry)| match request {
            Request::Principals(arns) => arns.iter().any(|arn| IamArn::new(arn).key() == admin.key()),
            Request::Latest => assessed.assessment.lossy.is_empty() && losses.last() == Some(loss),
            _ => true,
        };
        let all = losses.iter().flat_map(|loss| loss.entries().map(move |admin| (loss, admin.clone())));
        let (mut chosen, mut left): (Vec<_>, Vec<_>) = all.partition(is_chosen);
        match rebind::plan(&connection.client, state.protection(), &chosen)
            .await
            .unwrap_or_else(|error| Err(crate::kube_api::causes(&error)))
        {
            Ok(repairs) => self.rbac = repairs,
            Err(why) => {
                self.report.notes.push(format!("no binding is put back: {why}"));
                left.append(&mut chosen);
            }
        }
        self.report.left_alone.extend(left.iter().map(|(_, admin)| OpenLoss::new(admin.arn.clone(), None)));
        let unmapped = chosen.iter().filter(|(_, admin)| state.facts.mapped().get(&admin.key()).is_none());
        Ok(unmapped.filter_map(|(_, admin)| admin.read_under(admin.usual_key())).map(EarlierGrant::Entry).collect())
    }

    fn merging(
        &mut self,
        request: &Request,
        Assessed { saved, live, assessment, .. }: &Assessed,
        rebound: Vec<EarlierGrant>,
    ) -> Result<Option<Document>> {
        let (facts, policy) = (self.facts_of(live.as_ref()), self.state.policy.clone());
        let mut selection = Selection::default();
        if let Request::Principals(arns) = request {
            for arn in arns.iter().filter(|arn| rebound.iter().all(|had| had.key() != IamArn::new(*arn).key())) {
                let one = recovery::of_principal(
                    &IamArn::new(arn).key(),
                    &assessment.lossy,
                    &saved.versions,
                    policy.on(&facts),
                );
                let one = one.with_context(|| shown(arn))?;
                selection.returning.extend(one.returning);
                selection.last_good = selection.last_good.or(one.last_good);
            }
        } else {
            selection = recovery::of_lossy_versions(&assessment.lossy, matches!(request, Request::All));
        }
        // Without an entry the creator is an admin, which may be the very access that runs this.
        let seen_by_caller = facts.clone().seen_by(&self.caller);
        let demotes_creator = |had: &EarlierGrant| {
            let now = policy.on(&seen_by_caller);
            matches!((now.resolve(&had.key()).way, had), (Way::Creator, EarlierGrant::Entry(entry)) if !now.supposing(entry).admin.is_granted())
        };
        for had in selection.returning.extract_if(.., |had| demotes_creator(had)) {
            self.report.notes.push(format!(
                "{} stays out: its entry would take its admin access as the creator away",
                shown(&had.name())
            ));
        }
        selection.returning.extend(rebound);
        let returning: HashSet<PrincipalKey> = selection.returning.iter().map(EarlierGrant::key).collect();
        self.report.left_alone.extend(open_losses(&assessment.lossy, &returning));
        let blind = assessment
            .unknowable
            .iter()
            .map(|number| format!("version {number} lost access, and the version before it is gone or damaged"));
        self.report.notes.extend(blind);

        let last_good = selection.last_good.map(|number| saved.get(number)).transpose()?;
        if selection.returning.is_empty() && self.rbac.is_empty() {
            if !matches!(request, Request::Principals(_)) {
                self.note_forced_losses(saved, &facts);
            }
            let is_sound = facts.document().is_some()
                && [Key::Roles, Key::Users].iter().all(|key| facts.mapped().unreadable(*key).is_none());
            let choose = "aws-auth-guard history lists the versions, for restore VERSION or restore --arn ARN";
            let since = saved
                .versions
                .values()
                .next()
                .map(|oldest| format!(" since {:.0}", oldest.changed_at))
                .unwrap_or_default();
            self.report.message = match request {
                Request::Principals(_) => {
                    "Nothing to restore: the live map has that entry, and no saved version shows it with more."
                        .to_owned()
                }
                _ if !self.report.left_alone.is_empty() => return Ok(self.refuse("Refused: see the notes.".to_owned())),
                _ if !assessment.unknowable.is_empty() => {
                    return Ok(self.refuse(format!("Cannot tell whether a loss is open. {choose}.")));
                }
                _ if is_sound => format!(
                    "Nothing to restore: the versions saved{since} show no open loss. If you miss someone, {choose}."
                ),
                _ => format!(
                    "{NAMESPACE}/{NAME} is missing or unreadable, and the versions saved{since} show no open loss. {choose}."
                ),
            };
            return Ok(None);
        }
        last_good.inspect(|version| self.restores_from(version));
        self.report.message = "Nothing to restore: the live map grants this already.".to_owned();
        let text = last_good
            .filter(|_| !matches!(request, Request::Principals(_)))
            .map(Version::document)
            .transpose()?
            .flatten();
        let whole = last_good.map(|version| {
            format!(" To put the whole of the last good map back: aws-auth-guard restore {}", version.number)
        });
        Ok(repaired(policy.on(&facts), text.as_ref(), &selection.returning)
            .map_or_else(|why| self.refuse(format!("Refused: {why}.{}", whole.unwrap_or_default())), Some))
    }

    fn note_forced_losses(&mut self, saved: &Saved, live: &Facts) {
        let forced = recovery::forced_out(&saved.versions, &self.state, self.state.policy.on(live));
        let Some((version, missing)) = forced else { return };
        self.report.notes.extend(missing.iter().map(|had| {
            let OpenLoss { arn, command, .. } = OpenLoss::new(had.name(), None);
            format!("break-glass let version {version} take access from {}. If that was a slip: {command}", shown(&arn))
        }));
    }

    fn into_plan(self, live: Option<ConfigMap>, new: Option<Document>, allows_loss: bool) -> Plan {
        let Self { mut report, state, caller, rightful_owner, rbac } = self;
        let old = live.as_ref().map(live::document);
        let Some(new) = new.filter(|new| !rbac.is_empty() || old.as_ref().is_none_or(|old| old.data != new.data))
        else {
            return Plan { report, write: None };
        };
        let is_immutable = old.as_ref().is_some_and(|old| old.immutable && old.data != new.data);
        report.rbac = rbac.iter().map(|repair| repair.object.manifest()).collect();
        let new = Document { data: new.data, ..old.clone().unwrap_or_default() };
        let states = state.facts.around_write(old, Some(new));
        report.changes = map_changes(states[0].mapped(), states[1].mapped()).collect();
        // An approval that happens to be armed was given for some other write, so a lifted finding counts too.
        report.findings =
            state.policy.judge(&Write { caller: &caller, ..Write::between(&states, Timestamp::now()) }).violations;
        if live.as_ref().is_some_and(|map| map.metadata.deletion_timestamp.is_some()) {
            report.notes.push("the map is terminating, so this lasts only until its last finalizer goes".to_owned());
        }
        let refusal = if !report.findings.is_empty() && !allows_loss {
            "Refused. aws-auth-guard restore with no version adds back what was lost and drops nobody. To put a whole version \
             back all the same, pass --allow-loss."
        } else if is_immutable {
            "Refused: the live map is immutable, so it can only be deleted and then restored. See the runbook."
        } else {
            let write = PlannedWrite { live, states, state, caller, rbac, breaks_glass: allows_loss, rightful_owner };
            return Plan { report: report.ending(Ending::DryRun, "Dry run: nothing was written."), write: Some(write) };
        };
        Plan { report: report.ending(Ending::Refused, refusal), write: None }
    }
}

impl OpenLoss {
    fn new(arn: String, version: Option<u64>) -> Self {
        Self { command: format!("aws-auth-guard restore --arn {}", shell_quoted(&arn)), arn, version }
    }
}

pub(super) fn open_losses(lossy: &[LossyVersion], except: &HashSet<PrincipalKey>) -> Vec<OpenLoss> {
    let mut listed = except.clone();
    let losses =
        lossy.iter().flat_map(|lossy_version| lossy_version.open().map(|loss| (lossy_version.version, &loss.had)));
    losses
        .filter(|(_, had)| listed.insert(had.key()))
        .map(|(version, had)| OpenLoss::new(had.name(), Some(version)))
        .collect()
}
