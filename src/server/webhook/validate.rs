//! Takes a request on the TLS port to its answer: it checks the path, reads the review within the
//! limits, and hands it to the [`Reviewer`].

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{BodyDataStream, HttpBody};
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::task_tracker::{TaskTracker, TaskTrackerToken};

use super::limits::{Capacity, Reservation, discard_body, read_body};
use super::refusal::Refused;
use super::review::Review;
use super::reviewer::{Answer, Reviewer};
use super::worker::Worker;
use crate::log;
use crate::rules::ClusterState;
use crate::server::metrics::Refusal;
use crate::server::secret_paths::BelievedPaths;
use crate::server::watched::WatchedState;

/// Up to this size, waking the worker and being woken by it would be a large share of a review.
const INLINE_BODY_BYTES: usize = 128 << 10;
/// The API server waits three seconds, and this leaves one for the verdict.
const MAX_WAIT: Duration = Duration::from_secs(2);

struct Validator {
    reviewer: Reviewer,
    state: WatchedState,
    paths: BelievedPaths,
    tasks: TaskTracker,
    capacity: Capacity,
    worker: Worker,
}

/// `tasks` tracks each review until its record is queued, so that a shutdown can wait for it.
pub fn router(
    reviewer: Reviewer,
    state: WatchedState,
    paths: BelievedPaths,
    tasks: TaskTracker,
) -> std::io::Result<Router> {
    let validator = Validator {
        reviewer,
        state,
        paths,
        tasks,
        capacity: Capacity::new(),
        worker: Worker::start()?,
    };
    Ok(Router::new()
        .fallback(validate)
        .with_state(Arc::new(validator)))
}

async fn validate(State(validator): State<Arc<Validator>>, request: Request) -> Response {
    let started = Instant::now();
    let (head, body) = request.into_parts();
    let length = body.size_hint().exact();
    let length = length.map(|length| usize::try_from(length).unwrap_or(usize::MAX));
    let mut body = body.into_data_stream();

    // Anyone can get this far. A log line for each of them would push the decisions out of the log.
    if !validator.paths.believes(head.uri.path()).await {
        return validator.refuse(Refused::new(Refusal::UnknownPath, "not found"), body);
    }
    if head.method != Method::POST {
        return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response();
    }
    match validator.answer(&mut body, length).await {
        Ok(json) => {
            let durations = &validator.reviewer.metrics.review_duration;
            durations.observe(started.elapsed().as_secs_f64());
            ([(header::CONTENT_TYPE, "application/json")], json).into_response()
        }
        Err(refused) => {
            log::warn("refused a request", &refused.reason);
            validator.refuse(refused, body)
        }
    }
}

/// What a review holds until its work is done, which goes on even if the caller hangs up.
struct InFlight {
    _reservation: Reservation,
    _shutdown_guard: TaskTrackerToken,
}

impl Validator {
    fn refuse(&self, refused: Refused, body: BodyDataStream) -> Response {
        discard_body(body);
        self.reviewer.metrics.count_refusal(refused.cause);
        refused.into_response()
    }

    async fn answer(
        self: &Arc<Self>,
        body: &mut BodyDataStream,
        length: Option<usize>,
    ) -> Result<String, Refused> {
        let deadline = Instant::now() + MAX_WAIT;
        let state = timeout_at(deadline, self.state.get()).await.map_err(|_| {
            let reason = "not ready: the cluster's admin bindings have not been read yet";
            Refused::new(Refusal::NotReady, reason)
        })?;
        let reservation = self.capacity.reserve(length, deadline).await?;

        // The body has a time limit of its own, so reading it does not count as waiting.
        let wait_left = deadline.saturating_duration_since(Instant::now());
        let bytes = read_body(body, length).await?;
        let in_flight = InFlight {
            _reservation: reservation,
            _shutdown_guard: self.tasks.token(),
        };
        if bytes.len() <= INLINE_BODY_BYTES {
            self.answer_here(bytes, &state, in_flight).await
        } else {
            let deadline = Instant::now() + wait_left;
            self.answer_on_worker(bytes, state, in_flight, deadline)
                .await
        }
    }

    async fn answer_here(
        self: &Arc<Self>,
        bytes: Vec<u8>,
        state: &ClusterState,
        in_flight: InFlight,
    ) -> Result<String, Refused> {
        let judged = catch_unwind(AssertUnwindSafe(|| self.judge(bytes, state)));
        match judged.map_err(|_| Refused::internal())?? {
            Answer::Ready(json) => Ok(json),
            unfinished => tokio::spawn(Arc::clone(self).finish(unfinished, in_flight))
                .await
                .map_err(|_| Refused::internal()),
        }
    }

    async fn answer_on_worker(
        self: &Arc<Self>,
        bytes: Vec<u8>,
        state: ClusterState,
        in_flight: InFlight,
        deadline: Instant,
    ) -> Result<String, Refused> {
        let (sender, receiver) = oneshot::channel();
        let validator = Arc::clone(self);
        let runtime = Handle::current();
        self.worker.run(move || {
            let judged = if Instant::now() > deadline {
                let limit = format!("{MAX_WAIT:?} in the queue of reviews in flight");
                Err(Refused::busy(&limit))
            } else {
                validator.judge(bytes, &state)
            };
            runtime.spawn(async move {
                let answer = match judged {
                    Ok(answer) => Ok(validator.finish(answer, in_flight).await),
                    Err(refused) => Err(refused),
                };
                // This fails only if the caller has hung up.
                let _ = sender.send(answer);
            });
        });
        receiver.await.map_err(|_| Refused::internal())?
    }

    fn judge(&self, bytes: Vec<u8>, state: &ClusterState) -> Result<Answer, Refused> {
        let review = Review::decode(&bytes).map_err(|why| Refused::malformed(&why))?;
        // Judging takes memory too, and the two peaks should not add up.
        drop(bytes);
        Ok(self.reviewer.review(review, state))
    }

    async fn finish(self: Arc<Self>, answer: Answer, _in_flight: InFlight) -> String {
        self.reviewer.finish(answer, &self.state).await
    }
}
