//! Writes a planned repair, with the guard up or down, and leaves only a record behind.

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use serde_json::json;

use super::planning::PlannedWrite;
use super::rebind;
use super::report::{Ending, Report};
use crate::access::BeforeAfter;
use crate::aws_auth::{BREAK_GLASS, NAME, NAMESPACE};
use crate::commands::cluster::Connection;
use crate::commands::cluster::ownership::{claims, field_path, hand_back};
use crate::kube_api::{causes, status_code};
use crate::repair::RbacRepair;
use crate::rules::{RbacWrite, Write};
use crate::sources::kube::admission::Rejection;
use crate::sources::kube::live;
use crate::store::{Occurrence, RESTORE_FIELD_MANAGER};
use crate::text::{shown, without_secret_paths};

const WRITTEN: &str =
    "Written. If a tool manages this, correct its source, or it will write the loss again.";

impl PlannedWrite {
    /// The map comes first, since nodes may depend on it.
    pub async fn write(self, connection: &Connection, report: Report) -> Result<Report> {
        let BeforeAfter {
            before: old,
            after: new,
        } = self
            .states
            .as_ref()
            .map(|facts| facts.document().map(|map| &map.data));
        let report = if old == new {
            report.ending(Ending::Restored, WRITTEN)
        } else {
            self.write_map(connection, report).await?
        };
        for repair in self
            .rbac
            .iter()
            .filter(|_| report.result == Ending::Restored)
        {
            rebind::write(&connection.client, repair)
                .await
                .with_context(|| {
                    format!(
                        "cannot write {}; run this again",
                        shown(&repair.object.to_string())
                    )
                })?;
            let _ = self
                .record_rebinding(connection, repair)
                .await
                .inspect_err(|error| {
                    (connection.remark)(&format!("note: the audit has no record of it: {error}"))
                });
        }
        Ok(report)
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
        let Some(store) = connection.own_store().await else {
            return Ok(());
        };
        store
            .add(&Occurrence::rebound(
                &write,
                &self.state.policy.judge(&write),
            ))
            .await
            .map(drop)
    }

    fn as_write(&self) -> Write<'_> {
        Write {
            caller: &self.caller,
            field_manager: Some(RESTORE_FIELD_MANAGER),
            ..Write::between(&self.states, Timestamp::now())
        }
    }

    /// The resourceVersion that the map was read at makes this fail if it has changed since.
    async fn write_map(&self, connection: &Connection, report: Report) -> Result<Report> {
        let api = live::api(&connection.client);
        let metadata = ObjectMeta {
            name: Some(NAME.to_owned()),
            namespace: Some(NAMESPACE.to_owned()),
            ..ObjectMeta::default()
        };
        let data = self.states.after.document().map(|map| map.data.clone());
        let mut map = ConfigMap {
            data,
            ..self.live.clone().unwrap_or(ConfigMap {
                metadata,
                ..ConfigMap::default()
            })
        };
        let params = PostParams {
            field_manager: Some(RESTORE_FIELD_MANAGER.to_owned()),
            dry_run: false,
        };
        let put = async |map: &ConfigMap| {
            if self.live.is_some() {
                api.replace(NAME, &params, map).await
            } else {
                api.create(&params, map).await
            }
        };

        let mut written = if self.breaks_glass {
            None
        } else {
            Some(put(&map).await)
        };
        let rejected = written
            .as_ref()
            .and_then(|written| rejection(written.as_ref().err()?));
        let breaks_glass = self.breaks_glass
            || rejected.is_some_and(|(by, _)| by.is_the_guards() && by.is_unreachable);
        if breaks_glass {
            map.annotations_mut().insert(
                BREAK_GLASS.to_owned(),
                format!("aws-auth-guard restore at {}", Timestamp::now()),
            );
            written = Some(put(&map).await);
        }
        if let Some(Err(error)) = written {
            return match rejection(&error) {
                Some((by, said)) => Ok(report.ending(
                    Ending::Refused,
                    format!(
                        "Refused. {}\n{}",
                        whose_refusal(&by),
                        without_secret_paths(said)
                    ),
                )),
                None if matches!(status_code(&error), Some(404 | 409)) => Ok(report.ending(
                    Ending::Conflict,
                    "Refused: the map changed meanwhile. Nothing was written; run this again.",
                )),
                None => Err(error).context("cannot write the map"),
            };
        }
        // The repair stands whatever becomes of these.
        let chores = [
            (
                "its spent break-glass annotation is still on the map",
                self.remove_break_glass(connection, breaks_glass).await,
            ),
            (
                "it is still a field manager of the map, so a server-side apply may conflict",
                self.hand_back(connection).await,
            ),
            (
                "the audit may have no record of it",
                self.record(connection).await,
            ),
        ];
        let mut report = report.ending(Ending::Restored, WRITTEN);
        for (consequence, error) in chores
            .into_iter()
            .filter_map(|(consequence, done)| Some((consequence, done.err()?)))
        {
            report.notes.push(format!(
                "the repair is written, but {consequence}: {}",
                causes(&error.into())
            ));
        }
        Ok(report)
    }

    async fn remove_break_glass(
        &self,
        connection: &Connection,
        is_there: bool,
    ) -> kube::Result<()> {
        if is_there {
            let patch = Patch::Merge(json!({"metadata": {"annotations": {BREAK_GLASS: null}}}));
            let params = PatchParams {
                field_manager: Some(RESTORE_FIELD_MANAGER.to_owned()),
                ..PatchParams::default()
            };
            live::api(&connection.client)
                .patch(NAME, &params, &patch)
                .await?;
        }
        Ok(())
    }

    /// A key with no rightful owner is left with none, which conflicts with nobody.
    async fn hand_back(&self, connection: &Connection) -> kube::Result<()> {
        let keys = self
            .states
            .after
            .document()
            .into_iter()
            .flat_map(|map| map.data.keys());
        let paths: Vec<_> = keys.map(|key| field_path(&["data", key])).collect();
        let mut claims = self
            .live
            .as_ref()
            .map(|map| claims(map, RESTORE_FIELD_MANAGER, &paths))
            .unwrap_or_default();
        claims.retain(|claim| {
            self.rightful_owner
                .as_deref()
                .is_none_or(|owner| claim.is_of(owner))
        });
        hand_back(&connection.client, RESTORE_FIELD_MANAGER, &paths, &claims).await
    }

    async fn record(&self, connection: &Connection) -> kube::Result<()> {
        let (write, policy) = (self.as_write(), &self.state.policy);
        match Occurrence::allowed(policy, &write, &policy.judge(&write), None, "")
            .zip(connection.own_store().await)
        {
            Some((occurrence, store)) => store.add(&occurrence).await.map(drop),
            None => Ok(()),
        }
    }
}

fn rejection(error: &kube::Error) -> Option<(Rejection, &str)> {
    let kube::Error::Api(status) = error else {
        return None;
    };
    Some((Rejection::in_message(&status.message)?, &status.message))
}

fn whose_refusal(by: &Rejection) -> String {
    let name = shown(&by.name);
    match (by.is_the_guards(), by.is_unreachable) {
        (true, _) => "To put a whole version back all the same, pass --allow-loss.".to_owned(),
        (false, true) => format!(
            "The webhook \"{name}\", which is not the guard's, cannot be reached. Break-glass does not lift it: mend or remove it."
        ),
        (false, false) => {
            format!(
                "\"{name}\", which is not the guard's, denied the write. Break-glass does not lift it."
            )
        }
    }
}
