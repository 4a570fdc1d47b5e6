//! One reading command over many kubeconfig contexts.

pub mod membership;

mod member;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde_json::Value;

use self::membership::member_context;
use crate::commands::Exit;
use crate::commands::flags::cluster::ClusterFlags;
use crate::pattern::Pattern;
use crate::render::access_sheet;
use crate::render::output::{ListOutputFlag, OutputFlag, print, progress, remark, section};
use crate::render::table::table_of;
use crate::signals::StopSignals;
use crate::text::{listed, shown};
use crate::{duration, kube_api};
pub use member::{Summary, answer, enter_if_member};

const MOST_AT_ONCE: usize = 20;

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
    #[arg(long, requires = "fleet", value_name = "TIME", default_value = "30s", value_parser = positive_duration)]
    timeout: Duration,
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration::parse(text)?.unsigned_abs())
        .filter(|time| !time.is_zero())
        .ok_or("must be more than 0s".to_owned())
}

pub struct Member {
    pub context: String,
    /// Or why it could not be read.
    pub outcome: Result<Summary, String>,
}

/// In the order of their names.
pub struct Fleet(pub Vec<Member>);

/// An element of a fleet's JSON.
#[derive(Serialize)]
pub struct Item<'a, Report> {
    pub context: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<&'a str>,
    #[serde(flatten)]
    pub report: Option<Report>,
}

impl FleetFlags {
    /// `None` where this process is to read one cluster itself.
    pub async fn read(&self, cluster: &ClusterFlags) -> Result<Option<Fleet>> {
        if member_context().is_some() || (!self.all_contexts && self.contexts.is_empty()) {
            return Ok(None);
        }
        let contexts = self.select(cluster)?;
        let mut signals = StopSignals::catch()?;
        let total = contexts.len();
        let mut reads = stream::iter(contexts)
            .map(|context| member::read(context, self.timeout))
            .buffer_unordered(MOST_AT_ONCE);
        let mut members = Vec::new();
        while members.len() < total {
            progress(&format!("Read {} of {total} clusters", members.len()));
            let (member, said) = tokio::select! {
                Some(read) = reads.next() => read,
                _ = signals.next() => bail!("stopped after {} of {total} clusters", members.len()),
            };
            progress("");
            said.lines()
                .for_each(|line| remark(&format!("{}: {line}", shown(&member.context))));
            members.push(member);
        }
        members.sort_by(|a, b| a.context.cmp(&b.context));
        Ok(Some(Fleet(members)))
    }

    fn select(&self, flags: &ClusterFlags) -> Result<BTreeSet<String>> {
        let all: BTreeSet<String> = kube_api::kubeconfig(flags.kubeconfig.as_deref())?
            .contexts
            .into_iter()
            .map(|named| named.name)
            .collect();
        ensure!(!all.is_empty(), "the kubeconfig has no contexts");
        let mut selected = if self.all_contexts {
            all.clone()
        } else {
            BTreeSet::new()
        };
        for text in &self.contexts {
            let pattern = Pattern::new(text);
            let mut matching = all
                .iter()
                .filter(|name| pattern.matches(&name.to_lowercase()))
                .peekable();
            ensure!(
                matching.peek().is_some(),
                "no context matches {} (* is a wildcard); the kubeconfig has {}",
                shown(text),
                listed(&all, 10)
            );
            selected.extend(matching.cloned());
        }
        Ok(selected)
    }
}

impl Fleet {
    pub fn report(&self, output: &OutputFlag, text: String) -> Result<Exit> {
        output.report(&self.0.iter().map(Member::item).collect::<Vec<_>>(), || {
            text
        })?;
        Ok(self.worst_exit())
    }

    pub fn report_list(&self, output: &ListOutputFlag, text: String) -> Result<Exit> {
        if let Some(output) = output.unless_csv() {
            return self.report(&output, text);
        }
        let clusters = self.0.iter().map(|Member { context, outcome }| {
            (
                context.as_str(),
                outcome
                    .as_ref()
                    .map(|read| &read.rows[..])
                    .map_err(String::as_str),
            )
        });
        print(access_sheet::of(clusters)?.trim_end())?;
        Ok(self.worst_exit())
    }

    pub fn worst_exit(&self) -> Exit {
        let status = |member: &Member| member.outcome.as_ref().map_or(2, Summary::status);
        Exit::Status(self.0.iter().map(status).max().unwrap_or_default())
    }

    /// A row for each cluster, what to do about those that did not pass, and how many are `passing`.
    pub fn overview(&self, columns: &[&str], passing: &str) -> String {
        let header: Vec<&str> = ["CONTEXT"].iter().chain(columns).copied().collect();
        let rows = self.0.iter().map(|Member { context, outcome }| {
            let cells = outcome
                .as_ref()
                .map_or_else(|_| vec!["NOT READ".to_owned()], |read| read.cells.clone());
            [vec![context.clone()], cells].concat()
        });
        let advice = self.summaries().flat_map(|(context, summary)| {
            summary
                .advice
                .iter()
                .map(move |advice| format!("{}: {advice}", shown(context)))
        });
        let passed = self
            .summaries()
            .filter(|(_, summary)| summary.passed)
            .count();
        let (table, advice) = (table_of(&header, rows), section("To look at", advice));
        format!(
            "{table}{advice}{}\n{passed} of {} {passing}.",
            self.unread(),
            self.0.len()
        )
    }

    /// Each cluster's own report, under its name.
    pub fn one_by_one(&self) -> String {
        let reports = self.summaries().map(|(context, summary)| {
            format!("=== {} ===\n{}\n", shown(context), summary.text.trim_end())
        });
        reports.collect::<Vec<_>>().join("\n") + &self.unread()
    }

    pub fn unread(&self) -> String {
        let reasons = self.0.iter().filter_map(|Member { context, outcome }| {
            Some(format!(
                "{}: {}",
                shown(context),
                outcome.as_ref().err()?.replace('\n', " ")
            ))
        });
        section("Could not be read", reasons)
    }

    pub fn summaries(&self) -> impl Iterator<Item = (&str, &Summary)> {
        self.0
            .iter()
            .filter_map(|member| Some((member.context.as_str(), member.outcome.as_ref().ok()?)))
    }
}

impl Member {
    fn item(&self) -> Item<'_, &Value> {
        Item {
            context: &self.context,
            error: self.outcome.as_ref().err().map(String::as_str),
            report: self.outcome.as_ref().ok().map(|summary| &summary.json),
        }
    }
}
