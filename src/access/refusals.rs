//! What the EKS API refuses. Only what it is yet to be asked is held to this.

use super::eks::{AccessEntry, Association, AuthMode, Cluster, Eks, EntryType, Freshness};
use super::iam::{IamArn, Life};
use super::{Fact, Facts};
use crate::aws_auth::PrincipalKey;
use crate::text::shown;

const RESERVED_USERNAME_PREFIXES: [&str; 5] = ["system:", "eks:", "aws:", "amazon:", "iam:"];
const ENTRIES_ARE_OFF: &str =
    "the cluster's authentication mode is CONFIG_MAP. Set it to API_AND_CONFIG_MAP, which cannot be undone";

impl AuthMode {
    pub fn refusal_to_become(self, next: Self) -> Option<&'static str> {
        match (self, next) {
            _ if next < self => Some("the mode never moves back"),
            (Self::ConfigMap, Self::Api) => {
                Some("the mode moves one step at a time. Go to API_AND_CONFIG_MAP, add the access entries, then switch")
            }
            _ => None,
        }
    }
}

impl Facts {
    /// Why EKS will not store this entry, and what to do.
    pub fn entry_refusal(&self, entry: &AccessEntry) -> Option<String> {
        let is_node = entry.is_node();
        match entry.freshness {
            Freshness::Stored => None,
            // A stored node entry shows the groups and the username that EKS gave it.
            Freshness::Updated if is_node => None,
            Freshness::Updated => reserved_name(entry),
            Freshness::New if self.mode() == Some(AuthMode::ConfigMap) => Some(ENTRIES_ARE_OFF.to_owned()),
            Freshness::New => {
                let principal = entry.principal.as_ref().and_then(|arn| self.principal_refusal(entry, arn));
                principal.or_else(|| if is_node { self.node_refusal(entry) } else { reserved_name(entry) })
            }
        }
    }

    /// For what the entry is, whatever the mode and the other entries are by then.
    pub fn refusal_on_its_own(&self, entry: &AccessEntry) -> Option<String> {
        let mut eks = Eks::default();
        eks.cluster = self.cluster().cloned().map(|cluster| Cluster { mode: Some(AuthMode::Both), ..cluster });
        Self { eks: Fact::whole(eks), ..self.clone() }.entry_refusal(entry)
    }

    pub fn association_refusal(&self, association: &Association) -> Option<String> {
        use EntryType::{Fargate, Hybrid, Linux, Windows};
        if association.freshness != Freshness::New {
            return None;
        }
        if self.mode() == Some(AuthMode::ConfigMap) {
            return Some(ENTRIES_ARE_OFF.to_owned());
        }
        let entry_type = self.access_entry(&association.principal.as_ref()?.key())?.entry_type.as_ref()?;
        matches!(entry_type, Linux | Windows | Fargate | Hybrid)
            .then(|| format!("an entry of type {entry_type} takes no access policy. Remove the association"))
    }

    fn principal_refusal(&self, entry: &AccessEntry, arn: &IamArn) -> Option<String> {
        let key = arn.key();
        let in_iam = self.iam.seen().and_then(|iam| iam.identities.get(&key));
        let rival = self.eks.seen()?.entries_of(Some(&key)).iter().find(|other| !std::ptr::eq(*other, entry));
        Some(if key.as_str().split(':').nth(2) == Some("sts") {
            "it is an STS ARN. Use the ARN of the IAM role".to_owned()
        } else if let Some(flaw) = key.flaw() {
            format!("that is no principal: {flaw}")
        } else if arn.path().starts_with("/aws-service-role/") || key.name().starts_with("awsservicerolefor") {
            "a service-linked role cannot have an access entry. Leave it in aws-auth".to_owned()
        } else if arn.is_role() && key.name().starts_with("awsreservedsso_") && arn.path() == "/" {
            "the ARN lacks its path, which every Identity Center role has. aws iam get-role prints it whole".to_owned()
        } else if let Some(gone) = in_iam.filter(|identity| matches!(identity.life, Life::Renamed | Life::Destroyed)) {
            format!("that principal no longer exists once {} is applied", shown(&gone.origin))
        } else if self.iam.has(&key) == Some(false) {
            format!("IAM has no such principal{}", self.did_you_mean(&key))
        } else if let Some(real) = in_iam.filter(|real| real.life != Life::Replaced && real.arn.path() != arn.path()) {
            format!("the ARN must hold the role's path. Use {}", real.arn)
        } else {
            format!("a principal has one entry at most, and {} is for the same one. Keep one", shown(&rival?.origin))
        })
    }

    /// To follow the words that IAM has no such principal.
    pub fn did_you_mean(&self, key: &PrincipalKey) -> String {
        let near = self.iam.seen().and_then(|iam| iam.near_miss(key));
        near.map(|arn| format!(", though it has {arn}")).unwrap_or_default()
    }

    fn node_refusal(&self, entry: &AccessEntry) -> Option<String> {
        let entry_type = entry.entry_type.as_ref()?;
        let has_names = entry.groups.as_ref().is_some_and(|groups| !groups.is_empty())
            || entry.username.as_ref().is_some_and(|name| !name.is_empty());
        let is_elsewhere = |arn: &IamArn| {
            let account = self.cluster().and_then(|cluster| cluster.account.as_deref());
            !arn.is_role() || account.is_some_and(|account| arn.key().account() != Some(account))
        };
        if has_names {
            Some(format!("an entry of type {entry_type} takes no groups and no username. Leave them out"))
        } else {
            (entry.principal.as_ref().is_some_and(is_elsewhere))
                .then(|| format!("an entry of type {entry_type} must name a role in the cluster's own account"))
        }
    }
}

fn reserved_name(entry: &AccessEntry) -> Option<String> {
    if let Some(group) = entry.groups.iter().flatten().find(|group| group.starts_with("system:")) {
        return Some(format!(
            "no group may start with \"system:\", as {} does. For an admin, associate AmazonEKSClusterAdminPolicy at \
             cluster scope. For a node, set the entry's type",
            shown(group)
        ));
    }
    username_refusal(entry.username.as_deref()?)
}

pub fn username_refusal(username: &str) -> Option<String> {
    if let Some(prefix) = RESERVED_USERNAME_PREFIXES.iter().find(|prefix| username.starts_with(**prefix)) {
        return Some(format!("no username may start with \"{prefix}\". Choose another, or leave it out"));
    }
    let (lead, _) = username.split_once("{{SessionName")?;
    (!lead.contains(':'))
        .then(|| "a username needs a colon before {{SessionName}}, as in dev:{{SessionName}}".to_owned())
}
