//! The calls through which `allow --plan` reaches the gate.

use std::path::Path;

use anyhow::Result;

use super::PlanFile;
use crate::access::IamArn;
use crate::commands::cluster::Connection;
pub use crate::commands::gate::Report;
use crate::commands::gate::{GateFlags, LiveCluster};
use crate::rules::{ApprovalList, ClusterState, Settings};
use crate::sources::terraform::ClusterPlace;
use crate::typed_text::Text;

pub fn read(path: &Path) -> Result<PlanFile> {
    PlanFile::read(path)
}

impl PlanFile {
    pub fn named_principals(&self) -> Vec<IamArn> {
        self.plan.named_principals()
    }
}

pub async fn live_state(connection: &Connection, settings: Settings) -> Result<ClusterState> {
    let map = connection.map_if_permitted().await?;
    Ok(connection
        .whole_state(settings.with_modes_fixed(), map)
        .await)
}

pub fn judge(
    _: &Path,
    plan: &PlanFile,
    flags: &GateFlags,
    state: &ClusterState,
    place: Option<ClusterPlace>,
    approvals: Option<&ApprovalList>,
) -> Result<Report> {
    flags.judge_offline(plan, &LiveCluster::of(state.clone()), place, approvals)
}

pub fn text(report: &Report) -> Text {
    report.text()
}
