//! Reads CloudFormation templates and `cdk.out` folders for `check`, `show` and `allow`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use crate::access::{BeforeAfter, Facts, IamArn};
use crate::commands::flags::input::{self, Input};
use crate::commands::flags::rules::RuleFlags;
use crate::commands::gate::{Proposed, Proposer};
use crate::sources::cloudformation::{
    Assembly, Given, Parameter, StackChange, StackResources, is_template,
};
use crate::sources::terraform::ClusterPlace;
use crate::typed_text::{Text, text};

#[derive(clap::Args)]
#[command(next_help_heading = "CloudFormation and CDK")]
pub struct StackFlags {
    /// The value of a parameter, a pseudo parameter or an import, on both sides (repeatable)
    #[arg(long = "parameter", value_name = "KEY=VALUE")]
    parameters: Vec<Parameter>,
    /// The output of `aws cloudformation list-stack-resources`, which turns logical IDs into ARNs (repeatable)
    #[arg(long, value_name = "FILE")]
    resources: Vec<PathBuf>,
}

/// Whether this is a template, the output of `get-template`, or a `cdk.out` folder.
pub fn is_stack(input: &Input) -> bool {
    match &input.text {
        Some(text) => is_template(text),
        None => Assembly::is_cdk_out(&input.path),
    }
}

impl StackFlags {
    /// The change from OLD to NEW, or `None` if neither of them is a stack.
    pub fn read(
        &self,
        old: Option<&Input>,
        new: &Input,
        rules: &RuleFlags,
    ) -> Result<Option<StackChange>> {
        if !(is_stack(new) || old.is_some_and(is_stack)) {
            ensure!(
                self.parameters.is_empty() && self.resources.is_empty(),
                "--parameter and --resources are only for CloudFormation templates and cdk.out folders"
            );
            return Ok(None);
        }
        let Some(old) = old else {
            bail!(text![
                new.name(),
                " is a stack, so pass the deployed one before it. To get that: ",
                Text::command("aws cloudformation get-template --stack-name STACK > old.json")
            ]);
        };
        let sides = BeforeAfter::new(assembly(old)?, assembly(new)?);
        StackChange::new(sides, self.given(rules)?).map(Some)
    }

    /// One stack as a change that leaves it as it is, or `None` if the input is no stack.
    pub fn read_one(&self, input: &Input, rules: &RuleFlags) -> Result<Option<StackChange>> {
        self.read(Some(input), input, rules)
    }

    fn given(&self, rules: &RuleFlags) -> Result<Given> {
        let read = |path: &PathBuf| input::with_text(path, StackResources::read);
        Ok(Given {
            parameters: self.parameters.clone(),
            resources: self.resources.iter().map(read).collect::<Result<_>>()?,
            protect: rules.settings()?.into_policy().protect,
        })
    }
}

fn assembly(input: &Input) -> Result<Assembly> {
    let read_file = |path: &Path| input::with_text(path, |text| Ok(text.to_owned()));
    let mut assembly = match &input.text {
        Some(text) => {
            let folder = input.path.parent().unwrap_or(Path::new(""));
            Assembly::of_template(text, folder, &read_file)
        }
        None => Assembly::of_cdk_out(&input.path, &read_file),
    };
    if assembly.is_err() && !is_stack(input) {
        assembly = assembly.context("a CloudFormation template is compared only with another");
    }
    assembly.with_context(|| input.name())
}

impl Proposer for StackChange {
    fn named_principals(&self, live: &Facts) -> Vec<IamArn> {
        self.principals_with_arns(live)
    }

    fn propose(self, live: &Facts, place: Option<ClusterPlace>, _: Timestamp) -> Result<Proposed> {
        let facts = self.facts(live, place.and_then(|place| place.name))?;
        Ok(Proposed {
            proposals: facts.proposals,
            notes: facts.notes,
            aliases: facts.aliases,
        })
    }
}
