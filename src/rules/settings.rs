//! What the operator has decided, apart from any fact about a cluster.
//!
//! [`Settings`] is what a command line or the installed guard says, and is also the definition of
//! those flags. [`Policy`] is the result, with every default filled in.

use clap::{Args, FromArgMatches, ValueEnum};

use super::allowed_admins::AllowedAdmins;
use crate::access::{Declared, IamArn};
use crate::aws_auth::arn;
use crate::pattern::Pattern;

const DEFAULT_NODE_MANAGERS: [&str; 2] = ["eks:node-manager", "eks:fargate-manager"];

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Rules")]
pub struct Settings {
    /// `warn` allows everything and reports what `enforce` would deny [default: enforce]
    #[arg(long, value_enum)]
    pub mode: Option<Mode>,
    /// The same for a change to RBAC that costs an admin; --mode warn caps it [default: enforce]
    #[arg(long, value_enum, value_name = "MODE")]
    pub bindings_mode: Option<BindingsMode>,
    /// A group that counts as admin, beside system:masters (repeatable)
    #[arg(long = "admin-group", value_name = "GROUP")]
    pub admin_groups: Vec<String>,
    /// ARNs that may lose no group; * is the wildcard (repeatable)
    #[arg(long, value_name = "PATTERN", value_parser = Settings::protected_pattern)]
    pub protect: Vec<Pattern>,
    /// ARNs that may be cluster admins; * is the wildcard (repeatable) [default: anyone]
    #[arg(long = "allowed-admin", value_name = "PATTERN", value_parser = Settings::one_pattern)]
    pub allowed_admins: Vec<Pattern>,
    /// The part of that list which the installed guard has.
    #[arg(skip)]
    pub installed_admins: Vec<Pattern>,
    /// The cluster's creator, an admin that the map does not show (repeatable)
    #[arg(long = "creator-arn", value_name = "ARN", value_parser = Settings::principal)]
    pub creators: Vec<IamArn>,
    /// A user who may remove node roles (repeatable; '' for nobody) [default: eks:node-manager, eks:fargate-manager]
    #[arg(long = "node-manager", value_name = "USER")]
    pub node_managers: Vec<String>,
    /// Deny a write that removes more than this many principals, protected or not
    #[arg(long, value_name = "N")]
    pub max_removals: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub mode: Mode,
    pub bindings_mode: BindingsMode,
    pub declared: Declared,
    pub protect: Vec<Pattern>,
    pub allowed_admins: AllowedAdmins,
    /// The list that the installed guard enforces, if that was read.
    pub installed_admins: AllowedAdmins,
    pub node_managers: Vec<String>,
    pub max_removals: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    Warn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum BindingsMode {
    Off,
    Warn,
    #[default]
    Enforce,
}

impl Mode {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl BindingsMode {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Policy {
    /// The policy for asking what a write takes away. It is out of warn mode, so that the answer does
    /// not depend on the mode. It has no list of admins, since a grant is not a loss.
    pub fn for_losses(&self) -> Self {
        Self {
            mode: Mode::Enforce,
            allowed_admins: AllowedAdmins::default(),
            ..self.clone()
        }
    }
}

impl Settings {
    /// Reads the settings in an installed guard's arguments. It passes over all other flags, since
    /// the guard may be of a later release.
    pub fn among(arguments: &[String]) -> Result<Self, String> {
        let parser = Self::augment_args(clap::Command::new("guard"))
            .no_binary_name(true)
            .args_override_self(true);
        let is_setting = |flag: &str| {
            let name = flag.strip_prefix("--");
            name.is_some() && parser.get_arguments().any(|known| known.get_long() == name)
        };
        let mut settings = Vec::new();
        let mut arguments = arguments.iter();
        while let Some(argument) = arguments.next() {
            match argument.split_once('=') {
                Some((flag, _)) if is_setting(flag) => settings.push(argument.clone()),
                None if is_setting(argument) => {
                    let value = arguments.next().map_or("", String::as_str);
                    settings.push(format!("{argument}={value}"));
                }
                _ => {}
            }
        }
        let mut installed = parser
            .try_get_matches_from(settings)
            .and_then(|matches| Self::from_arg_matches(&matches))
            .map_err(|error| {
                let flag = error.get(clap::error::ContextKind::InvalidArg);
                flag.map_or(error.kind().to_string(), |flag| {
                    format!("{flag} is not valid")
                })
            })?;
        installed.installed_admins = installed.allowed_admins.clone();
        Ok(installed)
    }

    /// Refuses a pattern that can match no ARN, since it would protect nothing in silence.
    pub fn protected_pattern(text: &str) -> Result<Pattern, &'static str> {
        let arn = IamArn::new(text.trim());
        // The map lists a role without its path. If the name has a wildcard, only the path narrows
        // the pattern, so it stays. The name of an Identity Center role already implies its path.
        let is_of_identity_center = arn.name().to_lowercase().starts_with("awsreservedsso_");
        let pattern = if arn.name().contains('*') && !is_of_identity_center {
            Pattern::new(arn.as_str())
        } else {
            Pattern::new(arn.as_mapped().as_str())
        };
        let start = pattern.as_str().split('*').next().unwrap_or_default();
        let can_match = ["arn:", arn::SSO_PREFIX].iter().any(|prefix| {
            start.starts_with(prefix) || (text.contains('*') && prefix.starts_with(start))
        });
        if can_match {
            Ok(pattern)
        } else {
            Err("it must match a whole ARN, such as 'arn:aws:iam::*:role/ci' or '*/ci'")
        }
    }

    /// Also refuses a list, and an ARN with no wildcard that no caller can have.
    pub fn one_pattern(text: &str) -> Result<Pattern, &'static str> {
        let text = text.trim();
        let arn = IamArn::new(text);
        if !arn.has_placeholder() {
            if text.contains(char::is_whitespace) || text.contains(",arn:") {
                return Err("it must be one pattern, with no spaces; give each on its own");
            }
            if !text.contains('*') {
                Self::principal(text)?;
            }
        }
        Self::protected_pattern(text)
    }

    pub fn principal(text: &str) -> Result<IamArn, &'static str> {
        let arn = IamArn::new(text.trim());
        match arn.key().flaw() {
            Some(flaw) => Err(flaw),
            None => Ok(arn),
        }
    }

    /// A single value overrides the one in `base`, and a list adds to it.
    pub fn on_top_of(mut self, base: Self) -> Self {
        self.mode = self.mode.or(base.mode);
        self.bindings_mode = self.bindings_mode.or(base.bindings_mode);
        self.max_removals = self.max_removals.or(base.max_removals);
        self.admin_groups.extend(base.admin_groups);
        self.protect.extend(base.protect);
        self.allowed_admins.extend(base.allowed_admins);
        self.installed_admins.extend(base.installed_admins);
        self.creators.extend(base.creators);
        self.node_managers.extend(base.node_managers);
        self
    }

    /// Fills in both modes, so that the chart's values cannot soften a judgement.
    pub fn with_modes_fixed(mut self) -> Self {
        self.mode.get_or_insert_default();
        self.bindings_mode.get_or_insert_default();
        self
    }

    pub fn into_policy(mut self) -> Policy {
        if self.node_managers.is_empty() {
            self.node_managers = DEFAULT_NODE_MANAGERS.map(str::to_owned).into();
        }
        self.node_managers.retain(|name| !name.is_empty());
        self.admin_groups.retain(|group| !group.is_empty());
        Policy {
            mode: self.mode.unwrap_or_default(),
            bindings_mode: self.bindings_mode.unwrap_or_default(),
            declared: Declared {
                admin_groups: self.admin_groups,
                creators: self.creators,
            },
            protect: self.protect,
            allowed_admins: AllowedAdmins::new(self.allowed_admins),
            installed_admins: AllowedAdmins::new(self.installed_admins),
            node_managers: self.node_managers,
            max_removals: self.max_removals,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among(arguments: &str) -> Result<Settings, String> {
        Settings::among(&arguments.split(' ').map(str::to_owned).collect::<Vec<_>>())
    }

    #[test]
    fn a_guards_arguments_are_read_in_either_spelling_and_unknown_ones_are_passed_over() {
        let arguments =
            "serve --mode=warn --later-flag x --protect */ci --node-manager= --admin-group=a=b";
        let policy = among(arguments).unwrap().into_policy();
        assert_eq!(policy.mode, Mode::Warn);
        assert_eq!(policy.bindings_mode, BindingsMode::Enforce);
        assert_eq!(policy.protect[0].as_str(), "*/ci");
        assert_eq!(policy.declared.admin_groups, ["a=b"]);
        assert_eq!(policy.node_managers, [""; 0]);
    }

    #[test]
    fn a_value_that_is_not_valid_names_its_flag() {
        let error = among("serve --max-removals many").err().unwrap();
        assert!(error.contains("--max-removals"), "{error}");
    }

    #[test]
    fn fixed_modes_are_not_taken_from_the_installed_guard() {
        let installed = among("--mode=warn --bindings-mode=off --max-removals=3").unwrap();
        let given = Settings::default().with_modes_fixed();
        let policy = given.on_top_of(installed).into_policy();
        assert_eq!(policy.mode, Mode::Enforce);
        assert_eq!(policy.bindings_mode, BindingsMode::Enforce);
        assert_eq!(policy.max_removals, Some(3));
    }
}
