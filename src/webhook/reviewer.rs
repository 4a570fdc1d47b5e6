//! One review from bytes to an answer, with its metrics, log line and record. Synchronous.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::Timestamp;
use serde::Serialize;

use super::response::Response;
use super::review::Review;
use crate::audit::{Occurrence, Recorder};
use crate::cluster::Situation;
use crate::log;
use crate::metrics::{Metrics, Refusal};
use crate::policy::{Decision, Policy, Verdict, Violation, Write};
use crate::text::clipped;

/// Marks the dry runs that `status` sends, which must raise no alert.
pub const PROBE_FIELD_MANAGER: &str = "aws-auth-guard-status";
const MAX_LOGGED_LOSSES: usize = 100;

pub struct Reviewer {
    pub metrics: Metrics,
    pub recorder: Option<Recorder>,
}

pub struct Answer {
    pub json: String,
    /// Left for after the answer has gone, so that recording delays nothing.
    pub recording: Option<Box<dyn FnOnce() + Send>>,
}

impl Reviewer {
    pub fn review(&self, review: Review, situation: &Situation) -> Answer {
        self.review_with(review, situation, Policy::judge)
    }

    fn review_with(
        &self,
        review: Review,
        Situation { policy, facts }: &Situation,
        judge: fn(&Policy, &Write) -> Decision,
    ) -> Answer {
        let unrecorded = |response: Response| Answer { json: response.into_json(), recording: None };
        let Review { uid, attempt } = review;
        let Some(mut attempt) = attempt else { return unrecorded(Response::allow(&uid)) };
        let (time, dry_run) = (Timestamp::now(), attempt.dry_run);
        let judged = catch_unwind(AssertUnwindSafe(|| {
            let states = attempt.take_states(facts);
            (judge(policy, &attempt.write(&states, time)), states)
        }));
        let Ok((decision, states)) = judged else {
            self.metrics.refused_requests.with_label_values(&[Refusal::Internal.name()]).inc();
            log::warn("internal failure while judging a review", &uid);
            return unrecorded(Response::internal_failure(&uid, policy.mode));
        };
        let write = attempt.write(&states, time);
        self.count(&write, &decision, dry_run);
        log_decision(&uid, &write, &decision, dry_run);
        let mut answer = unrecorded(Response::of(&uid, &decision, write.field_manager));
        if let Some(recorder) = self.recorder.clone().filter(|_| !dry_run && decision.verdict != Verdict::Allowed) {
            answer.recording = Some(Box::new(move || {
                recorder.submit(Occurrence::reviewed(
                    &attempt.write(&states, time),
                    &decision,
                    attempt.object_uid.clone(),
                ));
            }));
        }
        answer
    }

    fn count(&self, write: &Write, decision: &Decision, dry_run: bool) {
        if dry_run && write.field_manager == Some(PROBE_FIELD_MANAGER) {
            return self.metrics.status_probes.inc();
        }
        let labels = [write.operation(), decision.verdict.name(), if dry_run { "true" } else { "false" }];
        self.metrics.reviews.with_label_values(&labels).inc();
        if decision.verdict == Verdict::Denied && !dry_run {
            for reason in decision.reasons() {
                self.metrics.blocked_changes.with_label_values(&[reason.name()]).inc();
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
        dry_run: bool,
        user: String,
        iam_arn: Option<String>,
        field_manager: Option<String>,
        losses: Vec<Violation>,
        omitted_losses: usize,
        break_glass: Option<String>,
        uid: String,
    }
    let short = |text: &str| clipped(text, 1000);
    let losses = decision.violations.iter().take(MAX_LOGGED_LOSSES).cloned();
    let fields = Fields {
        verdict: decision.verdict,
        operation: write.operation(),
        dry_run,
        user: short(&write.caller.username),
        iam_arn: write.caller.arn.as_deref().map(short),
        field_manager: write.field_manager.map(short),
        losses: losses.map(|loss| Violation { arn: loss.arn.as_deref().map(short), ..loss }).collect(),
        omitted_losses: decision.violations.len().saturating_sub(MAX_LOGGED_LOSSES),
        break_glass: decision.break_glass.as_deref().map(short),
        uid: short(uid),
    };
    log::info("decision", fields);
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::policy::Mode;

    fn answer_when_judging_panics(mode: Mode) -> Value {
        let object = json!({"metadata": {"name": "aws-auth", "namespace": "kube-system"}});
        let body = json!({"apiVersion": "admission.k8s.io/v1", "request": {"uid": "u", "operation": "CREATE", "object": object}});
        let review = Review::decode(body.to_string().as_bytes()).unwrap();
        let reviewer = Reviewer { metrics: Metrics::new().unwrap(), recorder: None };
        let situation = Situation { policy: Policy { mode, ..Policy::default() }.into(), ..Situation::default() };
        let answer = reviewer.review_with(review, &situation, |_, _| panic!("a bug")).json;
        assert!(reviewer.metrics.render().unwrap().contains("refused_requests_total{cause=\"internal\"} 1"));
        serde_json::from_str::<Value>(&answer).unwrap()["response"].take()
    }

    #[test]
    fn an_internal_failure_is_a_denial_that_says_so() {
        let response = answer_when_judging_panics(Mode::Enforce);
        assert_eq!((&response["uid"], &response["allowed"]), (&json!("u"), &json!(false)));
        assert!(response["status"]["message"].as_str().unwrap().contains("internal failure"));
    }

    #[test]
    fn in_warn_mode_an_internal_failure_is_a_warning() {
        let response = answer_when_judging_panics(Mode::Warn);
        assert_eq!(response["allowed"], true);
        assert!(response["warnings"][0].as_str().unwrap().contains("internal failure"));
    }
}
