//! The format's rules for paths, lines and digests.

use sha2::{Digest, Sha256};

use crate::error::{Code, Result};

const MAX_PATH_BYTES: usize = 512;
const MAX_LINES: usize = 262_144;

/// Accepts a plain relative path, which names the same file on every system.
pub fn checked_path(bytes: &[u8]) -> Result<&str> {
    let path = str::from_utf8(bytes)
        .ok()
        .filter(|path| (1..=MAX_PATH_BYTES).contains(&path.len()))
        .ok_or_else(|| Code::InvalidField.because("a path must be 1 to 512 bytes of UTF-8"))?;
    let plain = !path.bytes().any(|byte| byte == b'\\' || byte.is_ascii_control())
        && !path.split('/').any(|segment| matches!(segment, "" | "." | ".."));
    Code::PathTraversal.unless(plain, format_args!("{path:?} is not a plain relative path"))?;
    Ok(path)
}

/// The offset at which each line starts, and last of all the length. A line keeps its LF.
pub fn line_bounds(bytes: &[u8]) -> Result<Vec<usize>> {
    let mut bounds = vec![0];
    bounds.extend(memchr::memchr_iter(b'\n', bytes).map(|at| at + 1).take(MAX_LINES + 1));
    if bounds.last() != Some(&bytes.len()) {
        bounds.push(bytes.len());
    }
    Code::TooManyLines
        .unless(bounds.len() <= MAX_LINES + 1, format_args!("more than {MAX_LINES} lines"))?;
    Ok(bounds)
}

/// Whether `text` is one or more decimal digits.
pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A decimal number with no sign and no leading zero.
pub fn plain_number(text: &str) -> Option<usize> {
    let plain = is_digits(text) && (text == "0" || !text.starts_with('0'));
    text.parse().ok().filter(|&number| plain && (number as u64) < 1 << 53)
}

pub fn is_lowercase_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// An id that is the digest of `identity`, whose fields must be declared in sorted order.
pub fn content_id(kind: &str, identity: &impl serde::Serialize) -> String {
    let canonical = serde_json::to_vec(identity).expect("an identity holds strings and numbers");
    format!("{kind}:sha256:{}", sha256(canonical))
}
