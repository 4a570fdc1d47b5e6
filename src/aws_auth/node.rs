//! The groups and usernames that mean something to Kubernetes, and what a node's entry needs.

use super::entry::Mapping;

pub const MASTERS: &str = "system:masters";
pub const NODES: &str = "system:nodes";
pub const BOOTSTRAPPERS: &str = "system:bootstrappers";
pub const FARGATE_PROXY: &str = "system:node-proxier";
pub const WINDOWS_PROXY: &str = "eks:kube-proxy-windows";
pub const NODE_PREFIX: &str = "system:node:";
pub const INSTANCE_TEMPLATE: &str = "{{EC2PrivateDNSName}}";
pub const SESSION_TEMPLATE: &str = "{{SessionName}}";
/// The authenticator replaces exactly these, and leaves any other text as it is.
const TEMPLATES: [&str; 5] = [
    INSTANCE_TEMPLATE,
    SESSION_TEMPLATE,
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

    /// Whether it uses the instance template, which fails the login of anything but an EC2
    /// instance.
    pub fn is_for_instances(&self) -> bool {
        self.groups
            .iter()
            .chain([&self.username])
            .any(|text| text.contains(INSTANCE_TEMPLATE))
    }

    /// Why an entry that is meant for nodes cannot work.
    pub(super) fn node_flaw(&self) -> Option<&'static str> {
        if !self.is_in(NODES) {
            if self.groups.iter().any(|group| resembles_nodes_group(group)) {
                return Some("one of its groups must be exactly system:nodes");
            }
            if self.username.starts_with(NODE_PREFIX) && self.is_in(BOOTSTRAPPERS) {
                return Some("it is not in system:nodes");
            }
            return None;
        }
        if self.has_working_node_username() {
            None
        } else if has_only_working_templates(&self.username) {
            Some(
                "its username must be system:node:{{EC2PrivateDNSName}}, \
                 or system:node:{{SessionName}} off EC2",
            )
        } else {
            Some(
                "the template in its username is broken; \
                 spell it exactly as in system:node:{{EC2PrivateDNSName}}",
            )
        }
    }
}

fn resembles_nodes_group(group: &str) -> bool {
    const MAX_TYPOS: usize = 2;
    if group.contains(NODES) {
        return true;
    }
    // The edit distance is slow, so the commonest group and the wrong lengths are ruled out first.
    group != MASTERS
        && group.len().abs_diff(NODES.len()) <= MAX_TYPOS
        && strsim::osa_distance(&group.to_lowercase(), NODES) <= MAX_TYPOS
}
