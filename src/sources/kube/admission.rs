//! Finds out which webhook or policy stopped a write, from the API server's error. It need not be
//! the guard: EKS ships a webhook of its own on aws-auth, and users add more.

/// The name of each of the guard's webhooks ends in this, in every release.
const GUARD_SUFFIX: &str = ".aws-auth-guard.io";

/// Marks the dry runs that `status` sends, which must raise no alert.
pub const PROBE_FIELD_MANAGER: &str = "aws-auth-guard-status";

#[derive(Debug, PartialEq)]
pub struct Rejection {
    /// The name of the webhook, or of the ValidatingAdmissionPolicy.
    pub name: String,
    /// Whether the call failed. If it did not, the webhook answered with a denial.
    pub is_unreachable: bool,
}

const CALL_FAILED: &str = "failed calling webhook \"";
const WEBHOOK_DENIED: &str = "admission webhook \"";
const POLICY_DENIED: &str = "ValidatingAdmissionPolicy '";

impl Rejection {
    /// Takes the earliest phrase, since a webhook may quote anything after the API server's words.
    pub fn in_message(message: &str) -> Option<Self> {
        let (position, phrase) = [CALL_FAILED, WEBHOOK_DENIED, POLICY_DENIED]
            .into_iter()
            .filter_map(|phrase| Some((message.find(phrase)?, phrase)))
            .min()?;
        let (name, _) = message
            .get(position + phrase.len()..)?
            .split_once(['"', '\''])?;
        Some(Self {
            name: name.to_owned(),
            is_unreachable: phrase == CALL_FAILED,
        })
    }

    pub fn is_the_guards(&self) -> bool {
        self.name.ends_with(GUARD_SUFFIX)
    }
}
