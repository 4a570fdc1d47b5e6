use anyhow::Result;

use super::Exit;
use super::restore::RepairFlags;
use crate::access::IamArn;
use crate::aws_auth::Preset;
use crate::ops::restore::Request;
use crate::rules::Settings;

#[derive(clap::Args)]
pub struct Add {
    /// The role or user, with or without its path
    #[arg(value_parser = Settings::principal)]
    arn: IamArn,
    /// What it is to be. An entry that it has already keeps its groups
    #[arg(long = "as", value_enum, value_name = "KIND")]
    standing: Preset,
    #[command(flatten)]
    repair: RepairFlags,
}

impl Add {
    pub async fn run(self) -> Result<Exit> {
        self.repair.repair(&Request::Add(vec![self.standing.entry(self.arn.as_mapped().as_str())])).await
    }
}
