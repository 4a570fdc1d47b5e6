//! A group of nodes that a file describes, and the role that those nodes run as.

use crate::access::{Compute, IamArn, NodeKind};

/// CloudFormation cuts a stack's name so that a role's name has at most 64 characters. The random
/// suffix varies in length, so a name that was cut can be a little shorter than that.
const SHORTEST_CUT_NAME: usize = 62;

#[derive(Clone, Copy, PartialEq)]
pub enum Management {
    /// EKS lets the role in by itself, as for managed node groups, Fargate and Auto Mode.
    ByEks,
    SelfManaged,
}

#[derive(Clone)]
pub struct NodeGroup {
    pub origin: String,
    pub kind: NodeKind,
    pub management: Management,
    pub role: Role,
}

#[derive(Clone)]
pub enum Role {
    Arn(IamArn),
    /// The tool makes a role of this name, in an account that the file does not give.
    Named(String),
    /// eksctl makes the role in a CloudFormation stack, which names it `STACK-RESOURCE-SUFFIX`.
    InStack {
        stack: String,
        resource: &'static str,
    },
    Unknown,
}

impl Role {
    pub fn arn(&self) -> Option<&IamArn> {
        match self {
            Self::Arn(arn) => Some(arn),
            _ => None,
        }
    }

    /// Whether a role that the cluster knows has the name that this one will have been given.
    pub fn may_be(&self, arn: &IamArn) -> bool {
        match self {
            _ if !arn.is_role() => false,
            Self::Named(name) => arn.name().eq_ignore_ascii_case(name),
            Self::InStack { stack, resource } => is_generated_name(arn.name(), stack, resource),
            Self::Arn(_) | Self::Unknown => false,
        }
    }
}

fn is_generated_name(name: &str, stack: &str, resource: &str) -> bool {
    let mut parts = name.rsplitn(3, '-');
    let (Some(_suffix), Some(named_resource), Some(named_stack)) =
        (parts.next(), parts.next(), parts.next())
    else {
        return false;
    };
    let matches = |whole: &str, part: &str| {
        let may_be_cut = name.len() >= SHORTEST_CUT_NAME && !part.is_empty();
        whole == part || (may_be_cut && whole.starts_with(part))
    };
    matches(stack, named_stack) && matches(resource, named_resource)
}

impl NodeGroup {
    pub fn as_compute(&self) -> Option<Compute> {
        (self.management == Management::ByEks).then(|| Compute {
            origin: self.origin.clone(),
            kind: self.kind,
            role: self.role.arn().cloned(),
        })
    }
}

/// Finds the roles that the file leaves its tool to name, among those that the cluster knows.
pub fn identify_roles(groups: &mut Vec<NodeGroup>, known: &[IamArn]) {
    let mut identified = Vec::new();
    for group in groups.iter() {
        // A name that was cut can fit several groups. If a self-managed one is among them, nothing
        // shows that EKS looks after the role.
        let is_certain = |arn: &&IamArn| {
            group.management == Management::SelfManaged
                || !groups.iter().any(|other| {
                    other.management == Management::SelfManaged && other.role.may_be(arn)
                })
        };
        let mut roles: Vec<&IamArn> = known
            .iter()
            .filter(|arn| group.role.may_be(arn))
            .filter(is_certain)
            .collect();
        roles.sort_by_key(|arn| arn.key());
        roles.dedup_by_key(|arn| arn.key());
        if roles.is_empty() {
            identified.push(group.clone());
        }
        identified.extend(roles.into_iter().map(|arn| NodeGroup {
            role: Role::Arn(arn.clone()),
            ..group.clone()
        }));
    }
    *groups = identified;
}

#[cfg(test)]
mod tests {
    use super::is_generated_name;

    #[test]
    fn a_generated_name_holds_the_whole_stack_unless_it_had_to_be_cut() {
        let fits = |name, stack| is_generated_name(name, stack, "NodeInstanceRole");
        let short = "eksctl-shop-nodegroup-main-NodeInstanceRole-AB12CD34EF56";
        assert!(fits(short, "eksctl-shop-nodegroup-main"));
        assert!(!fits(short, "eksctl-shop-nodegroup-main-2"));
        assert!(!fits(short, "eksctl-shop-nodegroup-mai"));
        let cut = "eksctl-payments-europe-nodegroup-g-NodeInstanceRole-AB12CD34EF56";
        assert!(fits(cut, "eksctl-payments-europe-nodegroup-general"));
        assert!(!fits(cut, "eksctl-payments-europe-nodegroup-spot"));
    }
}
