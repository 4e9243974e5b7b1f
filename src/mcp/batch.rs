//! Batches, which only 2025-03-26 has.

use bytes::Bytes;
use futures_util::future::{self, BoxFuture};
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::value::RawValue;

use super::exchange::{Exchange, Kind};
use super::{Answer, Peer, Server};
use crate::jsonrpc::{self, Invalid, Request};

impl Server {
    pub(super) fn handle_batch(&self, peer: &Peer<'_>, text: &str) -> Answer {
        let revision = peer.stated_revision();
        let refuse = |cause: &str| peer.refuse(Invalid::request(cause));
        let messages: Vec<&RawValue> = match serde_json::from_str(text) {
            Ok(messages) => messages,
            Err(error) => return peer.refuse(Invalid::json(error)),
        };
        if !revision.has_batches() {
            return refuse(&format!("revision {} has no batches", revision.name()));
        }
        let limit = self.limits.batch.0;
        if !(1..=limit).contains(&messages.len()) {
            return refuse(&format!("a batch holds 1 to {limit} messages"));
        }

        let mut replies: Vec<BoxFuture<'static, Option<Bytes>>> = Vec::new();
        let mut notifications = Vec::new();
        for message in messages {
            let answer = match Request::parse(message.get()) {
                Ok(Some(Request { id, method, .. }))
                    if matches!(&*method, "initialize" | "subscriptions/listen") =>
                {
                    peer.refuse(Invalid { id, ..Invalid::request(&format!("{method} cannot be in a batch")) })
                }
                parsed => self.handle_one(peer, parsed),
            };
            match answer {
                Answer::Accepted => {}
                Answer::Ready(_, reply) | Answer::Initialized(_, reply) => {
                    replies.push(future::ready(Some(reply)).boxed())
                }
                Answer::Pending(mut exchange) => {
                    replies.extend(exchange.reply.take());
                    notifications.extend(exchange.notifications.take());
                }
            }
        }
        if replies.is_empty() {
            return Answer::Accepted;
        }
        let reply =
            future::join_all(replies).map(|replies| jsonrpc::batch_reply(replies.into_iter().flatten()));
        let notifications = Some(stream::select_all(notifications).boxed());
        Answer::Pending(Exchange { kind: Kind::LastingCall, reply: Some(reply.boxed()), notifications })
    }
}
