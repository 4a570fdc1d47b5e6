//! The roles and users behind the ARNs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;

use super::Fact;
use crate::aws_auth::PrincipalKey;
use crate::aws_auth::arn::SSO_PREFIX;
use crate::text::shown;

/// An ARN as IAM spells it, with its letter case and its path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct IamArn(String);

impl IamArn {
    pub fn new(arn: impl Into<String>) -> Self {
        Self(arn.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_role(&self) -> bool {
        self.0.split_once('/').is_some_and(|(head, _)| head.to_ascii_lowercase().ends_with(":role"))
    }

    /// `/` where it has none.
    pub fn path(&self) -> &str {
        self.0.find('/').zip(self.0.rfind('/')).and_then(|(first, last)| self.0.get(first..=last)).unwrap_or("/")
    }

    /// The same kind of principal in the same account.
    pub fn sibling(&self, path: &str, name: &str) -> Self {
        Self(format!("{}{path}{name}", self.0.split('/').next().unwrap_or_default()))
    }

    /// The role of an assumed-role session, which shows no path. Any other ARN stays as it is.
    pub fn behind_session(self) -> Self {
        let Some((head, session)) = self.0.split_once(":assumed-role/") else { return self };
        Self(format!("{}:role/{}", head.replacen(":sts:", ":iam:", 1), session.split('/').next().unwrap_or_default()))
    }

    /// As aws-auth must list it: a role loses its path.
    pub fn as_mapped(&self) -> Self {
        // A list of ARNs, or one with a remark after it, is no ARN with a path.
        let is_one_arn = !self.0.contains(char::is_whitespace) && !self.path().contains("arn:");
        if self.is_role() && is_one_arn {
            self.sibling("/", self.0.rsplit('/').next().unwrap_or_default())
        } else {
            self.clone()
        }
    }

    pub fn key(&self) -> PrincipalKey {
        PrincipalKey::of(self.as_mapped().as_str())
    }
}

impl fmt::Display for IamArn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.0))
    }
}

#[derive(Clone, Default)]
pub struct Iam {
    pub identities: BTreeMap<PrincipalKey, Identity>,
    pub role_uses: Vec<RoleUse>,
    /// Every identity whose key starts with one of these is known.
    pub listed: Vec<String>,
    /// IAM was asked for each of these, and has no such principal.
    pub absent: BTreeSet<PrincipalKey>,
    /// In lower case. A change makes these, so IAM is right not to have them yet.
    pub coming: BTreeSet<String>,
}

#[derive(Clone)]
pub struct Identity {
    /// What described it, such as a resource's address.
    pub origin: String,
    pub arn: IamArn,
    pub life: Life,
    pub created: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Exists,
    /// Under the same name, with a new unique ID.
    Recreated,
    /// By one whose name is not known yet.
    Replaced,
    Renamed,
    Destroyed,
}

/// Something other than a managed node group that starts nodes with a role.
#[derive(Clone)]
pub struct RoleUse {
    pub origin: String,
    pub role_name: String,
}

impl Fact<Iam> {
    /// With what a change does on top. It is as whole as it was.
    pub fn after(&self, change: &Self) -> Self {
        let Some((live, change)) = self.seen().zip(change.seen()) else { return change.clone() };
        let mut iam = Iam { role_uses: change.role_uses.clone(), coming: change.coming.clone(), ..live.clone() };
        let changed = change.identities.iter().filter(|(_, identity)| identity.life != Life::Exists);
        iam.identities.extend(changed.map(|(key, identity)| (key.clone(), identity.clone())));
        for (key, identity) in &change.identities {
            iam.identities.entry(key.clone()).or_insert_with(|| identity.clone());
        }
        Self::new(iam, self.is_whole())
    }

    /// `None` where IAM was not asked, or cannot say. A root or a federated user is not IAM's to list.
    pub fn has(&self, key: &PrincipalKey) -> Option<bool> {
        if key.as_str().ends_with(":root") || key.as_str().contains(":federated-user/") {
            return Some(true);
        }
        let iam = self.seen()?;
        if iam.coming.contains(key.name()) || iam.matched_by(key).next().is_some() {
            return Some(true);
        }
        let arn = key.as_str().trim_start_matches(SSO_PREFIX);
        (iam.absent.contains(key) || iam.listed.iter().any(|prefix| arn.starts_with(prefix))).then_some(false)
    }
}

/// IAM Identity Center and Terraform's `name_prefix` each end a name in a suffix that changes with the role.
fn without_generated_suffix(name: &str) -> Option<&str> {
    if name.starts_with("awsreservedsso_") {
        return name.rsplit_once('_').map(|(permission_set, _)| permission_set);
    }
    let (stem, suffix) = name.split_at_checked(name.len().checked_sub(26)?)?;
    suffix.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(stem)
}

impl Iam {
    /// The one with that key, or those that an `sso:` matcher stands for.
    pub fn matched_by<'a>(&'a self, key: &'a PrincipalKey) -> impl Iterator<Item = &'a Identity> {
        let stem = key.as_str().strip_prefix(SSO_PREFIX).and_then(|pattern| pattern.strip_suffix('*'));
        let matched = stem.into_iter().flat_map(|stem| {
            let from_stem = self.identities.range(PrincipalKey::of(stem)..);
            from_stem.take_while(move |(key, _)| key.as_str().starts_with(stem)).map(|(_, identity)| identity)
        });
        self.identities.get(key).into_iter().chain(matched)
    }

    /// The principal that was most likely meant by one that does not exist.
    pub fn near_miss(&self, key: &PrincipalKey) -> Option<&IamArn> {
        let (name, stem) = (key.name(), without_generated_suffix(key.name()));
        let most_slips = (name.len() / 4).min(2);
        let distance = |other: &str| {
            if other == name || (stem.is_some() && stem == without_generated_suffix(other)) {
                return Some(0);
            }
            let slips = (other.len().abs_diff(name.len()) <= most_slips).then(|| strsim::osa_distance(name, other));
            slips.filter(|slips| *slips <= most_slips)
        };
        let near =
            self.identities.iter().filter_map(|(other, identity)| Some((distance(other.name())?, &identity.arn)));
        near.min_by_key(|(distance, _)| *distance).map(|(_, arn)| arn)
    }

    pub fn life(&self, key: &PrincipalKey) -> Option<Life> {
        self.identities.get(key).map(|identity| identity.life)
    }

    /// Nobody can log in under this ARN any more.
    pub fn is_gone(&self, key: &PrincipalKey) -> bool {
        matches!(self.life(key), Some(Life::Renamed | Life::Destroyed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_roles_lose_their_path() {
        let role = IamArn::new("arn:aws:iam::1:role/a/b/C");
        assert_eq!((role.key().as_str(), role.path()), ("arn:aws:iam::1:role/c", "/a/b/"));
        assert_eq!(IamArn::new("arn:aws:iam::1:user/a/B").key().as_str(), "arn:aws:iam::1:user/a/b");
    }
}
