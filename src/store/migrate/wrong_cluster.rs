//! An earlier watcher believed whatever cluster name it was given. This undoes what a wrong one did.

use anyhow::Result;

use super::versions::EarlierVersions;
use crate::history::{Ledger, Outcome, Source, Timeline, Watching};
use crate::store::Store;

/// `arn` is the EKS cluster that this Kubernetes cluster has been proved to be.
pub fn was_filled_from_wrong_cluster(watching: &Watching, arn: &str, ledger: &Ledger) -> bool {
    !watching.cluster.is_empty()
        && watching.cluster != arn
        && ledger.last_step(Source::Aws).is_some()
}

pub async fn forget_wrong_cluster(store: &Store, ledger: &mut Ledger) -> Result<()> {
    let versions = EarlierVersions::read(store).await?;
    rewind(ledger, &versions);
    Ok(())
}

/// Drops all facts about AWS, and sets the checkpoint back so that the map's versions are folded
/// again. The other cluster's mode may have made them look harmless, and its entries may have closed losses.
pub(super) fn rewind(ledger: &mut Ledger, versions: &EarlierVersions) {
    let first_in_aws = ledger.steps.iter().find(|step| step.source == Source::Aws);
    // If the very first step has been forgotten, any version may have been misjudged.
    let mut from = first_in_aws
        .filter(|step| step.is_first)
        .map_or(0, |step| step.after_version);
    for earlier in versions.by_number.values() {
        if matches!(
            earlier.version.outcome,
            Outcome::Warned | Outcome::Unguarded
        ) {
            from = from.min(earlier.version.follows());
        }
    }
    ledger.aws = Timeline::default();
    ledger.steps.retain(|step| step.source != Source::Aws);
    ledger
        .state
        .incidents
        .retain(|incident| match incident.source {
            Source::Map => incident.after.version <= from,
            Source::Rbac => true,
            Source::Aws => false,
        });
    ledger.state.assessed.version = ledger.state.assessed.version.min(from);
    ledger.state.map_revision = 0;
    versions.apply_acceptances(ledger);
}
