//! Decides when a change has waited long enough for its record.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::history::Position;

/// How long the replica that reviewed a write has to store its record.
const GRACE: Duration = Duration::from_secs(15);

/// How far the history went at each moment since it last had nothing to wait for.
#[derive(Default)]
pub struct Deadlines(VecDeque<(Instant, Position)>);

impl Deadlines {
    /// Notes that the history now goes up to `end`, and gives the position that it had reached a grace period ago.
    pub fn overdue(&mut self, end: Position) -> Position {
        if self.0.back().is_none_or(|(_, last)| *last != end) {
            self.0.push_back((Instant::now(), end));
        }
        let Some(index) = self.0.iter().rposition(|(seen, _)| seen.elapsed() >= GRACE) else {
            return Position::default();
        };
        self.0.drain(..index);
        self.0
            .front()
            .map(|(_, position)| *position)
            .unwrap_or_default()
    }

    /// The time counts only while the API server answers, since the other replica cannot write otherwise.
    pub fn restart(&mut self) {
        self.0.clear();
    }
}
