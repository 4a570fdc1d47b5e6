//! Tells whether this process is a member: a child that reads one cluster of a fleet for its
//! parent.

pub const CONTEXT_VARIABLE: &str = "AWS_AUTH_GUARD_FLEET_MEMBER";

/// The kubeconfig context that this process must read, if it is a member.
pub fn member_context() -> Option<String> {
    std::env::var(CONTEXT_VARIABLE).ok()
}
