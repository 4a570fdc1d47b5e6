//! A reviewed write together with its decision, in a form that can be judged again on other facts.

use std::sync::Arc;

use jiff::Timestamp;

use super::review::Attempt;
use crate::access::{BeforeAfter, Facts};
use crate::rules::{Decision, Policy, Write};
use crate::store::Occurrence;
use crate::typed_text::Text;

pub struct Judged {
    /// The uid of the AdmissionReview.
    pub uid: String,
    pub attempt: Arc<Attempt>,
    /// The uid of the aws-auth ConfigMap, which its Events must carry.
    pub object_uid: Option<String>,
    pub states: BeforeAfter,
    pub time: Timestamp,
    pub policy: Arc<Policy>,
    pub decision: Decision,
    /// Further lines for a denial.
    pub advice: Vec<Text>,
}

impl Judged {
    pub fn write(&self) -> Write<'_> {
        self.attempt.write(&self.states, self.time)
    }

    /// The same write, judged in a cluster with these facts. A write to the map keeps its two maps.
    /// `is_fresh` says that the facts are newer than the old object in the review.
    pub fn on(&self, facts: &Facts, is_fresh: bool) -> Self {
        let states = match &self.attempt.rbac {
            Some(write) => write.states(facts, is_fresh),
            None => self.states.as_ref().map(|side| Facts {
                map: side.map.clone(),
                ..facts.without_aws()
            }),
        };
        Self {
            uid: self.uid.clone(),
            attempt: Arc::clone(&self.attempt),
            object_uid: self.object_uid.clone(),
            decision: self.policy.judge(&self.attempt.write(&states, self.time)),
            states,
            time: self.time,
            policy: Arc::clone(&self.policy),
            advice: Vec::new(),
        }
    }

    /// The audit record of the write, if it leaves one.
    pub fn occurrence(&self) -> Option<Occurrence> {
        if self.attempt.dry_run {
            return None;
        }
        Occurrence::reviewed(
            &self.policy,
            &self.write(),
            &self.decision,
            self.object_uid.clone(),
        )
    }
}
