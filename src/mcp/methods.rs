//! What each MCP method does.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::exchange::{Exchange, Kind};
use super::{Answer, Params, Peer, ProtocolError, Revision, Server, Status, messages, progress};
use crate::backend::{Occasion, Tasks};
use crate::call::{Invocation, Refusal, Via};
use crate::catalog::Endpoint;
use crate::jsonrpc::raw::Str;
use crate::jsonrpc::{self, Request};
use crate::telemetry::TraceContext;
use crate::text;

impl Server {
    pub(super) fn notify(&self, peer: &Peer<'_>, request: &Request<'_, Params<'_>>) {
        if request.method == "notifications/cancelled"
            && let Some(Params { request_id: Some(id), .. }) = request.params
        {
            self.running.cancel(peer, id);
        }
    }

    pub(super) fn respond(
        &self,
        peer: &Peer<'_>,
        id: &RawValue,
        request: &Request<'_, Params<'_>>,
    ) -> Answer {
        let fail = |status, error: ProtocolError| Answer::Ready(status, error.reply(Some(id)));
        // The status of an error is 200 with a handshake, and says more in the stateless revision.
        let status_in = |revision: Revision, error: &ProtocolError| match error.code {
            _ if !revision.is_stateless() => Status::Ok,
            jsonrpc::METHOD_NOT_FOUND => Status::NotFound,
            jsonrpc::INTERNAL_ERROR => Status::Unavailable,
            _ => Status::BadRequest,
        };
        let none = Params::default();
        let params = request.params.as_ref().unwrap_or(&none);
        let revision = match params.revision(&request.method, peer) {
            Ok(revision) => revision,
            Err(error) => return fail(Status::BadRequest, error),
        };
        let answer = self.dispatch(peer, id, &request.method, params, revision);
        answer.unwrap_or_else(|error| fail(status_in(revision, &error), error))
    }

    fn dispatch(
        &self,
        peer: &Peer<'_>,
        id: &RawValue,
        method: &str,
        params: &Params<'_>,
        revision: Revision,
    ) -> Result<Answer, ProtocolError> {
        let ready = |reply| Ok(Answer::Ready(Status::Ok, reply));
        match (method, revision.is_stateless()) {
            ("tools/call", _) => self.call_tool(peer, id, params, revision),
            ("tools/list", _) => ready(messages::tools(id, revision, endpoint(peer)?, peer.caller)),
            ("initialize", false) => {
                let revision =
                    Revision::negotiate(params.protocol_version.as_ref().map_or("", |version| &version.0));
                Ok(Answer::Initialized(
                    revision,
                    messages::initialized(id, revision, peer.entry, peer.caller),
                ))
            }
            ("ping", false) => ready(messages::pong(id)),
            ("server/discover", true) => ready(messages::discovered(id, peer.entry, peer.caller)),
            ("tasks/get" | "tasks/update" | "tasks/cancel", true) => self.task(peer, id, method, params),
            ("subscriptions/listen", true) => {
                let wanted = params.notifications.as_ref();
                let wanted =
                    wanted.ok_or_else(|| ProtocolError::invalid_params("it needs \"notifications\""))?;
                self.listen(peer, id, wanted.tools_list_changed == Some(true)).map(Answer::Pending)
            }
            _ => {
                let message = format!(
                    "Unknown method {}; this server has tools/list and tools/call",
                    text::excerpt(method)
                );
                Err(ProtocolError { code: jsonrpc::METHOD_NOT_FOUND, message, data: None })
            }
        }
    }

    fn call_tool(
        &self,
        peer: &Peer<'_>,
        id: &RawValue,
        params: &Params<'_>,
        revision: Revision,
    ) -> Result<Answer, ProtocolError> {
        let Str(name) = params
            .name
            .as_ref()
            .ok_or_else(|| ProtocolError::invalid_params("it needs the tool's \"name\""))?;
        let invocation = Invocation {
            tool: name,
            arguments: params.arguments,
            caller: peer.caller,
            via: Via::Mcp,
            is_batched: peer.is_batched,
            trace: params.trace().or_else(|| TraceContext::in_headers(peer.presented.headers)).map(Box::new),
        };
        let mut call = match self.pipeline.prepare(endpoint(peer)?, invocation) {
            Ok(call) => call,
            Err(refusal) => return refuse(peer, id, revision, refusal),
        };

        let token = params.progress_token().filter(|_| peer.can_stream);
        let (notifications, while_running) =
            token.map(|token| progress::notifications(token.to_owned(), self.heartbeat)).unzip();
        if call.route().service.backend.is_builtin() {
            let (takes_tasks, can_elicit) = params.abilities();
            call.occasion = Some(Arc::new(Occasion {
                progress: while_running.as_ref().map(|(reports, _)| reports.clone()),
                tasks: if takes_tasks && revision.is_stateless() { Tasks::Taken } else { Tasks::Unknown },
                can_elicit,
                ..Occasion::at(peer.name, peer.presented.headers, call.trace())
            }));
        }
        let (own_id, has_output_schema) = (id.to_owned(), call.route().tool.has_output_schema());
        let reply = self.running.run(peer, id, async move {
            let (_while_running, occasion) = (while_running, call.occasion.clone());
            let (outcome, lease) = call.run().await;
            let reply = match (outcome, occasion.as_ref().and_then(|occasion| occasion.task.get())) {
                (Ok(_), Some(task)) => messages::task_created(&own_id, task).into(),
                (Ok(result), None) => messages::tool_result(&own_id, revision, result, has_output_schema),
                (Err(error), _) => messages::tool_error(&own_id, revision, &error).into(),
            };
            Some(reply.under(lease))
        });
        let kind = if revision.is_stateless() { Kind::Call } else { Kind::LastingCall };
        Ok(Answer::Pending(Exchange { kind, reply: Some(reply), notifications }))
    }
}

/// A refusal has a status where the transport has such. Elsewhere it is a result, so that a model reads it.
fn refuse(
    peer: &Peer<'_>,
    id: &RawValue,
    revision: Revision,
    refusal: Refusal,
) -> Result<Answer, ProtocolError> {
    match (Status::of(&refusal).filter(|_| peer.mirrors.is_some()), refusal) {
        (_, Refusal::Unknown(message)) => {
            Err(ProtocolError { code: jsonrpc::INVALID_PARAMS, message, data: None })
        }
        (Some(status), refusal) => Ok(Answer::Ready(status, refusal.object().reply(id))),
        (None, refusal) => Ok(Answer::Ready(Status::Ok, messages::tool_error(id, revision, &refusal))),
    }
}

fn endpoint<'a>(peer: &Peer<'a>) -> Result<&'a Endpoint, ProtocolError> {
    peer.entry.as_deref().map_err(|cause| ProtocolError::unavailable(cause.to_string()))
}
