//! Trying again: ever more slowly, out of step with the other replica, and without repeating the log.

use std::fmt::Display;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::log;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// Jitter can double it. Both replicas must be back well within the grace that a stored loss gets.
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

    /// Logs a failure when it changes, not on each attempt. A success starts the pauses afresh.
    pub fn note<T, E: Display>(&mut self, result: &Result<T, E>) {
        let error = result.as_ref().err().map(|error| format!("{error:#}"));
        match &error {
            Some(error) if Some(error) != self.last_error.as_ref() => {
                log::warn(&self.message, error)
            }
            Some(_) => {}
            None => self.pauses = None,
        }
        self.last_error = error;
    }

    /// Before the next attempt. It is zero after a success.
    pub fn pause(&mut self) -> Duration {
        if self.last_error.is_none() {
            return Duration::ZERO;
        }
        let policy = ExponentialBuilder::new()
            .with_min_delay(SHORTEST_PAUSE)
            .with_max_delay(LONGEST_PAUSE);
        self.pauses
            .get_or_insert_with(|| policy.with_jitter().without_max_times().build())
            .next()
            .unwrap_or(LONGEST_PAUSE)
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
        let ((pauses, mut retry), (others, _)) = (failing(), failing());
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
