use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::cluster_flags::{ClusterFlags, connect};
use super::output::{OutputFlag, remark, section};
use super::rule_flags::RuleFlags;
use super::{Exit, history};
use crate::audit::{Version, recovery};
use crate::aws_auth::{BREAK_GLASS, Document, NAME, NAMESPACE};
use crate::cluster::live::{self, Snapshot};
use crate::cluster::status_code;
use crate::policy::{Write, changes};

const FIELD_MANAGER: &str = "aws-auth-guard-restore";

#[derive(clap::Args)]
pub struct Restore {
    /// [default: the version before the earliest loss that was neither approved nor since repaired]
    #[arg(value_parser = history::version_number)]
    version: Option<u64>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Show what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Go ahead even if that drops protected access that was added since
    #[arg(long, alias = "force")]
    allow_loss: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

/// The `result` of the JSON output, and the last line of the text.
type Ending = (&'static str, String);

impl Restore {
    pub async fn run(self) -> Result<Exit> {
        let connection = connect(&self.cluster).await?;
        let (client, versions) = (connection.client.clone(), connection.versions().await?);
        ensure!(
            !versions.is_empty(),
            "there is no saved version to restore; the guard saves one when it first sees the map"
        );
        let map = live::get(&client).await?;
        let situation = connection.situation(self.rules.settings()).await;
        let Some(version) = self.choose(&versions, map.as_ref(), &situation)? else {
            let text = "Nothing to restore: every loss was approved or has been repaired. To choose a version: aws-auth-guard history";
            self.output.report(&json!({"result": "unchanged"}), || text.to_owned())?;
            return Ok(Exit::Passed);
        };
        let number = version.number;
        let saved = version
            .document()?
            .with_context(|| format!("version {number} is the map's deletion; choose an earlier one"))?;
        let old = map.as_ref().map(live::document);
        let new = Document { data: saved.data, ..Document::default() };
        let states = situation.facts.around_write(old.clone(), Some(new.clone()));
        let decision = situation.policy.judge(&Write::between(&states, Timestamp::now()));
        let changes: Vec<_> = changes(states[0].mapped(), states[1].mapped()).collect();
        // An approval that happens to be armed was given for some other write.
        let is_harmful = !decision.violations.is_empty();
        let preview = format!(
            "Restoring version {number} of {:.0}.\n{}{}",
            version.changed_at,
            section("Access", &changes),
            section("It would drop protected access or break the map", &decision.violations)
        );

        let asks = !self.yes && !self.dry_run;
        if asks {
            remark(&preview);
        }
        let (result, text): Ending = if old.as_ref().is_some_and(|old| old.data == new.data) {
            ("unchanged", "The live map already holds this version.".to_owned())
        } else if is_harmful && !self.allow_loss {
            (
                "refused",
                "Refused. To restore it all the same, pass --allow-loss, and add those entries back afterwards."
                    .to_owned(),
            )
        } else if old.is_some_and(|old| old.immutable) {
            (
                "refused",
                "Refused: the live map is immutable, so it can only be deleted and then restored. See the runbook."
                    .to_owned(),
            )
        } else if self.dry_run {
            ("dry-run", "Dry run: nothing was written.".to_owned())
        } else if asks && !confirmed()? {
            ("declined", "Nothing was written.".to_owned())
        } else {
            write(&live::api(&client), map, new.data, number, self.allow_loss).await?
        };
        let json = json!({"result": result, "version": number, "changes": changes, "findings": decision.violations});
        self.output.report(&json, || if asks { text } else { format!("{preview}\n{text}") })?;
        Ok(Exit::passed_if(matches!(result, "restored" | "unchanged" | "dry-run")))
    }

    fn choose<'a>(
        &self,
        versions: &'a [Version],
        map: Option<&ConfigMap>,
        situation: &crate::cluster::Situation,
    ) -> Result<Option<&'a Version>> {
        if let Some(number) = self.version {
            return history::find(versions, number).map(Some);
        }
        let live = map.map(Snapshot::of).unwrap_or_default();
        recovery::last_good(versions, &live, situation, Timestamp::now())
    }
}

fn confirmed() -> Result<bool> {
    remark("\nWrite this to the cluster? [y/N]");
    let mut answer = String::new();
    if std::io::stdin().read_line(&mut answer)? == 0 {
        bail!("nobody answered, so nothing was written; pass --yes to go ahead without asking");
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// The resourceVersion that `map` was read at makes this fail if it has changed since.
async fn write(
    api: &Api<ConfigMap>,
    map: Option<ConfigMap>,
    data: BTreeMap<String, String>,
    number: u64,
    allow_loss: bool,
) -> Result<Ending> {
    let exists = map.is_some();
    let metadata =
        ObjectMeta { name: Some(NAME.to_owned()), namespace: Some(NAMESPACE.to_owned()), ..ObjectMeta::default() };
    let mut map = ConfigMap { data: Some(data), ..map.unwrap_or(ConfigMap { metadata, ..ConfigMap::default() }) };
    let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), dry_run: false };
    let put = async |map: &ConfigMap| {
        if exists { api.replace(NAME, &params, map).await } else { api.create(&params, map).await }
    };

    let mut written = if allow_loss { None } else { Some(put(&map).await) };
    let guard_is_down =
        matches!(&written, Some(Err(kube::Error::Api(status))) if status.message.contains("failed calling webhook"));
    let breaks_glass = allow_loss || guard_is_down;
    if breaks_glass {
        map.annotations_mut()
            .insert(BREAK_GLASS.to_owned(), format!("aws-auth-guard restore {number} at {}", Timestamp::now()));
        written = Some(put(&map).await);
    }
    match written.transpose() {
        Err(error) if matches!(status_code(&error), Some(404 | 409)) => {
            return Ok((
                "conflict",
                "Refused: the map changed meanwhile. Nothing was written; run restore again.".to_owned(),
            ));
        }
        Err(kube::Error::Api(status)) if status.message.contains("denied the request") => {
            return Ok((
                "refused",
                format!("Refused. To restore it all the same, pass --allow-loss.\n{}", status.message),
            ));
        }
        written => written.context("cannot write the map")?,
    };
    if breaks_glass {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {BREAK_GLASS: null}}}));
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        api.patch(NAME, &params, &patch)
            .await
            .context("the map is restored, but its spent break-glass annotation is still there")?;
    }
    Ok(("restored", format!("Restored version {number}. Correct whatever wrote the loss, or it will write it again.")))
}
