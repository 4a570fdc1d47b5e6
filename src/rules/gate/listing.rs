//! Shows many findings of one kind as one list. Each was decided on its own before it gets here.

use crate::rules::finding::Finding;
use crate::text::fitted;

const MAX_LIST_BYTES: usize = 20_000;

/// A finding that stands for several, with a line for each.
struct List {
    /// Its place among all findings, which is that of its first member.
    position: usize,
    lines: Vec<String>,
}

/// Joins the findings that share a heading and an outcome.
pub fn merged(findings: Vec<Finding>) -> Vec<Finding> {
    let mut merged: Vec<Finding> = Vec::new();
    let mut lists: Vec<List> = Vec::new();
    for finding in findings {
        if finding.heading.is_none() {
            merged.push(finding);
            continue;
        }
        let line = format!("- {}", finding.message);
        let list = lists.iter_mut().find(|list| {
            let first = merged.get(list.position);
            first.is_some_and(|first| belong_together(first, &finding))
        });
        if let Some(list) = list
            && let Some(first) = merged.get_mut(list.position)
        {
            list.lines.push(line);
            first.losses.extend(finding.losses);
            first.not_seen.extend(finding.not_seen);
            first.remarks.extend(finding.remarks);
            first.remarks.dedup();
        } else {
            lists.push(List {
                position: merged.len(),
                lines: vec![line],
            });
            merged.push(finding);
        }
    }

    for list in lists {
        if let Some(first) = merged.get_mut(list.position) {
            let heading = first.heading.take().unwrap_or_default();
            let lines = fitted(list.lines.iter(), MAX_LIST_BYTES).join("\n");
            first.message = format!("{heading}\n{lines}");
            first.arn = None;
        }
    }
    merged
}

fn belong_together(first: &Finding, second: &Finding) -> bool {
    first.heading == second.heading
        && first.outcome == second.outcome
        && first.severity == second.severity
}
