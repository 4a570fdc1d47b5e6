//! Fills in what EKS holds for one cluster, before and after a plan.

use serde_json::Value;

use super::identities::Identities;
use super::resource::{Resource, ResourceKind, Side, text};
use crate::access::{
    AccessEntry, Association, AuthMode, AutoMode, BOOTSTRAP_FLAG, Cluster, Compute, Eks, EntryType,
    Fact, Freshness, IamArn, NodeKind,
};

/// The `aws` provider spells a nested object as a list of one, and `awscc` does not.
pub fn block<'a>(values: &'a Value, name: &str) -> Option<&'a Value> {
    values
        .get(name)
        .map(|block| block.get(0).unwrap_or(block))
        .filter(|block| block.is_object())
}

fn strings(list: Option<&Value>) -> Vec<String> {
    list.and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}

/// Never whole: entries may be made outside this state.
pub fn eks(resources: &[&Resource], identities: &Identities, side: Side) -> Fact<Eks> {
    let mut eks = Eks::default();
    let is_managed = resources
        .iter()
        .any(|resource| resource.kind == ResourceKind::Cluster && !resource.is_data_source);
    for &resource in resources {
        let values = if resource.is_data_source {
            resource.as_read()
        } else {
            resource.values(side)
        };
        let instance = Instance {
            resource,
            values,
            side,
            identities,
        };
        match resource.kind {
            _ if values.is_null() => {}
            ResourceKind::Cluster if !(resource.is_data_source && is_managed) => {
                let cluster = eks.cluster.insert(instance.cluster());
                let role = block(values, "compute_config")
                    .and_then(|compute| text(compute, "/node_role_arn"))
                    .map(IamArn::new);
                let pools = Compute {
                    origin: format!("Auto Mode in {}", resource.address),
                    kind: NodeKind::AutoMode,
                    role,
                };
                eks.compute
                    .extend((cluster.auto_mode == AutoMode::WithPools).then_some(pools));
            }
            _ if resource.is_data_source => {}
            ResourceKind::AccessEntry => {
                let policies = values
                    .get("access_policies")
                    .and_then(Value::as_array)
                    .into_iter()
                    .flatten();
                policies.for_each(|policy| eks.add_association(instance.association(policy)));
                eks.add_entry(instance.entry());
            }
            ResourceKind::PolicyAssociation => eks.add_association(instance.association(values)),
            ResourceKind::NodeGroup => {
                let is_windows =
                    text(values, "/ami_type").is_some_and(|ami| ami.starts_with("WINDOWS"));
                eks.compute.push(instance.compute(
                    if is_windows {
                        NodeKind::Windows
                    } else {
                        NodeKind::Linux
                    },
                    &["/node_role_arn", "/node_role"],
                ))
            }
            ResourceKind::FargateProfile => eks
                .compute
                .push(instance.compute(NodeKind::Fargate, &["/pod_execution_role_arn"])),
            _ => {}
        }
    }
    Fact::partial(eks)
}

struct Instance<'a> {
    resource: &'a Resource,
    values: &'a Value,
    side: Side,
    identities: &'a Identities,
}

impl Instance<'_> {
    fn freshness(&self) -> Freshness {
        match self.side {
            Side::After if self.resource.change.does("create") => Freshness::New,
            Side::After if self.resource.change.does("update") => Freshness::Updated,
            _ => Freshness::Stored,
        }
    }

    fn is_unknown(&self, pointer: &str) -> bool {
        self.side == Side::After && self.resource.change.holds_unknown(pointer)
    }

    /// An ARN that is unknown only because its role is being replaced follows that role.
    fn arn(&self, pointer: &str) -> Option<IamArn> {
        let followed = || {
            self.identities
                .successor(&IamArn::new(text(&self.resource.change.before, pointer)?))
        };
        text(self.values, pointer)
            .map(IamArn::new)
            .or_else(followed)
    }

    /// An attribute that EKS computes is unknown in a plan whether or not the configuration sets it.
    /// `None` if it really is.
    fn computed(&self, name: &str, is_configured: bool) -> Option<&Value> {
        let source = match self.is_unknown(&format!("/{name}")) {
            false => self.values,
            true if is_configured => return None,
            true if self.freshness() == Freshness::New => &Value::Null,
            true => &self.resource.change.before,
        };
        Some(source.get(name).unwrap_or(&Value::Null))
    }

    fn cluster(&self) -> Cluster {
        let access = block(self.values, "access_config");
        let is_new = self.freshness() == Freshness::New;
        let mode = |values| {
            AuthMode::parse(text(
                block(values, "access_config")?,
                "/authentication_mode",
            )?)
        };
        let flag = access
            .and_then(|access| access.get(BOOTSTRAP_FLAG))
            .and_then(Value::as_bool);
        // The aws provider sends false for a flag that its block leaves out. EKS's own default is true.
        let is_in_aws_block = access.is_some()
            && self
                .values
                .get("access_config")
                .is_some_and(Value::is_array);
        let is_left_out = is_new && !self.is_unknown(&format!("/access_config/0/{BOOTSTRAP_FLAG}"));
        let role = text(self.values, "/role_arn").map(IamArn::new);
        Cluster {
            origin: self.resource.address.clone(),
            mode: mode(self.values)
                .or_else(|| mode(&self.resource.change.before).filter(|_| !is_new)),
            account: role.and_then(|role| role.key().account().map(str::to_owned)),
            creator_is_admin: flag.or(is_left_out.then_some(!is_in_aws_block)),
            is_new,
            auto_mode: self.auto_mode(),
            public_ranges: self.public_ranges(),
        }
    }

    fn is_unknown_in(&self, block: &str, field: &str) -> bool {
        self.is_unknown(&format!("/{block}/0/{field}"))
            || self.is_unknown(&format!("/{block}/{field}"))
    }

    fn auto_mode(&self) -> AutoMode {
        match block(self.values, "compute_config")
            .filter(|compute| compute.get("enabled") == Some(&Value::Bool(true)))
        {
            None => AutoMode::Off,
            Some(_) if self.is_unknown_in("compute_config", "node_pools") => AutoMode::WithPools,
            Some(compute) if strings(compute.get("node_pools")).is_empty() => {
                AutoMode::WithoutPools
            }
            Some(_) => AutoMode::WithPools,
        }
    }

    fn public_ranges(&self) -> Option<Vec<String>> {
        let name = if self.resource.is_awscc {
            "resources_vpc_config"
        } else {
            "vpc_config"
        };
        let network = block(self.values, name)?;
        match (
            network.get("endpoint_public_access")?.as_bool()?,
            strings(network.get("public_access_cidrs")),
        ) {
            (false, _) => Some(Vec::new()),
            _ if self.is_unknown_in(name, "public_access_cidrs") => None,
            (true, ranges) => Some(if ranges.is_empty() {
                vec!["0.0.0.0/0".to_owned()]
            } else {
                ranges
            }),
        }
    }

    fn entry(&self) -> AccessEntry {
        let configured = self.resource.configured;

        let username_field = if self.resource.is_awscc {
            "username"
        } else {
            "user_name"
        };
        let entry_type = self.computed("type", configured.entry_type || !self.resource.is_awscc);
        AccessEntry {
            origin: self.resource.address.clone(),
            principal: self.arn("/principal_arn"),
            entry_type: entry_type
                .map(|name| name.as_str().map_or(EntryType::Standard, EntryType::parse)),
            groups: self
                .computed("kubernetes_groups", configured.groups)
                .map(|groups| strings(Some(groups))),
            username: self
                .computed(username_field, configured.username)
                .map(|name| name.as_str().unwrap_or_default().to_owned()),
            freshness: self.freshness(),
            created: None,
        }
    }

    fn association(&self, policy: &Value) -> Association {
        Association {
            origin: self.resource.address.clone(),
            principal: self.arn("/principal_arn"),
            policy_arn: text(policy, "/policy_arn").map(str::to_owned),
            is_cluster_wide: block(policy, "access_scope")
                .and_then(|scope| text(scope, "/type"))
                .map(|scope| scope == "cluster"),
            namespaces: strings(
                block(policy, "access_scope").and_then(|scope| scope.get("namespaces")),
            ),
            freshness: self.freshness(),
        }
    }

    fn compute(&self, kind: NodeKind, role_pointers: &[&str]) -> Compute {
        let role = role_pointers.iter().find_map(|pointer| self.arn(pointer));
        Compute {
            origin: self.resource.address.clone(),
            kind,
            role,
        }
    }
}
