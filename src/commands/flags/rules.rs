//! The flags that shape a verdict. They are the same on every command that gives one.

use crate::rules::Settings;

#[derive(clap::Args, Clone)]
pub struct RuleFlags {
    #[command(flatten)]
    settings: Settings,
}

impl RuleFlags {
    pub fn settings(&self) -> Settings {
        self.settings.clone()
    }
}
