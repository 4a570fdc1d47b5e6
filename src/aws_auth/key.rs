//! The keys of the map.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The `data` keys that the authenticator reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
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
        let find = |is_match: &dyn Fn(&str) -> bool| {
            Self::ALL.into_iter().find(|key| is_match(key.name()))
        };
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
