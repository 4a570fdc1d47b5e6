//! Paces the attempts of a background task that keeps failing.
//!
//! The pauses grow, and have jitter so that two replicas do not try at the same moment. An error is
//! logged once, however often it repeats.

use std::fmt::Display;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::log;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Jitter can double this. It must stay well below the time that the history waits for a write's
/// record, or a replica that is slow to store one would make an approved loss look unguarded.
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

pub struct Retry {
    message: String,
    last_error: Option<String>,
    pauses: Option<ExponentialBackoff>,
}

impl Retry {
    /// `message` is what the log says when the work fails.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            last_error: None,
            pauses: None,
        }
    }

    /// Takes in the result of an attempt. A new error is logged, and a success resets the pauses.
    pub fn note<T, E: Display>(&mut self, result: &Result<T, E>) {
        let Err(error) = result else {
            self.last_error = None;
            self.pauses = None;
            return;
        };
        let error = format!("{error:#}");
        if self.last_error.as_ref() != Some(&error) {
            log::warn(&self.message, &error);
            self.last_error = Some(error);
        }
    }

    /// How long to wait before the next attempt. It is zero after a success.
    pub fn pause(&mut self) -> Duration {
        if self.last_error.is_none() {
            return Duration::ZERO;
        }
        let pauses = self.pauses.get_or_insert_with(|| {
            ExponentialBuilder::new()
                .with_min_delay(SHORTEST_PAUSE)
                .with_max_delay(LONGEST_PAUSE)
                .with_jitter()
                .without_max_times()
                .build()
        });
        pauses.next().unwrap_or(LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_a_bound_differ_between_replicas_and_start_afresh_after_a_success() {
        let failing = || {
            let mut retry = Retry::new("");
            retry.note(&Err::<(), _>("down"));
            ([(); 12].map(|()| retry.pause()), retry)
        };
        let (pauses, mut retry) = failing();
        let (others, _) = failing();
        assert!(
            pauses[0] <= SHORTEST_PAUSE * 2
                && pauses[11] >= LONGEST_PAUSE
                && pauses[11] <= LONGEST_PAUSE * 2
        );
        assert_ne!(pauses, others);
        retry.note(&Ok::<_, &str>(()));
        assert_eq!(retry.pause(), Duration::ZERO);
        retry.note(&Err::<(), _>("down"));
        assert!(retry.pause() <= SHORTEST_PAUSE * 2);
    }
}
