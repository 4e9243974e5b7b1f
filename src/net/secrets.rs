//! Keeping a backend's credentials out of errors. Error pages often repeat the request that they answer.

use hyper::header::{self, HeaderMap, HeaderName};
use serde_json::value::RawValue;
use url::Url;

use super::with_credentials;
use crate::jsonrpc::ErrorObject;
use crate::text;

/// Shorter strings are words such as `Bearer` or `rpc`.
const MIN_LENGTH: usize = 7;
/// More than an excerpt shows, so that a secret is whole when it is looked for.
const SEARCHED_BYTES: usize = 16 << 10;

static PLAIN_HEADERS: [HeaderName; 4] =
    [header::ACCEPT, header::CONTENT_TYPE, header::HOST, header::USER_AGENT];

/// The parts of a backend's settings that may be credentials.
pub struct Secrets(Vec<String>);

impl Secrets {
    /// The words of `values`.
    pub fn among<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let words = values.into_iter().flat_map(str::split_whitespace);
        Self(words.filter(|word| word.len() >= MIN_LENGTH).map(str::to_owned).collect())
    }

    /// What a request to `url` with `headers` gives away.
    pub fn of(headers: &HeaderMap, url: Option<&Url>) -> Self {
        let headers = url.map_or_else(|| headers.clone(), |url| with_credentials(url, headers));
        let query = url.into_iter().flat_map(Url::query).flat_map(|query| query.split(['&', '=']));
        // A key in a path has digits, while a word such as `jsonrpc` may well be part of an honest error.
        let path = url
            .into_iter()
            .flat_map(|url| url.path().split('/'))
            .filter(|part| part.contains(|c: char| c.is_ascii_digit()));
        let values = headers
            .iter()
            .filter(|(name, _)| !PLAIN_HEADERS.contains(name))
            .filter_map(|(_, value)| value.to_str().ok());
        Self::among(values.chain(url.and_then(Url::password)).chain(query).chain(path))
    }

    /// These and `more`.
    pub fn and(&self, more: Option<&str>) -> Self {
        Self([self.0.clone(), Self::among(more).0].concat())
    }

    /// `text` without the secrets.
    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(secret, "[hidden]"))
    }

    /// `error` without the secrets.
    pub fn hide_in_error(&self, ErrorObject { code, message, data }: ErrorObject) -> ErrorObject {
        let data = data.and_then(|data| RawValue::from_string(self.hide(data.get())).ok());
        ErrorObject { code, message: self.hide(&message), data }
    }

    /// The start of `body`, quoted, without the secrets.
    pub fn excerpt(&self, body: &[u8]) -> String {
        text::excerpt(self.hide(&String::from_utf8_lossy(&body[..body.len().min(SEARCHED_BYTES)])))
    }
}
