//! The list of who may be a cluster admin.

use crate::access::{IamArn, Principal};
use crate::aws_auth::arn::SSO_PREFIX;
use crate::pattern::Pattern;

#[derive(Clone, Debug, Default)]
pub struct AllowedAdmins {
    /// With no patterns there is no list, and anyone may be an admin.
    patterns: Vec<Pattern>,
}

impl AllowedAdmins {
    pub(super) fn new(patterns: Vec<Pattern>) -> Self {
        Self { patterns }
    }

    pub fn is_set(&self) -> bool {
        !self.patterns.is_empty()
    }

    pub fn allows(&self, principal: &Principal) -> bool {
        if !self.is_set() {
            return true;
        }
        let key = principal.key.as_str();
        let mut patterns = self.patterns.iter();
        if let Some(roles) = key.strip_prefix(SSO_PREFIX) {
            // An `sso:` entry ends in a `*`, so a pattern that matches it matches each of its roles.
            patterns.any(|pattern| pattern.matches(key) || pattern.matches(roles))
        } else if key.starts_with("arn:") {
            principal.matched_by(&self.patterns).is_some()
        } else {
            // A logical ID or a Terraform address may turn out to be anyone, whatever it is called.
            patterns.any(|pattern| pattern.as_str() == "*")
        }
    }

    /// Finds a pattern that fails to match this principal of the map only because the pattern has a path.
    pub fn missed_by_its_path(&self, principal: &Principal) -> Option<&Pattern> {
        principal.map_entry()?;
        self.patterns.iter().find(|pattern| {
            let without_path = IamArn::new(pattern.as_str()).as_mapped();
            Pattern::new(without_path.as_str()).matches(principal.key.as_str())
        })
    }
}
