//! Plans a repair of the map. `repair_write.rs` carries it out.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Serialize;

use super::Connection;
use super::saved::{Assessed, Saved};
use crate::access::{Facts, IamArn};
use crate::audit::recovery::{self, Selection};
use crate::audit::{Damage, Version};
use crate::aws_auth::edit::{self, NewEntry};
use crate::aws_auth::{AuthMap, Document, Key, NAME, NAMESPACE, PrincipalKey};
use crate::cluster::{Situation, live};
use crate::policy::{Caller, Change, Had, Settings, Violation, Write, changes, repaired};
use crate::text::{shell_quoted, shown};

pub enum Request {
    Latest,
    All,
    Principals(Vec<String>),
    Version {
        number: u64,
        allows_loss: bool,
    },
    /// An entry that no saved version need hold.
    Add(NewEntry),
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
    pub findings: Vec<Violation>,
    pub left_alone: Vec<OpenLoss>,
    pub notes: Vec<String>,
    pub message: String,
}

#[derive(Serialize)]
pub struct OpenLoss {
    pub arn: String,
    /// The one that lost it.
    pub version: u64,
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
    pub situation: Situation,
    pub caller: Caller,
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
            findings: Vec::new(),
            left_alone: Vec::new(),
            notes: Vec::new(),
            message: message.into(),
        }
    }

    pub fn ending(self, result: Ending, message: impl Into<String>) -> Self {
        Self { result, message: message.into(), ..self }
    }
}

pub async fn plan(connection: &Connection, settings: Settings, request: &Request) -> Result<Plan> {
    let situation = connection.situation(settings).await;
    // It only sharpens the preview and names the restorer, so it must not stand in a repair's way.
    let caller = connection.caller().await.unwrap_or_default();
    let mut draft = Draft { report: Report::new(Ending::Unchanged, ""), situation, caller, rightful_owner: None };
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
        Request::Add(entry) => {
            let live = live::get(&connection.client).await?;
            let new = draft.adding(entry, live.as_ref())?;
            (live, new)
        }
        _ => {
            let assessed = Assessed::read(connection, &draft.situation).await?;
            let new = draft.merging(request, &assessed)?;
            (assessed.live, new)
        }
    };
    Ok(draft.into_plan(live, new, matches!(request, Request::Version { allows_loss: true, .. })))
}

struct Draft {
    report: Report,
    situation: Situation,
    caller: Caller,
    rightful_owner: Option<String>,
}

impl Draft {
    fn restores_from(&mut self, version: &Version) {
        (self.report.version, self.rightful_owner) = (Some(version.number), version.field_manager.clone());
    }

    fn facts_of(&self, live: Option<&ConfigMap>) -> Facts {
        self.situation.facts.with_map(live.map(live::document))
    }

    fn refuse(&mut self, message: String) -> Option<Document> {
        (self.report.result, self.report.message) = (Ending::Refused, message);
        None
    }

    fn adding(&mut self, entry: &NewEntry, live: Option<&ConfigMap>) -> Result<Option<Document>> {
        let (facts, mut entry) = (self.facts_of(live), entry.clone());
        let principal = PrincipalKey::of(&entry.arn);
        let mut key = if IamArn::new(&entry.arn).is_role() { Key::Roles } else { Key::Users };
        // It only ever adds, so an entry that is there keeps what it has.
        if let Some(old) = facts.mapped().get(&principal) {
            let gained: Vec<String> = entry.groups.iter().filter(|group| !old.is_in(group)).cloned().collect();
            let is_new_node = !old.is_node() && entry.groups.iter().any(|group| group == crate::aws_auth::node::NODES);
            let username = if is_new_node || old.username.is_empty() { entry.username } else { old.username.clone() };
            (key, entry) =
                (old.key, NewEntry { arn: old.arn.clone(), username, groups: [old.groups.clone(), gained].concat() });
        }
        let text = edit::appended(key, "", &[entry]).unwrap_or_default();
        let alone =
            AuthMap::of(Some(&Document { data: [(key.name().to_owned(), text)].into(), ..Document::default() }));
        let had = Had::Entry(alone.get(&principal).context("that entry could never match")?.clone());
        self.report.message = "The live map already grants this.".to_owned();
        Ok(repaired(self.situation.policy.on(&facts), None, &[had]).map_or_else(
            |why| self.refuse(format!("Refused: {why}. Mend that first, with aws-auth-guard restore or kubectl edit.")),
            Some,
        ))
    }

    fn merging(
        &mut self,
        request: &Request,
        Assessed { saved, live, assessment, .. }: &Assessed,
    ) -> Result<Option<Document>> {
        let (facts, policy) = (self.facts_of(live.as_ref()), self.situation.policy.clone());
        let mut selection = Selection::default();
        if let Request::Principals(arns) = request {
            for arn in arns {
                let one = recovery::of_principal(
                    &IamArn::new(arn).key(),
                    &assessment.wounds,
                    &saved.versions,
                    policy.on(&facts),
                );
                let one = one.with_context(|| shown(arn))?;
                selection.returning.extend(one.returning);
                selection.last_good = selection.last_good.or(one.last_good);
            }
        } else {
            selection = recovery::of_wounds(&assessment.wounds, matches!(request, Request::All));
        }
        // Without an entry the creator is an admin, which may be the very access that runs this.
        let creator = self.caller.arn.as_deref().map(PrincipalKey::of);
        let demotes_creator = |had: &Had| {
            let is_creator = policy.is_creator(&had.key()) || creator == Some(had.key());
            is_creator
                && facts.mapped().get(&had.key()).is_none()
                && matches!(had, Had::Entry(entry) if !policy.on(&facts).is_admin(entry))
        };
        for had in selection.returning.extract_if(.., |had| demotes_creator(had)) {
            self.report.notes.push(format!(
                "{} stays out: its entry would take its admin access as the creator away",
                shown(&had.name())
            ));
        }
        let returning: HashSet<PrincipalKey> = selection.returning.iter().map(Had::key).collect();
        self.report.left_alone = open_losses(assessment.wounds.iter(), &returning);
        let blind = assessment
            .unknowable
            .iter()
            .map(|number| format!("version {number} lost access, and the version before it is gone or damaged"));
        self.report.notes.extend(blind);

        let Some(last_good) = selection.last_good.map(|number| saved.get(number)).transpose()? else {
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
        };
        self.restores_from(last_good);
        self.report.message = "Nothing to restore: the live map grants this already.".to_owned();
        let text = last_good.document()?.filter(|_| !matches!(request, Request::Principals(_)));
        Ok(repaired(policy.on(&facts), text.as_ref(), &selection.returning).map_or_else(
            |why| {
                self.refuse(format!(
                    "Refused: {why}. To put the whole of the last good map back: aws-auth-guard restore {}",
                    last_good.number
                ))
            },
            Some,
        ))
    }

    fn into_plan(self, live: Option<ConfigMap>, new: Option<Document>, allows_loss: bool) -> Plan {
        let Self { mut report, situation, caller, rightful_owner } = self;
        let old = live.as_ref().map(live::document);
        let Some(new) = new.filter(|new| old.as_ref().is_none_or(|old| old.data != new.data)) else {
            return Plan { report, write: None };
        };
        let is_immutable = old.as_ref().is_some_and(|old| old.immutable);
        let new = Document { data: new.data, ..old.clone().unwrap_or_default() };
        let states = situation.facts.around_write(old, Some(new));
        report.changes = changes(states[0].mapped(), states[1].mapped()).collect();
        // An approval that happens to be armed was given for some other write, so a lifted finding counts too.
        report.findings =
            situation.policy.judge(&Write { caller: &caller, ..Write::between(&states, Timestamp::now()) }).violations;
        if live.as_ref().is_some_and(|map| map.metadata.deletion_timestamp.is_some()) {
            report.notes.push("the map is terminating, so this lasts only until its last finalizer goes".to_owned());
        }
        let refusal = if !report.findings.is_empty() && !allows_loss {
            "Refused. aws-auth-guard restore with no version adds back what was lost and drops nobody. To put a whole version \
             back all the same, pass --allow-loss."
        } else if is_immutable {
            "Refused: the live map is immutable, so it can only be deleted and then restored. See the runbook."
        } else {
            let write = PlannedWrite { live, states, situation, caller, breaks_glass: allows_loss, rightful_owner };
            return Plan { report: report.ending(Ending::DryRun, "Dry run: nothing was written."), write: Some(write) };
        };
        Plan { report: report.ending(Ending::Refused, refusal), write: None }
    }
}

fn open_losses<'a>(
    wounds: impl Iterator<Item = &'a crate::audit::open_losses::Wound>,
    except: &HashSet<PrincipalKey>,
) -> Vec<OpenLoss> {
    let mut listed = except.clone();
    let losses = wounds.flat_map(|wound| wound.open().map(|loss| (wound.version, &loss.had)));
    let open = |(version, had): (u64, &Had)| OpenLoss {
        command: format!("aws-auth-guard restore --arn {}", shell_quoted(&had.name())),
        arn: had.name(),
        version,
    };
    losses.filter(|(_, had)| listed.insert(had.key())).map(open).collect()
}

/// Closes these principals' open losses for good.
pub async fn accept(connection: &Connection, settings: Settings, arns: &[String], is_dry_run: bool) -> Result<Report> {
    let Assessed { saved, assessment, unsaved, .. } =
        Assessed::read(connection, &connection.situation(settings).await).await?;
    let keys: HashSet<PrincipalKey> = arns.iter().map(|arn| IamArn::new(arn).key()).collect();
    for arn in arns {
        let is_open = assessment
            .wounds
            .iter()
            .flat_map(|wound| &wound.losses)
            .any(|loss| loss.had.key() == IamArn::new(arn).key());
        ensure!(is_open, "{} has no open loss; aws-auth-guard restore --all --dry-run lists them", shown(arn));
    }
    let left_alone = open_losses(assessment.wounds.iter(), &keys);
    if is_dry_run {
        return Ok(Report { left_alone, ..Report::new(Ending::DryRun, "Dry run: nothing was accepted.") });
    }
    if let Some(version) = unsaved {
        // If the guard has just saved it, the number is taken and holds the same.
        saved
            .store
            .versions
            .create(&Version::name(version.number), &version.packed()?)
            .await
            .context("cannot save the live map")?;
    }
    for wound in &assessment.wounds {
        let ids: BTreeSet<String> = wound
            .losses
            .iter()
            .map(|loss| loss.had.key())
            .filter(|key| keys.contains(key))
            .map(|key| Damage::id(&key))
            .collect();
        let accept = |version: &mut Version| version.accepted.extend(ids.clone());
        let amended = saved
            .store
            .versions
            .amend(&Version::name(wound.version), accept)
            .await
            .context("cannot store the acceptance")?;
        amended.spec().ok_or_else(|| anyhow!("version {} has gone meanwhile; run this again", wound.version))?;
    }
    Ok(Report {
        left_alone,
        ..Report::new(Ending::Accepted, "Accepted: that loss is closed, and restore will not bring it back.")
    })
}
