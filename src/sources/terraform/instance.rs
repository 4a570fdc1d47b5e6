//! Reads one EKS resource, on one side of a plan, into the facts that it stands for.

use serde_json::Value;

use super::change::Action;
use super::expressions::Setting;
use super::identities::Identities;
use super::kind::ResourceKind;
use super::resource::{Resource, Side, block, items, strings, text};
use crate::access::{
    AccessEntry, Association, AuthMode, AutoMode, BOOTSTRAP_FLAG, Cluster, Compute, Eks, EntryType,
    Freshness, IamArn, NodeKind,
};
use crate::sources::eks_calls::Declaration;

pub struct Instance<'a> {
    resource: &'a Resource,
    values: &'a Value,
    side: Side,
    identities: &'a Identities,
}

pub fn authentication_mode(values: &Value) -> Option<AuthMode> {
    let access = block(values, "access_config")?;
    AuthMode::parse(text(access, "/authentication_mode")?)
}

impl<'a> Instance<'a> {
    /// Gives `None` where the resource does not exist on that side.
    pub fn of(resource: &'a Resource, side: Side, identities: &'a Identities) -> Option<Self> {
        let values = resource.values(side);
        (!values.is_null()).then_some(Self {
            resource,
            values,
            side,
            identities,
        })
    }

    pub fn declaration(&self) -> Declaration {
        match self.resource.kind {
            ResourceKind::AccessEntry => Declaration {
                entry: Some(self.entry()),
                policies: self.inline_policies(),
            },
            ResourceKind::PolicyAssociation => Declaration {
                entry: None,
                policies: vec![self.association(self.values)],
            },
            _ => Declaration::default(),
        }
    }

    pub fn cluster(&self) -> Cluster {
        let is_new = self.freshness() == Freshness::New;
        let mut mode = authentication_mode(self.values);
        if mode.is_none() && !is_new {
            mode = authentication_mode(&self.resource.change.before);
        }
        let role = text(self.values, "/role_arn").map(IamArn::new);
        Cluster {
            origin: self.resource.address.clone(),
            mode,
            account: role.and_then(|role| role.key().account().map(str::to_owned)),
            creator_is_admin: self.creator_is_admin(),
            is_new,
            auto_mode: self.auto_mode(),
            public_ranges: self.public_ranges(),
        }
    }

    /// The managed compute that this resource is, or that a cluster's built-in node pools are.
    pub fn compute(&self, entries: &Eks) -> Option<Compute> {
        let address = &self.resource.address;
        let compute = |kind, role| Compute {
            origin: address.clone(),
            kind,
            role,
        };
        match self.resource.kind {
            ResourceKind::NodeGroup => {
                let role = self.arn("/node_role_arn").or(self.arn("/node_role"));
                let entry = role.as_ref().and_then(|role| entries.entry(role));
                let has_windows_entry =
                    entry.is_some_and(|it| it.entry_type == Some(EntryType::Windows));
                // With a custom AMI, only the role's entry shows that the group runs Windows.
                let may_be_custom = block(self.values, "launch_template").is_some();
                let kind = match text(self.values, "/ami_type") {
                    Some(ami) if ami.starts_with("WINDOWS") => NodeKind::Windows,
                    Some("CUSTOM") if has_windows_entry => NodeKind::Windows,
                    None if has_windows_entry && may_be_custom => NodeKind::Windows,
                    _ => NodeKind::Linux,
                };
                Some(compute(kind, role))
            }
            ResourceKind::FargateProfile => {
                let role = self.arn("/pod_execution_role_arn");
                Some(compute(NodeKind::Fargate, role))
            }
            ResourceKind::Cluster if self.auto_mode() == AutoMode::WithPools => Some(Compute {
                origin: format!("Auto Mode in {address}"),
                kind: NodeKind::AutoMode,
                role: text(block(self.values, "compute_config")?, "/node_role_arn")
                    .map(IamArn::new),
            }),
            _ => None,
        }
    }

    fn freshness(&self) -> Freshness {
        match (self.side, self.resource.action()) {
            (Side::After, action) if action.creates() => Freshness::New,
            (Side::After, Action::Update) => Freshness::Updated,
            _ => Freshness::Stored,
        }
    }

    fn is_unknown(&self, pointer: &str) -> bool {
        self.side == Side::After && self.resource.change.holds_unknown(pointer)
    }

    fn is_unknown_in(&self, block: &str, field: &str) -> bool {
        self.is_unknown(&format!("/{block}/0/{field}"))
            || self.is_unknown(&format!("/{block}/{field}"))
    }

    /// An ARN that is unknown only because its role is being replaced follows that role.
    fn arn(&self, pointer: &str) -> Option<IamArn> {
        if let Some(arn) = text(self.values, pointer) {
            return Some(IamArn::new(arn));
        }
        let old = text(&self.resource.change.before, pointer)?;
        self.identities.successor(&IamArn::new(old))
    }

    /// Reads an attribute that EKS computes where it is left out, and gives `None` if it is really
    /// unknown until apply.
    ///
    /// A plan shows such an attribute as unknown on every new resource that gives it as null or
    /// empty, which is what terraform-aws-eks does. Taking that for a doubt would hide an empty entry.
    fn computed(&self, name: &str, setting: Setting) -> Option<&Value> {
        let pointer = format!("/{name}");
        let source = if !self.is_unknown(&pointer) {
            self.values
        } else if !self.resource.change.is_unknown(&pointer) {
            // The list is there, and one of its items is unknown.
            return None;
        } else {
            match (setting, self.freshness()) {
                (Setting::Absent | Setting::FromInputs, Freshness::New) => &Value::Null,
                (Setting::Absent, _) => &self.resource.change.before,
                _ => return None,
            }
        };
        Some(source.get(name).unwrap_or(&Value::Null))
    }

    fn creator_is_admin(&self) -> Option<bool> {
        let access = block(self.values, "access_config");
        let flag = access
            .and_then(|access| access.get(BOOTSTRAP_FLAG))
            .and_then(Value::as_bool);
        if self.freshness() != Freshness::New {
            // Older providers stored false for clusters that were made with true.
            return (flag == Some(true)).then_some(true);
        }
        if flag.is_some() || self.is_unknown(&format!("/access_config/0/{BOOTSTRAP_FLAG}")) {
            return flag;
        }
        // EKS's default is true, but the aws provider sends false for a flag that its block leaves out.
        Some(access.is_none() || self.resource.is_awscc)
    }

    fn auto_mode(&self) -> AutoMode {
        let Some(compute) = block(self.values, "compute_config") else {
            return AutoMode::Off;
        };
        if compute.get("enabled") != Some(&Value::Bool(true)) {
            AutoMode::Off
        } else if items(compute.get("node_pools")).is_empty()
            && !self.is_unknown_in("compute_config", "node_pools")
        {
            AutoMode::WithoutPools
        } else {
            AutoMode::WithPools
        }
    }

    fn public_ranges(&self) -> Option<Vec<String>> {
        let name = if self.resource.is_awscc {
            "resources_vpc_config"
        } else {
            "vpc_config"
        };
        let network = block(self.values, name)?;
        if !network.get("endpoint_public_access")?.as_bool()? {
            return Some(Vec::new());
        }
        if self.is_unknown_in(name, "public_access_cidrs") {
            return None;
        }
        let mut ranges = strings(network.get("public_access_cidrs"));
        if ranges.is_empty() {
            ranges.push("0.0.0.0/0".to_owned());
        }
        Some(ranges)
    }

    fn entry(&self) -> AccessEntry {
        let expressions = self.resource.expressions;
        let username_field = if self.resource.is_awscc {
            "username"
        } else {
            "user_name"
        };
        // The aws provider has a default for the type, so there an unknown one is really unknown.
        let type_setting = if self.resource.is_awscc {
            expressions.entry_type
        } else {
            Setting::FromResources
        };
        AccessEntry {
            origin: self.resource.address.clone(),
            principal: self.arn("/principal_arn"),
            entry_type: self
                .computed("type", type_setting)
                .map(|name| name.as_str().map_or(EntryType::Standard, EntryType::parse)),
            groups: self
                .computed("kubernetes_groups", expressions.groups)
                .map(|groups| strings(Some(groups))),
            username: self
                .computed(username_field, expressions.username)
                .map(|name| name.as_str().unwrap_or_default().to_owned()),
            freshness: self.freshness(),
            created: None,
        }
    }

    fn inline_policies(&self) -> Vec<Association> {
        items(self.values.get("access_policies"))
            .iter()
            .map(|policy| self.association(policy))
            .collect()
    }

    fn association(&self, policy: &Value) -> Association {
        let scope = block(policy, "access_scope").unwrap_or(&Value::Null);
        Association {
            origin: self.resource.address.clone(),
            principal: self.arn("/principal_arn"),
            policy_arn: text(policy, "/policy_arn").map(str::to_owned),
            is_cluster_wide: text(scope, "/type").map(|scope| scope == "cluster"),
            namespaces: strings(scope.get("namespaces")),
            freshness: self.freshness(),
        }
    }
}
