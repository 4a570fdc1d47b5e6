//! Large values are stored as base64 of gzip of JSON.

use std::io::Read;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::{GzDecoder, GzEncoder};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// JSON escapes can make text six times as long, and etcd takes 1.5 MiB.
const MAX_PLAIN_BYTES: usize = 128 << 10;
const MAX_UNPACKED_BYTES: usize = 16 << 20;

/// Gives `None` for what is small enough to stay readable.
pub fn packed(value: &impl Serialize) -> Result<Option<String>> {
    let json = serde_json::to_vec(value)?;
    let mut packed = Vec::new();
    anyhow::ensure!(json.len() <= MAX_UNPACKED_BYTES, "it is too large to store");
    if json.len() <= MAX_PLAIN_BYTES {
        return Ok(None);
    }
    GzEncoder::new(json.as_slice(), flate2::Compression::default()).read_to_end(&mut packed)?;
    Ok(Some(STANDARD.encode(packed)))
}

pub fn unpacked<T: DeserializeOwned>(packed: &str) -> Result<T> {
    let packed = STANDARD.decode(packed)?;
    let json =
        std::io::read_to_string(GzDecoder::new(packed.as_slice()).take(MAX_UNPACKED_BYTES as u64))?;
    Ok(serde_json::from_str(&json)?)
}
