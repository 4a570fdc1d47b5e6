//! Paces the retries while AWS catches up, and tells the user what is being waited for.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Voice;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const REMARK_EVERY: Duration = Duration::from_secs(15);

pub struct Waiting {
    what: &'static str,
    voice: Voice,
    patience: Duration,
    started: Instant,
    next_remark: Duration,
    next_pause: Duration,
}

impl Waiting {
    pub fn new(what: &'static str, patience: Duration, voice: Voice) -> Self {
        Self {
            what,
            voice,
            patience,
            started: Instant::now(),
            next_remark: Duration::ZERO,
            next_pause: FIRST_PAUSE,
        }
    }

    pub fn is_over(&self) -> bool {
        self.started.elapsed() >= self.patience
    }

    /// Sleeps until the next attempt is due, a little longer each time.
    pub async fn pause(&mut self) {
        let waited = self.started.elapsed();
        if waited >= self.next_remark {
            (self.voice.remark)(&format!(
                "  waiting for {} ({} s)",
                self.what,
                waited.as_secs()
            ));
            self.next_remark = waited + REMARK_EVERY;
        }
        sleep(self.next_pause).await;
        self.next_pause = self.next_pause.mul_f32(1.5).min(LONGEST_PAUSE);
    }
}
