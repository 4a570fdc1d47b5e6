//! Runs one read-only command against many kubeconfig contexts.
//!
//! The parent starts a child process, called a member, for each context. Each member runs the same
//! command line and answers with a [`Summary`]. The parent joins those into one report.

pub mod membership;

mod member;
mod report;
mod summary;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args};
use futures_util::{StreamExt, stream};

use self::member::Member;
pub use self::member::enter_if_member;
use self::membership::member_context;
pub use self::report::{Fleet, Item};
pub use self::summary::{Advice, Summary, answer};
use crate::commands::flags::cluster::ClusterFlags;
use crate::pattern::Pattern;
use crate::render::output::{progress, remark};
use crate::signals::StopSignals;
use crate::text::{listed, shown};
use crate::{duration, kube_api};

const MAX_AT_ONCE: usize = 20;

#[derive(Args)]
#[command(next_help_heading = "Fleet", group(ArgGroup::new("fleet").conflicts_with("context")))]
pub struct FleetFlags {
    /// Read every context of the kubeconfig
    #[arg(long, group = "fleet")]
    all_contexts: bool,
    /// Read the contexts with such a name; * is a wildcard (repeatable)
    #[arg(long, group = "fleet", value_name = "PATTERN")]
    contexts: Vec<String>,
    /// How long each cluster may take
    #[arg(long, requires = "fleet", value_name = "TIME", default_value = "30s")]
    #[arg(value_parser = positive_duration)]
    timeout: Duration,
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = duration::parse(text)?.unsigned_abs();
    if duration.is_zero() {
        return Err("must be more than 0s".to_owned());
    }
    Ok(duration)
}

impl FleetFlags {
    /// Reads every selected cluster. `None` means that this process must read one cluster itself.
    pub async fn read(&self, cluster: &ClusterFlags) -> Result<Option<Fleet>> {
        let wants_a_fleet = self.all_contexts || !self.contexts.is_empty();
        if !wants_a_fleet || member_context().is_some() {
            return Ok(None);
        }
        let contexts = self.select(cluster)?;
        let mut signals = StopSignals::catch()?;
        let total = contexts.len();
        let mut reads = stream::iter(contexts)
            .map(|context| Member::read(context, self.timeout))
            .buffer_unordered(MAX_AT_ONCE);
        let mut members = Vec::new();
        while members.len() < total {
            progress(&format!("Read {} of {total} clusters", members.len()));
            let member = tokio::select! {
                Some(member) = reads.next() => member,
                _ = signals.next() => bail!("stopped after {} of {total} clusters", members.len()),
            };
            progress("");
            for line in member.stderr.lines() {
                remark(&format!("{}: {line}", shown(&member.context)));
            }
            members.push(member);
        }
        members.sort_by(|a, b| a.context.cmp(&b.context));
        Ok(Some(Fleet { members }))
    }

    fn select(&self, flags: &ClusterFlags) -> Result<BTreeSet<String>> {
        let kubeconfig = kube_api::kubeconfig(flags.kubeconfig.as_deref())?;
        let all: BTreeSet<String> = kubeconfig
            .contexts
            .into_iter()
            .map(|context| context.name)
            .collect();
        ensure!(!all.is_empty(), "the kubeconfig has no contexts");
        if self.all_contexts {
            return Ok(all);
        }
        let mut selected = BTreeSet::new();
        for text in &self.contexts {
            let pattern = Pattern::new(text);
            let matching: Vec<&String> = all
                .iter()
                .filter(|name| pattern.matches(&name.to_lowercase()))
                .collect();
            ensure!(
                !matching.is_empty(),
                "no context matches {} (* is a wildcard); the kubeconfig has {}",
                shown(text),
                listed(&all, 10)
            );
            selected.extend(matching.into_iter().cloned());
        }
        Ok(selected)
    }
}
