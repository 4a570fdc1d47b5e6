//! `completions` prints the completion script for a shell.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::commands::{Command, Exit};
use crate::render::output::print;

#[derive(clap::Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<Exit> {
        // The script goes to a buffer first, because clap_complete panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut Command::command(),
            env!("CARGO_PKG_NAME"),
            &mut script,
        );
        print(String::from_utf8_lossy(&script).trim_end())?;
        Ok(Exit::Passed)
    }
}
