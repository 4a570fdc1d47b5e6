//! The labels by which a list is searched and pruned without reading its objects.

use kube::api::ObjectMeta;

use super::STATE_LABEL;
use super::collection::Spec;
use crate::history::earlier_admins::EarlierAdmins;
use crate::history::{StoredLedger, Version, Watching};

const OUTCOME_LABEL: &str = "aws-auth-guard.io/outcome";
const LOSS_LABEL: &str = "aws-auth-guard.io/loss";

impl Spec for EarlierAdmins {
    fn describe(&self, metadata: &mut ObjectMeta) {
        metadata
            .labels
            .get_or_insert_default()
            .insert(STATE_LABEL.to_owned(), Self::NAME.to_owned());
    }
}

impl Spec for StoredLedger {
    fn describe(&self, metadata: &mut ObjectMeta) {
        metadata
            .labels
            .get_or_insert_default()
            .insert(STATE_LABEL.to_owned(), Self::NAME.to_owned());
    }
}

impl Spec for Watching {
    fn describe(&self, metadata: &mut ObjectMeta) {
        metadata
            .labels
            .get_or_insert_default()
            .insert(STATE_LABEL.to_owned(), Self::NAME.to_owned());
    }
}

impl Spec for Version {
    fn describe(&self, metadata: &mut ObjectMeta) {
        let labels = metadata.labels.get_or_insert_default();
        labels.insert(OUTCOME_LABEL.to_owned(), self.outcome.name().to_owned());
        let loss = self
            .damage
            .as_ref()
            .map(|damage| if damage.is_open() { "open" } else { "closed" });
        labels.extend(loss.map(|loss| (LOSS_LABEL.to_owned(), loss.to_owned())));
    }
}

impl Version {
    /// Padded, so that `kubectl get` lists them in order.
    pub fn name(number: u64) -> String {
        format!("v{number:06}")
    }

    pub fn number_in(metadata: &ObjectMeta) -> Option<u64> {
        metadata.name.as_ref()?.strip_prefix('v')?.parse().ok()
    }

    /// Whether it has an open loss, or may have.
    pub fn may_need_attention(metadata: &ObjectMeta) -> bool {
        let label = |name| {
            metadata
                .labels
                .as_ref()
                .and_then(|labels| labels.get(name))
                .map(String::as_str)
        };
        !matches!(label(OUTCOME_LABEL), Some("harmless" | "approved"))
            && label(LOSS_LABEL) != Some("closed")
    }
}
