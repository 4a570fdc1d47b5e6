//! The plain port: metrics, liveness and readiness.

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio_util::sync::CancellationToken;

use crate::cluster::CurrentSituation;
use crate::metrics::Metrics;
use crate::tls::ServedCertificate;

#[derive(Clone)]
pub struct Health {
    pub metrics: Metrics,
    pub situation: CurrentSituation,
    pub certificate: ServedCertificate,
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

    fn why_not_ready(&self) -> Option<&'static str> {
        if self.draining.is_cancelled() {
            Some("shutting down\n")
        } else if !self.situation.is_known() {
            Some("the cluster's admin bindings have not been read yet\n")
        } else if self.certificate.current().is_none() {
            Some("the certificate's CA has not been published yet\n")
        } else {
            None
        }
    }
}

async fn readiness(State(health): State<Health>) -> (StatusCode, &'static str) {
    health.why_not_ready().map_or((StatusCode::OK, "ok\n"), |why| (StatusCode::SERVICE_UNAVAILABLE, why))
}

async fn metrics(State(health): State<Health>) -> impl IntoResponse {
    // Prometheus scrapes unready pods too, and the API server calls none of them.
    health.metrics.ready.set(health.why_not_ready().is_none().into());
    match health.metrics.render() {
        Ok(text) => Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    }
}
