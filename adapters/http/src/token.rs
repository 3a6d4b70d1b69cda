//! Tokens, and the files that hold them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use subtle::ConstantTimeEq;

const MAX_FILE_BYTES: u64 = 64 << 10;

pub fn random_token() -> io::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// A file holds more than one, so that the old and the new can overlap while they rotate.
pub fn read_tokens(path: &Path) -> io::Result<Vec<String>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
    let tokens = Vec::from_iter(lines.map(String::from));
    // A comment would be a token that anyone could guess.
    let is_word = |token: &String| !token.starts_with('#') && token.bytes().all(|byte| byte.is_ascii_graphic());
    if tokens.is_empty() || !tokens.iter().all(is_word) || bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("a token file has one token on each line, in ASCII, with no spaces or comments"));
    }
    Ok(tokens)
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    (scheme.eq_ignore_ascii_case("bearer") && !token.trim().is_empty()).then_some(token)
}

/// Its time does not tell where they differ.
pub fn is_same_token(a: &str, b: &str) -> bool {
    a.as_bytes().ct_eq(b.as_bytes()).into()
}

pub fn has_bearer_token(headers: &HeaderMap, token: &str) -> bool {
    bearer_token(headers).is_some_and(|given| is_same_token(given, token))
}
