//! Honours a 429. kube's own retry layer would also sit on a 503 for minutes, out of sight.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::http::{Request, Response, StatusCode, header};
use kube::Client;
use kube::client::Body;
use tokio::time::{Instant, sleep_until};

const RETRIES: usize = 3;
const DEFAULT_WAIT_SECONDS: u64 = 1;
const LONGEST_WAIT_SECONDS: u64 = 30;

/// After a 429, every request waits for as long as the API server asked, and that one is sent again.
pub fn polite(inner: Client) -> Client {
    let (namespace, quiet_until) = (
        inner.default_namespace().to_owned(),
        Arc::new(Mutex::new(Instant::now())),
    );
    Client::new(
        tower::service_fn(move |request| send(inner.clone(), request, Arc::clone(&quiet_until))),
        namespace,
    )
}

async fn send(
    client: Client,
    request: Request<Body>,
    quiet_until: Arc<Mutex<Instant>>,
) -> kube::Result<Response<Body>> {
    let quiet_until = || quiet_until.lock().unwrap_or_else(PoisonError::into_inner);
    let ((head, mut body), mut retries) = (request.into_parts(), 0);
    loop {
        let deadline = *quiet_until();
        if deadline > Instant::now() {
            sleep_until(deadline).await;
        }
        let copy = body.try_clone().filter(|_| retries < RETRIES);
        let response = client.send(Request::from_parts(head.clone(), body)).await?;
        if response.status() != StatusCode::TOO_MANY_REQUESTS {
            return Ok(response);
        }
        let asked = response
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        *quiet_until() = Instant::now()
            + Duration::from_secs(
                asked
                    .unwrap_or(DEFAULT_WAIT_SECONDS)
                    .min(LONGEST_WAIT_SECONDS),
            );
        let Some(copy) = copy else {
            return Ok(response);
        };
        (body, retries) = (copy, retries + 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_throttled_request_waits_as_long_as_it_is_told_and_only_so_often() {
        for (refusals, status, waited) in [(2, 200, 14), (9, 429, 21)] {
            let mut left = refusals;
            let server = tower::service_fn(move |_| {
                left -= 1;
                let response = Response::builder()
                    .status(if left < 0 { 200 } else { 429 })
                    .header("Retry-After", "7");
                std::future::ready(response.body(Body::empty()))
            });
            let started = Instant::now();
            let response = polite(Client::new(server, ""))
                .send(Request::new(Body::empty()))
                .await
                .unwrap();
            assert_eq!(
                (response.status().as_u16(), started.elapsed().as_secs()),
                (status, waited)
            );
        }
    }
}
