//! Gathers the open losses, the webhook's answer and the watcher's last pass into one verdict.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::probe::{self, StatusCause, WebhookStatus};
use crate::access::AuthMode;
use crate::commands::cluster::Connection;
use crate::commands::cluster::open_losses::OpenLosses;
use crate::commands::cluster::watched::Watched;
use crate::commands::flags::aws::Sources;
use crate::history::Watching;
use crate::sources::kube::installation::{self, WATCHER_NAME};
use crate::store::STATE_LABEL;
use crate::typed_text::{Text, Tone, text};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    /// Nothing needs a person.
    pub healthy: bool,
    /// The webhook denied a harmful dry run.
    protected: bool,
    cause: Option<StatusCause>,
    /// One line for each problem, the most urgent first, or one line that says that there is none.
    pub message: Text,
    pub notes: Vec<Text>,
    mode: Option<&'static str>,
    watch: Option<WatchStatus>,
    pub open_losses: OpenLosses,
    /// The name of the most urgent problem, for a fleet's table.
    #[serde(skip)]
    pub first_problem: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WatchStatus {
    last_read: Option<Timestamp>,
    stale: bool,
}

/// Something that needs a person.
struct Problem {
    name: &'static str,
    message: Text,
}

impl Overview {
    pub async fn read(sources: &Sources<'_>) -> Result<Self> {
        let connection = sources.connect().await?;
        let watched = Watched::read(&connection).await;
        let mode = sources.mode().or_else(|| watched.ledger.as_ref()?.mode());
        let webhook = match mode {
            Some(AuthMode::Api) => WebhookStatus::because_of(StatusCause::ApiMode),
            _ => probe::status(&connection).await?,
        };
        let open_losses = sources.open_losses(&connection).await?;
        let watch = watch_status(&connection, watched.watching).await;

        let problems = problems(&open_losses, &webhook, watch.as_ref());
        let message = if problems.is_empty() {
            healthy_message(mode)
        } else {
            Text::join(problems.iter().map(|problem| &problem.message), "\n")
        };
        Ok(Self {
            healthy: problems.is_empty(),
            protected: webhook.cause.is_none(),
            cause: webhook.cause,
            message,
            notes: webhook.notes,
            mode: mode.map(AuthMode::name),
            watch,
            open_losses,
            first_problem: problems.first().map(|problem| problem.name),
        })
    }

    pub fn watch_in_words(&self) -> String {
        let Some(watch) = &self.watch else {
            return "no".to_owned();
        };
        match watch.last_read {
            None => "NEVER READ".to_owned(),
            Some(time) if watch.stale => format!("STALE, last read {time:.0}"),
            Some(time) => format!("yes, last read {time:.0}"),
        }
    }
}

/// A watcher that is installed and has never stored a pass counts as stale.
async fn watch_status(connection: &Connection, watching: Option<Watching>) -> Option<WatchStatus> {
    if let Some(watching) = watching {
        return Some(WatchStatus {
            last_read: watching.last_read,
            stale: watching.is_stale(Timestamp::now()),
        });
    }
    let namespace = connection.guard_namespace().await;
    let watcher = installation::find(&connection.client, WATCHER_NAME, namespace.as_deref()).await;
    matches!(watcher, Ok(Some(_))).then_some(WatchStatus {
        last_read: None,
        stale: true,
    })
}

/// Lists the most urgent first.
fn problems(
    open_losses: &OpenLosses,
    webhook: &WebhookStatus,
    watch: Option<&WatchStatus>,
) -> Vec<Problem> {
    let mut problems = Vec::new();
    if let Some(advice) = open_losses.advice() {
        problems.push(Problem {
            name: "open_loss",
            message: text![Text::label(Tone::Bad, "NOT healthy"), ": ", advice],
        });
    }
    match webhook.cause {
        None => {}
        // In API mode, being watched is all that a cluster can be.
        Some(StatusCause::ApiMode) if watch.is_some() => {}
        Some(cause) => problems.push(Problem {
            name: cause.into(),
            message: webhook.message.clone(),
        }),
    }
    if watch.is_some_and(|watch| watch.stale) {
        let selector = format!("{STATE_LABEL}={}", Watching::NAME);
        problems.push(Problem {
            name: "watcher_stale",
            message: text![
                Text::label(Tone::Bad, "NOT healthy"),
                ": the watcher has not read AWS lately, so a loss there would go unseen. Its log \
                 says why. If you have retired it: ",
                Text::command(format!("kubectl delete awsauthstates -A -l {selector}"))
            ],
        });
    }
    if let Some(why) = open_losses.why_not_read() {
        problems.push(Problem {
            name: "history_not_read",
            message: text![
                Text::label(Tone::Warning, "NOT proved"),
                ": a loss may be open, since the history was not read: ",
                why
            ],
        });
    }
    problems
}

fn healthy_message(mode: Option<AuthMode>) -> Text {
    if mode == Some(AuthMode::Api) {
        return text![
            Text::label(Tone::Good, "Watched"),
            ": no loss is open. The mode is API, so the watcher reports a loss, and no webhook can \
             block one."
        ];
    }
    let mut message = Text::label(Tone::Good, "Protected");
    message += ": the guard denied a harmful dry run.";
    if mode.is_none() {
        message += " The authentication mode is not known, so only the map is protected, and no \
                    access entry.";
    }
    message
}
