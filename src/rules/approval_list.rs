//! Approvals kept in Git: the file that `--approvals` names.

use std::collections::HashSet;

use crate::access::IamArn;
use crate::aws_auth::{PrincipalKey, arn};
use crate::pattern::Pattern;

#[derive(Clone, Default)]
pub struct ApprovalList {
    named: HashSet<PrincipalKey>,
    /// Only from a command line. In Git, one would switch the guard off for good.
    patterns: Vec<Pattern>,
    /// Whether a move to an access entry, or destroying a role or the cluster, needs no line.
    pub(super) follows_plan: bool,
}

impl ApprovalList {
    /// One ARN a line, with `#` comments. `respell` may vouch for an ARN that holds a placeholder.
    pub fn parse(text: &str, respell: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let valid = |word: &str| {
            let arn = IamArn::new(word);
            let matcher = word
                .strip_prefix(arn::SSO_PREFIX)
                .and_then(|pattern| pattern.strip_suffix('*'));
            match matcher.map_or_else(|| arn.key(), PrincipalKey::of).flaw() {
                None if word.contains(",arn:") => Err("it holds several"),
                None => Ok(arn),
                Some(flaw) => respell(word).map(IamArn::new).ok_or(flaw),
            }
        };
        let mut list = Self {
            follows_plan: true,
            ..Self::default()
        };
        for (number, line) in (1..).zip(
            text.lines()
                .flat_map(|line| line.split('\r'))
                .map(str::trim),
        ) {
            let uncommented = line.split('#').next().unwrap_or_default().trim_end();
            if uncommented.is_empty() {
                continue;
            }
            // A user's path may hold a #.
            let arn = valid(if line.contains(":user/") && valid(line).is_ok() {
                line
            } else {
                uncommented
            });
            let arn = arn.map_err(|flaw| {
                format!("line {number} is not one ARN: {flaw}. Start a comment with #")
            })?;
            list.named.insert(arn.key());
        }
        Ok(list)
    }

    /// An ARN or a `*` pattern.
    pub fn add(&mut self, word: &str) {
        if word.contains('*') {
            self.patterns.push(Pattern::new(word));
        } else {
            self.named.insert(IamArn::new(word).key());
        }
    }

    pub fn names(&self, key: &PrincipalKey) -> bool {
        self.named.contains(key)
            || self
                .patterns
                .iter()
                .any(|pattern| pattern.matches(key.as_str()))
    }
}
