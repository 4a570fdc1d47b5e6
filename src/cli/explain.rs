use anyhow::Result;

use super::Exit;
use super::output::print;
use crate::rules::Rule;

#[derive(clap::Args)]
pub struct Explain {
    /// As a finding names it [default: list them all]
    #[arg(value_enum, hide_possible_values = true)]
    rule: Option<Rule>,
}

impl Explain {
    pub fn run(self) -> Result<Exit> {
        let rules = Rule::ALL.iter().filter(|rule| self.rule.is_none_or(|chosen| chosen == **rule));
        print(&rules.map(|rule| format!("{rule}\n  {}", rule.meaning())).collect::<Vec<_>>().join("\n"))?;
        Ok(Exit::Passed)
    }
}
