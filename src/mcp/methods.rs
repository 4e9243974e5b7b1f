//! What each MCP method does.

use std::sync::Arc;

use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use super::exchange::{Exchange, Kind};
use super::replier::{Keeper, Replier, refuse};
use super::tasks::TaskMethod;
use super::{
    Answer, Client, Params, ProtocolError, ReplyStatus, Revision, Server, messages, progress,
};
use crate::call::{Invocation, Refusal};
use crate::catalog::Endpoint;
use crate::jsonrpc::raw::Str;
use crate::jsonrpc::{self, Request};
use crate::support::text;
use crate::telemetry::TraceContext;
use crate::upstream::{CallContext, Via};

impl Server {
    pub(super) fn notify(&self, client: &Client<'_>, request: &Request<'_, Params<'_>>) {
        if request.method == "notifications/cancelled"
            && let Some(Params {
                request_id: Some(id),
                ..
            }) = request.params
        {
            self.running.cancel(client, id);
        }
    }

    pub(super) fn respond(
        &self,
        client: &Client<'_>,
        id: &RawValue,
        request: &Request<'_, Params<'_>>,
    ) -> Answer {
        let fail =
            |status, error: ProtocolError| Answer::Ready(status, error.reply(Some(id)).into());
        let none = Params::default();
        let params = request.params.as_ref().unwrap_or(&none);
        let revision = match params.revision(&request.method, client) {
            Ok(revision) => revision,
            Err(error) => return fail(ReplyStatus::BadRequest, error),
        };
        let answer = self.dispatch(client, id, &request.method, params, revision);
        answer.unwrap_or_else(|error| fail(error.status_in(revision), error))
    }

    fn dispatch(
        &self,
        client: &Client<'_>,
        id: &RawValue,
        method: &str,
        params: &Params<'_>,
        revision: Revision,
    ) -> Result<Answer, ProtocolError> {
        let ready = |reply| Ok(Answer::Ready(ReplyStatus::Ok, reply));
        match (method, revision.is_stateless()) {
            ("tools/call", _) => self.call_tool(client, id, params, revision),
            ("tools/list", _) => ready(messages::tools(
                id,
                revision,
                endpoint(client)?,
                client.caller,
            )),
            ("initialize", false) => {
                let revision = Revision::negotiate(
                    params
                        .protocol_version
                        .as_ref()
                        .map_or("", |version| &version.0),
                );
                Ok(Answer::Initialized(
                    revision,
                    messages::initialized(id, revision, client.entry, client.caller).into(),
                ))
            }
            ("ping", false) => ready(messages::pong(id).into()),
            ("server/discover", true) => {
                ready(messages::discovered(id, client.entry, client.caller).into())
            }
            ("tasks/get", true) => self.task(client, id, TaskMethod::Get, params),
            ("tasks/update", true) => self.task(client, id, TaskMethod::Update, params),
            ("tasks/cancel", true) => self.task(client, id, TaskMethod::Cancel, params),
            ("subscriptions/listen", true) => {
                let wanted = params.notifications.as_ref();
                let wanted = wanted
                    .ok_or_else(|| ProtocolError::invalid_params("it needs \"notifications\""))?;
                self.listen(client, id, wanted.tools_list_changed == Some(true))
                    .map(Answer::Pending)
            }
            _ => {
                let message = format!(
                    "Unknown method {}; this server has tools/list and tools/call",
                    text::excerpt(method)
                );
                Err(ProtocolError {
                    code: jsonrpc::METHOD_NOT_FOUND,
                    message,
                    data: None,
                })
            }
        }
    }

    fn call_tool(
        &self,
        client: &Client<'_>,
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
            caller: client.caller,
            via: Via::Mcp,
            is_batched: client.is_batched,
            trace: params
                .trace()
                .or_else(|| TraceContext::in_headers(client.presented.headers))
                .map(Box::new),
        };
        let has_statuses = client.mirrors.is_some();
        let mut call = match self.gateway.pipeline.prepare(endpoint(client)?, invocation) {
            Ok(call) => call,
            Err(Refusal::Unknown(message)) => {
                return Err(ProtocolError {
                    code: jsonrpc::INVALID_PARAMS,
                    message,
                    data: None,
                });
            }
            Err(refusal) => {
                let (status, reply) = refuse(id, revision, has_statuses, &refusal);
                return Ok(Answer::Ready(status, reply));
            }
        };
        let mut client_gone = call.is_deferred().then(CancellationToken::new);

        let token = params.progress_token().filter(|_| client.can_stream);
        let (notifications, while_running) = token
            .map(|token| progress::notifications(token.to_owned(), self.heartbeat))
            .unzip();
        call.offer_context(|trace| {
            let mut abilities = params.abilities();
            abilities.takes_tasks &= revision.is_stateless();
            CallContext {
                progress: while_running.as_ref().map(|(reports, _)| reports.clone()),
                client: abilities,
                is_batched: client.is_batched,
                client_gone: client_gone.get_or_insert_default().clone(),
                ..CallContext::at(client.name, client.presented.headers, trace)
            }
        });
        let presence = Vec::from_iter(client_gone.clone().map(CancellationToken::drop_guard));
        let replier = Replier {
            id: id.to_owned(),
            revision,
            has_statuses,
            has_output_schema: call.route().tool.has_output_schema(),
            keeper: Keeper::new(&self.gateway, endpoint(client)?, client.caller)
                .filter(|_| !params.wants_whole_result()),
        };
        let reply = self.running.run(client, id, async move {
            let _while_running = while_running;
            let outcome = match call.validated(client_gone.as_ref()).await {
                Ok(call) => call.run().await,
                Err(refusal) => {
                    return Some(refuse(&replier.id, revision, false, &refusal).1.into());
                }
            };
            Some(replier.reply(outcome).await)
        });
        let kind = if revision.is_stateless() {
            Kind::Call
        } else {
            Kind::LastingCall
        };
        Ok(Answer::Pending(Exchange {
            kind,
            reply: Some(reply),
            notifications,
            presence,
        }))
    }
}

pub(super) fn endpoint<'a>(client: &Client<'a>) -> Result<&'a Arc<Endpoint>, ProtocolError> {
    client
        .entry
        .as_ref()
        .map_err(|cause| ProtocolError::unavailable(cause.to_string()))
}
