//! The Kubernetes identity that a principal takes from its source: a username, groups and, for an
//! access entry, access policies. This is step 2 of `resolve`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::arn::IamArn;
use super::eks::AccessEntry;
use super::principal::{AuthSource, Level, Principal};
use super::resolve::Access;
use crate::aws_auth::node::MASTERS;
use crate::aws_auth::{Entry, PrincipalKey};

const CREATOR_USERNAME: &str = "kubernetes-admin";
static CREATOR_GROUPS: LazyLock<[String; 1]> = LazyLock::new(|| [MASTERS.to_owned()]);

impl<'a> Access<'a> {
    /// Returns the principal with its names and policies. The later steps fill in the rest.
    pub(super) fn identify(
        self,
        key: &PrincipalKey,
        source: AuthSource<'a>,
        map_entry: Option<&'a Entry>,
    ) -> Principal<'a> {
        let spelling = self.spelling(key, source);
        let username = match source {
            AuthSource::Entry(entry) => username_of(entry),
            AuthSource::Map(entry) | AuthSource::Matcher(entry) => {
                Some(entry.username.as_str().into())
            }
            AuthSource::Creator => Some(CREATOR_USERNAME.into()),
            AuthSource::Account => {
                let arn = IamArn::new(spelling.unwrap_or(key.as_str())).as_mapped();
                Some(arn.as_str().to_owned().into())
            }
            AuthSource::Nothing => Some("".into()),
        };
        let groups: Option<&[String]> = match source {
            AuthSource::Entry(entry) => entry.groups.as_deref(),
            AuthSource::Map(entry) | AuthSource::Matcher(entry) => Some(&entry.groups),
            AuthSource::Creator => Some(&*CREATOR_GROUPS),
            AuthSource::Account | AuthSource::Nothing => Some(&[]),
        };
        let policies = match (source, self.facts.eks.seen()) {
            (AuthSource::Entry(entry), Some(eks)) => eks.policies_of(key, entry).collect(),
            _ => Vec::new(),
        };
        Principal {
            key: key.clone(),
            spelling,
            source,
            mapped: map_entry,
            username,
            groups,
            policies,
            obstacle: None,
            gets_in: None,
            admin: Level::No,
            admin_grants: Vec::new(),
            node: Level::No,
            is_used: false,
            runs_instances: false,
            nodes: Vec::new(),
            unseen: BTreeSet::new(),
            facts: self.facts,
        }
    }

    /// The ARN as the source spells it. If the source does not name the principal, IAM may.
    fn spelling(self, key: &PrincipalKey, source: AuthSource<'a>) -> Option<&'a str> {
        match source {
            AuthSource::Entry(entry) => entry.principal.as_ref().map(IamArn::as_str),
            AuthSource::Map(entry) => Some(entry.arn.as_str()),
            AuthSource::Creator => self.creator(key).map(IamArn::as_str),
            AuthSource::Matcher(_) | AuthSource::Nothing => {
                Some(self.facts.identity(key)?.arn.as_str())
            }
            AuthSource::Account => match self.facts.identity(key) {
                Some(identity) => Some(identity.arn.as_str()),
                None => self.spelling_in_a_binding(key),
            },
        }
    }

    /// The username that `mapAccounts` gives is the ARN with its letter case, which a key has lost.
    /// Without IAM, a binding that names the principal is taken to spell it right.
    fn spelling_in_a_binding(self, key: &PrincipalKey) -> Option<&'a str> {
        let usernames = self.facts.rbac.seen()?.admins.users.keys();
        usernames
            .map(String::as_str)
            .find(|username| username.eq_ignore_ascii_case(key.as_str()))
    }
}

/// If a standard entry gives no username, EKS makes one from the principal's ARN.
fn username_of(entry: &AccessEntry) -> Option<Cow<'_, str>> {
    let username = entry.username.as_deref()?;
    let arn = entry.principal.as_ref()?;
    if !username.is_empty() || entry.has_node_type() {
        return Some(username.into());
    }
    match arn.as_mapped().as_str().split_once(":role/") {
        Some((account, role)) => {
            let account = account.replacen(":iam:", ":sts:", 1);
            Some(format!("{account}:assumed-role/{role}/{{{{SessionName}}}}").into())
        }
        None => Some(arn.as_str().into()),
    }
}
