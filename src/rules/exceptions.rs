//! What the user has said about the findings of a change, beside approving losses.

use super::catalog::Rule;
use super::finding::Finding;
use super::scope::{Occasion, Scope};
use crate::access::IamArn;
use crate::pattern::Pattern;
use crate::text::shown;

#[derive(Clone, Default)]
pub struct Exceptions {
    pub allows_cluster_delete: bool,
    /// The findings that these cover become notes.
    pub ignore: Vec<Ignore>,
    /// Findings of these rules fail the change however severe they are.
    pub fail_on: Vec<Rule>,
}

/// One `--ignore`, or one item of `gate.ignore` in the settings file.
#[derive(Clone)]
pub struct Ignore {
    pub rule: Rule,
    /// With this, it covers only the findings about these principals.
    pub principals: Option<Pattern>,
    pub scope: Scope,
    /// The flag or the file that it comes from.
    pub origin: String,
    pub reason: Option<String>,
}

impl Ignore {
    pub fn from_flag(rule: Rule) -> Self {
        Self {
            rule,
            principals: None,
            scope: Scope::default(),
            origin: "--ignore".to_owned(),
            reason: None,
        }
    }

    /// What a finding says once this has made it a note.
    pub(super) fn remark(&self) -> String {
        let origin = shown(&self.origin);
        match &self.reason {
            Some(reason) => format!("Ignored by {origin} ({}).", shown(reason)),
            None => format!("Ignored by {origin}."),
        }
    }

    /// `part` is the finding itself, or one of the losses in it.
    fn covers(&self, finding: &Finding, part: &Finding) -> bool {
        let has_the_rule = finding.falls_under(self.rule) || part.falls_under(self.rule);
        let Some(pattern) = &self.principals else {
            return has_the_rule;
        };
        has_the_rule
            && part.arn.as_ref().is_some_and(|arn| {
                pattern.matches(&arn.to_lowercase())
                    || pattern.matches(IamArn::new(arn).key().as_str())
            })
    }
}

impl Exceptions {
    /// The ignores that make this finding a note, if any do. A refused write is ignored as a whole,
    /// or once every loss in it is.
    pub(super) fn ignores_of(&self, finding: &Finding, occasion: Occasion) -> Option<Vec<&Ignore>> {
        let covering = |part: &Finding| {
            let mut ignores = self.ignore.iter();
            ignores.find(|ignore| {
                ignore.covers(finding, part) && ignore.scope.why_not(occasion).is_none()
            })
        };
        if let Some(ignore) = covering(finding) {
            return Some(vec![ignore]);
        }
        let standing = finding.losses.iter().filter(|loss| loss.stands());
        let ignores: Vec<&Ignore> = standing.map(covering).collect::<Option<_>>()?;
        if ignores.is_empty() {
            None
        } else {
            Some(ignores)
        }
    }

    /// Says why each ignore that is about this finding does not count.
    pub(super) fn ignores_not_counted(&self, finding: &Finding, occasion: Occasion) -> Vec<String> {
        let mut sentences = Vec::new();
        for ignore in &self.ignore {
            let mut parts = finding.losses.iter().chain([finding]);
            if parts.any(|part| ignore.covers(finding, part))
                && let Some(why) = ignore.scope.why_not(occasion)
            {
                sentences.push(format!("Its ignore in {} {why}.", shown(&ignore.origin)));
            }
        }
        sentences
    }
}
