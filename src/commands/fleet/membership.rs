//! Whether this process reads one cluster of a fleet for another.

pub const CONTEXT_VARIABLE: &str = "AWS_AUTH_GUARD_FLEET_MEMBER";

/// The one that this process reads, if it is a member.
pub fn member_context() -> Option<String> {
    std::env::var(CONTEXT_VARIABLE).ok()
}
