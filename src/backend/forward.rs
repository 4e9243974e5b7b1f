//! Passing an HTTP request through to a backend.

use std::sync::Arc;
use std::time::Duration;

use hyper::Response;
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use tokio::sync::OwnedSemaphorePermit;

use super::http::HttpBackend;
use super::{Backend, Wire, no_replica};
use crate::identity::Caller;
use crate::net::{self, Delivery, Failure, Fault, Relayed};

impl Backend {
    /// The paths at which its replicas take JSON-RPC.
    pub fn rpc_paths(&self) -> impl Iterator<Item = &str> {
        self.http_replicas().map(HttpBackend::path)
    }

    /// Sends `request`, once, to the first replica that can be reached, and waits for the head of the response.
    /// The permit counts it among the service's relays.
    pub async fn forward(
        &self,
        request: Relayed,
        caller: &Caller,
        prefix: Option<&HeaderValue>,
        timeout: Duration,
    ) -> Result<(Response<Incoming>, OwnedSemaphorePermit), Failure> {
        let permit = Arc::clone(&self.relays).try_acquire_owned();
        let permit = permit.map_err(|_| Failure {
            fault: Fault::Busy,
            delivery: Delivery::NotSent,
        })?;
        let mut fault = no_replica();
        for replica in self.in_turn().take(self.replicas.len()) {
            let Wire::Http(http) = &replica.wire else {
                continue;
            };
            let opened = match replica.breaker.admit() {
                Ok(ticket) => http
                    .relay(caller, prefix)
                    .await
                    .map(|relay| (relay, ticket))
                    .inspect_err(|fault| replica.record(Some(fault), Some(ticket))),
                Err(paused) => Err(paused),
            };
            match opened {
                // What goes wrong from here on may be the caller's doing, so it does not count against the replica.
                Ok((relay, ticket)) => {
                    let response = net::within(timeout, relay.send(request))
                        .await
                        .inspect(|_| replica.record(None, Some(ticket)));
                    return response
                        .map(|response| (response, permit))
                        .map_err(|fault| Failure {
                            fault,
                            delivery: Delivery::Unknown,
                        });
                }
                Err(cause) => fault = cause,
            }
        }
        Err(Failure {
            fault,
            delivery: Delivery::NotSent,
        })
    }
}
