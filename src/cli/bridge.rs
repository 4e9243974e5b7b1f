//! `rpcgate stdio --connect`: a client's messages from stdio to a running gateway, and back.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use hyper::StatusCode;
use hyper::header::{HeaderMap, HeaderValue};
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use super::CliError;
use super::remote::{Remote, mirror_headers};
use crate::config::{Limits, Size};
use crate::jsonrpc::{self, Payload, Request};
use crate::mcp::{MAX_CONCURRENT_CALLS, Params};
use crate::server::{headers, stdio};
use crate::support::sync::lock;
use crate::support::text;

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

struct Bridge {
    remote: Remote,
    output: mpsc::Sender<Payload>,
    /// The session and version headers that the handshake gave.
    session: Mutex<HeaderMap>,
}

/// Bridges until the input has ended and every call has been answered.
pub async fn run(remote: Remote, shutdown: CancellationToken) -> io::Result<()> {
    // The gateway has its own limit on a message, which is not known here.
    let limits = Limits {
        request: Size(Size::MAX),
        ..Limits::default()
    };
    stdio::run(&limits, shutdown, async |mut input, output| {
        let bridge = Arc::new(Bridge {
            remote,
            output,
            session: Mutex::default(),
        });
        let slots = Arc::new(Semaphore::new(MAX_CONCURRENT_CALLS));
        let mut cancellable: HashMap<String, AbortHandle> = HashMap::new();
        // These end with the input, while calls are left to finish.
        let mut subscriptions = JoinSet::new();
        let mut session_stream = JoinSet::new();

        while let Some(message) = input.next().await? {
            let request = std::str::from_utf8(&message)
                .ok()
                .and_then(|text| Request::<Params<'_>>::parse(text).ok()?);
            let method = request.as_ref().map_or("", |request| &request.method);
            let id = request.as_ref().and_then(|request| request.id);
            let mirrors = request.as_ref().map(mirror_headers).unwrap_or_default();
            let relay = Arc::clone(&bridge).relay(message.clone(), mirrors);

            if method == "initialize" {
                // What follows needs the session, so it waits.
                session_stream.shutdown().await;
                lock(&bridge.session).clear();
                relay.await;
                session_stream.spawn(Arc::clone(&bridge).follow_session());
                continue;
            }
            if let Some(Params {
                request_id: Some(cancelled),
                ..
            }) = request
                .as_ref()
                .filter(|_| method == "notifications/cancelled")
                .and_then(|request| request.params.as_ref())
            {
                // Closing the connection cancels a stateless call, and the notification any other.
                if let Some(task) = cancellable.remove(cancelled.get()) {
                    task.abort();
                }
            }
            let slot = Arc::clone(&slots).acquire_owned().await;
            let relay = async move {
                relay.await;
                drop(slot);
            };
            let task = if method == "subscriptions/listen" {
                subscriptions.spawn(relay)
            } else {
                tokio::spawn(relay).abort_handle()
            };
            while subscriptions.try_join_next().is_some() {}
            cancellable.retain(|_, task| !task.is_finished());
            cancellable.extend(id.map(|id| (id.get().to_owned(), task)));
        }
        Ok(())
    })
    .await
}

impl Bridge {
    async fn relay(self: Arc<Self>, message: Bytes, mirrors: HeaderMap) {
        let Err(error) = self.try_relay(&message, mirrors).await else {
            return;
        };
        let cause = error.to_string();
        tracing::warn!("{}", text::printable(&cause));
        if let Some(errors) = errors_for(&String::from_utf8_lossy(&message), &cause) {
            let _client_has_left = self.write(&errors).await;
        }
    }

    async fn try_relay(&self, message: &Bytes, mirrors: HeaderMap) -> Result<(), CliError> {
        let mut headers = if mirrors.is_empty() {
            lock(&self.session).clone()
        } else {
            mirrors
        };
        let mut messages = self.remote.post(&headers, message).await?;
        if messages.status() == StatusCode::NOT_FOUND && headers.remove(headers::SESSION).is_some()
        {
            // A gateway that does not know the session has run nothing, and it serves without one too.
            lock(&self.session).remove(headers::SESSION);
            messages = self.remote.post(&headers, message).await?;
        }
        if !messages.status().is_success() {
            let body = messages.next().await?.unwrap_or_default();
            let error = serde_json::from_slice::<Value>(&body).unwrap_or_default();
            let is_about_the_text = error["error"]["code"] == jsonrpc::PARSE_ERROR;
            if error.get("id").is_some() || is_about_the_text {
                return self.write(&body).await;
            }
            // An error without an id would leave the client waiting.
            let cause = error["error"]["message"]
                .as_str()
                .map_or_else(|| text::excerpt(&body), str::to_owned);
            return Err(format!("the gateway answered HTTP {}: {cause}", messages.status()).into());
        }
        while let Some(reply) = messages.next().await? {
            if let Some(session) = messages.session() {
                self.remember(session, &reply);
            }
            self.write(&reply).await?;
        }
        Ok(())
    }

    fn remember(&self, session: HeaderValue, reply: &[u8]) {
        let reply = serde_json::from_slice::<Value>(reply).unwrap_or_default();
        let version = reply["result"]["protocolVersion"]
            .as_str()
            .and_then(|version| HeaderValue::from_str(version).ok());
        let mut headers = lock(&self.session);
        headers.insert(headers::SESSION, session);
        headers.extend(version.map(|version| (headers::VERSION, version)));
    }

    /// Passes on the session's notifications, across restarts of the gateway.
    async fn follow_session(self: Arc<Self>) {
        loop {
            let headers = lock(&self.session).clone();
            if headers.is_empty() {
                return;
            }
            if let Ok(mut messages) = self.remote.listen(&headers).await {
                while messages.status().is_success()
                    && let Ok(Some(message)) = messages.next().await
                    && self.write(&message).await.is_ok()
                {}
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    /// The URL may lead to something other than a gateway, and stdout must carry only the protocol.
    async fn write(&self, message: &[u8]) -> Result<(), CliError> {
        serde_json::from_slice::<&RawValue>(message).map_err(|_| {
            format!(
                "the gateway's answer is not JSON: {}",
                text::excerpt(message)
            )
        })?;
        let mut line = Vec::new();
        jsonrpc::raw::push_one_line(&mut line, message);
        self.output
            .send(Bytes::from(line).into())
            .await
            .map_err(|_| "the client has left".into())
    }
}

/// An error for each request in `message`, which may be a batch.
fn errors_for(message: &str, cause: &str) -> Option<Bytes> {
    let error_for = |message: &str| {
        let id = match Request::<IgnoredAny>::parse(message) {
            Ok(request) => request?.id?,
            Err(invalid) => invalid.id.unwrap_or(RawValue::NULL),
        };
        Some(jsonrpc::error_reply(
            Some(id),
            jsonrpc::INTERNAL_ERROR,
            cause,
            None,
        ))
    };
    match serde_json::from_str::<Vec<&RawValue>>(message) {
        Ok(batch) => {
            let errors = batch
                .into_iter()
                .filter_map(|message| error_for(message.get()));
            Payload::batch(errors.map(Payload::from)).map(Bytes::from)
        }
        Err(_) => error_for(message),
    }
}
