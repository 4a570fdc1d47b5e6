//! Finds out from the guard's Deployment whether pods of an earlier release may still be running.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::api::DynamicObject;
use kube::{Api, Client};
use serde_json::Value;
use tokio::time::Instant;

use crate::sources::kube::installation::{GUARD_NAME, deployment_resource};

const DEFAULT_GRACE_PERIOD_SECONDS: u64 = 30;

pub struct Rollout {
    deployments: Api<DynamicObject>,
    finished: Option<FinishedRollout>,
}

struct FinishedRollout {
    generation: Option<i64>,
    first_seen: Instant,
}

impl Rollout {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self {
            deployments: Api::namespaced_with(client, namespace, &deployment_resource()),
            finished: None,
        }
    }

    /// Discards what earlier calls saw, for a caller that has stopped asking.
    pub fn forget(&mut self) {
        self.finished = None;
    }

    /// Reads the Deployment once. The answer turns true over a series of calls.
    ///
    /// A rollback to a chart without secret paths also takes away the right to read the
    /// Deployment, so the pods that it replaces get an error here and leave the paths alone.
    pub async fn are_earlier_pods_gone(&mut self) -> Result<bool> {
        let read = self.deployments.get(GUARD_NAME).await;
        let deployment = read.context("cannot tell whether the guard's rollout has finished")?;
        Ok(observe(&mut self.finished, &deployment, Instant::now()))
    }
}

/// A Deployment's status does not count terminating pods, so the rollout must have been finished
/// for as long as a pod may take to terminate.
fn observe(
    finished: &mut Option<FinishedRollout>,
    deployment: &DynamicObject,
    now: Instant,
) -> bool {
    if is_rolling_out(deployment) {
        *finished = None;
        return false;
    }
    let generation = deployment.metadata.generation;
    finished.take_if(|rollout| rollout.generation != generation);
    let rollout = finished.get_or_insert(FinishedRollout {
        generation,
        first_seen: now,
    });
    let grace_period = deployment
        .data
        .pointer("/spec/template/spec/terminationGracePeriodSeconds")
        .and_then(Value::as_u64)
        .unwrap_or(DEFAULT_GRACE_PERIOD_SECONDS);
    now.duration_since(rollout.first_seen) >= Duration::from_secs(grace_period)
}

fn is_rolling_out(deployment: &DynamicObject) -> bool {
    let status = |field: &str| deployment.data.get("status")?.get(field)?.as_i64();
    let Some(observed_generation) = status("observedGeneration") else {
        // No controller has acted on this Deployment, so it has made no pods to replace.
        return false;
    };
    let is_status_outdated = Some(observed_generation) < deployment.metadata.generation;
    is_status_outdated || status("replicas") > status("updatedReplicas")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deployment(generation: i64, status: &Value) -> DynamicObject {
        serde_json::from_value(json!({
            "metadata": {"generation": generation},
            "spec": {"template": {"spec": {"terminationGracePeriodSeconds": 20}}},
            "status": status,
        }))
        .unwrap()
    }

    #[test]
    fn earlier_pods_are_gone_one_grace_period_after_the_last_rollout() {
        let before = json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2});
        let begun = json!({"observedGeneration": 2, "replicas": 2});
        let halfway = json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 2});
        let done = json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2});
        let done_again = json!({"observedGeneration": 3, "replicas": 2, "updatedReplicas": 2});

        let start = Instant::now();
        let mut finished = None;
        for (second, generation, status, expected) in [
            (0, 2, &before, false),
            (100, 2, &before, false),
            (200, 2, &begun, false),
            (300, 2, &halfway, false),
            (400, 2, &done, false),
            (419, 2, &done, false),
            (420, 2, &done, true),
            (421, 3, &done_again, false),
            (441, 3, &done_again, true),
        ] {
            let now = start + Duration::from_secs(second);
            let are_gone = observe(&mut finished, &deployment(generation, status), now);
            assert_eq!(are_gone, expected, "at {second} s");
        }
    }
}
