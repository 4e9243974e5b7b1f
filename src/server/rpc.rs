//! Plain JSON-RPC over HTTP POST, on the same call path as MCP.

use bytes::Bytes;
use futures_util::future::join_all;
use hyper::StatusCode;
use serde_json::value::RawValue;

use super::AuthedRequest;
use super::body::{self, HttpError, Response};
use crate::call::{Call, Invocation};
use crate::catalog::Endpoint;
use crate::jsonrpc::{self, Invalid, Request};
use crate::mcp::ReplyStatus;
use crate::upstream::{CallContext, Output, Via};

/// What one message leads to.
enum Step {
    /// A reply, unless it was a notification.
    Done(ReplyStatus, Option<Bytes>),
    /// A call, with the id to answer.
    Send(Box<Call>, Option<Box<RawValue>>),
}

pub async fn post(
    authed: &AuthedRequest<'_>,
    endpoint: &Endpoint,
    message: Bytes,
) -> Result<Response, HttpError> {
    let (steps, is_batch) =
        read(authed, endpoint, &message).unwrap_or_else(|invalid| (vec![refuse(invalid)], false));
    drop(message);
    let mut answers = join_all(steps.into_iter().map(finish)).await;
    let (status, reply) = match answers.pop_if(|_| !is_batch) {
        Some(only) => only,
        None => (
            ReplyStatus::Ok,
            jsonrpc::batch_reply(answers.into_iter().filter_map(|(_, reply)| reply)),
        ),
    };
    Ok(match (status, reply) {
        (ReplyStatus::Ok, None) => body::empty(StatusCode::NO_CONTENT),
        (status, reply) => authed.reply(status, reply.unwrap_or_default()),
    })
}

/// The document of the methods that the caller sees.
pub fn document(authed: &AuthedRequest<'_>, endpoint: &Endpoint) -> String {
    endpoint.document_for(Some(&authed.caller)).to_string()
}

fn read(
    authed: &AuthedRequest<'_>,
    endpoint: &Endpoint,
    message: &[u8],
) -> Result<(Vec<Step>, bool), Invalid<'static>> {
    let text = jsonrpc::message_text(message)?;
    if !text.starts_with('[') {
        return Ok((vec![begin(authed, endpoint, text, false)], false));
    }
    let messages = jsonrpc::batch_members(text, authed.server.gateway.limits.batch.0)?;
    Ok((
        messages
            .iter()
            .map(|message| begin(authed, endpoint, message.get(), true))
            .collect(),
        true,
    ))
}

fn begin(authed: &AuthedRequest<'_>, endpoint: &Endpoint, text: &str, is_batched: bool) -> Step {
    let Request { id, method, params } = match Request::<&RawValue>::parse(text) {
        Ok(Some(request)) => request,
        Ok(None) => return refuse(Invalid::request("it has no \"method\"")),
        Err(invalid) => return refuse(invalid),
    };
    if method == "rpc.discover" {
        let reply = |id| result(id, document(authed, endpoint).as_bytes());
        return Step::Done(ReplyStatus::Ok, id.map(reply));
    }
    let via = if id.is_some() {
        Via::Request
    } else {
        Via::Notification
    };
    let invocation = Invocation {
        tool: &method,
        arguments: params,
        caller: &authed.caller,
        via,
        is_batched,
        trace: authed.trace(),
    };
    match authed.server.gateway.pipeline.prepare(endpoint, invocation) {
        Ok(mut call) => {
            call.offer_context(|trace| {
                CallContext::at(&endpoint.name, &authed.head.headers, trace)
            });
            Step::Send(call.into(), id.map(RawValue::to_owned))
        }
        Err(refusal) => Step::Done(
            ReplyStatus::of(&refusal).unwrap_or(ReplyStatus::Ok),
            id.map(|id| refusal.object().reply(id)),
        ),
    }
}

async fn finish(step: Step) -> (ReplyStatus, Option<Bytes>) {
    match step {
        Step::Done(status, reply) => (status, reply),
        Step::Send(call, id) => match (call.run().await, id) {
            (
                Ok(Output {
                    content,
                    reservation,
                }),
                Some(id),
            ) => (
                ReplyStatus::Ok,
                Some(reservation.attach(result(&id, &content.into_json()))),
            ),
            (Err(error), ref id) if let Some(remedy) = error.remedy() => (
                remedy.into(),
                id.as_ref().map(|id| error.object().reply(id)),
            ),
            (Err(error), Some(id)) => {
                let reply = error.object().reply(&id);
                (
                    ReplyStatus::Ok,
                    Some(error.into_reservation().attach(reply)),
                )
            }
            // A notification has no reply, so only the status can say that it was not delivered.
            (Err(error), None) if error.is_unanswered() => (ReplyStatus::Unavailable, None),
            (_, None) => (ReplyStatus::Ok, None),
        },
    }
}

fn result(id: &RawValue, json: &[u8]) -> Bytes {
    jsonrpc::result_reply(id, json.len(), |out| out.extend_from_slice(json))
}

fn refuse(Invalid { id, code, message }: Invalid<'_>) -> Step {
    Step::Done(
        ReplyStatus::Ok,
        Some(jsonrpc::error_reply(
            id.or(Some(RawValue::NULL)),
            code,
            &message,
            None,
        )),
    )
}
