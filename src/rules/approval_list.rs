//! Approvals that are kept in Git: in the settings file, and in the file that `--approvals` names.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::scope::{Occasion, Scope};
use crate::access::IamArn;
use crate::aws_auth::{PrincipalKey, arn};
use crate::pattern::Pattern;
use crate::text::shown;

/// One item of `gate.approvals` in the settings file.
#[derive(Clone)]
pub struct DatedApproval {
    pub principal: IamArn,
    pub scope: Scope,
    pub reason: String,
}

#[derive(Clone, Default)]
pub struct ApprovalList {
    /// The name of the file of `--approvals`, if there is one.
    file: Option<String>,
    /// The file's lines. They have no end, so each counts until someone removes it.
    in_file: HashSet<PrincipalKey>,
    /// The ARNs on a command line, which count for that one run.
    for_this_run: HashSet<PrincipalKey>,
    /// Only a command line may have these. In Git, one would switch the guard off for good.
    patterns: Vec<Pattern>,
    /// The name of the settings file, if that has a list of approvals.
    settings_file: Option<String>,
    /// Its approvals. They count for nothing until [`Self::on`] has sorted them into the next two.
    dated: Vec<DatedApproval>,
    in_force: HashMap<PrincipalKey, DatedApproval>,
    /// For each of the others, why it does not count.
    not_in_force: HashMap<PrincipalKey, String>,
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
            let arn = match approved_principal(line, &respell) {
                Ok(arn) if line.contains(":user/") => Ok(arn),
                _ => approved_principal(uncommented, &respell),
            };
            let arn = arn.map_err(|flaw| {
                format!("line {number} is not one ARN: {flaw}. Start a comment with #")
            })?;
            list.in_file.insert(arn.key());
        }
        Ok(list)
    }

    /// Adds the approvals of the settings file.
    pub fn add_dated(&mut self, settings_file: &str, approvals: Vec<DatedApproval>) {
        self.settings_file = Some(settings_file.to_owned());
        self.dated = approvals;
    }

    /// The list as it counts in one cluster at one time.
    pub fn on(&self, occasion: Occasion) -> Self {
        let mut list = self.clone();
        for approval in &self.dated {
            let key = approval.principal.key();
            match approval.scope.why_not(occasion) {
                None => {
                    list.in_force.insert(key, approval.clone());
                }
                Some(why) => {
                    list.not_in_force.insert(key, why);
                }
            }
        }
        list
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
        let mut by_alias = self.dated.clone();
        by_alias.retain(|approval| approval.principal.key() == alias);
        for approval in by_alias {
            let principal = arn.clone();
            self.dated.push(DatedApproval {
                principal,
                ..approval
            });
        }
    }

    pub fn names(&self, key: &PrincipalKey) -> bool {
        self.names_for_good(key) || self.in_force.contains_key(key)
    }

    /// When the principal's approval ends, if only the settings file approves it.
    pub fn end_for(&self, key: &PrincipalKey) -> Option<Timestamp> {
        if self.names_for_good(key) {
            return None;
        }
        self.in_force.get(key)?.scope.end()
    }

    /// What the settings file says of this principal's loss, with no capital and no full stop.
    pub fn remark_on(&self, key: &PrincipalKey) -> Option<String> {
        let file = shown(self.settings_file.as_ref()?);
        let of = |arn: &str| format!("the approval of {} in {file}", shown(arn));
        if let Some(approval) = self.in_force.get(key) {
            let until = approval.scope.until?;
            let reason = shown(&approval.reason);
            let subject = of(approval.principal.as_str());
            return Some(format!("{subject} counts through {until} ({reason})"));
        }
        if let Some(why) = self.not_in_force.get(key) {
            return Some(format!("{} {why}", of(key.as_str())));
        }
        // A bare name is valid in the file, where it stands for a template's logical ID.
        let mut names = self.dated.iter().map(|item| item.principal.as_str());
        let bare_name = names.find(|name| name.eq_ignore_ascii_case(key.name()))?;
        Some(format!("{} needs the whole ARN", of(bare_name)))
    }

    fn names_for_good(&self, key: &PrincipalKey) -> bool {
        self.in_file.contains(key)
            || self.for_this_run.contains(key)
            || self
                .patterns
                .iter()
                .any(|pattern| pattern.matches(key.as_str()))
    }

    /// Having a list, even an empty one, says that the pipeline arms what the change itself justifies.
    pub(super) fn is_from_a_file(&self) -> bool {
        self.file.is_some() || self.settings_file.is_some()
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

/// Vouches for what names a principal in a template: a logical ID, or an ARN that holds a `${...}` as
/// reports print it.
pub fn name_in_a_template(word: &str) -> Option<String> {
    let name = IamArn::new(word);
    let is_one_name =
        name.is_logical_id() || (name.has_placeholder() && !word.contains(char::is_whitespace));
    is_one_name.then(|| word.to_owned())
}

/// Reads the principal that an approval names.
pub fn approved_principal(
    word: &str,
    respell: impl Fn(&str) -> Option<String>,
) -> Result<IamArn, &'static str> {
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
