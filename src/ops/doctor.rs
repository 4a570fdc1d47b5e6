//! Who can really get in, by what, and what is wrong with that.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::connection::Connection;
use super::site::Site;
use super::status;
use crate::access::{AuthMode, Topic};
use crate::kube_api::causes;
use crate::rules::Settings;
use crate::rules::diagnosis::{Kind, Problem, Severity, WayIn};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub cluster: String,
    pub mode: Option<&'static str>,
    pub passed: bool,
    pub principals: Vec<WayIn>,
    /// Whose principals get in by `mapAccounts`, with no groups.
    pub accounts: BTreeSet<String>,
    pub findings: Vec<Problem>,
    pub not_checked: BTreeSet<Topic>,
}

pub async fn doctor(site: &Site, settings: Settings, is_strict: bool) -> Result<Report> {
    let (state, connection) = site.survey(settings).await?;
    let (access, facts) = (state.protection(), &state.facts);
    let mut findings = access.diagnosis();
    if facts.map_may_count() {
        findings.extend(unguarded(connection.as_ref()).await);
        findings.sort_by_key(|finding| finding.severity);
    }
    let worst_allowed = if is_strict { Severity::Note } else { Severity::Warning };
    Ok(Report {
        cluster: site.aws.place.arn.clone(),
        mode: facts.mode().map(AuthMode::name),
        passed: findings.iter().all(|finding| finding.severity >= worst_allowed),
        principals: access.ways_in().into_values().collect(),
        accounts: facts.mapped().accounts.iter().filter(|_| facts.map_may_count()).cloned().collect(),
        findings,
        not_checked: facts.not_checked(),
    })
}

async fn unguarded(connection: Option<&Connection>) -> Option<Problem> {
    let Some(connection) = connection else {
        let message = "The cluster did not let this command in, so the map, RBAC, the nodes and the guard were not checked. If \
                       you are locked out, run aws-auth-guard rescue.";
        return Some(Problem::new(Severity::Warning, Kind::GuardNotChecked, None, message));
    };
    match status::status(connection).await {
        Ok(status) => {
            (!status.protected).then(|| Problem::new(Severity::Warning, Kind::GuardNotProtecting, None, status.message))
        }
        Err(error) => {
            let message =
                format!("The guard was not checked: {}. Run aws-auth-guard status as an admin.", causes(&error));
            Some(Problem::new(Severity::Note, Kind::GuardNotChecked, None, message))
        }
    }
}
