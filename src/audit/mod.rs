//! What the guard stores in its own namespace: records of writes, and versions of the map.

mod event;
pub mod history;
pub mod live_gauges;
mod record;
mod recorder;
pub mod recovery;
pub mod retention;
mod settlement;
mod store;
#[cfg(test)]
mod tests;
mod version;

pub use record::{Occurrence, Record, RecordVerdict};
pub use recorder::Recorder;
pub use store::{Store, Stored};
pub use version::Version;

/// Of the stored formats. A later release that changes one must still read this.
const FORMAT: u32 = 1;

/// A short name for some content.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut context = aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part);
    }
    context.finish().as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
