//! The pipeline that narrows the public endpoint may be the first to be shut out.

use ipnet::IpNet;

use super::Rule;
use crate::rules::definition::{Check, Definition, Family};
use crate::rules::finding::Finding;
use crate::rules::gate::ProposedChange;
use crate::rules::severity::Severity;
use crate::rules::write::Write;
use crate::text::listed;

pub const RULE: Definition = Definition {
    name: "public_endpoint_narrowed",
    family: Family::Change,
    severity: Severity::Warning,
    meaning: "The public endpoint is turned off, or takes fewer addresses.",
    detail: "Whoever connects from there is shut out, whatever their access. So may the pipeline \
        be, in mid-apply.",
    remedy: "Check that it and the admins reach the cluster another way.",
    checks: &[Check::Change(findings)],
};

fn findings(change: &ProposedChange) -> Vec<Finding> {
    Vec::from_iter(finding(change.write))
}

fn finding(write: &Write) -> Option<Finding> {
    let cluster = write.after.cluster()?;
    let old = write.before.cluster()?.public_ranges.as_ref()?;
    let new = cluster.public_ranges.as_ref()?;
    let open = IpNet::aggregate(&new.iter().filter_map(|range| range.parse().ok()).collect());
    let stays_open = |range: &String| match range.parse::<IpNet>() {
        Ok(network) => open.iter().any(|wider| wider.contains(&network)),
        Err(_) => new.contains(range),
    };
    let closed: Vec<&String> = old.iter().filter(|range| !stays_open(range)).collect();
    if cluster.is_new || closed.is_empty() {
        return None;
    }
    let what = if new.is_empty() {
        "is turned off".to_owned()
    } else {
        format!("no longer takes all of {}", listed(closed, 10))
    };
    let message = format!(
        "The cluster's public endpoint {what}, which may shut out the admins or this pipeline."
    );
    Some(
        Finding::new(Rule::PublicEndpointNarrowed, message)
            .at(&cluster.origin)
            .remedied("Check that they reach the cluster another way."),
    )
}
