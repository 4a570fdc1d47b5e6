//! The roles and users behind the ARNs.

use std::collections::BTreeMap;
use std::fmt;

use crate::aws_auth::PrincipalKey;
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

#[derive(Default)]
pub struct Iam {
    pub identities: BTreeMap<PrincipalKey, Identity>,
    pub role_uses: Vec<RoleUse>,
}

pub struct Identity {
    /// What described it, such as a resource's address.
    pub origin: String,
    pub arn: IamArn,
    pub life: Life,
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
pub struct RoleUse {
    pub origin: String,
    pub role_name: String,
}

impl Iam {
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
