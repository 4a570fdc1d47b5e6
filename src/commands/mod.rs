//! The command line: one module for each command.

mod add;
#[cfg(test)]
mod agreement;
mod allow;
mod audit;
mod check;
mod cluster;
mod completions;
#[cfg(feature = "aws")]
mod doctor;
mod explain;
mod flags;
mod fleet;
mod gate;
mod history;
#[cfg(feature = "aws")]
mod migrate;
mod plan;
#[cfg(feature = "aws")]
mod rescue;
mod restore;
mod serve;
mod settings_file;
mod show;
mod stacks;
mod status;
#[cfg(feature = "aws")]
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::kube_api::causes;
use fleet::membership::member_context;

/// The file name under which kubectl finds `kubectl aws-auth-guard`.
const PLUGIN_FILE: &str = "kubectl-aws_auth_guard";

/// Refuses writes to kube-system/aws-auth that would drop nodes or lock out admins.
#[derive(Parser)]
#[command(
    version,
    args_override_self = true,
    after_help = "Exit status: 0 passes, 1 blocked or unhealthy, 2 could not run."
)]
pub(crate) enum Command {
    /// Run the webhook
    Serve(serve::Serve),
    /// Judge a change between two manifests, or from the live map to one
    Check(check::Check),
    /// Show who can get in, what is protected and what is wrong
    Show(show::Show),
    /// Judge the output of `terraform show -json`
    Plan(plan::Plan),
    /// Say whether this cluster is protected right now
    Status(status::Status),
    /// Approve a loss of access for a while or for one command, or withdraw the approval
    Allow(allow::Allow),
    /// List the writes that were denied, overridden, excused, warned or unguarded
    Audit(audit::Audit),
    /// List the saved versions of aws-auth, with who gained and lost what
    History(history::History),
    /// Add back whoever was lost, or put a saved version of aws-auth back
    Restore(restore::Restore),
    /// Add one node role or admin and remove nobody, even with the guard down
    Add(add::Add),
    /// Join the map, RBAC, nodes, EKS and IAM, and say who can really get in
    #[cfg(feature = "aws")]
    Doctor(doctor::Doctor),
    /// Say how far each principal is from an access entry, and print the missing ones
    #[cfg(feature = "aws")]
    Migrate(migrate::Migrate),
    /// Get back in with nothing but AWS credentials, then restore
    #[cfg(feature = "aws")]
    Rescue(rescue::Rescue),
    /// Keep running doctor, store what it reads, and alert on a loss; it cannot block anything
    #[cfg(feature = "aws")]
    Watch(watch::Watch),
    /// Say what a rule means, or list the rules
    Explain(explain::Explain),
    /// Print the completion script for a shell
    Completions(completions::Completions),
}

/// How a command that could run ended.
#[derive(Clone, Copy)]
pub(crate) enum Exit {
    Passed,
    Blocked,
    /// Of a user's command, or the worst of a fleet's.
    Status(u8),
}

impl Exit {
    fn passed_if(condition: bool) -> Self {
        if condition {
            Self::Passed
        } else {
            Self::Blocked
        }
    }
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    fleet::enter_if_member();
    let command = parse();
    // One thread serves every connection. Large reviews have a thread of their own.
    let result = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Into::into)
        .and_then(|runtime| {
            let result = runtime.block_on(dispatch(command));
            runtime.shutdown_background();
            result
        });
    let result = match result {
        Err(error) if member_context().is_some() => fleet::answer(Err(causes(&error))),
        result => result,
    };
    match result {
        Ok(Exit::Passed) => ExitCode::SUCCESS,
        Ok(Exit::Blocked) => ExitCode::from(1),
        Ok(Exit::Status(status)) => ExitCode::from(status),
        Err(error) => {
            crate::render::output::failure(&error);
            ExitCode::from(2)
        }
    }
}

fn parse() -> Command {
    let program = std::env::args_os()
        .next()
        .map(std::path::PathBuf::from)
        .unwrap_or_default();
    let mut grammar = Command::command();
    if program.file_stem().is_some_and(|name| name == PLUGIN_FILE) {
        grammar = grammar.bin_name("kubectl aws-auth-guard");
    }
    Command::from_arg_matches(&grammar.get_matches()).unwrap_or_else(|error| error.exit())
}

async fn dispatch(command: Command) -> Result<Exit> {
    match command {
        Command::Serve(command) => command.run().await,
        Command::Check(command) => command.run().await,
        Command::Show(command) => command.run().await,
        Command::Plan(command) => command.run().await,
        Command::Status(command) => command.run().await,
        Command::Allow(command) => command.run().await,
        Command::Audit(command) => command.run().await,
        Command::History(command) => command.run().await,
        Command::Restore(command) => command.run().await,
        Command::Add(command) => command.run().await,
        #[cfg(feature = "aws")]
        Command::Doctor(command) => command.run().await,
        #[cfg(feature = "aws")]
        Command::Migrate(command) => command.run().await,
        #[cfg(feature = "aws")]
        Command::Rescue(command) => command.run().await,
        #[cfg(feature = "aws")]
        Command::Watch(command) => command.run().await,
        Command::Explain(command) => command.run(),
        Command::Completions(command) => command.run(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_rule_between_flags_names_flags_that_exist() {
        <super::Command as clap::CommandFactory>::command().debug_assert();
    }
}
