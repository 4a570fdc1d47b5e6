//! The `data` keys of aws-auth that the authenticator reads.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    IntoStaticStr,
)]
pub enum Key {
    #[serde(rename = "mapRoles")]
    #[strum(to_string = "mapRoles")]
    Roles,
    #[serde(rename = "mapUsers")]
    #[strum(to_string = "mapUsers")]
    Users,
    #[serde(rename = "mapAccounts")]
    #[strum(to_string = "mapAccounts")]
    Accounts,
}

impl Key {
    pub const ALL: [Self; 3] = [Self::Roles, Self::Users, Self::Accounts];

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The key that `name` is, or was probably meant to be, as with `maproles` or `map_role`.
    pub fn resembling(name: &str) -> Option<Self> {
        if let Some(exact) = Self::ALL.into_iter().find(|key| key.name() == name) {
            return Some(exact);
        }
        let letters = sorted_letters(name);
        Self::ALL
            .into_iter()
            .find(|key| sorted_letters(key.name()) == letters)
    }
}

/// Sorting forgives swapped letters, and dropping each `s` forgives a missing plural.
fn sorted_letters(name: &str) -> Vec<u8> {
    let mut letters = name.to_ascii_lowercase().into_bytes();
    letters.retain(|letter| letter.is_ascii_alphanumeric() && *letter != b's');
    letters.sort_unstable();
    letters
}
