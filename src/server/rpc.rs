//! Plain JSON-RPC over HTTP POST, on the same call path as MCP.

use bytes::Bytes;
use futures_util::future::join_all;
use hyper::StatusCode;
use serde_json::value::RawValue;

use super::Visit;
use super::body::{self, Refusal, Response};
use crate::backend::Occasion;
use crate::call::{Call, Invocation, Via};
use crate::catalog::Endpoint;
use crate::jsonrpc::{self, Invalid, Request};
use crate::mcp::Status;

/// What one message leads to.
enum Step {
    /// A reply, unless it was a notification.
    Done(Status, Option<Bytes>),
    /// A call, with the id to answer.
    Send(Box<Call>, Option<Box<RawValue>>),
}

pub async fn post(visit: &Visit<'_>, endpoint: &Endpoint, message: Bytes) -> Result<Response, Refusal> {
    let (steps, is_batch) =
        read(visit, endpoint, &message).unwrap_or_else(|invalid| (vec![refuse(invalid)], false));
    drop(message);
    let mut answers = join_all(steps.into_iter().map(finish)).await;
    let (status, reply) = match answers.pop_if(|_| !is_batch) {
        Some(only) => only,
        None => (Status::Ok, jsonrpc::batch_reply(answers.into_iter().filter_map(|(_, reply)| reply))),
    };
    Ok(match (status, reply) {
        (Status::Ok, None) => body::empty(StatusCode::NO_CONTENT),
        (status, reply) => visit.reply(status, reply.unwrap_or_default()),
    })
}

/// The document of the methods that the caller sees.
pub fn document(visit: &Visit<'_>, endpoint: &Endpoint) -> String {
    endpoint.document_for(Some(&visit.caller)).to_string()
}

fn read(
    visit: &Visit<'_>,
    endpoint: &Endpoint,
    message: &[u8],
) -> Result<(Vec<Step>, bool), Invalid<'static>> {
    let text = jsonrpc::message_text(message)?;
    if !text.starts_with('[') {
        return Ok((vec![begin(visit, endpoint, text, false)], false));
    }
    let messages = jsonrpc::batch_members(text, visit.server.mcp.limits.batch.0)?;
    Ok((messages.iter().map(|message| begin(visit, endpoint, message.get(), true)).collect(), true))
}

fn begin(visit: &Visit<'_>, endpoint: &Endpoint, text: &str, is_batched: bool) -> Step {
    let Request { id, method, params } = match Request::<&RawValue>::parse(text) {
        Ok(Some(request)) => request,
        Ok(None) => return refuse(Invalid::request("it has no \"method\"")),
        Err(invalid) => return refuse(invalid),
    };
    if method == "rpc.discover" {
        let reply = |id| result(id, document(visit, endpoint).as_bytes());
        return Step::Done(Status::Ok, id.map(reply));
    }
    let via = if id.is_some() { Via::Request } else { Via::Notification };
    let invocation = Invocation {
        tool: &method,
        arguments: params,
        caller: &visit.caller,
        via,
        is_batched,
        trace: visit.trace(),
    };
    match visit.server.mcp.pipeline.prepare(endpoint, invocation) {
        Ok(mut call) => {
            if call.route().service.backend.is_builtin() {
                call.occasion = Some(Occasion::at(&endpoint.name, &visit.head.headers, call.trace()).into());
            }
            Step::Send(call.into(), id.map(RawValue::to_owned))
        }
        Err(refusal) => {
            Step::Done(Status::of(&refusal).unwrap_or(Status::Ok), id.map(|id| refusal.object().reply(id)))
        }
    }
}

async fn finish(step: Step) -> (Status, Option<Bytes>) {
    match step {
        Step::Done(status, reply) => (status, reply),
        Step::Send(call, id) => match (call.run().await, id) {
            ((Ok(json), lease), Some(id)) => (Status::Ok, Some(lease.attach(result(&id, &json)))),
            ((Err(error), lease), Some(id)) => (Status::Ok, Some(lease.attach(error.object().reply(&id)))),
            // A notification has no reply, so only the status can say that it was not delivered.
            ((Err(error), _), None) if error.is_unanswered() => (Status::Unavailable, None),
            (_, None) => (Status::Ok, None),
        },
    }
}

fn result(id: &RawValue, json: &[u8]) -> Bytes {
    jsonrpc::result_reply(id, json.len(), |out| out.extend_from_slice(json))
}

fn refuse(Invalid { id, code, message }: Invalid<'_>) -> Step {
    Step::Done(Status::Ok, Some(jsonrpc::error_reply(id.or(Some(RawValue::NULL)), code, &message, None)))
}
