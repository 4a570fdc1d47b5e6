//! The access entry that grants what one entry of the map grants.

use serde::Serialize;

use crate::access::{AccessEntry, EntryType, Freshness, IamArn, username_refusal};
use crate::aws_auth::Entry;
use crate::aws_auth::node::MASTERS;
use crate::rules::Protection;
use crate::rules::coverage::{is_implied, username_for_entry};
use crate::text::{listed, shown};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wanted {
    /// With its path.
    pub principal_arn: String,
    #[serde(rename = "type")]
    pub entry_type: String,
    pub groups: Vec<String>,
    /// `None` leaves it to EKS.
    pub username: Option<String>,
    /// AmazonEKSClusterAdminPolicy, at cluster scope.
    pub admin_policy: bool,
    pub exists: bool,
    #[serde(skip)]
    pub needs_update: bool,
    #[serde(skip)]
    pub policy_exists: bool,
}

impl Wanted {
    /// EKS gives a node's entry its groups and username, and refuses them from anyone else.
    pub(super) fn existing(entry: &AccessEntry, has_admin_policy: bool) -> Option<Self> {
        Some(Self {
            principal_arn: entry.principal.as_ref()?.as_str().to_owned(),
            entry_type: entry.entry_type.as_ref()?.name().to_owned(),
            groups: entry.groups.clone().filter(|_| !entry.is_node()).unwrap_or_default(),
            username: entry.username.clone().filter(|name| !entry.is_node() && !name.starts_with("arn:")),
            admin_policy: has_admin_policy,
            exists: true,
            needs_update: false,
            policy_exists: has_admin_policy,
        })
    }

    /// It keeps every group and policy that it has.
    pub(super) fn raised_to(self, wanted: Self) -> Self {
        let gained = wanted.groups.into_iter().filter(|group| !self.groups.contains(group));
        let groups: Vec<String> = self.groups.iter().cloned().chain(gained).collect();
        let username = wanted.username.or(self.username.clone());
        let needs_update = (&groups, &username) != (&self.groups, &self.username);
        Self { groups, username, needs_update, admin_policy: self.admin_policy || wanted.admin_policy, ..self }
    }

    pub fn needs_policy(&self) -> bool {
        self.admin_policy && !self.policy_exists
    }

    pub fn changes_anything(&self) -> bool {
        !self.exists || self.needs_update || self.needs_policy()
    }
}

impl Protection<'_> {
    /// With what it does not keep, or else why there is none. An entry hides the map's at once, so
    /// only an admin's may leave a name out.
    pub(super) fn equivalent(self, mapped: &Entry) -> Result<(Wanted, Vec<String>), String> {
        let (key, is_admin, mut notes) = (&mapped.principal, self.is_admin(mapped), Vec::new());
        if !self.facts.mapped().twins(key).is_empty() {
            return Err(
                "it has entries that differ only in letter case, and the authenticator picks one at random. Merge them"
                    .into(),
            );
        }
        let entry_type = self.entry_type_for(mapped)?;
        let own_groups = mapped.group_set().into_iter().filter(|group| !is_implied(group, mapped, is_admin));
        let (templated, groups): (Vec<&str>, Vec<&str>) = own_groups.partition(|group| group.contains("{{"));
        if !templated.is_empty() {
            return Err(format!(
                "an access entry's groups take no templates, as {} has. Use a fixed name",
                listed(templated, 5)
            ));
        }
        let subsumed =
            mapped.group_set().into_iter().filter(|group| is_admin && *group != MASTERS && !groups.contains(group));
        notes.extend(subsumed.map(|group| {
            format!("the group {} is left out, since EKS refuses it and an admin needs no more", shown(group))
        }));
        let mut username = Some(username_for_entry(mapped)).filter(|name| !name.is_empty() && !mapped.is_node());
        if let Some(why) = username.as_deref().and_then(unusable_username) {
            let problem = format!("its username \"{}\" cannot be kept: {why}", shown(&mapped.username));
            if !self.makes_admin("", &mapped.groups) {
                return Err(format!("{problem}. Change it in the map first, and any binding to it"));
            }
            notes.push(format!("{problem}. As an admin it needs none, so EKS will name it by its ARN"));
            username = None;
        }
        let identity = self.facts.iam.seen().and_then(|iam| iam.identities.get(key));
        let principal = identity.map_or_else(|| IamArn::new(&mapped.arn), |identity| identity.arn.clone());
        let groups: Vec<String> = groups.into_iter().map(str::to_owned).collect();
        let wanted = Wanted {
            principal_arn: principal.as_str().to_owned(),
            entry_type: entry_type.name().to_owned(),
            groups: groups.clone(),
            username: username.clone(),
            admin_policy: mapped.is_in(MASTERS),
            exists: false,
            needs_update: false,
            policy_exists: false,
        };
        let entry = AccessEntry {
            origin: String::new(),
            principal: Some(principal),
            entry_type: Some(entry_type),
            groups: Some(groups),
            username,
            freshness: Freshness::New,
            created: None,
        };
        match self.facts.refusal_on_its_own(&entry) {
            Some(why) => Err(format!("EKS would refuse its entry: {why}")),
            None => Ok((wanted, notes)),
        }
    }

    fn entry_type_for(self, mapped: &Entry) -> Result<EntryType, &'static str> {
        if !mapped.is_node() {
            return Ok(EntryType::Standard);
        }
        if self.is_admin(mapped) {
            Err(
                "it is both a node and an admin, and an access entry is one or the other. Give the admins a role of their own",
            )
        } else if !mapped.has_working_node_username() {
            Err(
                "its username is not a node's, so an access entry would grant what it does not. Mend it in the map first",
            )
        } else {
            EntryType::for_node(mapped).first().cloned().ok_or("no type of access entry fits it")
        }
    }
}

fn unusable_username(username: &str) -> Option<String> {
    let has_other_template = username.replace("{{SessionName}}", "").replace("{{SessionNameRaw}}", "").contains("{{");
    username_refusal(username).or_else(|| {
        has_other_template
            .then(|| "an access entry has no template but {{SessionName}} and {{SessionNameRaw}}".to_owned())
    })
}
