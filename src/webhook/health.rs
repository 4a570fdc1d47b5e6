//! The plain port: metrics, liveness and readiness.

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio_util::sync::CancellationToken;

use crate::cluster::CurrentPolicy;
use crate::metrics::Metrics;
use crate::tls::Served;

#[derive(Clone)]
pub struct Health {
    pub metrics: Metrics,
    pub policy: CurrentPolicy,
    pub certificate: Served,
    pub draining: CancellationToken,
}

impl Health {
    pub fn router(self) -> Router {
        Router::new()
            .route("/healthz", get(|| async { "ok\n" }))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(self)
    }
}

async fn readiness(State(health): State<Health>) -> (StatusCode, &'static str) {
    let why_not = if health.draining.is_cancelled() {
        "shutting down\n"
    } else if !health.policy.is_known() {
        "the cluster's admin bindings have not been read yet\n"
    } else if health.certificate.current().is_none() {
        "the certificate's CA has not been published yet\n"
    } else {
        return (StatusCode::OK, "ok\n");
    };
    (StatusCode::SERVICE_UNAVAILABLE, why_not)
}

async fn metrics(State(health): State<Health>) -> impl IntoResponse {
    match health.metrics.render() {
        Ok(text) => Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    }
}
