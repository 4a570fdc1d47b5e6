//! The roles and users behind the ARNs.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::arn::IamArn;
use super::fact::Fact;
use super::permission_set::PermissionSetChange;
use super::trust::TrustPolicy;
use crate::aws_auth::PrincipalKey;
use crate::aws_auth::arn::SSO_PREFIX;

#[derive(Clone, Default)]
pub struct Iam {
    pub identities: BTreeMap<PrincipalKey, Identity>,
    pub role_uses: Vec<RoleUse>,
    /// Otherwise all of this comes from a change.
    pub was_asked: bool,
    /// Every identity whose key starts with one of these is known.
    pub listed: Vec<String>,
    /// IAM was asked for each of these, and has no such principal.
    pub absent: BTreeSet<PrincipalKey>,
    /// A change makes these: whether each is a role, and its name in lower case.
    pub coming: BTreeSet<(bool, String)>,
    /// The trust policies that are known. A role that is not listed may trust anyone.
    pub trust: BTreeMap<PrincipalKey, RoleTrust>,
    /// What a change does to the permission sets behind Identity Center's roles.
    pub permission_sets: Vec<PermissionSetChange>,
}

/// A role's trust policy, and where it was read.
#[derive(Clone)]
pub struct RoleTrust {
    /// The address of the role's resource.
    pub origin: String,
    pub policy: TrustPolicy,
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

impl Life {
    /// Whether nobody can log in under the old ARN any more.
    pub fn is_gone(self) -> bool {
        matches!(self, Self::Renamed | Self::Destroyed)
    }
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
        let Some((live, change)) = self.seen().zip(change.seen()) else {
            return change.clone();
        };
        let mut iam = Iam {
            role_uses: change.role_uses.clone(),
            coming: change.coming.clone(),
            trust: change.trust.clone(),
            permission_sets: change.permission_sets.clone(),
            ..live.clone()
        };
        let changed = change
            .identities
            .iter()
            .filter(|(_, identity)| identity.life != Life::Exists);
        iam.identities
            .extend(changed.map(|(key, identity)| (key.clone(), identity.clone())));
        for (key, identity) in &change.identities {
            iam.identities
                .entry(key.clone())
                .or_insert_with(|| identity.clone());
        }
        Self::new(iam, self.is_whole())
    }

    /// `None` where IAM was not asked, or cannot say. A root or a federated user is not IAM's to list.
    pub fn has(&self, key: &PrincipalKey) -> Option<bool> {
        if key.as_str().ends_with(":root") || key.as_str().contains(":federated-user/") {
            return Some(true);
        }
        let iam = self.seen()?;
        if iam.is_gone(key) {
            return Some(false);
        }
        if iam.matched_by(key).next().is_some() || iam.is_coming(key) {
            return Some(true);
        }
        let arn = key.as_str().trim_start_matches(SSO_PREFIX);
        (iam.absent.contains(key) || iam.listed.iter().any(|prefix| arn.starts_with(prefix)))
            .then_some(false)
    }
}

/// IAM Identity Center and Terraform's `name_prefix` each end a name in a suffix that changes with the role.
fn without_generated_suffix(name: &str) -> Option<&str> {
    if name.starts_with("awsreservedsso_") {
        return name
            .rsplit_once('_')
            .map(|(permission_set, _)| permission_set);
    }
    let (stem, suffix) = name.split_at_checked(name.len().checked_sub(26)?)?;
    suffix
        .bytes()
        .all(|byte| byte.is_ascii_hexdigit())
        .then_some(stem)
}

impl Iam {
    /// The one with that key, or those that an `sso:` matcher stands for.
    pub fn matched_by<'a>(&'a self, key: &'a PrincipalKey) -> impl Iterator<Item = &'a Identity> {
        let stem = key
            .as_str()
            .strip_prefix(SSO_PREFIX)
            .and_then(|pattern| pattern.strip_suffix('*'));
        let matched = stem.into_iter().flat_map(|stem| {
            let from_stem = self.identities.range(PrincipalKey::of(stem)..);
            from_stem
                .take_while(move |(key, _)| key.as_str().starts_with(stem))
                .map(|(_, identity)| identity)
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
            let slips = (other.len().abs_diff(name.len()) <= most_slips)
                .then(|| strsim::osa_distance(name, other));
            slips.filter(|slips| *slips <= most_slips)
        };
        let near = self
            .identities
            .iter()
            .filter_map(|(other, identity)| Some((distance(other.name())?, &identity.arn)));
        near.min_by_key(|(distance, _)| *distance)
            .map(|(_, arn)| arn)
    }

    /// A change makes a principal of this name. It does not show in which account.
    pub fn is_coming(&self, key: &PrincipalKey) -> bool {
        !self.coming.is_empty()
            && self
                .coming
                .contains(&(key.is_role(), key.name().to_owned()))
    }

    pub fn life(&self, key: &PrincipalKey) -> Option<Life> {
        self.identities.get(key).map(|identity| identity.life)
    }

    /// Nobody can log in under this ARN any more.
    pub fn is_gone(&self, key: &PrincipalKey) -> bool {
        matches!(self.life(key), Some(Life::Renamed | Life::Destroyed))
            || self.permission_sets.iter().any(|set| set.deletes(key))
    }
}
