//! The pipeline that `plan`, `check` and `allow` share. It reads what is known of the live cluster,
//! asks the input what it would change, runs the rules and says whether the change passes.

mod flags;
mod live;
mod proposer;
mod report;
mod terms;

pub use flags::{GateFlags, ReviewFlags};
pub use live::{LiveCluster, names_for_a_scope, names_in_kubeconfig};
pub use proposer::{Proposed, Proposer};
pub use report::Report;
pub use terms::Terms;
