//! One thread for work that would stall the connections. A pool would multiply peak memory,
//! since the allocator keeps each thread's high-water mark.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Sender, channel};

type Job = Box<dyn FnOnce() + Send>;

/// Its queue needs no bound, since the number of reviews in flight has one.
pub struct Worker(Sender<Job>);

impl Worker {
    pub fn start() -> std::io::Result<Self> {
        let (sender, jobs) = channel::<Job>();
        std::thread::Builder::new().spawn(move || {
            for job in jobs {
                // The job's caller hears of a panic when its reply channel closes.
                let _ = catch_unwind(AssertUnwindSafe(job));
            }
        })?;
        Ok(Self(sender))
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        let _ = self.0.send(Box::new(job));
    }
}
