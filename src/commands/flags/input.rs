//! Reads the files that a user hands to a command, and names the file in any error.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::sources::manifest::{MAX_BYTES, Manifest};

const IS_A_FOLDER: &str = "it is a folder; render it to one file first, as kubectl kustomize does";

/// A file that has been read, or a folder. Standard input can be read only once, so a command that
/// must look at the text to tell its format holds it in this.
pub struct Input {
    pub path: PathBuf,
    /// A folder has none.
    pub text: Option<String>,
}

impl Input {
    pub fn read(path: &Path) -> Result<Self> {
        let mut text = None;
        if !path.is_dir() {
            text = Some(with_file(path, read_text)?);
        }
        Ok(Self {
            path: path.to_owned(),
            text,
        })
    }

    pub fn name(&self) -> String {
        name(&self.path)
    }

    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let text = self.text.as_deref().context(IS_A_FOLDER);
        text.and_then(parse).with_context(|| self.name())
    }
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn ensure_one_stdin<const N: usize>(paths: [Option<&PathBuf>; N]) -> Result<()> {
    let from_stdin = paths.into_iter().flatten().filter(|path| is_stdin(path));
    ensure!(
        from_stdin.count() <= 1,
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

/// Streams the file to `read` as UTF-8.
pub fn with_file<T>(path: &Path, read: impl FnOnce(&mut dyn Read) -> Result<T>) -> Result<T> {
    open(path)
        .and_then(|mut file| read(&mut file))
        .with_context(|| name(path))
}

fn open(path: &Path) -> Result<impl Read> {
    ensure!(!path.is_dir(), IS_A_FOLDER);
    let bytes: Box<dyn Read> = if is_stdin(path) {
        Box::new(std::io::stdin().lock())
    } else {
        Box::new(File::open(path)?)
    };
    Ok(DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .utf8_passthru(true)
        .build(bytes))
}

fn read_text(file: &mut dyn Read) -> Result<String> {
    let mut bytes = Vec::new();
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "it is past the limit of {} MiB for such a file",
        MAX_BYTES >> 20
    );
    let text = match String::from_utf8(bytes) {
        Ok(text) => text,
        Err(error) => {
            let valid = error
                .as_bytes()
                .iter()
                .take(error.utf8_error().valid_up_to());
            let line = valid.filter(|&&byte| byte == b'\n').count() + 1;
            bail!("line {line} is not UTF-8 text; save the file as UTF-8");
        }
    };
    // This is how UTF-16 looks when it has no byte order mark.
    ensure!(
        !text.contains('\0'),
        "it holds NUL bytes, so it is not UTF-8 text; save the file as UTF-8"
    );
    Ok(text)
}

pub fn with_text<T>(path: &Path, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    Input::read(path)?.parse(read)
}

pub fn manifest<T>(path: &Path, then: impl FnOnce(Manifest) -> Result<T>) -> Result<T> {
    with_text(path, |text| then(Manifest::read(text)?))
}
