//! The flags that shape a verdict, the same on every command that gives one.

use clap::{Args, Parser, ValueEnum};

use crate::aws_auth::arn;
use crate::policy::{Mode, Pattern, Policy};

const DEFAULT_NODE_MANAGERS: [&str; 2] = ["eks:node-manager", "eks:fargate-manager"];
const FLAGS: [&str; 5] = ["--mode", "--admin-group", "--protect", "--creator-arn", "--node-manager"];

#[derive(Clone, Copy, ValueEnum)]
enum ModeFlag {
    Enforce,
    Warn,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Rules")]
pub struct RuleFlags {
    /// `warn` allows everything and reports what `enforce` would deny [default: enforce]
    #[arg(long, value_enum)]
    mode: Option<ModeFlag>,
    /// A group that counts as admin, beside system:masters (repeatable)
    #[arg(long, value_name = "GROUP")]
    admin_group: Vec<String>,
    /// ARNs that may lose no group; * is the wildcard (repeatable)
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    protect: Vec<Pattern>,
    /// The cluster's creator, an admin that the map does not show (repeatable)
    #[arg(long, value_name = "ARN", value_parser = creator)]
    creator_arn: Vec<String>,
    /// A user who may remove node roles (repeatable; '' for nobody) [default: eks:node-manager, eks:fargate-manager]
    #[arg(long, value_name = "USER")]
    node_manager: Vec<String>,
}

/// A pattern that can match no ARN would protect nothing, in silence.
fn pattern(text: &str) -> Result<Pattern, &'static str> {
    let pattern = Pattern::new(text.trim());
    let start = pattern.as_str().split('*').next().unwrap_or_default();
    let can_match = ["arn:", arn::SSO_PREFIX]
        .iter()
        .any(|prefix| start.starts_with(prefix) || (text.contains('*') && prefix.starts_with(start)));
    can_match.then_some(pattern).ok_or("it must match a whole ARN, such as 'arn:aws:iam::*:role/ci' or '*/ci'")
}

fn creator(text: &str) -> Result<String, String> {
    let key = arn::canonical_key(text.trim());
    arn::flaw(&key).map_or(Ok(key), |flaw| Err(flaw.to_owned()))
}

impl RuleFlags {
    /// Picked from a Deployment's arguments, which may hold flags that this release does not know.
    pub fn among(arguments: &[String]) -> Result<Self, clap::Error> {
        #[derive(Parser)]
        #[command(no_binary_name = true, args_override_self = true)]
        struct Alone {
            #[command(flatten)]
            rules: RuleFlags,
        }
        let mut value_follows = false;
        let picked = arguments.iter().filter(|argument| {
            let is_value = std::mem::replace(&mut value_follows, FLAGS.contains(&argument.as_str()));
            is_value || FLAGS.contains(&argument.split('=').next().unwrap_or_default())
        });
        Ok(Alone::try_parse_from(picked)?.rules)
    }

    pub fn on_top_of(mut self, base: Self) -> Self {
        self.mode = self.mode.or(base.mode);
        self.admin_group.extend(base.admin_group);
        self.protect.extend(base.protect);
        self.creator_arn.extend(base.creator_arn);
        self.node_manager.extend(base.node_manager);
        self
    }

    pub fn into_policy(self) -> Policy {
        let mut node_managers = if self.node_manager.is_empty() {
            DEFAULT_NODE_MANAGERS.map(str::to_owned).into()
        } else {
            self.node_manager
        };
        node_managers.retain(|name| !name.is_empty());
        Policy {
            mode: if matches!(self.mode, Some(ModeFlag::Warn)) { Mode::Warn } else { Mode::Enforce },
            admin_groups: self.admin_group.into_iter().filter(|group| !group.is_empty()).collect(),
            protect: self.protect,
            creators: self.creator_arn,
            node_managers,
            ..Policy::default()
        }
    }
}
