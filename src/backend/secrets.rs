//! Keeping a backend's credentials out of errors. Error pages often repeat the request that they answer.

use hyper::HeaderMap;
use url::Url;

use super::http::with_credentials;
use crate::text;

/// Shorter strings are words such as `Bearer` or `rpc`.
const MIN_LENGTH: usize = 7;
/// More than an excerpt shows, so that a secret is whole when it is looked for.
const SEARCHED_BYTES: usize = 16 << 10;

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
        let url_parts =
            url.into_iter().flat_map(|url| [url.password(), Some(url.path()), url.query()]).flatten();
        let values = headers.values().filter_map(|value| value.to_str().ok());
        Self::among(values.chain(url_parts.flat_map(|part| part.split(['/', '&', '=']))))
    }

    /// The start of `text`, without the secrets.
    pub fn hide(&self, text: &[u8]) -> String {
        let start = String::from_utf8_lossy(&text[..text.len().min(SEARCHED_BYTES)]).into_owned();
        self.0.iter().fold(start, |text, secret| text.replace(secret, "[hidden]"))
    }

    /// The same, shorter and quoted.
    pub fn excerpt(&self, text: &[u8]) -> String {
        text::excerpt(self.hide(text))
    }
}
