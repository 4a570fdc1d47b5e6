//! Plans a write to the map and to RBAC, and writes nothing.
//!
//! First the request becomes the map that is wanted: a saved version, the live map with new entries,
//! or the live map with its losses undone (`losses`). Then `review` judges that as the webhook would.

mod break_glass;
mod losses;
mod review;
mod whole_version;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;

use super::report::{Ending, Report};
use super::request::Request;
use super::write::PlannedWrite;
use crate::access::Caller;
use crate::aws_auth::Document;
use crate::aws_auth::edit::NewEntry;
use crate::commands::cluster::Connection;
use crate::commands::cluster::saved::{Assessed, Saved};
use crate::history::{EarlierGrant, Version};
use crate::repair::{LiveRbac, RbacRepair, Restoration, Returning, restoration};
use crate::rules::ClusterState;
use crate::sources::kube::live;
use crate::text::shown;
use crate::typed_text::{Text, text};

pub const MAP_IS_IDLE: &str = "the mode is API, so aws-auth counts for nothing";

pub struct Plan {
    /// The report as it stands if nothing is written.
    pub report: Report,
    /// This is `None` if there is nothing to write, or if the write is refused.
    pub write: Option<PlannedWrite>,
}

/// `state` may hold AWS's side.
pub async fn plan(connection: &Connection, state: ClusterState, request: &Request) -> Result<Plan> {
    let mut draft = Draft {
        request,
        report: Report::new(Ending::Unchanged, ""),
        state,
        // The caller only sharpens the preview and the record, so a failure must not stop a repair.
        caller: connection.caller().await.unwrap_or_default(),
        live: None,
        wanted: None,
        rightful_owner: None,
        rbac: Vec::new(),
    };
    match request {
        Request::Version { number, .. } => draft.take_version(connection, *number).await?,
        Request::Add(entries) => draft.add_entries(connection, entries).await?,
        Request::Latest | Request::All | Request::Principals(_) => {
            let assessed = Assessed::read(connection, &draft.state).await?;
            draft.undo_losses(connection, &assessed).await?;
        }
    }
    Ok(draft.review())
}

/// A plan in the making.
struct Draft<'a> {
    request: &'a Request,
    report: Report,
    state: ClusterState,
    caller: Caller,
    live: Option<ConfigMap>,
    /// The map as it should be. It stays `None` if there is nothing to do, or that is refused.
    wanted: Option<Document>,
    /// The field manager of the version that is restored from.
    rightful_owner: Option<String>,
    rbac: Vec<RbacRepair>,
}

impl Draft<'_> {
    async fn take_version(&mut self, connection: &Connection, number: u64) -> Result<()> {
        let saved = Saved::read(connection, &self.state.policy).await?;
        let stored_facts = saved.ledger.latest_aws();
        if !stored_facts.map_may_count() || !self.state.facts.map_may_count() {
            self.report.note(MAP_IS_IDLE);
        }
        let version = saved.get(number)?;
        if !version.belongs_to(&saved.ledger) {
            self.report.note(format!("version {number} was saved in another cluster, so check that everyone in it belongs in this one"));
        }
        let map = version.document()?.with_context(|| {
            format!("version {number} is the map's deletion; choose an earlier one")
        })?;
        self.restores_from(version);
        self.report.message = "The live map already holds this version.".into();
        self.live = live::get(&connection.client).await?;
        self.wanted = Some(map);
        Ok(())
    }

    async fn add_entries(&mut self, connection: &Connection, entries: &[NewEntry]) -> Result<()> {
        self.live = live::get(&connection.client).await?;
        let document = self.live.as_ref().map(live::document);
        let facts = self.state.facts.without_aws().with_map(document);
        let mut added = Vec::new();
        for entry in entries {
            let merged = entry.on_top_of(facts.mapped().get(&entry.key()));
            let merged = merged.context("that entry could never match")?;
            added.push(Returning::from(EarlierGrant::Entry(merged)));
        }
        self.report.message = "The live map already grants this.".into();
        let live = self.state.policy.on(&facts);
        match restoration(live, None, &added, &LiveRbac::default()) {
            Ok(restoration) => self.adopt(restoration),
            Err(why) => self.report.refuse(text![
                format!("{why}. Mend that first, with kubectl edit or with: "),
                Text::command("aws-auth-guard restore")
            ]),
        }
        Ok(())
    }

    fn restores_from(&mut self, version: &Version) {
        self.report.version = Some(version.number);
        self.rightful_owner = version.field_manager.clone();
    }

    /// Makes a restoration the wanted state, with a note on whatever in it may surprise.
    fn adopt(&mut self, Restoration { map, rbac }: Restoration) {
        for key in &map.rewritten {
            self.report.note(format!(
                "the layout of {key} cannot be kept, so it is written afresh, without its comments"
            ));
        }
        for entry in &rbac.regrouped {
            self.report.note(format!(
                "{} gets a group of its own, since binding its old name would raise someone else too",
                shown(&entry.arn)
            ));
        }
        for key in &rbac.refused {
            self.report.note(format!(
                "no binding makes {} an admin without raising someone else too; bind it by hand",
                shown(key.as_str())
            ));
        }
        self.rbac = rbac.repairs;
        self.wanted = Some(map.document);
    }
}
