//! Deciding a filter's test for one value.

use std::cell::RefCell;
use std::collections::HashMap;

use regex::{Regex, RegexBuilder};

use super::select::{Search, Stop};
use super::{Comparison, Operand, Path, Test};
use crate::jsonrpc::{JsonKind, JsonSlice, raw};

/// A pattern may come from the data, so there can be any number.
const MAX_KEPT_PATTERNS: usize = 8;
const MAX_PATTERN_BYTES: usize = 2_000;
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// Compiled patterns, by their text and by whether they must match whole. `None` is one that is not valid.
#[derive(Default)]
pub struct Patterns(RefCell<HashMap<(String, bool), Option<Regex>>>);

/// What an operand gives.
enum Found<'a> {
    Nothing,
    Json(JsonSlice<'a>),
    /// The digits of a count.
    Count(String),
}

impl Found<'_> {
    fn json(&self) -> Option<JsonSlice<'_>> {
        match self {
            Self::Nothing => None,
            Self::Json(value) => Some(*value),
            Self::Count(digits) => Some(JsonSlice::valid(digits)),
        }
    }
}

impl<'a> Search<'_, 'a> {
    pub fn holds(&self, test: &Test, current: JsonSlice<'a>) -> Result<bool, Stop> {
        self.effort.step()?;
        Ok(match test {
            Test::Any(tests) | Test::All(tests) => {
                let decisive = matches!(test, Test::Any(_));
                for test in tests {
                    if self.holds(test, current)? == decisive {
                        return Ok(decisive);
                    }
                }
                !decisive
            }
            Test::Not(test) => !self.holds(test, current)?,
            Test::Exists(path) => {
                self.first_two(&path.segments, self.start(path, current))?[0].is_some()
            }
            Test::Compare(left, comparison, right) => {
                let [left, right] = [self.find(left, current)?, self.find(right, current)?];
                compare(left.json(), *comparison, right.json())?
            }
            Test::Matches {
                text,
                pattern,
                is_whole,
            } => {
                let found = [self.find(text, current)?, self.find(pattern, current)?];
                match found.each_ref().map(|found| found.json()?.as_str()) {
                    [Some(text), Some(pattern)] => {
                        self.patterns.matches(&pattern, *is_whole, &text)
                    }
                    _ => false,
                }
            }
        })
    }

    fn start(&self, path: &Path, current: JsonSlice<'a>) -> JsonSlice<'a> {
        if path.is_relative { current } else { self.root }
    }

    fn find<'f>(&self, operand: &'f Operand, current: JsonSlice<'a>) -> Result<Found<'f>, Stop>
    where
        'a: 'f,
    {
        Ok(match operand {
            Operand::Literal(json) => Found::Json(JsonSlice::valid(json)),
            Operand::Value(path) => {
                match self.first_two(&path.segments, self.start(path, current))? {
                    [Some(only), None] => Found::Json(only),
                    _ => Found::Nothing,
                }
            }
            Operand::Length(inner) => {
                let length = self
                    .find(inner, current)?
                    .json()
                    .and_then(JsonSlice::length);
                length.map_or(Found::Nothing, |length| Found::Count(length.to_string()))
            }
            Operand::Count(path) => {
                let mut count = 0_u64;
                self.follow(&path.segments, self.start(path, current), &mut |_| {
                    count += 1;
                    Ok(())
                })?;
                Found::Count(count.to_string())
            }
        })
    }
}

fn compare(
    left: Option<JsonSlice<'_>>,
    comparison: Comparison,
    right: Option<JsonSlice<'_>>,
) -> Result<bool, Stop> {
    let is_equal = || match (left, right) {
        (Some(left), Some(right)) => is_equal(left, right),
        _ => Ok(left.is_none() && right.is_none()),
    };
    Ok(match comparison {
        Comparison::Equal => is_equal()?,
        Comparison::NotEqual => !is_equal()?,
        Comparison::Less => is_less(left, right),
        Comparison::LessOrEqual => is_less(left, right) || is_equal()?,
        Comparison::Greater => is_less(right, left),
        Comparison::GreaterOrEqual => is_less(right, left) || is_equal()?,
    })
}

fn is_equal(left: JsonSlice<'_>, right: JsonSlice<'_>) -> Result<bool, Stop> {
    if left.kind() != right.kind() {
        return Ok(false);
    }
    if left.kind() == JsonKind::String {
        return Ok(left.as_str() == right.as_str());
    }
    let canonical = |value: JsonSlice<'_>| {
        if raw::depth(value.text().as_bytes()) > raw::MAX_DEPTH {
            return Err(Stop::TooDeep);
        }
        let mut text = Vec::new();
        value.push_canonical(&mut text);
        Ok(text)
    };
    Ok(canonical(left)? == canonical(right)?)
}

/// Only numbers, and strings, have an order.
fn is_less(left: Option<JsonSlice<'_>>, right: Option<JsonSlice<'_>>) -> bool {
    let Some((left, right)) = left.zip(right) else {
        return false;
    };
    match left.as_number().zip(right.as_number()) {
        Some((left, right)) => left < right,
        None => left
            .as_str()
            .zip(right.as_str())
            .is_some_and(|(left, right)| left < right),
    }
}

/// `None` if `pattern` is not valid.
pub fn compile(pattern: &str, is_whole: bool) -> Option<Regex> {
    let pattern = if is_whole {
        format!(r"\A(?:{pattern})\z")
    } else {
        pattern.into()
    };
    // In the patterns of RFC 9485, a dot matches neither kind of line end.
    RegexBuilder::new(&pattern)
        .crlf(true)
        .size_limit(MAX_COMPILED_BYTES)
        .build()
        .ok()
}

impl Patterns {
    fn matches(&self, pattern: &str, is_whole: bool, text: &str) -> bool {
        if pattern.len() > MAX_PATTERN_BYTES {
            return false;
        }
        let mut known = self.0.borrow_mut();
        if known.len() > MAX_KEPT_PATTERNS {
            known.clear();
        }
        let compiled = known
            .entry((pattern.into(), is_whole))
            .or_insert_with(|| compile(pattern, is_whole));
        compiled
            .as_ref()
            .is_some_and(|compiled| compiled.is_match(text))
    }
}
