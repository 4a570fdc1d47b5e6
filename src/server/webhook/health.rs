//! The plain port: metrics, liveness and readiness.

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio_util::sync::CancellationToken;
use tracing_appender::non_blocking::ErrorCounter;

use crate::server::metrics::Metrics;
use crate::server::secret_paths::BelievedPaths;
use crate::server::tls::ServedCertificate;
use crate::server::watched::WatchedState;
use crate::supervisor::Supervisor;

#[derive(Clone)]
pub struct Health {
    pub metrics: Metrics,
    pub state: WatchedState,
    pub certificate: ServedCertificate,
    pub paths: BelievedPaths,
    /// Cancelled once the Nodes have been read, or need not be.
    pub are_nodes_read: CancellationToken,
    /// Cancelled once the process has been told to stop.
    pub draining: CancellationToken,
    pub supervisor: Supervisor,
    pub dropped_lines: ErrorCounter,
}

impl Health {
    pub fn router(self) -> Router {
        Router::new()
            .route("/healthz", get(liveness))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(self)
    }

    fn why_not_ready(&self) -> Option<&'static str> {
        if self.draining.is_cancelled() {
            Some("shutting down\n")
        } else if !self.state.is_known() {
            Some("the cluster's admin bindings have not been read yet\n")
        } else if !self.are_nodes_read.is_cancelled() {
            Some("the cluster's nodes have not been read yet\n")
        } else if self.certificate.current().is_none() {
            Some("the certificate's CA has not been published yet\n")
        } else if !self.paths.are_settled() {
            Some("the webhook's secret paths have not been published yet\n")
        } else {
            None
        }
    }
}

async fn liveness(State(health): State<Health>) -> (StatusCode, String) {
    match health.supervisor.dead_task() {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(name) => (
            StatusCode::SERVICE_UNAVAILABLE,
            format!("a background task has ended: {name}\n"),
        ),
    }
}

async fn readiness(State(health): State<Health>) -> (StatusCode, &'static str) {
    match health.why_not_ready() {
        None => (StatusCode::OK, "ok\n"),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason),
    }
}

async fn metrics(State(health): State<Health>) -> impl IntoResponse {
    // Prometheus scrapes unready pods too, so `up` does not show whether the API server can call one.
    let is_ready = health.why_not_ready().is_none();
    health.metrics.ready.set(is_ready.into());
    let dropped = health.dropped_lines.dropped_lines() as u64;
    let counter = &health.metrics.log_lines_dropped;
    counter.inc_by(dropped.saturating_sub(counter.get()));
    match health.metrics.render() {
        Ok(text) => Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_or_returns_fails_liveness() {
        for panics in [true, false] {
            let metrics = Metrics::new().unwrap();
            let supervisor = Supervisor::default();
            let health = Health {
                certificate: ServedCertificate::new(metrics.certificate_expiry.clone()),
                metrics,
                state: WatchedState::fixed(Default::default()),
                paths: BelievedPaths::standalone(),
                are_nodes_read: CancellationToken::new(),
                draining: CancellationToken::new(),
                supervisor: supervisor.clone(),
                dropped_lines: tracing_appender::non_blocking(std::io::sink())
                    .0
                    .error_counter(),
            };
            supervisor.spawn("sound", std::future::pending());
            assert_eq!(liveness(State(health.clone())).await.0, StatusCode::OK);
            supervisor.spawn("faulty", async move { assert!(!panics) });
            supervisor.until_one_dies().await;
            let (status, text) = liveness(State(health)).await;
            assert!(
                status == StatusCode::SERVICE_UNAVAILABLE && text.contains("faulty"),
                "{text}"
            );
        }
    }
}
