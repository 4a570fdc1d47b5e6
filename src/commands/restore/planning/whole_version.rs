//! Words the hint to put a whole version back.

use jiff::Timestamp;

use crate::history::Version;
use crate::rules::{ClusterState, Write};
use crate::typed_text::Text;

/// The command has `--allow-loss` only if it would be refused without.
pub fn whole_version_command(version: &Version, state: &ClusterState) -> Text {
    let live = state.facts.document().cloned();
    let saved = version.document().ok().flatten();
    let states = state.facts.without_aws().around_write(live, saved);
    let decision = state
        .policy
        .for_losses()
        .judge(&Write::between(&states, Timestamp::now()));
    let mut command = format!("aws-auth-guard restore {}", version.number);
    if !decision.violations.is_empty() {
        command += " --allow-loss";
    }
    Text::command(command)
}
