//! Bounds the memory that reviews take: how large one may be, and how many are in flight.

use std::sync::Arc;
use std::time::Duration;

use axum::body::BodyDataStream;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::refusal::Refused;
use crate::server::metrics::Refusal;

const MIB: usize = 1 << 20;
/// JSON escapes take the largest legal review to about 16 MB.
const MAX_BODY_BYTES: usize = 24 * MIB;
const MAX_BODY_TIME: Duration = Duration::from_secs(5);
const MAX_REVIEWS_IN_FLIGHT: usize = 64;
/// Larger bodies share a budget of bytes, so that they cannot crowd out ordinary ones.
const SMALL_BODY_BYTES: usize = MIB / 4;
const LARGE_BODIES_BUDGET_MIB: usize = 48;

pub struct Capacity {
    reviews: Arc<Semaphore>,
    large_bytes: Arc<Semaphore>,
}

/// One review's share of the [`Capacity`], which is given back when this is dropped.
pub struct Reservation {
    _review: OwnedSemaphorePermit,
    _large_bytes: OwnedSemaphorePermit,
}

impl Capacity {
    pub fn new() -> Self {
        Self {
            reviews: Arc::new(Semaphore::new(MAX_REVIEWS_IN_FLIGHT)),
            large_bytes: Arc::new(Semaphore::new(LARGE_BODIES_BUDGET_MIB * MIB)),
        }
    }

    /// A body of unknown length counts as the largest that is allowed.
    pub async fn reserve(
        &self,
        length: Option<usize>,
        deadline: Instant,
    ) -> Result<Reservation, Refused> {
        let length = length.unwrap_or(MAX_BODY_BYTES);
        if length > MAX_BODY_BYTES {
            return Err(too_large());
        }
        // The bytes come first, so that a large review that waits for them keeps no small one out.
        let budgeted = if length > SMALL_BODY_BYTES { length } else { 0 };
        let Some(large_bytes) = acquire(&self.large_bytes, budgeted, deadline).await else {
            let limit = format!("{LARGE_BODIES_BUDGET_MIB} MiB of large reviews in flight");
            return Err(Refused::busy(&limit));
        };
        let Some(review) = acquire(&self.reviews, 1, deadline).await else {
            let limit = format!("{MAX_REVIEWS_IN_FLIGHT} reviews in flight");
            return Err(Refused::busy(&limit));
        };
        Ok(Reservation {
            _review: review,
            _large_bytes: large_bytes,
        })
    }
}

async fn acquire(
    semaphore: &Arc<Semaphore>,
    permits: usize,
    deadline: Instant,
) -> Option<OwnedSemaphorePermit> {
    let acquiring = Arc::clone(semaphore).acquire_many_owned(permits.try_into().ok()?);
    timeout_at(deadline, acquiring).await.ok()?.ok()
}

/// `length` must have passed [`Capacity::reserve`], since that much is allocated at once.
pub async fn read_body(
    body: &mut BodyDataStream,
    length: Option<usize>,
) -> Result<Vec<u8>, Refused> {
    let reading = async {
        let mut bytes = Vec::with_capacity(length.unwrap_or_default());
        while let Some(chunk) = body.next().await {
            let chunk = chunk.map_err(|error| Refused::malformed(&error.to_string()))?;
            if bytes.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(too_large());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    };
    timeout(MAX_BODY_TIME, reading).await.map_err(|_| {
        let reason = format!("the body took longer than the limit of {MAX_BODY_TIME:?} to arrive");
        Refused::new(Refusal::TooSlow, reason)
    })?
}

/// Closing on a client that is still sending would reset the connection, and it would never see
/// why it was refused.
pub fn discard_body(mut body: BodyDataStream) {
    tokio::spawn(timeout(MAX_BODY_TIME, async move {
        while let Some(Ok(_)) = body.next().await {}
    }));
}

fn too_large() -> Refused {
    let limit = MAX_BODY_BYTES / MIB;
    let reason = format!("the body is past the size limit of {limit} MiB");
    Refused::new(Refusal::TooLarge, reason)
}
