//! Approvals that are kept in Git, in the file that `--approvals` names.

use std::collections::HashSet;

use crate::access::IamArn;
use crate::aws_auth::{PrincipalKey, arn};
use crate::pattern::Pattern;

#[derive(Clone, Default)]
pub struct ApprovalList {
    /// The name of the file, if there is one.
    file: Option<String>,
    /// The file's lines. They have no end, so each counts until someone removes it.
    in_file: HashSet<PrincipalKey>,
    /// The ARNs on a command line, which count for that one run.
    for_this_run: HashSet<PrincipalKey>,
    /// Only a command line may have these. In Git, one would switch the guard off for good.
    patterns: Vec<Pattern>,
}

impl ApprovalList {
    /// Reads one ARN a line, with `#` comments. `respell` may vouch for a name that is no valid ARN,
    /// such as one with a placeholder.
    pub fn parse(
        file: &str,
        text: &str,
        respell: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let mut list = Self {
            file: Some(file.to_owned()),
            ..Self::default()
        };
        let lines = text.lines().flat_map(|line| line.split('\r'));
        for (number, line) in (1..).zip(lines.map(str::trim)) {
            let uncommented = line.split('#').next().unwrap_or_default().trim_end();
            if uncommented.is_empty() {
                continue;
            }
            // A user's path may hold a #.
            let arn = match principal(line, &respell) {
                Ok(arn) if line.contains(":user/") => Ok(arn),
                _ => principal(uncommented, &respell),
            };
            let arn = arn.map_err(|flaw| {
                format!("line {number} is not one ARN: {flaw}. Start a comment with #")
            })?;
            list.in_file.insert(arn.key());
        }
        Ok(list)
    }

    /// Adds an ARN or a `*` pattern from the command line.
    pub fn add(&mut self, word: &str) {
        if word.contains('*') {
            self.patterns.push(Pattern::new(word));
        } else {
            self.for_this_run.insert(IamArn::new(word).key());
        }
    }

    /// Lets a line that names a CloudFormation logical ID stand for the ARN behind it.
    pub fn add_alias(&mut self, logical_id: &str, arn: &IamArn) {
        let alias = IamArn::new(logical_id).key();
        for keys in [&mut self.in_file, &mut self.for_this_run] {
            if keys.contains(&alias) {
                keys.insert(arn.key());
            }
        }
    }

    pub fn names(&self, key: &PrincipalKey) -> bool {
        self.in_file.contains(key)
            || self.for_this_run.contains(key)
            || self
                .patterns
                .iter()
                .any(|pattern| pattern.matches(key.as_str()))
    }

    /// Passing a file, even an empty one, says that the pipeline arms what the change itself justifies.
    pub(super) fn is_from_a_file(&self) -> bool {
        self.file.is_some()
    }

    /// The file that holds an approval with no end for this principal.
    pub(super) fn file_that_names(&self, key: &PrincipalKey) -> Option<&str> {
        if self.in_file.contains(key) {
            self.file.as_deref()
        } else {
            None
        }
    }
}

fn principal(word: &str, respell: impl Fn(&str) -> Option<String>) -> Result<IamArn, &'static str> {
    let arn = IamArn::new(word);
    let matcher_stem = word
        .strip_prefix(arn::SSO_PREFIX)
        .and_then(|matcher| matcher.strip_suffix('*'));
    let key = matcher_stem.map_or_else(|| arn.key(), PrincipalKey::of);
    match key.flaw() {
        None if word.contains(",arn:") => Err("it holds several"),
        None => Ok(arn),
        Some(flaw) => respell(word).map(IamArn::new).ok_or(flaw),
    }
}
