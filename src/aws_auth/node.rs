//! The names that Kubernetes gives a meaning, and what an entry needs for a kubelet to get in by it.

use super::entry::Mapping;

pub const MASTERS: &str = "system:masters";
pub const NODES: &str = "system:nodes";
pub const BOOTSTRAPPERS: &str = "system:bootstrappers";
pub const FARGATE_PROXY: &str = "system:node-proxier";
pub const WINDOWS_PROXY: &str = "eks:kube-proxy-windows";
pub const NODE_PREFIX: &str = "system:node:";
pub const INSTANCE_TEMPLATE: &str = "{{EC2PrivateDNSName}}";
/// The authenticator replaces exactly these, and leaves any other text as it is.
const TEMPLATES: [&str; 5] = [
    INSTANCE_TEMPLATE,
    "{{SessionName}}",
    "{{SessionNameRaw}}",
    "{{AccountID}}",
    "{{AccessKeyID}}",
];

/// Whether every brace in the text belongs to one of the authenticator's templates.
pub fn has_only_working_templates(text: &str) -> bool {
    let mut rest = text;
    while let Some(from_brace) = rest.find(['{', '}']).and_then(|start| rest.get(start..)) {
        match TEMPLATES
            .iter()
            .find_map(|template| from_brace.strip_prefix(template))
        {
            Some(after) => rest = after,
            None => return false,
        }
    }
    true
}

impl Mapping {
    pub fn has_working_node_username(&self) -> bool {
        self.username.starts_with(NODE_PREFIX)
            && self.username.contains('{')
            && has_only_working_templates(&self.username)
    }

    /// The login fails for any caller that is not an EC2 instance.
    pub fn is_for_instances(&self) -> bool {
        self.groups
            .iter()
            .chain([&self.username])
            .any(|text| text.contains(INSTANCE_TEMPLATE))
    }

    /// Why an entry that is meant for nodes cannot work.
    pub(super) fn node_flaw(&self) -> Option<&'static str> {
        if !self.is_in(NODES) {
            let is_near_miss = |group: &String| {
                group.contains(NODES)
                    || (group != MASTERS // common, and the distance is slow
                        && group.len().abs_diff(NODES.len()) <= 2
                        && strsim::osa_distance(&group.to_lowercase(), NODES) <= 2)
            };
            if self.groups.iter().any(is_near_miss) {
                return Some("one of its groups must be exactly system:nodes");
            }
            let is_meant_for_nodes =
                self.username.starts_with(NODE_PREFIX) && self.is_in(BOOTSTRAPPERS);
            is_meant_for_nodes.then_some("it is not in system:nodes")
        } else if self.has_working_node_username() {
            None
        } else if has_only_working_templates(&self.username) {
            Some(
                "its username must be system:node:{{EC2PrivateDNSName}}, or system:node:{{SessionName}} off EC2",
            )
        } else {
            Some(
                "the template in its username is broken; spell it exactly as in system:node:{{EC2PrivateDNSName}}",
            )
        }
    }
}
