//! The parts of the ConfigMap that a verdict depends on.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::arn::PrincipalKey;
use super::managers::Manager;

pub const NAMESPACE: &str = "kube-system";
pub const NAME: &str = "aws-auth";

pub const ALLOW_REMOVAL: &str = "aws-auth-guard.io/allow-removal";
pub const ALLOW_UNTIL: &str = "aws-auth-guard.io/allow-until";
pub const BREAK_GLASS: &str = "aws-auth-guard.io/break-glass";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    pub data: BTreeMap<String, String>,
    pub immutable: bool,
    pub annotations: Annotations,
    pub resource_version: Option<String>,
    /// Empty where the source does not show them.
    pub managers: Vec<Manager>,
}

impl Document {
    pub fn text(&self, key: Key) -> Option<&str> {
        self.data.get(key.name()).map(String::as_str)
    }

    /// Far cheaper than reading it, and never wrong when it says no.
    pub fn may_name(&self, principals: &[PrincipalKey]) -> bool {
        Key::ALL.into_iter().filter_map(|key| self.text(key)).any(|text| {
            let text = text.to_ascii_lowercase();
            let names = |principal: &PrincipalKey| {
                let name = principal.name().trim_start_matches("account ");
                name.contains('*') || text.contains(name)
            };
            // An escape or a tag can spell a name in other letters.
            principals.iter().any(names) || text.contains('\\') || text.contains('!')
        })
    }
}

/// The guard's own annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Annotations {
    #[serde(rename = "aws-auth-guard.io/allow-removal", skip_serializing_if = "Option::is_none")]
    pub allow_removal: Option<String>,
    #[serde(rename = "aws-auth-guard.io/allow-until", skip_serializing_if = "Option::is_none")]
    pub allow_until: Option<String>,
    #[serde(rename = "aws-auth-guard.io/break-glass", skip_serializing_if = "Option::is_none")]
    pub break_glass: Option<String>,
}

impl Annotations {
    /// `allow-until`, if it is an RFC 3339 time.
    pub fn end(&self) -> Option<Timestamp> {
        let text = self.allow_until.as_deref()?.trim();
        // jiff also takes ISO 8601's shorter forms, which RFC 3339 does not.
        let is_in_full =
            text.get(16..17) == Some(":") && (text.ends_with(['Z', 'z']) || text.bytes().nth_back(2) == Some(b':'));
        text.parse().ok().filter(|_| is_in_full)
    }

    pub fn pick(all: &BTreeMap<String, String>) -> Self {
        Self {
            allow_removal: all.get(ALLOW_REMOVAL).cloned(),
            allow_until: all.get(ALLOW_UNTIL).cloned(),
            break_glass: all.get(BREAK_GLASS).cloned(),
        }
    }
}

/// The `data` keys that the authenticator reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub enum Key {
    #[serde(rename = "mapRoles")]
    Roles,
    #[serde(rename = "mapUsers")]
    Users,
    #[serde(rename = "mapAccounts")]
    Accounts,
}

impl Key {
    pub const ALL: [Self; 3] = [Self::Roles, Self::Users, Self::Accounts];

    pub fn name(self) -> &'static str {
        match self {
            Self::Roles => "mapRoles",
            Self::Users => "mapUsers",
            Self::Accounts => "mapAccounts",
        }
    }

    /// The key that a `data` key is, or was probably meant to be.
    pub fn resembling(name: &str) -> Option<Self> {
        let letters = |name: &str| {
            let mut letters = name.to_ascii_lowercase().into_bytes();
            letters.retain(|letter| letter.is_ascii_alphanumeric() && *letter != b's');
            letters.sort_unstable();
            letters
        };
        let find = |is_match: &dyn Fn(&str) -> bool| Self::ALL.into_iter().find(|key| is_match(key.name()));
        find(&|own| own == name).or_else(|| {
            let wanted = letters(name);
            find(&|own| letters(own) == wanted)
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
