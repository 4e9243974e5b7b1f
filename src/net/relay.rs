//! A request whose body and response are both streamed, on a connection of its own.

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;

use super::{Fault, HttpClient};

/// A request that is passed on as it arrives.
pub type Relayed = Request<BoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>>;

/// An open connection on which nothing has been sent.
pub struct Relay {
    sender: SendRequest<BoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>>,
    /// They replace the request's own.
    pub headers: HeaderMap,
}

impl HttpClient {
    /// A new connection to its server.
    pub async fn relay(&self) -> Result<Relay, Fault> {
        let socket = TokioIo::new(self.target.connect().await?);
        let handshake = http1::Builder::new()
            .title_case_headers(true)
            .handshake(socket)
            .await;
        let (sender, connection) = handshake.map_err(|error| self.target.unreachable(error))?;
        // It ends when the response has been read or dropped.
        tokio::spawn(connection);
        Ok(Relay {
            sender,
            headers: self.own_headers.clone(),
        })
    }
}

impl Relay {
    /// Sends `request`, and waits for the head of the response.
    pub async fn send(mut self, mut request: Relayed) -> Result<Response<Incoming>, Fault> {
        request.headers_mut().extend(self.headers);
        self.sender
            .send_request(request)
            .await
            .map_err(|error| match error.is_parse() {
                true => Fault::Garbled("it is not HTTP".into()),
                false => Fault::Disconnected(error.to_string()),
            })
    }
}
