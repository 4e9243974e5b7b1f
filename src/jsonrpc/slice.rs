//! A value as a part of its JSON text. Reading one builds no tree, so it takes next to no memory.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::check::{Duplicates, LongValues, Unsafe, check};
use super::decimal::Decimal;
use super::raw::{self, Token};
use crate::support::text;

/// Valid JSON, with the places of its long values.
pub struct IndexedJson<'a> {
    text: &'a str,
    long: LongValues,
}

/// One value.
#[derive(Clone, Copy)]
pub struct JsonSlice<'a> {
    text: &'a str,
    /// Where that is in the whole.
    start: usize,
    long: &'a LongValues,
}

/// The types of JSON.
#[derive(Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "each name says it")]
pub enum JsonKind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl<'a> IndexedJson<'a> {
    /// Checks `json` as arguments are checked.
    pub fn checked(json: &'a RawValue, max_depth: usize) -> Result<Self, Unsafe> {
        let text = json.get();
        let long = check(text.as_bytes(), Duplicates::Refuse, max_depth);
        Ok(Self {
            text,
            long: long.map_err(|(_, cause)| cause)?,
        })
    }

    /// Takes valid `text` as it is, as that of a result. It may nest to any depth.
    pub fn unchecked(text: &'a str) -> Self {
        let text = text.trim_ascii();
        Self {
            text,
            long: LongValues::of(text.as_bytes()),
        }
    }

    /// All of it.
    pub fn root(&self) -> JsonSlice<'_> {
        JsonSlice {
            text: self.text,
            start: 0,
            long: &self.long,
        }
    }
}

impl<'a> JsonSlice<'a> {
    /// A value whose `text` is known to be valid, and has no white space around it. Its long parts are not indexed.
    pub fn valid(text: &'a str) -> Self {
        static NONE: LongValues = LongValues::NONE;
        Self {
            text,
            start: 0,
            long: &NONE,
        }
    }

    /// Its JSON.
    pub fn text(self) -> &'a str {
        self.text
    }

    /// The start of its JSON, for a message.
    pub fn excerpt(self) -> String {
        let start = &self.text[..self.text.floor_char_boundary(200)];
        let mut compact = String::from_iter(without_blanks(start));
        if start.len() < self.text.len() {
            compact.push('…');
        }
        text::clip(&compact, 120).into()
    }

    /// Its JSON without white space, if that has at most `room` bytes.
    pub fn compact_within(self, room: usize) -> Option<String> {
        let mut compact = String::new();
        for part in without_blanks(self.text) {
            if compact.len() + part.len() > room {
                return None;
            }
            compact += part;
        }
        Some(compact)
    }

    /// Its characters, items or members, if it has such.
    pub fn length(self) -> Option<usize> {
        match self.kind() {
            JsonKind::String => Some(self.content().chars().count()),
            JsonKind::Array => Some(self.items().count()),
            JsonKind::Object => Some(self.members().count()),
            JsonKind::Null | JsonKind::Boolean | JsonKind::Number => None,
        }
    }

    /// Its type.
    pub fn kind(self) -> JsonKind {
        match self.text.as_bytes().first() {
            Some(b'"') => JsonKind::String,
            Some(b'{') => JsonKind::Object,
            Some(b'[') => JsonKind::Array,
            Some(b't' | b'f') => JsonKind::Boolean,
            Some(b'n') | None => JsonKind::Null,
            Some(_) => JsonKind::Number,
        }
    }

    /// Its content, if it is a string.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let inside = self.text.strip_prefix('"')?.strip_suffix('"')?;
        if raw::is_plain(inside.as_bytes()) {
            return Some(Cow::Borrowed(inside));
        }
        Some(serde_json::from_str(self.text).map_or(Cow::Borrowed(inside), Cow::Owned))
    }

    /// Its value, if it is a number.
    pub fn as_number(self) -> Option<Decimal<'a>> {
        (self.kind() == JsonKind::Number).then(|| Decimal::of(self.text))
    }

    /// Its items. Only a list has any.
    pub fn items(self) -> Inside<'a> {
        self.inside_if(JsonKind::Array)
    }

    /// Its keys with their values. Only an object has any.
    pub fn members(self) -> Members<'a> {
        Members(self.inside_if(JsonKind::Object))
    }

    /// The value of its member `name`.
    pub fn get(self, name: &str) -> Option<Self> {
        let mut members = self.members();
        let (_, value) = members.find(|(key, _)| *key.content() == *name)?;
        Some(value)
    }

    /// The content of a key.
    pub fn content(self) -> Cow<'a, str> {
        self.as_str().unwrap_or_default()
    }

    /// The value that starts `offset` bytes into it.
    pub fn at(self, offset: usize) -> Option<Self> {
        let mut inside = Inside {
            outer: self,
            offset,
        };
        inside.next()
    }

    /// How many bytes into it the value `inner` starts.
    pub fn offset_of(self, inner: Self) -> usize {
        inner.start - self.start
    }

    /// Whether it escapes half of a character, which parsers read in different ways.
    pub fn has_half_character(self) -> bool {
        let is_broken = |(_, token)| match token {
            Token::Key(string) | Token::Scalar(string @ [b'"', ..]) => {
                !raw::is_whole_string(string)
            }
            _ => false,
        };
        let json = self.text.as_bytes();
        raw::may_have_surrogate(json) && raw::tokens(json).any(is_broken)
    }

    /// Appends JSON that is the same for equal values, however they are written. Stored digests are made of it.
    pub fn push_canonical(self, out: &mut Vec<u8>) {
        match self.kind() {
            JsonKind::Null | JsonKind::Boolean => out.extend_from_slice(self.text.as_bytes()),
            JsonKind::Number => Decimal::of(self.text).push_canonical(out),
            JsonKind::String => match serde_json::from_str::<raw::Str<'_>>(self.text) {
                Ok(raw::Str(Cow::Owned(content))) => {
                    let _cannot_fail = serde_json::to_writer(&mut *out, &content);
                }
                _ => out.extend_from_slice(self.text.as_bytes()),
            },
            JsonKind::Array => {
                out.push(b'[');
                for (index, item) in self.items().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    item.push_canonical(out);
                }
                out.push(b']');
            }
            JsonKind::Object => self.push_sorted_members(out),
        }
    }

    fn push_sorted_members(self, out: &mut Vec<u8>) {
        // Offsets, since slices would take several times the room of a small member.
        let mut keys = Vec::from_iter(self.members().map(|(key, _)| self.offset_of(key) as u32));
        keys.sort_unstable_by_key(|&offset| self.at(offset as usize).map(Self::content));
        out.push(b'{');
        for (index, offset) in keys.into_iter().enumerate() {
            let mut rest = Members(Inside {
                outer: self,
                offset: offset as usize,
            });
            if let Some((key, value)) = rest.next() {
                out.extend((index > 0).then_some(b','));
                key.push_canonical(out);
                out.push(b':');
                value.push_canonical(out);
            }
        }
        out.push(b'}');
    }

    fn inside_if(self, kind: JsonKind) -> Inside<'a> {
        let offset = if self.kind() == kind {
            1
        } else {
            self.text.len()
        };
        Inside {
            outer: self,
            offset,
        }
    }
}

/// The items of a list, or the keys and values of an object in turn.
pub struct Inside<'a> {
    outer: JsonSlice<'a>,
    offset: usize,
}

impl<'a> Iterator for Inside<'a> {
    type Item = JsonSlice<'a>;

    fn next(&mut self) -> Option<JsonSlice<'a>> {
        let JsonSlice { text, start, long } = self.outer;
        let json = text.as_bytes();
        let first = raw::token_start(json, self.offset)?;
        let end = match json[first] {
            b']' | b'}' => return None,
            b'"' | b'[' | b'{' if let Some(end) = long.end_of(start + first) => end - start,
            b'"' => raw::string_end(json, first + 1)?,
            b'[' | b'{' => container_end(json, first)?,
            _ => raw::literal_end(json, first),
        };
        self.offset = end;
        Some(JsonSlice {
            text: text.get(first..end)?,
            start: start + first,
            long,
        })
    }
}

/// The keys of an object, each with its value.
pub struct Members<'a>(Inside<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (JsonSlice<'a>, JsonSlice<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?, self.0.next()?))
    }
}

/// The parts of `json` between its white space, which counts only in strings. The last string may be cut.
fn without_blanks(json: &str) -> impl Iterator<Item = &str> {
    let mut rest = json;
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let end = match rest.bytes().next()? {
            b'"' => raw::string_end(rest.as_bytes(), 1),
            _ => rest
                .bytes()
                .position(|byte| byte == b'"' || byte.is_ascii_whitespace()),
        };
        let (part, after) = rest.split_at(end.unwrap_or(rest.len()));
        rest = after;
        Some(part)
    })
}

fn container_end(json: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0_usize;
    loop {
        let byte = *json.get(at)?;
        at += 1;
        match byte {
            b'"' => at = raw::string_end(json, at)?,
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth <= 1 => return Some(at),
            b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn any_value(random: &mut fastrand::Rng, depth: usize) -> Value {
        let text = |random: &mut fastrand::Rng| {
            let part = random.choice(["a", "]", "}\"", "\\", "é\n", "\u{1}\t, :"]);
            part.unwrap().repeat(random.choice([0, 1, 2, 600]).unwrap())
        };
        match random.usize(..if depth == 0 { 4 } else { 7 }) {
            0 => json!(random.choice([json!(null), json!(true), json!(false)])),
            1 => json!(random.i32(-9..=9)),
            2 | 3 => json!(text(random)),
            4 => Value::from_iter((0..random.usize(..5)).map(|_| any_value(random, depth - 1))),
            _ => Value::from_iter(
                (0..random.usize(..5)).map(|_| (text(random), any_value(random, depth - 1))),
            ),
        }
    }

    fn rebuilt(slice: JsonSlice<'_>) -> Value {
        match slice.kind() {
            JsonKind::Array => slice.items().map(rebuilt).collect(),
            JsonKind::Object => Value::from_iter(
                slice
                    .members()
                    .map(|(key, value)| (key.content(), rebuilt(value))),
            ),
            JsonKind::String => slice.content().into(),
            _ => serde_json::from_str(slice.text()).unwrap(),
        }
    }

    fn canonical(json: &str) -> String {
        let mut out = Vec::new();
        JsonSlice::valid(json).push_canonical(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn it_reads_what_serde_json_reads() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut value = any_value(&mut random, 4);
            let pretty = RawValue::from_string(format!("{value:#}")).unwrap();
            let checked = IndexedJson::checked(&pretty, raw::MAX_DEPTH).unwrap();
            assert_eq!(rebuilt(checked.root()), value);
            value.sort_all_objects();
            assert_eq!(canonical(pretty.get()), canonical(&value.to_string()));
        }
    }

    #[test]
    fn the_canonical_text_is_that_of_stored_digests() {
        assert_eq!(
            canonical(r#"{ "b": [10.50, -0.0, 200], "\u0061": "\u00e9\/\u0009" }"#),
            r#"{"a":"é/\t","b":[105e-1,0,2e+2]}"#
        );
    }
}
