//! What the operator has decided, apart from any fact about a cluster.

use crate::access::{Declared, IamArn};
use crate::aws_auth::arn;
use crate::pattern::Pattern;

const DEFAULT_NODE_MANAGERS: [&str; 2] = ["eks:node-manager", "eks:fargate-manager"];

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub mode: Mode,
    /// It is the installed guard's, and not the caller's own wish.
    pub is_mode_inherited: bool,
    pub bindings_mode: BindingsMode,
    pub declared: Declared,
    pub protect: Vec<Pattern>,
    pub node_managers: Vec<String>,
    pub max_removals: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Enforce,
    Warn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BindingsMode {
    Off,
    Warn,
    #[default]
    Enforce,
}

impl Mode {
    pub const ALL: [Self; 2] = [Self::Enforce, Self::Warn];

    pub fn name(self) -> &'static str {
        if self == Self::Warn {
            "warn"
        } else {
            "enforce"
        }
    }
}

impl BindingsMode {
    pub const ALL: [Self; 3] = [Self::Off, Self::Warn, Self::Enforce];

    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Warn => "warn",
            Self::Enforce => "enforce",
        }
    }
}

impl Policy {
    /// For judgements whose messages must be the same in either mode.
    pub fn enforcing(&self) -> Self {
        Self {
            mode: Mode::Enforce,
            ..self.clone()
        }
    }
}

/// What one source says, such as a command line or the installed guard.
#[derive(Clone, Default)]
pub struct Settings {
    pub mode: Option<Mode>,
    pub is_mode_inherited: bool,
    pub bindings_mode: Option<BindingsMode>,
    pub admin_groups: Vec<String>,
    pub protect: Vec<Pattern>,
    pub creators: Vec<IamArn>,
    pub node_managers: Vec<String>,
    pub max_removals: Option<usize>,
}

impl Settings {
    /// Picked from a guard's arguments, which may hold flags that this release does not know.
    pub fn among(arguments: &[String]) -> Result<Self, String> {
        let mut settings = Self::default();
        let mut arguments = arguments.iter().peekable();
        while let Some(argument) = arguments.next() {
            let next = arguments.peek().map_or("", |next| next.as_str());
            let (flag, value) = argument.split_once('=').unwrap_or((argument, next));
            match flag {
                "--mode" => {
                    settings.mode = Some(
                        Mode::ALL
                            .into_iter()
                            .find(|mode| mode.name() == value)
                            .ok_or("--mode is no mode")?,
                    )
                }
                "--bindings-mode" => {
                    settings.bindings_mode = Some(
                        BindingsMode::ALL
                            .into_iter()
                            .find(|mode| mode.name() == value)
                            .ok_or("--bindings-mode is no mode")?,
                    )
                }
                "--admin-group" => settings.admin_groups.push(value.to_owned()),
                "--protect" => settings.protect.push(Self::protected_pattern(value)?),
                "--creator-arn" => settings.creators.push(Self::principal(value)?),
                "--node-manager" => settings.node_managers.push(value.to_owned()),
                "--max-removals" => {
                    settings.max_removals =
                        Some(value.parse().map_err(|_| "--max-removals is no number")?)
                }
                _ => {}
            }
        }
        Ok(settings)
    }

    /// A pattern that can match no ARN would protect nothing, in silence.
    pub fn protected_pattern(text: &str) -> Result<Pattern, &'static str> {
        // The map lists a role without its path. With a wildcard for the name, only the path narrows it.
        let arn = IamArn::new(text.trim());
        let pattern = Pattern::new(
            if arn.name().contains('*') {
                arn.clone()
            } else {
                arn.as_mapped()
            }
            .as_str(),
        );
        let start = pattern.as_str().split('*').next().unwrap_or_default();
        let can_match = ["arn:", arn::SSO_PREFIX].iter().any(|prefix| {
            start.starts_with(prefix) || (text.contains('*') && prefix.starts_with(start))
        });
        can_match
            .then_some(pattern)
            .ok_or("it must match a whole ARN, such as 'arn:aws:iam::*:role/ci' or '*/ci'")
    }

    pub fn principal(text: &str) -> Result<IamArn, &'static str> {
        let arn = IamArn::new(text.trim());
        arn.key().flaw().map_or(Ok(arn), Err)
    }

    pub fn on_top_of(mut self, base: Self) -> Self {
        self.is_mode_inherited = self.mode.is_none();
        self.mode = self.mode.or(base.mode);
        self.bindings_mode = self.bindings_mode.or(base.bindings_mode);
        self.max_removals = self.max_removals.or(base.max_removals);
        self.admin_groups.extend(base.admin_groups);
        self.protect.extend(base.protect);
        self.creators.extend(base.creators);
        self.node_managers.extend(base.node_managers);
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
            is_mode_inherited: self.is_mode_inherited,
            declared: Declared {
                admin_groups: self.admin_groups,
                creators: self.creators,
            },
            protect: self.protect,
            node_managers: self.node_managers,
            max_removals: self.max_removals,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guards_arguments_are_read_in_either_spelling_and_unknown_ones_are_passed_over() {
        let arguments =
            "serve --mode=warn --later-flag x --protect */ci --node-manager= --admin-group=a=b";
        let policy = Settings::among(&arguments.split(' ').map(str::to_owned).collect::<Vec<_>>())
            .unwrap()
            .into_policy();
        assert_eq!(
            (policy.mode, policy.protect[0].as_str()),
            (Mode::Warn, "*/ci")
        );
        assert_eq!(
            (policy.declared.admin_groups, policy.node_managers),
            (vec!["a=b".to_owned()], vec![])
        );
    }
}
