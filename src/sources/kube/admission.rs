//! Whose answer an API server's error is. EKS ships a webhook of its own on aws-auth, and users add more.

/// Ends the name of each of the guard's webhooks, in every release.
const OWN_SUFFIX: &str = ".aws-auth-guard.io";

/// Marks the dry runs that `status` sends, which must raise no alert.
pub const PROBE_FIELD_MANAGER: &str = "aws-auth-guard-status";

#[derive(Debug, PartialEq)]
pub struct Rejection {
    /// Of the webhook, or of the ValidatingAdmissionPolicy.
    pub name: String,
    /// Otherwise it answered, and said no.
    pub is_unreachable: bool,
}

impl Rejection {
    /// The API server's own words come first, and a webhook may quote anything after them.
    pub fn in_message(message: &str) -> Option<Self> {
        let forms = [
            ("failed calling webhook \"", '"', true),
            ("admission webhook \"", '"', false),
            ("ValidatingAdmissionPolicy '", '\'', false),
        ];
        let found = forms
            .into_iter()
            .filter_map(|(lead, quote, is_unreachable)| {
                let (before, rest) = message.split_once(lead)?;
                Some((
                    before.len(),
                    Self {
                        name: rest.split_once(quote)?.0.to_owned(),
                        is_unreachable,
                    },
                ))
            });
        found
            .min_by_key(|(position, _)| *position)
            .map(|(_, rejection)| rejection)
    }

    pub fn is_the_guards(&self) -> bool {
        self.name.ends_with(OWN_SUFFIX)
    }
}
