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
    pub fn of(headers: &HeaderMap, url: Option<&Url>) -> Self {
        let headers = url.map_or_else(|| headers.clone(), |url| with_credentials(url, headers));
        let values = headers.values().filter_map(|value| value.to_str().ok());
        let url_parts =
            url.into_iter().flat_map(|url| [url.password(), Some(url.path()), url.query()]).flatten();
        let words = values
            .flat_map(str::split_whitespace)
            .chain(url_parts.flat_map(|part| part.split(['/', '&', '='])));
        Self(words.filter(|word| word.len() >= MIN_LENGTH).map(str::to_owned).collect())
    }

    /// The start of `body`, quoted, without the secrets.
    pub fn excerpt(&self, body: &[u8]) -> String {
        let start = String::from_utf8_lossy(&body[..body.len().min(SEARCHED_BYTES)]).into_owned();
        text::excerpt(self.0.iter().fold(start, |text, secret| text.replace(secret, "[hidden]")))
    }
}
