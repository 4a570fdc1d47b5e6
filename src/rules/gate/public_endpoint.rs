//! The pipeline that applies this may be the first to be shut out.

use ipnet::IpNet;

use crate::rules::comparison::Comparison;
use crate::rules::finding::Finding;
use crate::rules::list::Rule;
use crate::rules::write::Write;
use crate::text::listed;

pub fn findings(comparison: &Comparison) -> Vec<Finding> {
    Vec::from_iter(finding(comparison.write))
}

fn finding(write: &Write) -> Option<Finding> {
    let cluster = write.after.cluster().filter(|cluster| !cluster.is_new)?;
    let (old, new) = (
        write.before.cluster()?.public_ranges.as_ref()?,
        cluster.public_ranges.as_ref()?,
    );
    let open = IpNet::aggregate(&new.iter().filter_map(|range| range.parse().ok()).collect());
    let is_kept = |range: &String| {
        new.contains(range)
            || range
                .parse()
                .is_ok_and(|range: IpNet| open.iter().any(|own| own.contains(&range)))
    };
    let closed: Vec<&String> = old.iter().filter(|range| !is_kept(range)).collect();
    closed.first()?;
    let what = if new.is_empty() {
        "is turned off".to_owned()
    } else {
        format!("no longer takes all of {}", listed(closed, 10))
    };
    let message = format!(
        "The cluster's public endpoint {what}, which may shut out the admins or this pipeline."
    );
    let remedy = "Check that they reach the cluster another way.";
    Some(
        Finding::new(Rule::PublicEndpointNarrowed, message)
            .remedied(remedy)
            .at(&cluster.origin),
    )
}
