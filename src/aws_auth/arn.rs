//! Identifies a principal as the authenticator does, and says which ARNs can never match a caller.
//!
//! The authenticator compares each entry with the caller's canonical ARN, so an entry with any
//! other spelling grants nothing.

use std::sync::Arc;

/// An entry with an `sso` field matches every role of a permission set. Such a matcher counts as
/// one principal, whose key starts with this.
pub const SSO_PREFIX: &str = "sso:";

/// What the authenticator looks a caller up by: its ARN in lower case, a role's without its path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PrincipalKey(Arc<str>);

impl PrincipalKey {
    /// Takes an ARN as the map or an approval spells it. It does not remove a role's path, because
    /// the authenticator does not either: such a key matches nobody.
    pub fn of(arn: &str) -> Self {
        Self(arn.to_lowercase().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn account(&self) -> Option<&str> {
        self.0.trim_start_matches(SSO_PREFIX).split(':').nth(4)
    }

    /// A stand-in for an ARN that is not known yet, such as a logical ID, is taken to be a role.
    pub fn is_role(&self) -> bool {
        let is_stand_in = !self.0.starts_with("arn:") && !self.0.contains('/');
        self.0.contains(":role/") || is_stand_in
    }

    pub fn is_matcher(&self) -> bool {
        self.0.starts_with(SSO_PREFIX)
    }

    /// Whether it is an `sso:` matcher that stands for `role`.
    pub fn matches(&self, role: &Self) -> bool {
        self.0
            .strip_prefix(SSO_PREFIX)
            .and_then(|pattern| pattern.strip_suffix('*'))
            .is_some_and(|stem| role.0.starts_with(stem))
    }

    /// The name of the role or user.
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// Why no caller can have this ARN, if none can.
    pub fn flaw(&self) -> Option<&'static str> {
        flaw(&self.0)
    }
}

fn flaw(key: &str) -> Option<&'static str> {
    // The test of bytes is only a fast path for the usual ARN.
    if !key.bytes().all(|byte| byte.is_ascii_graphic()) && key.contains(char::is_whitespace) {
        return Some("it holds white space");
    }
    let mut parts = key.splitn(6, ':');
    let [
        Some("arn"),
        Some(partition),
        Some(service),
        Some(region),
        Some(account),
        Some(resource),
    ] = std::array::from_fn(|_| parts.next())
    else {
        return Some("it is not an ARN such as arn:aws:iam::ACCOUNT:role/NAME");
    };
    if !is_partition(partition) {
        return Some("its partition is not one of AWS's");
    }
    if !region.is_empty() {
        return Some("an IAM ARN has no region");
    }
    if !is_account(account) {
        return Some("its account is not 12 digits");
    }
    let name = match (service, resource.split_once('/')) {
        ("iam", None) if resource == "root" => return None,
        ("iam", Some(("role", name))) if name.contains('/') => {
            return Some("a role's ARN must leave out its path");
        }
        ("iam", Some(("role", name))) | ("sts", Some(("federated-user", name))) => name,
        ("iam", Some(("user", path))) if path.chars().all(|c| c.is_ascii_graphic()) => {
            path.rsplit('/').next().unwrap_or_default()
        }
        (_, Some(("instance-profile", _))) => {
            return Some("it names an instance profile; use the role's ARN");
        }
        (_, Some(("assumed-role", _))) => return Some("it names a session; use the role's ARN"),
        _ => return Some("it names no IAM role or user"),
    };
    if name.contains('*') {
        return Some("an ARN is matched whole, and * is no wildcard");
    }
    if !is_name(name) {
        return Some("an IAM name has only letters, digits and +=,.@_-");
    }
    None
}

pub fn is_partition(text: &str) -> bool {
    matches!(
        text,
        "aws" | "aws-cn" | "aws-us-gov" | "aws-eusc" | "aws-iso"
    ) || text
        .strip_prefix("aws-iso-")
        .is_some_and(|letter| letter.len() == 1)
}

pub fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+=,.@_-".contains(&byte))
}

/// Finds the ARNs in text that the authenticator does not read, so that a message can name them.
pub fn mentioned_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "\"'[]{}".contains(c))
        .filter(|word| {
            word.get(..4)
                .is_some_and(|start| start.eq_ignore_ascii_case("arn:"))
        })
        .map(|word| word.trim_end_matches(','))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arns_that_a_caller_can_have() {
        for arn in [
            "arn:aws:iam::111122223333:role/a+=,.@_-",
            "arn:aws-cn:iam::111122223333:root",
            "arn:aws-us-gov:sts::111122223333:federated-user/pat",
            "arn:aws-iso-b:iam::111122223333:user/it's/$(x)`y`:z/pat",
        ] {
            assert_eq!(flaw(arn), None, "{arn}");
        }
    }

    #[test]
    fn arns_that_no_caller_can_have_say_why() {
        for (arn, why) in [
            ("arn:aws:iam::111122223333:role/team/a", "path"),
            (
                "arn:aws:iam::111122223333:instance-profile/a",
                "instance profile",
            ),
            ("arn:aws:sts::111122223333:assumed-role/a/b", "session"),
            ("arn:aws:iam:eu-west-1:111122223333:role/a", "region"),
            ("arn:aws:iam::11112222333:role/a", "12 digits"),
            ("arn:aws:iam::111122223333:role/a\n", "white space"),
            ("arn:aws:iam::111122223333:role/${name}", "letters"),
            ("arn:aws:iam::111122223333:user/path/", "letters"),
            ("arn:aws:iam::111122223333:group/a", "no IAM role"),
            ("arn:asw:iam::111122223333:role/a", "partition"),
            ("nodes", "not an ARN"),
        ] {
            assert!(flaw(arn).is_some_and(|flaw| flaw.contains(why)), "{arn}");
        }
    }
}
