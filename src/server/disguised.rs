//! Finding a JSON-RPC call in a request that is to be forwarded. Many backends take one at any path, where it would
//! pass no rule.

use hyper::HeaderMap;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use serde::de::IgnoredAny;
use url::form_urlencoded;

use crate::jsonrpc::raw::{self, Token};

/// Each of these spells ASCII as ASCII.
const CHARSETS: [&str; 5] = ["utf-8", "utf8", "us-ascii", "iso-8859-1", "windows-1252"];

/// The bytes of every byte order mark.
const MARK_BYTES: [u8; 5] = [0xEF, 0xBB, 0xBF, 0xFE, 0xFF];

/// What the start of a body shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    /// Only white space or the like has come.
    Blank,
    /// Some parser may read it as JSON, so all of it must be seen.
    Json,
    /// None would.
    Other,
}

impl Opening {
    pub fn of(bytes: &[u8]) -> Self {
        let is_blank = |byte: &u8| *byte <= b' ' || MARK_BYTES.contains(byte);
        match bytes.iter().find(|byte| !is_blank(byte)) {
            None => Self::Blank,
            // Lenient parsers skip a comment, or the guard `)]}'`.
            Some(b'{' | b'[' | b'/' | b'#' | b')') => Self::Json,
            Some(_) => Self::Other,
        }
    }
}

/// Whether the backend could make other text of the body than the gateway sees.
pub fn is_encoded(headers: &HeaderMap) -> bool {
    let is_compressed = headers
        .get_all(CONTENT_ENCODING)
        .iter()
        .any(|coding| coding != "identity");
    let has_other_charset = |content_type: String| {
        content_type
            .split(';')
            .filter_map(|parameter| parameter.split_once('='))
            .any(|(name, value)| {
                name.trim() == "charset"
                    && !CHARSETS.contains(&value.trim_matches([' ', '\t', '"']))
            })
    };
    is_compressed || content_types(headers).any(has_other_charset)
}

/// Whether the body is a form, all of which must be seen.
pub fn is_form(headers: &HeaderMap) -> bool {
    content_types(headers).any(|content_type| content_type.contains("x-www-form-urlencoded"))
}

/// Whether a query or form has a field `method`, or one that holds a call.
pub fn fields_hold_call(fields: &[u8]) -> bool {
    let mut fields = fields
        .split(|byte| *byte == b';')
        .flat_map(form_urlencoded::parse);
    fields.any(|(name, value)| {
        name.trim().eq_ignore_ascii_case("method")
            || json_holds_call(name.as_bytes())
            || json_holds_call(value.as_bytes())
    })
}

/// Whether `body` is an object with a member `method`, or a list or a series with such an object.
pub fn json_holds_call(body: &[u8]) -> bool {
    if Opening::of(body) != Opening::Json {
        return false;
    }
    let is_json = serde_json::Deserializer::from_slice(body)
        .into_iter::<IgnoredAny>()
        .all(|value| value.is_ok());
    if !is_json {
        return may_hold_call(body);
    }
    let mut is_object = Vec::new();
    let mut objects = 0_usize;
    raw::tokens(body).any(|(offset, token)| {
        match token {
            Token::Open => {
                is_object.push(body[offset] == b'{');
                objects += usize::from(body[offset] == b'{');
            }
            Token::Close => objects -= usize::from(is_object.pop() == Some(true)),
            Token::Key(key) => {
                return objects == 1 && raw::unquote(key).eq_ignore_ascii_case(b"method");
            }
            Token::Scalar(_) => {}
        }
        false
    })
}

/// For text that only a lenient parser, or one that detects UTF-16, would read. It counts if it has an object and
/// either the key at any depth or a letter that is escaped.
fn may_hold_call(body: &[u8]) -> bool {
    let text = Vec::from_iter(
        body.iter()
            .filter(|byte| **byte != 0)
            .map(u8::to_ascii_lowercase),
    );
    let Some(start) = memchr::memchr(b'{', &text) else {
        return false;
    };
    let text = &text[start..];
    let is_key = |at: usize| {
        let after = &text[at + "method".len()..];
        matches!(
            after.trim_ascii_start().first(),
            Some(b'"' | b'\'' | b':' | b'=' | b'/' | b'#')
        )
    };
    let is_letter = |at: usize| {
        matches!(
            text[at + 1..],
            [b'u', b'0', b'0', b'4'..=b'7', ..] | [b'x', b'4'..=b'7', ..]
        )
    };
    memchr::memmem::find_iter(text, "method").any(is_key)
        || memchr::memchr_iter(b'\\', text).any(is_letter)
}

fn content_types(headers: &HeaderMap) -> impl Iterator<Item = String> {
    headers
        .get_all(CONTENT_TYPE)
        .iter()
        .map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase())
}
