//! What the EKS API refuses. Only what it is yet to be asked is held to this.

use super::arn::IamArn;
use super::eks::{AccessEntry, Association, AuthMode, Compute, Freshness};
use super::facts::Facts;
use super::iam::Life;
use super::node_kind::EntryType;
use crate::aws_auth::PrincipalKey;
use crate::text::shown;

const RESERVED_PREFIXES: [&str; 5] = ["system:", "eks:", "aws:", "amazon:", "iam:"];
const ENTRIES_ARE_OFF: &str = "the cluster's authentication mode is CONFIG_MAP. Set it to API_AND_CONFIG_MAP, which cannot be undone";

impl AuthMode {
    pub fn refusal_to_become(self, next: Self) -> Option<&'static str> {
        match (self, next) {
            _ if next < self => Some("the mode never moves back"),
            (Self::ConfigMap, Self::Api) => Some(
                "the mode moves one step at a time. Go to API_AND_CONFIG_MAP, add the access entries, then switch",
            ),
            _ => None,
        }
    }
}

impl Facts {
    /// Why EKS will not store this entry, and what to do.
    pub fn entry_refusal(&self, entry: &AccessEntry) -> Option<String> {
        let is_node = entry.has_node_type();
        match entry.freshness {
            Freshness::Stored | Freshness::ByEks => None,
            // A stored node entry shows the groups and the username that EKS gave it.
            Freshness::Updated if is_node => None,
            Freshness::Updated => reserved_name(entry),
            Freshness::New if self.mode() == Some(AuthMode::ConfigMap) => {
                Some(ENTRIES_ARE_OFF.to_owned())
            }
            // Nothing is known of a principal whose ARN is yet to be rendered.
            Freshness::New
                if entry
                    .principal
                    .as_ref()
                    .is_some_and(|arn| self.stands_for_an_unknown_arn(arn)) =>
            {
                reserved_name(entry)
            }
            Freshness::New => {
                let principal = entry
                    .principal
                    .as_ref()
                    .and_then(|arn| self.principal_refusal(entry, arn));
                principal.or_else(|| {
                    if is_node {
                        self.node_refusal(entry)
                    } else {
                        reserved_name(entry)
                    }
                })
            }
        }
    }

    /// Whether it is a placeholder, or the logical ID of a role or user that the change declares.
    fn stands_for_an_unknown_arn(&self, arn: &IamArn) -> bool {
        arn.has_placeholder() || (arn.is_logical_id() && self.identity(&arn.key()).is_some())
    }

    /// The access entry that makes EKS refuse to create this node group. EKS wants the role's entry,
    /// if it has one, to be of the group's own type.
    pub fn entry_that_refuses(&self, compute: &Compute) -> Option<&AccessEntry> {
        if !compute.is_node_group() {
            return None;
        }
        let key = compute.role.as_ref()?.key();
        let entry = self
            .accepted_entries(Some(&key))
            .find(|entry| !self.is_for_an_earlier_path(entry))?;
        (*entry.entry_type.as_ref()? != compute.kind.entry_type()).then_some(entry)
    }

    /// The entries for this key that EKS has, or will accept. With `None`, those whose principal is not known.
    pub fn accepted_entries<'a>(
        &'a self,
        key: Option<&PrincipalKey>,
    ) -> impl Iterator<Item = &'a AccessEntry> + use<'a> {
        let entries = self.eks.seen().map_or(&[][..], |eks| eks.entries_of(key));
        entries
            .iter()
            .filter(|entry| self.entry_refusal(entry).is_none())
    }

    /// Its role was made again under another path, so it belongs to nobody.
    pub fn is_for_an_earlier_path(&self, entry: &AccessEntry) -> bool {
        let real = entry
            .principal
            .as_ref()
            .and_then(|arn| self.identity(&arn.key()));
        real.is_some_and(|real| {
            matches!(real.life, Life::Exists | Life::Recreated) && !entry.is_for(Some(&real.arn))
        })
    }

    pub fn association_refusal(&self, association: &Association) -> Option<String> {
        use EntryType::{Fargate, Hybrid, Linux, Windows};
        if association.freshness != Freshness::New {
            return None;
        }
        if self.mode() == Some(AuthMode::ConfigMap) {
            return Some(ENTRIES_ARE_OFF.to_owned());
        }
        let entry_type = self
            .accepted_entries(Some(&association.principal.as_ref()?.key()))
            .find(|entry| entry.is_for(association.principal.as_ref()))?
            .entry_type
            .as_ref()?;
        matches!(entry_type, Linux | Windows | Fargate | Hybrid).then(|| {
            format!("an entry of type {entry_type} takes no access policy. Remove the association")
        })
    }

    fn principal_refusal(&self, entry: &AccessEntry, arn: &IamArn) -> Option<String> {
        let key = arn.key();
        let in_iam = self.identity(&key);
        let rival = self
            .eks
            .seen()?
            .entries_of(Some(&key))
            .iter()
            .find(|other| {
                !std::ptr::eq(*other, entry)
                    && (other.is_being_made() || !self.is_for_an_earlier_path(other))
            });
        Some(if key.as_str().split(':').nth(2) == Some("sts") {
            "it is an STS ARN. Use the ARN of the IAM role".to_owned()
        } else if let Some(flaw) = key.flaw() {
            format!("that is no principal: {flaw}")
        } else if arn.path().starts_with("/aws-service-role/")
            || key.name().starts_with("awsservicerolefor")
        {
            "a service-linked role cannot have an access entry. Leave it in aws-auth".to_owned()
        } else if arn.is_role() && key.name().starts_with("awsreservedsso_") && arn.path() == "/" {
            "the ARN lacks its path, which every Identity Center role has. aws iam get-role prints it whole".to_owned()
        } else if let Some(gone) =
            in_iam.filter(|identity| matches!(identity.life, Life::Renamed | Life::Destroyed))
        {
            format!(
                "that principal no longer exists once {} is applied",
                shown(&gone.origin)
            )
        } else if self.iam.has(&key) == Some(false) {
            format!("IAM has no such principal{}", self.did_you_mean(&key))
        } else if let Some(real) =
            in_iam.filter(|real| real.life != Life::Replaced && real.arn.path() != arn.path())
        {
            format!("the ARN must hold the role's path. Use {}", real.arn)
        } else {
            format!(
                "a principal has one entry at most, and {} is for the same one. Keep one",
                shown(&rival?.origin)
            )
        })
    }

    /// To follow the words that IAM has no such principal.
    pub fn did_you_mean(&self, key: &PrincipalKey) -> String {
        let near = self.iam.seen().and_then(|iam| iam.near_miss(key));
        near.map(|arn| format!(", though it has {arn}"))
            .unwrap_or_default()
    }

    fn node_refusal(&self, entry: &AccessEntry) -> Option<String> {
        let entry_type = entry.entry_type.as_ref()?;
        let has_names = entry
            .groups
            .as_ref()
            .is_some_and(|groups| !groups.is_empty())
            || entry.username.as_ref().is_some_and(|name| !name.is_empty());
        let is_elsewhere = |arn: &IamArn| {
            let account = self
                .cluster()
                .and_then(|cluster| cluster.account.as_deref());
            !arn.is_role() || account.is_some_and(|account| arn.key().account() != Some(account))
        };
        if has_names {
            Some(format!(
                "an entry of type {entry_type} takes no groups and no username. Leave them out"
            ))
        } else {
            (entry.principal.as_ref().is_some_and(is_elsewhere)).then(|| {
                format!(
                    "an entry of type {entry_type} must name a role in the cluster's own account"
                )
            })
        }
    }
}

fn reserved_name(entry: &AccessEntry) -> Option<String> {
    if let Some(group) = entry
        .groups
        .iter()
        .flatten()
        .find(|group| is_reserved(group))
    {
        return Some(format!(
            "no group may start with \"{}:\", as {} does. For an admin, associate AmazonEKSClusterAdminPolicy at \
             cluster scope. For a node, set the entry's type",
            group.split(':').next().unwrap_or_default(),
            shown(group)
        ));
    }
    username_refusal(entry.username.as_deref()?)
}

pub fn is_reserved(name: &str) -> bool {
    RESERVED_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

/// Why an access entry cannot keep a username of the map's.
pub fn unusable_username(username: &str) -> Option<String> {
    let has_other_template = username
        .replace("{{SessionName}}", "")
        .replace("{{SessionNameRaw}}", "")
        .contains("{{");
    username_refusal(username).or_else(|| {
        has_other_template.then(|| {
            "an access entry has no template but {{SessionName}} and {{SessionNameRaw}}".to_owned()
        })
    })
}

fn username_refusal(username: &str) -> Option<String> {
    if let Some(prefix) = RESERVED_PREFIXES
        .iter()
        .find(|prefix| username.starts_with(**prefix))
    {
        return Some(format!(
            "no username may start with \"{prefix}\". Choose another, or leave it out"
        ));
    }
    let (lead, _) = username.split_once("{{SessionName")?;
    (!lead.contains(':')).then(|| {
        "a username needs a colon before {{SessionName}}, as in dev:{{SessionName}}".to_owned()
    })
}
