//! Files and values that a user hands to a command.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::rules::ApprovalList;
use crate::sources::manifest::{MAX_BYTES, Manifest, Placeholders};

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn ensure_one_stdin<const N: usize>(paths: [Option<&PathBuf>; N]) -> Result<()> {
    ensure!(
        paths
            .into_iter()
            .flatten()
            .filter(|path| is_stdin(path))
            .count()
            <= 1,
        "only one file can be standard input"
    );
    Ok(())
}

pub fn name(path: &Path) -> String {
    if is_stdin(path) {
        "standard input".to_owned()
    } else {
        path.display().to_string()
    }
}

/// Hands `read` the file as UTF-8, and names the file in any error.
pub fn with_file<T>(path: &Path, read: impl FnOnce(&mut dyn Read) -> Result<T>) -> Result<T> {
    let open_and_read = || {
        ensure!(
            !path.is_dir(),
            "it is a folder; render it to one file first, as kubectl kustomize does"
        );
        let bytes: Box<dyn Read> = if is_stdin(path) {
            Box::new(std::io::stdin().lock())
        } else {
            Box::new(File::open(path)?)
        };
        read(
            &mut DecodeReaderBytesBuilder::new()
                .strip_bom(true)
                .utf8_passthru(true)
                .build(bytes),
        )
    };
    open_and_read().with_context(|| name(path))
}

fn with_text<T>(path: &Path, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    with_file(path, |file| {
        let mut bytes = Vec::new();
        file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MAX_BYTES,
            "it is past the limit of {} MiB for such a file",
            MAX_BYTES >> 20
        );
        let text = std::str::from_utf8(&bytes).map_err(|error| {
            let line = bytes
                .iter()
                .take(error.valid_up_to())
                .filter(|&&byte| byte == b'\n')
                .count()
                + 1;
            anyhow!("line {line} is not UTF-8 text; save the file as UTF-8")
        })?;
        // What UTF-16 with no byte order mark looks like.
        ensure!(
            !text.contains('\0'),
            "it holds NUL bytes, so it is not UTF-8 text; save the file as UTF-8"
        );
        read(text)
    })
}

pub fn manifest<T>(path: &Path, then: impl FnOnce(Manifest) -> Result<T>) -> Result<T> {
    with_text(path, |text| then(Manifest::read(text)?))
}

pub fn approvals(path: Option<&Path>, placeholders: &Placeholders) -> Result<Option<ApprovalList>> {
    let parse = |text: &str| {
        ApprovalList::parse(text, |arn| placeholders.vouch(arn)).map_err(|why| anyhow!(why))
    };
    path.map(|path| with_text(path, parse)).transpose()
}
