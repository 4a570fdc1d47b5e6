//! The keys of the settings file. The comments here are the descriptions that an editor shows.

use jiff::civil::Date;
use serde::Deserialize;

use super::values::{
    Bindings, Checked, ClusterName, Creator, Filled, Name, OnePattern, Principal, Principals,
    given, list_with_a_value, section_with_a_value,
};
use crate::rules::{DatedApproval, Ignore, Rule, Scope, Settings};

/// The policy of aws-auth-guard, for the chart, the gate and the watcher.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "the keys rules and gate")]
pub struct Content {
    #[serde(default, deserialize_with = "section_with_a_value")]
    pub rules: RulesSection,
    #[serde(default)]
    pub gate: GateSection,
}

/// The chart's values of the same names.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RulesSection {
    /// The only principals that may be cluster admins. With an empty list, anyone may.
    #[serde(deserialize_with = "list_with_a_value")]
    allowed_admins: Vec<Checked<OnePattern>>,
    /// Principals that may lose no group.
    #[serde(deserialize_with = "list_with_a_value")]
    protect: Vec<Checked<OnePattern>>,
    /// Groups that count as admins, beside system:masters.
    admin_groups: Vec<Checked<Name>>,
    /// The principals that may have created the cluster.
    creator_arns: Vec<Checked<Creator>>,
    /// The users who may remove node roles. An empty list means nobody.
    #[serde(deserialize_with = "given")]
    node_managers: Option<Vec<Checked<Name>>>,
    /// A write that removes more than this many principals is denied.
    max_removals: Option<usize>,
    /// What the webhook does with a change to RBAC that costs an admin. It never softens the gate.
    #[serde(deserialize_with = "given")]
    bindings_mode: Option<Checked<Bindings>>,
}

/// Settings of plan, check and allow. The chart ignores them.
#[derive(Clone, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "keys such as approvals")]
pub struct GateSection {
    /// Fail on warnings too.
    pub strict: bool,
    /// Fail on a finding of these rules, however severe.
    fail_on: Vec<Checked<Rule>>,
    /// Findings that become notes.
    ignore: Vec<IgnoreItem>,
    /// Losses of access that a person has approved.
    #[serde(deserialize_with = "given")]
    approvals: Option<Vec<ApprovalItem>>,
}

#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "the keys rule and reason")]
struct IgnoreItem {
    rule: Checked<Rule>,
    /// Only findings about this principal are ignored. A * stands for any text.
    #[serde(default, deserialize_with = "given")]
    arn: Option<Checked<Principals>>,
    /// It counts only in the EKS cluster of this name.
    #[serde(default, deserialize_with = "given")]
    cluster: Option<Checked<ClusterName>>,
    /// The last day on which it counts, in UTC.
    #[serde(default, deserialize_with = "given")]
    until: Option<Checked<Date>>,
    reason: Checked<Filled>,
}

#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "the keys arn, until and reason")]
struct ApprovalItem {
    /// The principal that may lose access. For a template, its logical ID will do.
    arn: Checked<Principal>,
    /// It counts only in the EKS cluster of this name.
    #[serde(default, deserialize_with = "given")]
    cluster: Option<Checked<ClusterName>>,
    /// The last day on which it counts, in UTC.
    until: Checked<Date>,
    reason: Checked<Filled>,
}

impl RulesSection {
    pub fn into_settings(self) -> Settings {
        let node_managers = match self.node_managers {
            None => Vec::new(),
            // This is how a flag says "nobody", since no flag at all means EKS's own.
            Some(users) if users.is_empty() => vec![String::new()],
            Some(users) => Checked::values(users),
        };
        Settings {
            allowed_admins: Checked::values(self.allowed_admins),
            protect: Checked::values(self.protect),
            admin_groups: Checked::values(self.admin_groups),
            creators: Checked::values(self.creator_arns),
            node_managers,
            max_removals: self.max_removals,
            bindings_mode: self.bindings_mode.map(|mode| mode.value),
            ..Settings::default()
        }
    }
}

impl GateSection {
    pub fn fail_on(&self) -> Vec<Rule> {
        Checked::values(self.fail_on.clone())
    }

    /// `file` is the name that findings give for these.
    pub fn ignores(&self, file: &str) -> Vec<Ignore> {
        let as_ignore = |item: IgnoreItem| Ignore {
            rule: item.rule.value,
            principals: item.arn.map(|arn| arn.value),
            scope: Scope {
                cluster: item.cluster.map(|name| name.value),
                until: item.until.map(|day| day.value),
            },
            origin: file.to_owned(),
            reason: Some(item.reason.value),
        };
        self.ignore.iter().cloned().map(as_ignore).collect()
    }

    /// Gives `None` if the file has no such list, which differs from an empty one.
    pub fn approvals(&self) -> Option<Vec<DatedApproval>> {
        let as_approval = |item: ApprovalItem| DatedApproval {
            principal: item.arn.value,
            scope: Scope {
                cluster: item.cluster.map(|name| name.value),
                until: Some(item.until.value),
            },
            reason: item.reason.value,
        };
        let items = self.approvals.clone()?;
        Some(items.into_iter().map(as_approval).collect())
    }
}
