//! Makes the client wait when the API server answers 429 Too Many Requests.
//!
//! kube's retry layer does that too, but it also silently retries a 503 for minutes.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::http::{Request, Response, StatusCode, header};
use kube::Client;
use kube::client::Body;
use tokio::time::{Instant, sleep_until};

const RETRIES: usize = 3;
const DEFAULT_WAIT_SECONDS: u64 = 1;
const LONGEST_WAIT_SECONDS: u64 = 30;

/// After a 429, every request waits as long as the API server asked, and the refused one is resent.
pub fn honouring_retry_after(inner: Client) -> Client {
    let namespace = inner.default_namespace().to_owned();
    let quiet_until = Arc::new(Mutex::new(Instant::now()));
    let service =
        tower::service_fn(move |request| send(inner.clone(), request, Arc::clone(&quiet_until)));
    Client::new(service, namespace)
}

async fn send(
    client: Client,
    request: Request<Body>,
    quiet_until: Arc<Mutex<Instant>>,
) -> kube::Result<Response<Body>> {
    let quiet_until = || quiet_until.lock().unwrap_or_else(PoisonError::into_inner);
    let (head, mut body) = request.into_parts();
    let mut retries = 0;
    loop {
        let deadline = *quiet_until();
        if deadline > Instant::now() {
            sleep_until(deadline).await;
        }
        let copy = body.try_clone();
        let response = client.send(Request::from_parts(head.clone(), body)).await?;
        if response.status() != StatusCode::TOO_MANY_REQUESTS {
            return Ok(response);
        }
        *quiet_until() = Instant::now() + retry_after(&response);
        match copy {
            Some(copy) if retries < RETRIES => body = copy,
            _ => return Ok(response),
        }
        retries += 1;
    }
}

fn retry_after(response: &Response<Body>) -> Duration {
    let header = response.headers().get(header::RETRY_AFTER);
    let seconds = header.and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(
        seconds
            .unwrap_or(DEFAULT_WAIT_SECONDS)
            .min(LONGEST_WAIT_SECONDS),
    )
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
            let response = honouring_retry_after(Client::new(server, ""))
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
