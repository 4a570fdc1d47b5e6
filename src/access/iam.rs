//! The IAM roles and users behind the ARNs, and what a change does to them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::arn::IamArn;
use super::fact::Fact;
use super::permission_set::{PermissionSetChange, permission_set_of};
use super::trust::TrustPolicy;
use crate::aws_auth::PrincipalKey;
use crate::aws_auth::arn::SSO_PREFIX;

/// How many hexadecimal digits Terraform adds to a `name_prefix`.
const TERRAFORM_SUFFIX_LENGTH: usize = 26;

#[derive(Clone, Default)]
pub struct Iam {
    pub identities: BTreeMap<PrincipalKey, Identity>,
    pub role_uses: Vec<RoleUse>,
    /// Whether IAM itself was asked. If not, all of this comes from a plan or a template.
    pub was_asked: bool,
    /// Prefixes of keys under which IAM listed everything, so that `identities` lacks nobody there.
    pub listed: Vec<String>,
    /// IAM was asked for each of these, and has no such principal.
    pub absent: BTreeSet<PrincipalKey>,
    /// The roles and users that a change creates, each as `(is_role, name in lower case)`.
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

/// One role or user.
#[derive(Clone)]
pub struct Identity {
    /// Where it was read, such as the address of a resource.
    pub origin: String,
    pub arn: IamArn,
    pub life: Life,
    pub created: Option<Timestamp>,
}

/// What becomes of a role or user in a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Exists,
    /// It is made again under the same name, and gets a new unique ID.
    Recreated,
    /// It is replaced by one whose name is not known until apply.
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
    /// Lays what a change says of IAM over what IAM itself said. The result is as whole as before.
    pub fn after(&self, change: &Self) -> Self {
        let (Some(live), Some(planned)) = (self.seen(), change.seen()) else {
            return change.clone();
        };
        let mut iam = Iam {
            role_uses: planned.role_uses.clone(),
            coming: planned.coming.clone(),
            trust: planned.trust.clone(),
            permission_sets: planned.permission_sets.clone(),
            ..live.clone()
        };
        for (key, identity) in &planned.identities {
            // Of a principal that stays as it is, IAM knows more than the change does.
            if identity.life != Life::Exists || !iam.identities.contains_key(key) {
                iam.identities.insert(key.clone(), identity.clone());
            }
        }
        Self::new(iam, self.is_whole())
    }

    /// Whether the principal exists, or `None` if IAM was not asked or could not say.
    pub fn has(&self, key: &PrincipalKey) -> Option<bool> {
        // IAM lists neither an account's root nor federated users, and both can log in.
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
        if iam.absent.contains(key) || iam.listed.iter().any(|prefix| arn.starts_with(prefix)) {
            return Some(false);
        }
        None
    }
}

impl Iam {
    /// The principal with this key, or the roles that an `sso:` matcher stands for.
    pub fn matched_by<'a>(&'a self, key: &'a PrincipalKey) -> impl Iterator<Item = &'a Identity> {
        let pattern = key.as_str().strip_prefix(SSO_PREFIX);
        let prefix = pattern.and_then(|pattern| pattern.strip_suffix('*'));
        let matched = prefix.into_iter().flat_map(|prefix| {
            self.identities
                .range(PrincipalKey::of(prefix)..)
                .take_while(move |(key, _)| key.as_str().starts_with(prefix))
                .map(|(_, identity)| identity)
        });
        self.identities.get(key).into_iter().chain(matched)
    }

    /// The principal that was most likely meant by one that does not exist.
    pub fn near_miss(&self, key: &PrincipalKey) -> Option<&IamArn> {
        let candidates = self.identities.iter().filter_map(|(other, identity)| {
            let typos = typos_between(key.name(), other.name())?;
            Some((typos, &identity.arn))
        });
        let (_, nearest) = candidates.min_by_key(|(typos, _)| *typos)?;
        Some(nearest)
    }

    /// Whether a change creates a principal of this name. A plan does not show in which account.
    pub fn is_coming(&self, key: &PrincipalKey) -> bool {
        !self.coming.is_empty()
            && self
                .coming
                .contains(&(key.is_role(), key.name().to_owned()))
    }

    /// Whether a change leaves nobody who can log in under this ARN.
    pub fn is_gone(&self, key: &PrincipalKey) -> bool {
        let identity = self.identities.get(key);
        identity.is_some_and(|identity| identity.life.is_gone())
            || self.permission_sets.iter().any(|set| set.deletes(key))
    }
}

/// Counts the typos that turn one name into the other, or gives `None` if they are too unlike.
fn typos_between(name: &str, other: &str) -> Option<usize> {
    let stem = without_generated_suffix(name);
    if name == other || (stem.is_some() && stem == without_generated_suffix(other)) {
        return Some(0);
    }
    let most_typos = (name.len() / 4).min(2);
    // Comparing lengths first spares the slower count for most of a large account's roles.
    if name.len().abs_diff(other.len()) > most_typos {
        return None;
    }
    Some(strsim::osa_distance(name, other)).filter(|typos| *typos <= most_typos)
}

/// Identity Center and Terraform's `name_prefix` both end a name in a suffix that changes whenever
/// the role is made again.
fn without_generated_suffix(name: &str) -> Option<&str> {
    if let Some(permission_set) = permission_set_of(name) {
        return Some(permission_set);
    }
    let stem_length = name.len().checked_sub(TERRAFORM_SUFFIX_LENGTH)?;
    let (stem, suffix) = name.split_at_checked(stem_length)?;
    let is_generated = suffix.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_generated.then_some(stem)
}
