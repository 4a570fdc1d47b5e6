use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::cluster_flags::ClusterFlags;
use super::output::{OutputFlag, section, table};
use super::rule_flags::RuleFlags;
use super::{Exit, input};
use crate::aws_auth::{AuthMap, Entry, Key, NAME, NAMESPACE};
use crate::cluster::live;
use crate::policy::protection::NODES;
use crate::policy::{Approval, Policy};
use crate::text::{listed, shown};

#[derive(clap::Args)]
pub struct Show {
    /// A manifest; - is standard input [default: the live map, with the installed guard's settings]
    file: Option<PathBuf>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Principal<'a> {
    arn: &'a str,
    username: &'a str,
    groups: &'a [String],
    key: Key,
    line: u32,
    protected_as: Vec<Protection>,
    /// Whether the map's `allow-removal` would lift its loss right now.
    removal_approved: bool,
}

#[derive(Serialize)]
struct Protection {
    kind: &'static str,
    by: String,
}

impl Show {
    pub async fn run(self) -> Result<Exit> {
        let (document, policy) = match &self.file {
            Some(file) => (Some(input::manifest(file)?), self.rules.into_policy()),
            None => {
                let client = self.cluster.connect().await?;
                (live::get(&client).await?.as_ref().map(live::document), self.cluster.policy(&client, self.rules).await)
            }
        };
        let access = AuthMap::of(document.as_ref());
        let annotations = document.as_ref().map(|document| document.annotations.clone()).unwrap_or_default();
        let approval = Approval::on_map(&annotations, &access, Timestamp::now());
        let principals: Vec<_> =
            access.principals().map(|(key, entry)| Principal::new(key, entry, &policy, &approval)).collect();
        let defects = access.defects.iter().map(|defect| {
            json!({"key": defect.key, "line": defect.line, "arn": defect.arn.as_deref().map(shown), "problem": defect.problem()})
        });
        let json = json!({
            "exists": document.is_some(),
            "principals": principals,
            "accounts": access.accounts,
            "defects": defects.collect::<Vec<_>>(),
            "overrides": annotations,
        });
        self.output.report(&json, || {
            if document.is_none() {
                return format!(
                    "{NAMESPACE}/{NAME} does not exist. To put a saved version back: aws-auth-guard restore"
                );
            }
            let table = table(
                ["PRINCIPAL", "USERNAME", "GROUPS", "PROTECTED AS", "LINE"],
                principals.iter().map(Principal::row),
            );
            let accounts = section("Accounts, whose principals get in with no groups", &access.accounts);
            format!(
                "{table}{accounts}{}{}",
                section("Defects", &access.defects),
                section("Override not counted", &approval.flaws)
            )
        })?;
        let is_readable = [Key::Roles, Key::Users].into_iter().all(|key| access.unreadable(key).is_none());
        Ok(Exit::passed_if(document.is_some() && is_readable))
    }
}

impl<'a> Principal<'a> {
    fn new(key: &str, entry: &'a Entry, policy: &Policy, approval: &Approval) -> Self {
        let protections = [
            ("node", entry.is_in(NODES).then(|| NODES.to_owned())),
            ("admin", policy.is_admin(entry).then(|| policy.admin_grounds(entry))),
            ("protected", policy.pinned_by(key).map(|pattern| format!("--protect {}", pattern.as_str()))),
        ];
        Self {
            arn: &entry.arn,
            username: &entry.username,
            groups: &entry.groups,
            key: entry.key,
            line: entry.line,
            protected_as: protections.into_iter().filter_map(|(kind, by)| Some(Protection { kind, by: by? })).collect(),
            removal_approved: approval.covers(key),
        }
    }

    fn row(&self) -> [String; 5] {
        // The groups column already says why, unless it takes a binding or a flag.
        let described = |Protection { kind, by }: &Protection| {
            if self.groups.contains(by) { (*kind).to_owned() } else { format!("{kind} ({by})") }
        };
        let mut protection: Vec<String> = self.protected_as.iter().map(described).collect();
        if self.removal_approved && !protection.is_empty() {
            protection.push("removal approved".to_owned());
        }
        let place = format!("{}:{}", self.key, self.line);
        [self.arn.to_owned(), self.username.to_owned(), listed(self.groups, 10), protection.join(", "), place]
    }
}
