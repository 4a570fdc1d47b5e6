//! One review from bytes to an answer, with its metrics, log line and record.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::response::Response;
use super::review::{Attempt, Review};
use super::staleness::{Staleness, rebased};
use crate::access::BeforeAfter;
use crate::aws_auth::{Document, RecentReadings};
use crate::log;
use crate::rules::{BindingsMode, ClusterState, Decision, Finding, Mode, Policy, Verdict, Write};
use crate::server::metrics::{Metrics, Refusal};
use crate::server::reconcilers::Recorder;
use crate::server::watched::WatchedState;
use crate::sources::kube::admission::PROBE_FIELD_MANAGER;
use crate::store::Occurrence;
use crate::text::clipped;

const MAX_LOGGED_LOSSES: usize = 100;

pub struct Reviewer {
    pub metrics: Metrics,
    /// `None` without a cluster.
    pub audit: Option<(Recorder, Staleness)>,
    pub recent: RecentReadings,
}

pub enum Answer {
    Ready(String),
    /// It leaves a record, unless the object that was reviewed turns out to be stale.
    Unconfirmed(Box<Judged>),
    /// A write to RBAC that may cost an admin, so it is judged only on current facts.
    Unjudged(Box<Review>),
}

pub struct Judged {
    uid: String,
    attempt: Attempt,
    states: BeforeAfter,
    time: Timestamp,
    policy: Arc<Policy>,
    decision: Decision,
    occurrence: Option<Occurrence>,
}

impl Judged {
    /// An allowed write to a stale object is never stored. A denial counts if it will be repeated.
    fn is_void_on(&self, current: Document) -> bool {
        let BeforeAfter { before, after } = &self.states;
        self.decision.verdict != Verdict::Denied || {
            let new = before
                .document()
                .zip(after.document())
                .map(|(old, new)| rebased(old, new, &current));
            let states = before.around_write(Some(current), new);
            self.policy
                .judge(&self.attempt.write(&states, self.time))
                .verdict
                != Verdict::Denied
        }
    }
}

impl Reviewer {
    pub fn review(&self, review: Review, state: &ClusterState) -> Answer {
        let rbac_write = review
            .attempt
            .as_ref()
            .and_then(|attempt| attempt.rbac.as_ref())
            .zip(state.facts.rbac.seen());
        match rbac_write {
            Some(_) if state.policy.bindings_mode == BindingsMode::Off => {
                Answer::Ready(Response::allow(&review.uid).into_json())
            }
            Some((write, rbac)) if !write.only_adds() && rbac.may_rest_on(write.object()) => {
                Answer::Unjudged(review.into())
            }
            _ => self.review_with(review, state, false, Policy::judge),
        }
    }

    pub async fn finish(&self, mut answer: Answer, current: &WatchedState) -> String {
        loop {
            answer = match answer {
                Answer::Ready(json) => return json,
                Answer::Unconfirmed(judged) => return self.confirm(judged).await,
                Answer::Unjudged(mut review) => {
                    let refreshed = match &self.audit {
                        Some((_, staleness)) => staleness.refreshed(&current.get().await).await,
                        None => None,
                    };
                    // If that took too long, the watches have had the time to catch up.
                    let is_current = refreshed.is_some();
                    let (state, map_uid) = refreshed.unwrap_or((current.get().await, None));
                    review
                        .attempt
                        .iter_mut()
                        .for_each(|attempt| attempt.object_uid.clone_from(&map_uid));
                    self.review_with(*review, &state, is_current, Policy::judge)
                }
            };
        }
    }

    fn review_with(
        &self,
        review: Review,
        ClusterState { policy, facts }: &ClusterState,
        is_current: bool,
        judge: fn(&Policy, &Write) -> Decision,
    ) -> Answer {
        let Review { uid, attempt } = review;
        let Some(mut attempt) = attempt else {
            return Answer::Ready(Response::allow(&uid).into_json());
        };
        let time = Timestamp::now();
        let judged = catch_unwind(AssertUnwindSafe(|| {
            let states = attempt.take_states(facts, is_current, &self.recent);
            let write = attempt.write(&states, time);
            let decision = judge(policy, &write);
            let is_recorded = self.audit.is_some() && !attempt.dry_run;
            let occurrence = is_recorded.then(|| {
                Occurrence::reviewed(policy, &write, &decision, attempt.object_uid.clone())
            });
            (decision, occurrence.flatten(), states)
        }));
        let Ok((decision, occurrence, states)) = judged else {
            self.metrics
                .refused_requests
                .with_label_values(&[Refusal::Internal.name()])
                .inc();
            log::warn("internal failure while judging a review", &uid);
            let mode = if attempt.rbac.is_some() {
                Mode::Warn
            } else {
                policy.mode
            };
            return Answer::Ready(Response::internal_failure(&uid, mode).into_json());
        };
        let judged = Judged {
            uid,
            attempt,
            states,
            time,
            policy: Arc::clone(policy),
            decision,
            occurrence,
        };
        if judged.occurrence.is_some() {
            Answer::Unconfirmed(judged.into())
        } else {
            Answer::Ready(self.conclude(&judged, false))
        }
    }

    async fn confirm(&self, mut judged: Box<Judged>) -> String {
        let (occurrence, judged) = (judged.occurrence.take(), Arc::<Judged>::from(judged));
        let Some((recorder, staleness)) = &self.audit else {
            return self.conclude(&judged, false);
        };
        let mut is_stale = false;
        // The read would be most of what the guard adds to a harmless write, whose record moves no alert.
        let is_worth_a_read =
            judged.decision.verdict != Verdict::Allowed || staleness.follows_a_write();
        if let Some((old, uid)) = judged
            .states
            .before
            .document()
            .zip(judged.attempt.object_uid.as_deref())
            && is_worth_a_read
            && judged.attempt.rbac.is_none()
            && let Some(current) = staleness.newer_than(old, uid).await
        {
            let judged = Arc::clone(&judged);
            is_stale = spawn_blocking(move || judged.is_void_on(current))
                .await
                .unwrap_or_default();
        }
        let json = self.conclude(&judged, is_stale);
        occurrence
            .filter(|_| !is_stale)
            .into_iter()
            .for_each(|occurrence| recorder.submit(occurrence));
        json
    }

    fn conclude(
        &self,
        Judged {
            uid,
            attempt,
            states,
            time,
            decision,
            ..
        }: &Judged,
        is_stale: bool,
    ) -> String {
        let write = attempt.write(states, *time);
        let changes_the_map =
            attempt.rbac.is_none() && !attempt.dry_run && decision.verdict != Verdict::Denied;
        self.audit
            .iter()
            .filter(|_| changes_the_map)
            .for_each(|(_, staleness)| staleness.note_write());
        if is_stale {
            self.metrics.stale_reviews.inc();
            log::info(
                "review of a stale object",
                json!({"uid": clipped(uid, 1000), "verdict": decision.verdict}),
            );
        } else {
            self.count(&write, decision, attempt.dry_run);
            log_decision(uid, &write, decision, attempt.dry_run);
        }
        Response::of(uid, decision, write.field_manager).into_json()
    }

    fn count(&self, write: &Write, decision: &Decision, dry_run: bool) {
        if dry_run && write.field_manager == Some(PROBE_FIELD_MANAGER) {
            return self.metrics.status_probes.inc();
        }
        if let Some(object) = write.object {
            if object.only_adds() {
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
    let short = |text: &str| clipped(text, 1000);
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
        let reviewer = Reviewer {
            metrics: Metrics::new().unwrap(),
            audit: None,
            recent: RecentReadings::default(),
        };
        let state = ClusterState {
            policy: Policy {
                mode,
                ..Policy::default()
            }
            .into(),
            ..ClusterState::default()
        };
        let Answer::Ready(answer) =
            reviewer.review_with(review, &state, false, |_, _| panic!("a bug"))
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
