//! Waiting for AWS, with a sign of life.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::sources::aws::Voice;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const REMARK_EVERY: Duration = Duration::from_secs(15);

pub struct Waiting {
    what: &'static str,
    voice: Voice,
    patience: Duration,
    started: Instant,
    next_remark: Duration,
    pause: Duration,
}

impl Waiting {
    pub fn new(what: &'static str, patience: Duration, voice: Voice) -> Self {
        Self {
            what,
            voice,
            patience,
            started: Instant::now(),
            next_remark: Duration::ZERO,
            pause: FIRST_PAUSE,
        }
    }

    /// False once the time is up.
    pub async fn paused(&mut self) -> bool {
        let waited = self.started.elapsed();
        if waited >= self.patience {
            return false;
        }
        if waited >= self.next_remark {
            (self.voice.remark)(&format!(
                "  waiting for {} ({} s)",
                self.what,
                waited.as_secs()
            ));
            self.next_remark = waited + REMARK_EVERY;
        }
        sleep(self.pause).await;
        self.pause = self.pause.mul_f32(1.5).min(LONGEST_PAUSE);
        true
    }
}
