//! Takes one review to its answer, with its metrics, its log line and its record.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::judged::Judged;
use super::response::Response;
use super::review::Review;
use super::second_look::{self, SecondLook};
use super::staleness::Staleness;
use crate::aws_auth::RecentReadings;
use crate::log;
use crate::rules::{BindingsMode, ClusterState, Decision, Finding, Mode, Policy, Verdict, Write};
use crate::server::metrics::{Metrics, Refusal};
use crate::server::reconcilers::Recorder;
use crate::server::{Audit, WatchedState};
use crate::sources::kube::admission::PROBE_FIELD_MANAGER;
use crate::store::Occurrence;
use crate::text::clipped;

const MAX_LOGGED_LOSSES: usize = 100;
const MAX_LOGGED_FIELD_BYTES: usize = 1000;

pub struct Reviewer {
    pub metrics: Metrics,
    /// It is `None` with `--standalone`.
    cluster: Option<InCluster>,
    recent_maps: RecentReadings,
}

struct InCluster {
    recorder: Recorder,
    staleness: Staleness,
    second_look: SecondLook,
}

/// How far a review has got without asking the API server anything.
pub enum Answer {
    Ready(String),
    /// The write leaves this record, unless the object that was reviewed turns out to be stale.
    Unconfirmed(Box<Judged>, Box<Occurrence>),
    /// The watches may be too far behind for this decision.
    NeedsSecondLook(Box<Judged>),
}

impl Reviewer {
    pub fn new(metrics: Metrics, audit: Option<&Audit>) -> Self {
        let cluster = audit.map(|audit| InCluster {
            recorder: audit.recorder.clone(),
            staleness: Staleness::new(audit.client.clone()),
            second_look: SecondLook::new(audit),
        });
        Self {
            metrics,
            cluster,
            recent_maps: RecentReadings::default(),
        }
    }

    pub fn review(&self, review: Review, state: &ClusterState) -> Answer {
        self.review_with(review, state, Policy::judge)
    }

    /// Does whatever an answer still needs of the API server, and gives the response as JSON.
    pub async fn finish(&self, answer: Answer, watched: &WatchedState) -> String {
        match (answer, &self.cluster) {
            (Answer::Ready(json), _) => json,
            (Answer::Unconfirmed(judged, _) | Answer::NeedsSecondLook(judged), None) => {
                self.conclude(&judged)
            }
            (Answer::Unconfirmed(judged, occurrence), Some(cluster)) => {
                self.confirm(cluster, *judged, *occurrence).await
            }
            (Answer::NeedsSecondLook(first), Some(cluster)) => {
                let judged = cluster.second_look.judge(*first, watched).await;
                match judged.occurrence() {
                    Some(occurrence) => self.confirm(cluster, judged, occurrence).await,
                    None => self.conclude(&judged),
                }
            }
        }
    }

    /// `judge` is a parameter so that a test can make it panic.
    fn review_with(
        &self,
        review: Review,
        state: &ClusterState,
        judge: fn(&Policy, &Write) -> Decision,
    ) -> Answer {
        let Review { uid, attempt } = review;
        let Some(mut attempt) = attempt else {
            return Answer::Ready(Response::allow(&uid).into_json());
        };
        let is_to_rbac = attempt.rbac.is_some();
        let policy = &state.policy;
        let judges_rbac =
            policy.bindings_mode != BindingsMode::Off || policy.allowed_admins.is_set();
        if is_to_rbac && !judges_rbac {
            return Answer::Ready(Response::allow(&uid).into_json());
        }
        let answer = catch_unwind(AssertUnwindSafe(|| {
            let time = Timestamp::now();
            let states = attempt.take_states(&state.facts, false, &self.recent_maps);
            let judged = Judged {
                uid: uid.clone(),
                object_uid: attempt.object_uid.take(),
                decision: judge(&state.policy, &attempt.write(&states, time)),
                attempt: Arc::new(attempt),
                states,
                time,
                policy: Arc::clone(&state.policy),
                advice: Vec::new(),
            };
            self.first_answer(judged)
        }));
        answer.unwrap_or_else(|_| {
            self.metrics.count_refusal(Refusal::Internal);
            log::warn("internal failure while judging a review", &uid);
            // The webhook for bindings fails open, so a fault of ours must not close it.
            let mode = if is_to_rbac {
                Mode::Warn
            } else {
                state.policy.mode
            };
            Answer::Ready(Response::internal_failure(&uid, mode).into_json())
        })
    }

    fn first_answer(&self, judged: Judged) -> Answer {
        if self.cluster.is_none() {
            return Answer::Ready(self.conclude(&judged));
        }
        if second_look::is_needed(&judged) {
            return Answer::NeedsSecondLook(judged.into());
        }
        match judged.occurrence() {
            Some(occurrence) => Answer::Unconfirmed(judged.into(), occurrence.into()),
            None => Answer::Ready(self.conclude(&judged)),
        }
    }

    /// Records the write, unless the API server is about to review it again on a newer map.
    async fn confirm(&self, cluster: &InCluster, judged: Judged, occurrence: Occurrence) -> String {
        let judged = Arc::new(judged);
        if !cluster.staleness.is_stale(&judged).await {
            cluster.recorder.submit(occurrence);
            return self.conclude(&judged);
        }
        self.metrics.stale_reviews.inc();
        let uid = clipped(&judged.uid, MAX_LOGGED_FIELD_BYTES);
        log::info(
            "review of a stale object",
            json!({"uid": uid, "verdict": judged.decision.verdict}),
        );
        self.respond(&judged)
    }

    fn conclude(&self, judged: &Judged) -> String {
        let write = judged.write();
        self.count(&write, &judged.decision, judged.attempt.dry_run);
        log_decision(
            &judged.uid,
            &write,
            &judged.decision,
            judged.attempt.dry_run,
        );
        self.respond(judged)
    }

    fn respond(&self, judged: &Judged) -> String {
        if let Some(cluster) = &self.cluster {
            cluster.staleness.note_answer(judged);
        }
        Response::of(
            &judged.uid,
            &judged.decision,
            judged.attempt.field_manager.as_deref(),
            &judged.advice,
        )
        .into_json()
    }

    fn count(&self, write: &Write, decision: &Decision, dry_run: bool) {
        if dry_run && write.field_manager == Some(PROBE_FIELD_MANAGER) {
            return self.metrics.status_probes.inc();
        }
        if let Some(object) = write.object {
            if object.only_adds() && decision.verdict == Verdict::Allowed {
                return;
            }
            self.metrics
                .binding_reviews
                .with_label_values(&[decision.verdict.name()])
                .inc();
            // The others move the same series, and so the same alerts, as a write to the map.
            if decision.verdict == Verdict::Allowed {
                return;
            }
        }
        let labels = [
            write.operation(),
            decision.verdict.name(),
            if dry_run { "true" } else { "false" },
        ];
        self.metrics.reviews.with_label_values(&labels).inc();
        if decision.verdict == Verdict::Denied && !dry_run {
            for reason in decision.reasons() {
                self.metrics
                    .blocked_changes
                    .with_label_values(&[reason.name()])
                    .inc();
            }
        }
    }
}

fn log_decision(uid: &str, write: &Write, decision: &Decision, dry_run: bool) {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Fields {
        verdict: Verdict,
        operation: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        object: Option<String>,
        dry_run: bool,
        user: String,
        iam_arn: Option<String>,
        field_manager: Option<String>,
        losses: Vec<Finding>,
        omitted_losses: usize,
        break_glass: Option<String>,
        uid: String,
    }
    let short = |text: &str| clipped(text, MAX_LOGGED_FIELD_BYTES);
    let losses = decision.violations.iter().take(MAX_LOGGED_LOSSES).cloned();
    let fields = Fields {
        verdict: decision.verdict,
        operation: write.operation(),
        object: write
            .object
            .map(|object| short(&object.object().to_string())),
        dry_run,
        user: short(&write.caller.username),
        iam_arn: write.caller.arn.as_deref().map(short),
        field_manager: write.field_manager.map(short),
        losses: losses
            .map(|loss| Finding {
                arn: loss.arn.as_deref().map(short),
                ..loss
            })
            .collect(),
        omitted_losses: decision.violations.len().saturating_sub(MAX_LOGGED_LOSSES),
        break_glass: decision.break_glass.as_deref().map(short),
        uid: short(uid),
    };
    log::info("decision", fields);
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn answer_when_judging_panics(mode: Mode) -> Value {
        let object = json!({"metadata": {"name": "aws-auth", "namespace": "kube-system"}});
        let body = json!({"apiVersion": "admission.k8s.io/v1", "request": {"uid": "u", "operation": "CREATE", "object": object}});
        let review = Review::decode(body.to_string().as_bytes()).unwrap();
        let reviewer = Reviewer::new(Metrics::new().unwrap(), None);
        let state = ClusterState {
            policy: Policy {
                mode,
                ..Policy::default()
            }
            .into(),
            ..ClusterState::default()
        };
        let Answer::Ready(answer) = reviewer.review_with(review, &state, |_, _| panic!("a bug"))
        else {
            panic!()
        };
        assert!(
            reviewer
                .metrics
                .render()
                .unwrap()
                .contains("refused_requests_total{cause=\"internal\"} 1")
        );
        serde_json::from_str::<Value>(&answer).unwrap()["response"].take()
    }

    #[test]
    fn an_internal_failure_is_a_denial_that_says_so() {
        let response = answer_when_judging_panics(Mode::Enforce);
        assert_eq!(
            (&response["uid"], &response["allowed"]),
            (&json!("u"), &json!(false))
        );
        assert!(
            response["status"]["message"]
                .as_str()
                .unwrap()
                .contains("internal failure")
        );
    }

    #[test]
    fn in_warn_mode_an_internal_failure_is_a_warning() {
        let response = answer_when_judging_panics(Mode::Warn);
        assert_eq!(response["allowed"], true);
        assert!(
            response["warnings"][0]
                .as_str()
                .unwrap()
                .contains("internal failure")
        );
    }
}
