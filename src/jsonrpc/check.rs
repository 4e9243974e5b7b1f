//! Refusing JSON that parsers disagree on, or that costs too much to validate.

use smallvec::SmallVec;

use super::raw::{self, Token};
use crate::support::text;

/// Exact division takes time that grows with the square of a number's length.
const MAX_NUMBER_LENGTH: usize = 10_000;

/// Such an exponent fits into 64 bits, with room for the number's own length.
const MAX_EXPONENT_LENGTH: usize = 16;

/// serde_json reads an object with such a key as a number or as embedded JSON.
const PRIVATE_KEY_PREFIX: &[u8] = b"$serde_json::private::";

/// The end of a shorter value is found by reading it.
const LONG_VALUE_BYTES: usize = 1024;

/// Whether an object may have the same key twice.
#[derive(Clone, Copy, PartialEq)]
pub enum Duplicates {
    /// In a document, where the last one counts.
    Allow,
    /// In arguments, where the gateway and a backend might each read a different one.
    Refuse,
}

/// What is wrong with JSON that may well be valid.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Unsafe {
    /// It nests deeper than this.
    #[error("nested deeper than the limit of {0} levels")]
    TooDeep(usize),
    /// It has a key, quoted here, that serde_json reads specially.
    #[error("the key {0} is reserved")]
    ReservedKey(String),
    /// It has a key, quoted here, twice in one object.
    #[error("duplicate key {0}")]
    DuplicateKey(String),
    /// It has a number that would cost too much to compare.
    #[error("a number is longer than the limit of {MAX_NUMBER_LENGTH} digits")]
    LongNumber,
    /// It has a number that cannot be compared exactly.
    #[error("a number's exponent is longer than the limit of {MAX_EXPONENT_LENGTH} digits")]
    LongExponent,
}

/// Where a part of some JSON starts and ends. No message is larger than 2 GiB.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
        }
    }

    fn of(self, json: &[u8]) -> &[u8] {
        &json[self.start as usize..self.end as usize]
    }
}

/// The long strings, lists and objects of some JSON, so that they can be passed over unread.
#[derive(Default)]
pub struct LongValues(Vec<Span>);

impl LongValues {
    /// None at all.
    pub const NONE: Self = Self(Vec::new());

    /// Those of any valid `json`, down to the depth at which anything reads it.
    pub fn of(json: &[u8]) -> Self {
        let mut long = Self::default();
        let mut starts = Vec::new();
        let mut deeper = 0_usize;
        for (offset, token) in raw::tokens(json) {
            match token {
                Token::Open if starts.len() < raw::MAX_DEPTH => starts.push(offset),
                Token::Open => deeper += 1,
                Token::Close if deeper > 0 => deeper -= 1,
                Token::Close => long.note(starts.pop().unwrap_or(offset), offset + 1),
                Token::Scalar(scalar) => long.note(offset, offset + scalar.len()),
                Token::Key(_) => {}
            }
        }
        long.0.sort_unstable();
        long
    }

    /// The end of the value at `start`, if that is a long one.
    pub fn end_of(&self, start: usize) -> Option<usize> {
        let found = self
            .0
            .binary_search_by_key(&start, |span| span.start as usize);
        found.ok().map(|at| self.0[at].end as usize)
    }

    fn note(&mut self, start: usize, end: usize) {
        if end - start >= LONG_VALUE_BYTES {
            self.0.push(Span::new(start, end));
        }
    }
}

/// A list or object that has not ended yet.
struct Open {
    start: usize,
    /// How many keys the objects around it have had so far.
    outer_keys: usize,
}

/// Checks `json` in one pass, which also finds its long values. The error has an offset.
pub fn check(
    json: &[u8],
    duplicates: Duplicates,
    max_depth: usize,
) -> Result<LongValues, (usize, Unsafe)> {
    let mut keys: SmallVec<[Span; 32]> = SmallVec::new();
    let mut open: SmallVec<[Open; 8]> = SmallVec::new();
    let mut long = LongValues::default();
    for (offset, token) in raw::tokens(json) {
        match token {
            Token::Open if open.len() == max_depth => {
                return Err((offset, Unsafe::TooDeep(max_depth)));
            }
            Token::Open => open.push(Open {
                start: offset,
                outer_keys: keys.len(),
            }),
            Token::Key(quoted) => {
                let key = raw::unquote(quoted);
                if key.starts_with(PRIVATE_KEY_PREFIX) {
                    return Err((offset, Unsafe::ReservedKey(text::excerpt(key))));
                }
                if duplicates == Duplicates::Refuse {
                    keys.push(Span::new(offset, offset + quoted.len()));
                }
            }
            Token::Close => {
                let Some(Open { start, outer_keys }) = open.pop() else {
                    continue;
                };
                if let Some(key) = duplicate(json, &mut keys[outer_keys..]) {
                    return Err((offset, Unsafe::DuplicateKey(key)));
                }
                keys.truncate(outer_keys);
                long.note(start, offset + 1);
            }
            Token::Scalar(number @ [b'-' | b'0'..=b'9', ..]) => {
                check_number(number).map_err(|cause| (offset, cause))?;
            }
            Token::Scalar(scalar) => long.note(offset, offset + scalar.len()),
        }
    }
    long.0.sort_unstable();
    Ok(long)
}

/// A key that is twice among `keys`, quoted.
fn duplicate(json: &[u8], keys: &mut [Span]) -> Option<String> {
    let content = |key: &Span| raw::unquote(key.of(json));
    keys.sort_unstable_by_key(content);
    let mut neighbours = keys.array_windows();
    let [key, _] = neighbours.find(|[one, other]| content(one) == content(other))?;
    Some(text::excerpt(content(key)))
}

fn check_number(number: &[u8]) -> Result<(), Unsafe> {
    if number.len() <= MAX_EXPONENT_LENGTH {
        return Ok(());
    }
    if number.len() > MAX_NUMBER_LENGTH {
        return Err(Unsafe::LongNumber);
    }
    let exponent = number.iter().skip_while(|byte| !b"eE".contains(byte));
    if exponent.filter(|byte| byte.is_ascii_digit()).count() > MAX_EXPONENT_LENGTH {
        return Err(Unsafe::LongExponent);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(json: &str) -> Option<String> {
        check(json.as_bytes(), Duplicates::Refuse, raw::MAX_DEPTH)
            .err()
            .map(|(_, cause)| cause.to_string())
    }

    #[test]
    fn duplicate_keys_are_found_however_they_are_spelled() {
        assert_eq!(
            refusal(r#"[{"x":{"a":1,"b":[{"c":1}],"\u0061" : 2}}]"#).unwrap(),
            r#"duplicate key "a""#
        );
        assert_eq!(
            refusal(r#"{"a":{"a":"a"},"b":["a","a",{"a":"\":"}]}"#),
            None
        );
    }

    #[test]
    fn keys_that_serde_json_reads_specially_are_refused() {
        let refused = refusal(r#"{"n":{"\u0024serde_json::private::Number":"1"}}"#);
        assert!(refused.unwrap().contains("reserved"));
    }

    #[test]
    fn limits_hold_at_their_edges() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        let nines = |count| "9".repeat(count);
        assert_eq!(refusal(&nested(128)), None);
        assert!(refusal(&nested(129)).unwrap().contains("128 levels"));
        assert_eq!(refusal(&nines(10_000)), None);
        assert!(refusal(&nines(10_001)).unwrap().contains("10000 digits"));
        assert_eq!(refusal(&format!("1e-{}", nines(16))), None);
        let refused = refusal(&format!("1E{}", nines(17)));
        assert!(refused.unwrap().contains("16 digits"));
    }
}
