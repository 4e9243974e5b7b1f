//! Building values from a caller's JSON. A tree can take a hundred times the memory of its text, so its size is bounded.

use serde::Deserialize;
use serde::de::Error;

use super::raw::{self, Token};

const MAX_VALUES: usize = 50_000;

/// Fails if `json` has too many values to build them all.
pub fn check_tree(json: &[u8]) -> serde_json::Result<()> {
    let is_value = |(_, token): &_| matches!(token, Token::Open | Token::Scalar(_));
    match raw::tokens(json).filter(is_value).nth(MAX_VALUES) {
        Some(_) => Err(Error::custom(format!(
            "it has more than the limit of {MAX_VALUES} values"
        ))),
        None => Ok(()),
    }
}

/// The `T` that `json` holds.
pub fn tree<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    check_tree(json.as_bytes())?;
    serde_json::from_str(json)
}
