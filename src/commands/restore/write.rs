//! Writes a planned repair, with the guard up or down, and leaves only a record behind.

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};

use super::break_glass::{self, is_guard_down, is_refused_by_the_list};
use super::rebind;
use super::report::{Ending, Report, refusal};
use super::request::Request;
use crate::access::{BeforeAfter, Caller};
use crate::aws_auth::{BREAK_GLASS, NAME, NAMESPACE};
use crate::commands::cluster::Connection;
use crate::commands::cluster::ownership::{claims, field_path, hand_back};
use crate::kube_api::{causes, status_code};
use crate::repair::RbacRepair;
use crate::rules::{ClusterState, RbacWrite, Write};
use crate::sources::kube::admission::Rejection;
use crate::sources::kube::live;
use crate::store::{ADD_FIELD_MANAGER, Occurrence, RESTORE_FIELD_MANAGER};
use crate::text::{shown, without_secret_paths};

pub struct PlannedWrite {
    pub request: Request,
    /// The map as it was read. Its resourceVersion makes the write fail if it has changed since.
    pub live: Option<ConfigMap>,
    pub states: BeforeAfter,
    pub state: ClusterState,
    pub caller: Caller,
    pub rbac: Vec<RbacRepair>,
    /// The field manager of the last good version. Any other owner of a key got it by the damage.
    pub rightful_owner: Option<String>,
}

/// What it took to get a write past the webhook.
#[derive(PartialEq)]
enum Admitted {
    Plainly,
    ByBreakGlass,
}

impl PlannedWrite {
    /// The map comes first, since nodes may depend on it.
    pub async fn write(self, connection: &Connection, mut report: Report) -> Result<Report> {
        let states = self.states.as_ref();
        let data = states.map(|facts| facts.document().map(|map| &map.data));
        if data.before != data.after {
            match self.write_map(connection).await {
                Ok(admitted) => self.tidy_up(connection, admitted, &mut report).await,
                Err(error) => return self.explain_failure(error, report),
            }
        }
        for repair in &self.rbac {
            let name = shown(&repair.object.to_string());
            rebind::write(&connection.client, repair)
                .await
                .with_context(|| format!("cannot write {name}; run this again"))?;
            if let Err(error) = self.record_rebinding(connection, repair).await {
                let why = causes(&error.into());
                report.note(format!("the audit has no record of {name}: {why}"));
            }
        }
        let message = match self.request {
            Request::Add(_) => {
                "Added. If a tool manages aws-auth, add the entry to its source too, or its next \
                 write may take it out."
            }
            _ => {
                "Written. If a tool manages this, correct its source, or it will write the loss \
                 again."
            }
        };
        report.end(Ending::Restored, message);
        Ok(report)
    }

    /// The audit tells a grant from a restore by this.
    fn field_manager(&self) -> &'static str {
        match self.request {
            Request::Add(_) => ADD_FIELD_MANAGER,
            _ => RESTORE_FIELD_MANAGER,
        }
    }

    /// Break-glass is used only if the user allowed a loss, if the guard cannot be reached, or if
    /// nothing but the list of admins is in the way of a repair.
    async fn write_map(&self, connection: &Connection) -> kube::Result<Admitted> {
        let mut map = self.live.clone().unwrap_or_else(|| ConfigMap {
            metadata: ObjectMeta {
                name: Some(NAME.to_owned()),
                namespace: Some(NAMESPACE.to_owned()),
                ..ObjectMeta::default()
            },
            ..ConfigMap::default()
        });
        map.data = self.states.after.document().map(|map| map.data.clone());

        let is_add = matches!(self.request, Request::Add(_));
        if !self.request.allows_loss() {
            match self.put(connection, &map).await {
                Err(error) if is_guard_down(&error) => {}
                Err(error) if is_refused_by_the_list(&error) && !is_add => {}
                written => return written.map(|()| Admitted::Plainly),
            }
        }
        let reason = break_glass::reason(if is_add { "add" } else { "restore" });
        map.annotations_mut().insert(BREAK_GLASS.to_owned(), reason);
        self.put(connection, &map).await?;
        Ok(Admitted::ByBreakGlass)
    }

    async fn put(&self, connection: &Connection, map: &ConfigMap) -> kube::Result<()> {
        let api = live::api(&connection.client);
        let params = PostParams {
            field_manager: Some(self.field_manager().to_owned()),
            dry_run: false,
        };
        if self.live.is_some() {
            api.replace(NAME, &params, map).await?;
        } else {
            api.create(&params, map).await?;
        }
        Ok(())
    }

    fn explain_failure(&self, error: kube::Error, mut report: Report) -> Result<Report> {
        if let kube::Error::Api(status) = &error
            && let Some(rejection) = Rejection::in_message(&status.message)
        {
            let said = without_secret_paths(&status.message);
            report.refuse(format!("{}\n{said}", self.who_refused(&rejection)));
        } else if matches!(status_code(&error), Some(404 | 409)) {
            let why = "the map changed meanwhile. Nothing was written; run this again.";
            report.end(Ending::Conflict, refusal(why));
        } else {
            return Err(error).context("cannot write the map");
        }
        Ok(report)
    }

    fn who_refused(&self, rejection: &Rejection) -> String {
        let name = shown(&rejection.name);
        if rejection.is_the_guards() {
            let mut words = "the guard denied the write.".to_owned();
            if matches!(self.request, Request::Version { .. }) && !self.request.allows_loss() {
                words += " To put that version back all the same, pass --allow-loss.";
            }
            words
        } else if rejection.is_unreachable {
            format!(
                "the webhook \"{name}\", which is not the guard's, cannot be reached. Break-glass \
                 does not lift it: mend or remove it."
            )
        } else {
            format!(
                "\"{name}\", which is not the guard's, denied the write. Break-glass does not lift it."
            )
        }
    }

    /// The write stands whatever becomes of these steps, so a failure is only a note.
    async fn tidy_up(&self, connection: &Connection, admitted: Admitted, report: &mut Report) {
        let mut note_failure = |result: kube::Result<()>, consequence: &str| {
            if let Err(error) = result {
                let why = causes(&error.into());
                report.note(format!("the map is written, but {consequence}: {why}"));
            }
        };
        if admitted == Admitted::ByBreakGlass {
            note_failure(
                self.remove_break_glass(connection).await,
                "the spent break-glass annotation is still on it",
            );
        }
        note_failure(
            self.hand_back_keys(connection).await,
            "this command is still a field manager of it, so a server-side apply may conflict",
        );
        note_failure(
            self.record_map(connection).await,
            "the audit may have no record of that",
        );
    }

    async fn remove_break_glass(&self, connection: &Connection) -> kube::Result<()> {
        let patch = Patch::Merge(break_glass::removal());
        let params = PatchParams {
            field_manager: Some(self.field_manager().to_owned()),
            ..PatchParams::default()
        };
        let api = live::api(&connection.client);
        api.patch(NAME, &params, &patch).await?;
        Ok(())
    }

    /// A key with no rightful owner is left with none, which conflicts with nobody.
    async fn hand_back_keys(&self, connection: &Connection) -> kube::Result<()> {
        let mut paths = Vec::new();
        if let Some(map) = self.states.after.document() {
            paths.extend(map.data.keys().map(|key| field_path(&["data", key])));
        }
        let mut claims = match &self.live {
            Some(map) => claims(map, self.field_manager(), &paths),
            None => Vec::new(),
        };
        if let Some(owner) = &self.rightful_owner {
            claims.retain(|claim| claim.is_of(owner));
        }
        hand_back(&connection.client, self.field_manager(), &paths, &claims).await
    }

    fn as_write(&self) -> Write<'_> {
        Write {
            caller: &self.caller,
            field_manager: Some(self.field_manager()),
            ..Write::between(&self.states, Timestamp::now())
        }
    }

    /// The guard may be down, so the command records its own write. The two records count as one.
    async fn record_map(&self, connection: &Connection) -> kube::Result<()> {
        let write = self.as_write();
        let policy = &self.state.policy;
        match Occurrence::allowed(policy, &write, &policy.judge(&write), None, "") {
            Some(occurrence) => record(connection, &occurrence).await,
            None => Ok(()),
        }
    }

    async fn record_rebinding(
        &self,
        connection: &Connection,
        repair: &RbacRepair,
    ) -> kube::Result<()> {
        let object = RbacWrite::Update {
            old: repair.object.clone(),
            new: repair.object.clone(),
        };
        let write = Write {
            object: Some(&object),
            ..self.as_write()
        };
        let decision = self.state.policy.judge(&write);
        record(connection, &Occurrence::rebound(&write, &decision)).await
    }
}

/// Without an installed guard there is no audit to add to.
async fn record(connection: &Connection, occurrence: &Occurrence) -> kube::Result<()> {
    if let Some(store) = connection.own_store().await {
        store.add(occurrence).await?;
    }
    Ok(())
}
