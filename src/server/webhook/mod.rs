//! The webhook's two ports. A request goes from `server` through `validate` to `reviewer`.

mod concurrent;
mod health;
mod judged;
mod limits;
mod refusal;
mod response;
mod review;
mod reviewer;
mod second_look;
mod server;
mod staleness;
mod validate;
mod worker;

pub use health::Health;
pub use reviewer::Reviewer;
pub use server::Server;
pub use validate::router;
#[cfg(any(fuzzing, test))]
pub use {response::Response, review::Review};
