//! The flags that shape a verdict, the same on every command that gives one.

use clap::Args;

use crate::access::IamArn;
use crate::pattern::Pattern;
use crate::rules::{BindingsMode, Mode, Settings};

#[derive(Args, Clone)]
#[command(next_help_heading = "Rules")]
pub struct RuleFlags {
    /// `warn` allows everything and reports what `enforce` would deny [default: enforce]
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// The same for a change to RBAC that costs an admin; --mode warn caps it [default: enforce]
    #[arg(long, value_enum, value_name = "MODE")]
    bindings_mode: Option<BindingsMode>,
    /// A group that counts as admin, beside system:masters (repeatable)
    #[arg(long, value_name = "GROUP")]
    admin_group: Vec<String>,
    /// ARNs that may lose no group; * is the wildcard (repeatable)
    #[arg(long, value_name = "PATTERN", value_parser = Settings::protected_pattern)]
    protect: Vec<Pattern>,
    /// The cluster's creator, an admin that the map does not show (repeatable)
    #[arg(long, value_name = "ARN", value_parser = Settings::principal)]
    creator_arn: Vec<IamArn>,
    /// A user who may remove node roles (repeatable; '' for nobody) [default: eks:node-manager, eks:fargate-manager]
    #[arg(long, value_name = "USER")]
    node_manager: Vec<String>,
    /// Deny a write that removes more than this many principals, protected or not
    #[arg(long, value_name = "N")]
    max_removals: Option<usize>,
}

impl RuleFlags {
    pub fn settings(&self) -> Settings {
        let Self {
            mode,
            bindings_mode,
            admin_group,
            protect,
            creator_arn,
            node_manager,
            max_removals,
        } = self.clone();
        Settings {
            mode,
            is_mode_inherited: false,
            bindings_mode,
            admin_groups: admin_group,
            protect,
            creators: creator_arn,
            node_managers: node_manager,
            max_removals,
        }
    }
}
