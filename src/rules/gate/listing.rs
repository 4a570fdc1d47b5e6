//! Shows many findings of one kind as one list. Each was decided on its own before it gets here.

use crate::rules::finding::Finding;
use crate::text::fitted;

const MAX_LIST_BYTES: usize = 20_000;

/// Joins the findings that share a heading and an outcome, in the place of the first of them.
pub fn merged(findings: Vec<Finding>) -> Vec<Finding> {
    let mut groups: Vec<Vec<Finding>> = Vec::new();
    for finding in findings {
        let mut group = None;
        if finding.heading.is_some() {
            group = groups.iter_mut().find(|group| {
                group
                    .first()
                    .is_some_and(|first| belong_together(first, &finding))
            });
        }
        match group {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    groups.into_iter().filter_map(as_one).collect()
}

fn belong_together(first: &Finding, second: &Finding) -> bool {
    first.heading == second.heading
        && first.outcome == second.outcome
        && first.severity == second.severity
}

fn as_one(group: Vec<Finding>) -> Option<Finding> {
    let lines = group.iter().map(|finding| format!("- {}", finding.message));
    let lines = fitted(lines, MAX_LIST_BYTES).join("\n");
    let mut members = group.into_iter();
    let mut list = members.next()?;
    if let Some(heading) = list.heading.take() {
        list.message = format!("{heading}\n{lines}");
        list.arn = None;
    }
    for member in members {
        list.losses.extend(member.losses);
        list.not_seen.extend(member.not_seen);
    }
    Some(list)
}
