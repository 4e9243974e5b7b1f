//! What each MCP method does.

use serde_json::value::RawValue;

use super::exchange::{Exchange, Kind};
use super::tasks::TaskMethod;
use super::{
    Answer, Client, Params, ProtocolError, Reply, ReplyStatus, Revision, Server, messages, progress,
};
use crate::call::{Invocation, Refusal};
use crate::catalog::Endpoint;
use crate::jsonrpc::raw::Str;
use crate::jsonrpc::{self, Request};
use crate::support::text;
use crate::telemetry::TraceContext;
use crate::upstream::{CallContext, Content, Output, Via};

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
        let fail = |status, error: ProtocolError| Answer::Ready(status, error.reply(Some(id)));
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
                    messages::initialized(id, revision, client.entry, client.caller),
                ))
            }
            ("ping", false) => ready(messages::pong(id)),
            ("server/discover", true) => {
                ready(messages::discovered(id, client.entry, client.caller))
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
        let mut call = match self.gateway.pipeline.prepare(endpoint(client)?, invocation) {
            Ok(call) => call,
            Err(refusal) => return refuse(client, id, revision, refusal),
        };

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
                ..CallContext::at(client.name, client.presented.headers, trace)
            }
        });
        let own_id = id.to_owned();
        let has_output_schema = call.route().tool.has_output_schema();
        let has_statuses = client.mirrors.is_some();
        let reply = self.running.run(client, id, async move {
            let _while_running = while_running;
            Some(match call.run().await {
                Ok(Output {
                    content: Content::Json(json),
                    reservation,
                }) => messages::tool_result(&own_id, revision, json, has_output_schema)
                    .under(reservation),
                Ok(Output {
                    content: Content::Task(task),
                    ..
                }) => messages::task_created(&own_id, &task).into(),
                Err(error) if has_statuses && let Some(remedy) = error.remedy() => {
                    let mut reply = Reply::from(error.object().reply(&own_id));
                    reply.status = Some(ReplyStatus::from(remedy).into());
                    reply
                }
                Err(error) => Reply::from(messages::tool_error(&own_id, revision, &error))
                    .under(error.into_reservation()),
            })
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
        }))
    }
}

/// A refusal has a status where the transport has such. Elsewhere it is a result, so that a model reads it.
fn refuse(
    client: &Client<'_>,
    id: &RawValue,
    revision: Revision,
    refusal: Refusal,
) -> Result<Answer, ProtocolError> {
    match (
        ReplyStatus::of(&refusal).filter(|_| client.mirrors.is_some()),
        refusal,
    ) {
        (_, Refusal::Unknown(message)) => Err(ProtocolError {
            code: jsonrpc::INVALID_PARAMS,
            message,
            data: None,
        }),
        (Some(status), refusal) => Ok(Answer::Ready(status, refusal.object().reply(id))),
        (None, refusal) => Ok(Answer::Ready(
            ReplyStatus::Ok,
            messages::tool_error(id, revision, &refusal),
        )),
    }
}

fn endpoint<'a>(client: &Client<'a>) -> Result<&'a Endpoint, ProtocolError> {
    client
        .entry
        .as_deref()
        .map_err(|cause| ProtocolError::unavailable(cause.to_string()))
}
