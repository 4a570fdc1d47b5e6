//! Files and values that a user hands to a command.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::{SignedDuration, Span, SpanRelativeTo};

use crate::aws_auth::Document;
use crate::manifest;

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Hands `read` the file as UTF-8, and names the file in any error.
pub fn with_file<T>(path: &Path, read: impl FnOnce(&mut dyn Read) -> Result<T>) -> Result<T> {
    let open_and_read = || {
        let bytes: Box<dyn Read> =
            if is_stdin(path) { Box::new(std::io::stdin().lock()) } else { Box::new(File::open(path)?) };
        read(&mut DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(bytes))
    };
    open_and_read()
        .with_context(|| if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() })
}

pub fn manifest(path: &Path) -> Result<Document> {
    with_file(path, |file| {
        let text = std::io::read_to_string(file.take(manifest::MAX_BYTES + 1))?;
        ensure!(
            text.len() as u64 <= manifest::MAX_BYTES,
            "it is past the limit of {} MiB for a manifest",
            manifest::MAX_BYTES >> 20
        );
        manifest::read(&text)
    })
}

/// Such as `90s`, `1h30m` or `7d`.
pub fn duration(text: &str) -> Result<SignedDuration, String> {
    let parsed = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let parsed = parsed.ok().filter(|duration| !duration.is_negative() && duration.as_hours() <= 100 * 366 * 24);
    parsed.ok_or_else(|| "expected a length of time such as 30m, 1h or 7d".to_owned())
}
