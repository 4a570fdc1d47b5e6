//! Keeps the little that matters of a plan's IAM roles and users, as they stream past.
//!
//! A plan may hold tens of thousands of roles, so none is parsed into a tree of values.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::change::Action;
use super::kind::ResourceKind;
use crate::access::{BeforeAfter, IamArn, TrustPolicy};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum PrincipalKind {
    Role,
    User,
}

impl PrincipalKind {
    pub fn of(kind: ResourceKind) -> Option<Self> {
        match kind {
            ResourceKind::Role => Some(Self::Role),
            ResourceKind::User => Some(Self::User),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Principals {
    /// Those that the plan creates, deletes or renames.
    pub changing: Vec<PlannedPrincipal>,
    pub trust_changes: Vec<TrustChange>,
    /// Of a role that stays, only its path matters, since an access entry may wrongly leave it out.
    pub roles_with_path: HashSet<IamArn>,
}

pub struct PlannedPrincipal {
    pub address: String,
    pub kind: PrincipalKind,
    pub action: Action,
    pub old_arn: Option<IamArn>,
    /// This is `None` where the principal is only deleted.
    pub new_name: Option<NewName>,
}

/// Each part is `None` where it is not set, or is unknown until apply.
pub struct NewName {
    pub name: Option<String>,
    pub prefix: Option<String>,
    pub path: Option<String>,
}

pub struct TrustChange {
    pub address: String,
    pub role: IamArn,
    /// A policy is `None` where it is unknown until apply.
    pub policies: BeforeAfter<Option<TrustPolicy>>,
}

#[derive(Deserialize)]
struct Change<'a> {
    actions: Action,
    #[serde(borrow)]
    before: Option<Values<'a>>,
    #[serde(borrow)]
    after: Option<Values<'a>>,
}

#[derive(Deserialize)]
struct Values<'a> {
    arn: Option<String>,
    #[serde(alias = "role_name", alias = "user_name")]
    name: Option<String>,
    name_prefix: Option<String>,
    path: Option<String>,
    #[serde(borrow, alias = "assume_role_policy_document")]
    assume_role_policy: Option<&'a RawValue>,
}

impl Values<'_> {
    fn trust_text(&self) -> Option<&str> {
        self.assume_role_policy.map(RawValue::get)
    }

    fn trust_policy(&self) -> Option<TrustPolicy> {
        TrustPolicy::read(&serde_json::from_str(self.trust_text()?).ok()?)
    }
}

/// The error says what is wrong with the resource, unless it is just that its JSON does not fit.
type Added = Result<(), Option<&'static str>>;

impl Principals {
    pub fn add_stored(&mut self, json: &str) -> Added {
        let values = serde_json::from_str(json).map_err(|_| None)?;
        self.add_unchanged(values);
        Ok(())
    }

    pub fn add_change(&mut self, address: &str, kind: PrincipalKind, json: &str) -> Added {
        let Change {
            actions: action,
            before,
            after,
        } = serde_json::from_str(json).map_err(|_| None)?;
        if let Some(fault) = action.fault(before.is_some(), after.is_some()) {
            return Err(Some(fault));
        }
        let mut is_renamed = false;
        if let (Some(old), Some(new)) = (&before, &after)
            && action.writes()
        {
            is_renamed = old.name != new.name || old.path != new.path;
            self.add_trust_change(address, old, new);
        }
        if !(action.creates() || action.deletes() || is_renamed) {
            self.add_unchanged(before);
            return Ok(());
        }
        let old_arn = before.and_then(|values| values.arn).map(IamArn::new);
        if action.deletes() && old_arn.is_none() {
            return Err(Some("it is deleted, and has no arn"));
        }
        self.changing.push(PlannedPrincipal {
            address: address.to_owned(),
            kind,
            action,
            old_arn,
            new_name: after.map(|values| NewName {
                name: values.name,
                prefix: values.name_prefix.filter(|prefix| !prefix.is_empty()),
                path: values.path,
            }),
        });
        Ok(())
    }

    fn add_unchanged(&mut self, values: Option<Values>) {
        if let Some(arn) = values.and_then(|values| values.arn).map(IamArn::new)
            && arn.is_role()
            && arn.path() != "/"
        {
            self.roles_with_path.insert(arn);
        }
    }

    fn add_trust_change(&mut self, address: &str, old: &Values, new: &Values) {
        if let Some(arn) = &old.arn
            && old.name == new.name
            && old.trust_text() != new.trust_text()
        {
            self.trust_changes.push(TrustChange {
                address: address.to_owned(),
                role: IamArn::new(arn),
                policies: BeforeAfter::new(old, new).map(Values::trust_policy),
            });
        }
    }
}
