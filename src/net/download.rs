//! Getting a file from a URL.

use std::time::Duration;

use bytes::Bytes;
use hyper::{HeaderMap, header};
use url::Url;

use super::{Fault, HttpClient, Trust};
use crate::config::is_confidential;

/// The time that one download may take.
pub const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;

/// At most `limit` bytes from `url`. `headers` go only to its origin, not to where it redirects.
pub async fn download(url: &Url, headers: &HeaderMap, trust: &Trust, limit: usize) -> Result<Bytes, Fault> {
    let follow = async {
        let mut current = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let headers = if current.origin() == url.origin() { headers.clone() } else { HeaderMap::new() };
            let client = HttpClient::for_url(&current, &headers, trust);
            let mut response = client.get(None, &HeaderMap::new()).await?;
            if response.head.status.is_success() {
                return response.bytes(limit).await;
            }
            let location =
                response.head.header(header::LOCATION).filter(|_| response.head.status.is_redirection());
            current = location
                .and_then(|location| current.join(std::str::from_utf8(location).ok()?).ok())
                .filter(|next| next.scheme() == "https" || next.scheme() == current.scheme())
                .filter(|next| is_confidential(next) || !is_confidential(&current))
                .ok_or_else(|| Fault::Status(response.head.status, "no document".into()))?;
        }
        Err(Fault::Garbled(format!("more than {MAX_REDIRECTS} redirects")))
    };
    within(DOWNLOAD_TIMEOUT, follow).await
}

/// `work`, or a time-out.
pub async fn within<T>(time: Duration, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    tokio::time::timeout(time, work).await.unwrap_or(Err(Fault::TimedOut(time)))
}
