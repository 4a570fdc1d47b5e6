//! Who can really get in, by what, and what is wrong with that.

use std::collections::BTreeSet;

use crate::access::{AuthMode, NotChecked};
use crate::commands::cluster::Connection;
use crate::commands::cluster::site::Site;
use crate::commands::status::probe;
use crate::commands::status::probe::StatusCause;
use crate::kube_api::causes;
use crate::render::views::{WayIn, of_a_state, ways_in};
use crate::rules::{ClusterState, Finding, Rule, Settings, Severity};
use anyhow::Result;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub cluster: String,
    pub mode: Option<&'static str>,
    pub passed: bool,
    pub principals: Vec<WayIn>,
    /// Whose principals get in by `mapAccounts`, with no groups.
    pub accounts: BTreeSet<String>,
    #[serde(serialize_with = "of_a_state")]
    pub findings: Vec<Finding>,
    /// The map was not seen, and without it an admin or a node role has no way in.
    pub inconclusive: bool,
    pub not_checked: NotChecked,
}

pub async fn doctor(site: &Site, settings: Settings, is_strict: bool) -> Result<Report> {
    let (state, connection) = site.survey(settings).await?;
    let of_the_guard = if state.facts.map_may_count() {
        unguarded(connection.as_ref()).await
    } else {
        None
    };
    Ok(report(site, &state, of_the_guard, is_strict))
}

pub fn report(
    site: &Site,
    state: &ClusterState,
    of_the_guard: Option<Finding>,
    is_strict: bool,
) -> Report {
    let (access, facts) = (state.protection(), &state.facts);
    let mut findings = [access.diagnosis(), Vec::from_iter(of_the_guard)].concat();
    findings.sort_by_key(|finding| finding.severity);
    let inconclusive = access.is_inconclusive();
    let worst_allowed = if is_strict {
        Severity::Note
    } else {
        Severity::Warning
    };
    Report {
        cluster: site.aws.place.arn.clone(),
        mode: facts.mode().map(AuthMode::name),
        inconclusive,
        passed: !inconclusive
            && findings
                .iter()
                .all(|finding| finding.severity >= worst_allowed),
        principals: ways_in(access),
        accounts: facts
            .mapped()
            .accounts
            .iter()
            .filter(|_| facts.map_may_count())
            .cloned()
            .collect(),
        findings,
        not_checked: NotChecked::of([facts]),
    }
}

async fn unguarded(connection: Option<&Connection>) -> Option<Finding> {
    let Some(connection) = connection else {
        let finding = Finding::new(
            Rule::GuardNotChecked,
            "The cluster did not let this command in, so nothing in it was checked.",
        );
        return Some(
            finding
                .remedied("If you are locked out, run aws-auth-guard rescue.")
                .rated(Severity::Warning),
        );
    };
    let unchecked = |why: &str| {
        Finding::new(
            Rule::GuardNotChecked,
            format!("The guard was not checked: {why}."),
        )
        .remedied("As an admin, run aws-auth-guard status.")
    };
    match probe::status(connection).await {
        Ok(status) if status.cause == Some(StatusCause::ReadOnly) => {
            Some(unchecked("a dry run needs the right to write aws-auth"))
        }
        Ok(status) => {
            (!status.protected).then(|| Finding::new(Rule::GuardNotProtecting, status.message))
        }
        Err(error) => Some(unchecked(&causes(&error))),
    }
}
