//! The requests that the EKS API refuses. Only what EKS has yet to be asked is held to these rules,
//! since whatever it stores has passed them already.

use std::fmt;

use super::arn::IamArn;
use super::eks::{AccessEntry, Association, AuthMode, Compute, Freshness};
use super::facts::Facts;
use super::iam::Life;
use super::node_kind::EntryType;
use super::permission_set::SSO_ROLE_PREFIX;
use crate::aws_auth::PrincipalKey;
use crate::text::shown;

/// No group or username of an access entry may start with one of these.
const RESERVED_PREFIXES: [&str; 5] = ["system:", "eks:", "aws:", "amazon:", "iam:"];

/// Why EKS will refuse a request, and what to do about it. Neither part ends in a full stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub why: String,
    pub advice: Option<String>,
}

impl Refusal {
    pub fn new(why: impl Into<String>) -> Self {
        Self {
            why: why.into(),
            advice: None,
        }
    }

    pub fn advising(self, advice: impl Into<String>) -> Self {
        Self {
            advice: Some(advice.into()),
            ..self
        }
    }

    fn entries_are_off() -> Self {
        Self::new("the cluster's authentication mode is CONFIG_MAP")
            .advising("Set it to API_AND_CONFIG_MAP, which cannot be undone")
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.advice {
            Some(advice) => write!(f, "{}. {advice}", self.why),
            None => f.write_str(&self.why),
        }
    }
}

impl AuthMode {
    /// Why EKS will not change the mode from this one to `next`.
    pub fn refusal_of_change_to(self, next: Self) -> Option<Refusal> {
        if next < self {
            return Some(Refusal::new("the mode never moves back"));
        }
        if self == Self::ConfigMap && next == Self::Api {
            return Some(
                Refusal::new("the mode moves one step at a time")
                    .advising("Go to API_AND_CONFIG_MAP, add the access entries, then switch"),
            );
        }
        None
    }
}

impl Facts {
    /// The access entries for this key that EKS has or will accept. With `None`, it gives those
    /// whose principal is not known.
    pub fn accepted_entries<'a>(
        &'a self,
        key: Option<&PrincipalKey>,
    ) -> impl Iterator<Item = &'a AccessEntry> + use<'a> {
        let entries = self.eks.seen().map_or(&[][..], |eks| eks.entries_of(key));
        entries
            .iter()
            .filter(|entry| self.refusal_of_entry(entry).is_none())
    }

    /// Why EKS will not store this access entry.
    pub fn refusal_of_entry(&self, entry: &AccessEntry) -> Option<Refusal> {
        match entry.freshness {
            Freshness::Stored | Freshness::ByEks => None,
            // A stored node entry shows the reserved groups and username that EKS itself gave it.
            Freshness::Updated if entry.has_node_type() => None,
            Freshness::Updated => refusal_of_names(entry),
            Freshness::New => self.refusal_of_new_entry(entry),
        }
    }

    /// Why EKS will not associate this access policy.
    pub fn refusal_of_association(&self, association: &Association) -> Option<Refusal> {
        use EntryType::{Fargate, Hybrid, Linux, Windows};

        if association.freshness != Freshness::New {
            return None;
        }
        if self.mode() == Some(AuthMode::ConfigMap) {
            return Some(Refusal::entries_are_off());
        }
        let principal = association.principal.as_ref()?;
        let entry = self
            .accepted_entries(Some(&principal.key()))
            .find(|entry| entry.is_for(Some(principal)))?;
        let entry_type = entry.entry_type.as_ref()?;
        if !matches!(entry_type, Linux | Windows | Fargate | Hybrid) {
            return None;
        }
        let why = format!("an entry of type {entry_type} takes no access policy");
        Some(Refusal::new(why).advising("Remove the association"))
    }

    /// The access entry that makes EKS refuse to create this node group. If the group's role has an
    /// entry, EKS wants it to be of the group's type.
    pub fn entry_that_refuses(&self, compute: &Compute) -> Option<&AccessEntry> {
        if !compute.is_node_group() {
            return None;
        }
        let key = compute.role.as_ref()?.key();
        let needed = compute.kind.entry_type();
        self.accepted_entries(Some(&key)).find(|entry| {
            let has_other_type = entry.entry_type.as_ref().is_some_and(|has| *has != needed);
            has_other_type && !self.is_for_an_earlier_path(entry)
        })
    }

    /// Words that suggest a similar principal, to follow the news that IAM has no such principal.
    pub fn did_you_mean(&self, key: &PrincipalKey) -> String {
        match self.iam.seen().and_then(|iam| iam.near_miss(key)) {
            Some(arn) => format!(", though it has {arn}"),
            None => String::new(),
        }
    }

    fn refusal_of_new_entry(&self, entry: &AccessEntry) -> Option<Refusal> {
        if self.mode() == Some(AuthMode::ConfigMap) {
            return Some(Refusal::entries_are_off());
        }
        if let Some(arn) = &entry.principal {
            let refusal = self
                .refusal_of_arn(arn)
                .or_else(|| self.refusal_by_iam(arn))
                .or_else(|| self.refusal_of_second_entry(entry, arn));
            if refusal.is_some() {
                return refusal;
            }
        }
        if entry.has_node_type() {
            self.refusal_of_node_entry(entry)
        } else {
            refusal_of_names(entry)
        }
    }

    /// Whether this is a placeholder, or the logical ID of a role or user that the change declares.
    /// Nothing can be concluded from how either is spelt.
    fn stands_for_an_unknown_arn(&self, arn: &IamArn) -> bool {
        arn.has_placeholder() || (arn.is_logical_id() && self.identity(&arn.key()).is_some())
    }

    /// What EKS can tell is wrong from the ARN alone.
    fn refusal_of_arn(&self, arn: &IamArn) -> Option<Refusal> {
        if self.stands_for_an_unknown_arn(arn) {
            return None;
        }
        let key = arn.key();
        if key.as_str().split(':').nth(2) == Some("sts") {
            return Some(Refusal::new("it is an STS ARN").advising("Use the ARN of the IAM role"));
        }
        if let Some(flaw) = key.flaw() {
            return Some(Refusal::new(format!("that is no principal: {flaw}")));
        }
        if arn.path().starts_with("/aws-service-role/")
            || key.name().starts_with("awsservicerolefor")
        {
            return Some(
                Refusal::new("a service-linked role cannot have an access entry")
                    .advising("Leave it in aws-auth"),
            );
        }
        if arn.is_role() && key.name().starts_with(SSO_ROLE_PREFIX) && arn.path() == "/" {
            return Some(
                Refusal::new("the ARN lacks its path, which every Identity Center role has")
                    .advising("aws iam get-role prints it whole"),
            );
        }
        None
    }

    /// EKS asks IAM for the principal, so it must exist under exactly this ARN.
    fn refusal_by_iam(&self, arn: &IamArn) -> Option<Refusal> {
        let key = arn.key();
        let identity = self.identity(&key);
        if let Some(identity) = identity
            && identity.life.is_gone()
        {
            let origin = shown(&identity.origin);
            return Some(Refusal::new(format!(
                "that principal no longer exists once {origin} is applied"
            )));
        }
        if self.stands_for_an_unknown_arn(arn) {
            return None;
        }
        if self.iam.has(&key) == Some(false) {
            let suggestion = self.did_you_mean(&key);
            return Some(Refusal::new(format!(
                "IAM has no such principal{suggestion}"
            )));
        }
        let identity = identity?;
        if identity.life == Life::Replaced || identity.arn.path() == arn.path() {
            return None;
        }
        let advice = format!("Use {}", identity.arn);
        Some(Refusal::new("the ARN must hold the role's path").advising(advice))
    }

    fn refusal_of_second_entry(&self, entry: &AccessEntry, arn: &IamArn) -> Option<Refusal> {
        let entries = self.eks.seen()?.entries_of(Some(&arn.key()));
        let rival = entries.iter().find(|other| {
            !std::ptr::eq(*other, entry)
                && (other.is_being_made() || !self.is_for_an_earlier_path(other))
        })?;
        let why = format!(
            "a principal has one entry at most, and {} is for the same one",
            shown(&rival.origin)
        );
        Some(Refusal::new(why).advising("Keep one"))
    }

    fn refusal_of_node_entry(&self, entry: &AccessEntry) -> Option<Refusal> {
        let entry_type = entry.entry_type.as_ref()?;
        let has_groups = entry.groups.as_ref().is_some_and(|all| !all.is_empty());
        let has_username = entry.username.as_ref().is_some_and(|name| !name.is_empty());
        if has_groups || has_username {
            let why = format!("an entry of type {entry_type} takes no groups and no username");
            return Some(Refusal::new(why).advising("Leave them out"));
        }
        let arn = entry.principal.as_ref()?;
        if self.stands_for_an_unknown_arn(arn)
            || (arn.is_role() && self.may_be_in_cluster_account(&arn.key()))
        {
            return None;
        }
        Some(Refusal::new(format!(
            "an entry of type {entry_type} must name a role in the cluster's own account"
        )))
    }
}

fn refusal_of_names(entry: &AccessEntry) -> Option<Refusal> {
    for group in entry.groups.iter().flatten() {
        if let Some(prefix) = reserved_prefix(group) {
            let group = shown(group);
            let why = format!("no group may start with \"{prefix}\", as {group} does");
            return Some(Refusal::new(why).advising(
                "For an admin, associate AmazonEKSClusterAdminPolicy at cluster scope. \
                 For a node, set the entry's type",
            ));
        }
    }
    refusal_of_username(entry.username.as_deref()?)
}

fn refusal_of_username(username: &str) -> Option<Refusal> {
    if let Some(prefix) = reserved_prefix(username) {
        let why = format!("no username may start with \"{prefix}\"");
        return Some(Refusal::new(why).advising("Choose another, or leave it out"));
    }
    let (before_session, _) = username.split_once("{{SessionName")?;
    if before_session.contains(':') {
        return None;
    }
    Some(Refusal::new(
        "a username needs a colon before {{SessionName}}, as in dev:{{SessionName}}",
    ))
}

/// Why an access entry cannot keep a username that the map allows.
pub fn unusable_username(username: &str) -> Option<String> {
    if let Some(refusal) = refusal_of_username(username) {
        return Some(refusal.to_string());
    }
    let without_sessions = username
        .replace("{{SessionName}}", "")
        .replace("{{SessionNameRaw}}", "");
    if without_sessions.contains("{{") {
        let why = "an access entry has no template but {{SessionName}} and {{SessionNameRaw}}";
        return Some(why.to_owned());
    }
    None
}

pub fn is_reserved(name: &str) -> bool {
    reserved_prefix(name).is_some()
}

fn reserved_prefix(name: &str) -> Option<&'static str> {
    RESERVED_PREFIXES
        .into_iter()
        .find(|prefix| name.starts_with(prefix))
}
