//! The HTTP+SSE transport of 2024-11-05: a GET carries all that the server sends, and POSTs all that the
//! client does.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hyper::{StatusCode, Uri};
use tokio::sync::mpsc;

use super::authed::NamedEntry;
use super::body::{self, HttpError, Response};
use super::{AuthedRequest, HttpServer};
use crate::mcp::{Channel, SessionKey};

/// Past this many unread messages, whatever has more to send waits.
const MAX_UNREAD: usize = 16;

/// Keeps a channel known for as long as its stream is open.
struct Registration(Arc<HttpServer>, SessionKey);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.channels.remove(&self.1);
    }
}

pub fn channel_id(uri: &Uri) -> Option<&str> {
    uri.query()?
        .split('&')
        .find_map(|pair| pair.strip_prefix("sessionId="))
}

pub fn open(authed: &AuthedRequest<'_>, name: &str) -> Result<Response, HttpError> {
    let server = authed.server;
    let permit = authed.stream_permit()?;
    let scope = SessionKey::random()
        .ok_or_else(|| HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "No random numbers"))?;
    let (output, mut messages) = mpsc::channel(MAX_UNREAD);
    let channel = Channel::new(Arc::clone(&server.mcp), name, scope, output);
    server
        .channels
        .insert(scope, (authed.caller.owner().clone(), channel.into()));

    // At shutdown the channel is dropped, and the stream ends once its calls have been answered.
    let registration = Registration(Arc::clone(server), scope);
    let shutdown = server.shutdown.child_token();
    let until_shutdown = stream::once(async move {
        shutdown.cancelled().await;
        drop((registration, permit));
        None
    });
    let messages = stream::poll_fn(move |context| messages.poll_recv(context)).map(Some);
    let address = format!(
        "{}/mcp/{name}?sessionId={:032x}",
        authed.catalog.settings.base_path(),
        scope.0
    );
    let rest = stream::select(messages, until_shutdown)
        .filter_map(std::future::ready)
        .take_until(authed.revoked());
    Ok(body::event_stream(
        body::event("endpoint", Bytes::from(address).into())
            .chain(rest.flat_map(|message| body::event("message", message))),
    ))
}

pub async fn post(
    authed: &AuthedRequest<'_>,
    NamedEntry { name, entry }: NamedEntry<'_>,
    id: &str,
    message: Bytes,
) -> Result<Response, HttpError> {
    let channel = u128::from_str_radix(id, 16).ok().and_then(|id| {
        authed
            .server
            .channels
            .get(&SessionKey(id))
            .as_deref()
            .cloned()
    });
    let is_ours = |opener: &Bytes| authed.caller.session_owners().any(|owner| owner == opener);
    let channel = channel.filter(|(opener, channel)| is_ours(opener) && channel.name() == name);
    let (_, channel) = channel.ok_or_else(|| {
        HttpError::new(
            StatusCode::NOT_FOUND,
            "The event stream is unknown or has ended",
        )
    })?;
    channel
        .receive(entry, &authed.caller, authed.presented, message)
        .await;
    Ok(body::empty(StatusCode::ACCEPTED))
}
