//! `POST /validate`: lets a review in within the limits, and judges a large one off the async thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures_util::StreamExt;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::TaskTracker;

use super::review::Review;
use super::reviewer::{Answer, Reviewer};
use super::worker::Worker;
use crate::log;
use crate::server::metrics::Refusal;
use crate::server::watched::WatchedState;
use crate::text::shown;

const MIB: usize = 1 << 20;
/// JSON escapes take the largest legal review to about 16 MB.
const MAX_BODY_BYTES: usize = 24 * MIB;
const MAX_REVIEWS_IN_FLIGHT: usize = 64;
/// Larger bodies share a budget of bytes, so that they cannot crowd out ordinary ones.
const SMALL_BODY_BYTES: usize = MIB / 4;
const LARGE_BODIES_BUDGET_BYTES: usize = 48 * MIB;
/// Up to here, waking the worker and being woken by it would be a large share of a review.
const INLINE_BODY_BYTES: usize = 128 << 10;
/// Leaves a second of the API server's three for the verdict.
const MAX_WAIT: Duration = Duration::from_secs(2);
const MAX_BODY_TIME: Duration = Duration::from_secs(5);

type Refused = (Refusal, String);

struct Validator {
    reviewer: Reviewer,
    state: WatchedState,
    tasks: TaskTracker,
    reviews: Arc<Semaphore>,
    large_bytes: Arc<Semaphore>,
    worker: Worker,
}

/// `tasks` tracks each judgement until its record is queued.
pub fn router(
    reviewer: Reviewer,
    state: WatchedState,
    tasks: TaskTracker,
) -> std::io::Result<Router> {
    let [reviews, large_bytes] = [MAX_REVIEWS_IN_FLIGHT, LARGE_BODIES_BUDGET_BYTES]
        .map(|permits| Arc::new(Semaphore::new(permits)));
    let validator = Validator {
        reviewer,
        state,
        tasks,
        reviews,
        large_bytes,
        worker: Worker::start()?,
    };
    Ok(Router::new()
        .route("/validate", post(validate))
        .with_state(Arc::new(validator)))
}

async fn validate(State(validator): State<Arc<Validator>>, body: Body) -> Response {
    let started = Instant::now();
    let length = body
        .size_hint()
        .exact()
        .map(|length| usize::try_from(length).unwrap_or(usize::MAX));
    let mut body = body.into_data_stream();
    let metrics = &validator.reviewer.metrics;
    match Arc::clone(&validator).answer(&mut body, length).await {
        Ok(json) => {
            metrics
                .review_duration
                .observe(started.elapsed().as_secs_f64());
            ([(header::CONTENT_TYPE, "application/json")], json).into_response()
        }
        Err((refusal, why)) => {
            // Closing on a client that is still sending would reset the connection and lose the reason.
            tokio::spawn(timeout(MAX_BODY_TIME, async move {
                while let Some(Ok(_)) = body.next().await {}
            }));
            metrics
                .refused_requests
                .with_label_values(&[refusal.name()])
                .inc();
            log::warn("refused a request", &why);
            (status(refusal), format!("aws-auth-guard: {why}\n")).into_response()
        }
    }
}

fn status(refusal: Refusal) -> StatusCode {
    match refusal {
        Refusal::Malformed => StatusCode::BAD_REQUEST,
        Refusal::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Refusal::TooSlow => StatusCode::REQUEST_TIMEOUT,
        Refusal::Busy | Refusal::NotReady => StatusCode::SERVICE_UNAVAILABLE,
        Refusal::Internal => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl Validator {
    async fn answer(
        self: Arc<Self>,
        body: &mut BodyDataStream,
        length: Option<usize>,
    ) -> Result<String, Refused> {
        if length.is_some_and(|length| length > MAX_BODY_BYTES) {
            return Err(too_large());
        }
        let deadline = Instant::now() + MAX_WAIT;
        let not_ready = || {
            (
                Refusal::NotReady,
                "not ready: the cluster's admin bindings have not been read yet".to_owned(),
            )
        };
        let state = timeout_at(deadline, self.state.get())
            .await
            .map_err(|_| not_ready())?;

        // Bytes first: a large review that waits for them then holds no place that a small one needs.
        let large_bytes = Some(length.unwrap_or(MAX_BODY_BYTES))
            .filter(|&bytes| bytes > SMALL_BODY_BYTES)
            .unwrap_or(0);
        let bytes_limit = || {
            format!(
                "{} MiB of large reviews in flight",
                LARGE_BODIES_BUDGET_BYTES / MIB
            )
        };
        let bytes_permit = acquire(&self.large_bytes, large_bytes, deadline, bytes_limit).await?;
        let review_permit = acquire(&self.reviews, 1, deadline, || {
            format!("{MAX_REVIEWS_IN_FLIGHT} reviews in flight")
        })
        .await?;

        let too_slow = || {
            (
                Refusal::TooSlow,
                format!("the body took longer than the limit of {MAX_BODY_TIME:?} to arrive"),
            )
        };
        let wait_left = deadline.saturating_duration_since(Instant::now());
        let bytes = timeout(MAX_BODY_TIME, read(body, length))
            .await
            .map_err(|_| too_slow())??;

        let deadline = Instant::now() + wait_left;
        let (validator, is_small) = (Arc::clone(&self), bytes.len() <= INLINE_BODY_BYTES);
        let judge = move || {
            let review = Review::decode(&bytes).map_err(|why| malformed(&why))?;
            drop(bytes);
            Ok(validator.reviewer.review(review, &state))
        };
        // These go with the work, which carries on if the caller hangs up.
        let held = (bytes_permit, review_permit, self.tasks.token());
        if is_small {
            return match catch_unwind(AssertUnwindSafe(judge)).map_err(|_| internal())?? {
                Answer::Ready(json) => Ok(json),
                unconfirmed => tokio::spawn(self.confirm(unconfirmed, held))
                    .await
                    .map_err(|_| internal()),
            };
        }
        let (sender, receiver) = oneshot::channel();
        let (validator, runtime) = (Arc::clone(&self), Handle::current());
        self.worker.run(move || {
            let is_late = Instant::now() > deadline;
            match if is_late {
                Err(busy(&format!(
                    "{MAX_WAIT:?} in the queue of reviews in flight"
                )))
            } else {
                judge()
            } {
                Ok(Answer::Ready(json)) => drop(sender.send(Ok(json))),
                Ok(unconfirmed) => drop(runtime.spawn(async move {
                    sender.send(Ok(validator.confirm(unconfirmed, held).await))
                })),
                Err(refused) => drop(sender.send(Err(refused))),
            }
        });
        receiver.await.map_err(|_| internal())?
    }

    async fn confirm(self: Arc<Self>, answer: Answer, _held: impl Send) -> String {
        self.reviewer.finish(answer, &self.state).await
    }
}

async fn acquire(
    semaphore: &Arc<Semaphore>,
    permits: usize,
    deadline: Instant,
    limit: impl FnOnce() -> String,
) -> Result<OwnedSemaphorePermit, Refused> {
    let acquired = timeout_at(
        deadline,
        Arc::clone(semaphore).acquire_many_owned(permits as u32),
    )
    .await;
    acquired
        .ok()
        .and_then(Result::ok)
        .ok_or_else(|| busy(&limit()))
}

async fn read(body: &mut BodyDataStream, length: Option<usize>) -> Result<Vec<u8>, Refused> {
    let mut bytes = Vec::with_capacity(length.unwrap_or_default());
    while let Some(chunk) = body.next().await {
        let chunk = chunk.map_err(|error| malformed(&error.to_string()))?;
        if bytes.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

fn busy(limit: &str) -> Refused {
    (Refusal::Busy, format!("busy: past the limit of {limit}"))
}

fn internal() -> Refused {
    (
        Refusal::Internal,
        "internal failure while reading the review".to_owned(),
    )
}

fn too_large() -> Refused {
    (
        Refusal::TooLarge,
        format!(
            "the body is past the size limit of {} MiB",
            MAX_BODY_BYTES / MIB
        ),
    )
}

fn malformed(why: &str) -> Refused {
    (
        Refusal::Malformed,
        format!("not a valid AdmissionReview: {}", shown(why)),
    )
}
