//! A principal as IAM and EKS name it.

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

    /// Whether it names a role. A logical ID or a placeholder that stands for a whole ARN is taken
    /// for a role.
    pub fn is_role(&self) -> bool {
        if let Some((account_and_kind, _)) = self.0.split_once('/') {
            return account_and_kind.to_ascii_lowercase().ends_with(":role");
        }
        let is_placeholder = self.0.starts_with(['$', '{']) && !self.0.ends_with(":root");
        is_placeholder || self.is_logical_id()
    }

    /// The path between the kind and the name, which is `/` if there is none.
    pub fn path(&self) -> &str {
        match (self.0.find('/'), self.0.rfind('/')) {
            (Some(first), Some(last)) => self.0.get(first..=last).unwrap_or("/"),
            _ => "/",
        }
    }

    pub fn name(&self) -> &str {
        self.0.rsplit(['/', ':']).next().unwrap_or_default()
    }

    /// Whether part of it is left for a pipeline to fill in.
    pub fn has_placeholder(&self) -> bool {
        self.0.contains("${") || self.0.contains("{{")
    }

    /// Whether this is no ARN, but the logical ID of a role or user in a CloudFormation template.
    /// A user's is written as `user/ID`, and one in a nested stack as `Stack.ID`.
    pub fn is_logical_id(&self) -> bool {
        let id = self.0.strip_prefix("user/").unwrap_or(&self.0);
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-".contains(&byte);
        !id.is_empty() && id.bytes().all(is_allowed)
    }

    /// Whether both name the same principal under the same path. Their keys would ignore the path.
    pub fn is(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }

    /// The ARN of another principal of the same kind in the same account.
    pub fn sibling(&self, path: &str, name: &str) -> Self {
        let account_and_kind = self.0.split('/').next().unwrap_or_default();
        Self(format!("{account_and_kind}{path}{name}"))
    }

    /// Turns an assumed-role session into its role, without the path, which a session does not
    /// show. Any other ARN stays as it is.
    pub fn behind_session(self) -> Self {
        let Some((account, session)) = self.0.split_once(":assumed-role/") else {
            return self;
        };
        let account = account.replacen(":sts:", ":iam:", 1);
        let role = session.split('/').next().unwrap_or_default();
        Self(format!("{account}:role/{role}"))
    }

    /// The ARN as aws-auth must list it, which for a role means without its path.
    pub fn as_mapped(&self) -> Self {
        let path = self.path();
        if path == "/" || !self.is_role() {
            return self.clone();
        }
        // The slashes in a list of ARNs, or in a remark after one, do not make a path.
        if self.0.contains(char::is_whitespace) || path.contains("arn:") {
            return self.clone();
        }
        self.sibling("/", self.0.rsplit('/').next().unwrap_or_default())
    }

    /// The key by which the authenticator looks this principal up.
    pub fn key(&self) -> PrincipalKey {
        PrincipalKey::of(self.as_mapped().as_str())
    }
}

/// Whether a principal is a role, or is known only by a logical ID or a placeholder that may be one.
pub(super) fn may_be_role(key: &PrincipalKey) -> bool {
    key.is_role() || !(key.as_str().starts_with("arn:") || key.as_str().contains("user/"))
}

impl fmt::Display for IamArn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_roles_lose_their_path() {
        let role = IamArn::new("arn:aws:iam::1:role/a/b/C");
        assert_eq!(
            (role.key().as_str(), role.path()),
            ("arn:aws:iam::1:role/c", "/a/b/")
        );
        assert_eq!(
            IamArn::new("arn:aws:iam::1:user/a/B").key().as_str(),
            "arn:aws:iam::1:user/a/b"
        );
    }
}
