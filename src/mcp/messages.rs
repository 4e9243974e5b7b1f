//! The messages that the gateway sends, in each revision's form.

use bytes::Bytes;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Revision;
use crate::catalog::{Endpoint, Entry};
use crate::identity::Caller;
use crate::jsonrpc::{self, raw};

/// How long a client may keep a list. It is short because few clients listen for changes.
const TTL_MS: u64 = 10_000;
const VERSION: &str = env!("CARGO_PKG_VERSION");
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
/// The members that end every stateless result.
const COMPLETE: &str = concat!(
    r#","resultType":"complete","_meta":{"io.modelcontextprotocol/serverInfo":{"name":"rpcgate","version":""#,
    env!("CARGO_PKG_VERSION"),
    r#""}}"#,
);

/// A result of which `write` appends at least one member.
fn result(id: &RawValue, revision: Revision, size: usize, write: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    jsonrpc::result_reply(id, size + COMPLETE.len(), |out| {
        out.push(b'{');
        write(out);
        if revision.is_stateless() {
            out.extend_from_slice(COMPLETE.as_bytes());
        }
        out.push(b'}');
    })
}

fn plain_result(id: &RawValue, result: &str) -> Bytes {
    jsonrpc::result_reply(id, result.len(), |out| out.extend_from_slice(result.as_bytes()))
}

pub fn pong(id: &RawValue) -> Bytes {
    plain_result(id, "{}")
}

fn about(entry: &Entry) -> Value {
    let mut about = json!({"capabilities": {"tools": {"listChanged": true}}});
    if let Some(endpoint) = entry.as_ref().ok().filter(|endpoint| !endpoint.instructions.is_empty()) {
        about["instructions"] = endpoint.instructions.as_str().into();
    }
    about
}

pub fn initialized(id: &RawValue, revision: Revision, entry: &Entry) -> Bytes {
    let mut result = about(entry);
    result["protocolVersion"] = revision.name().into();
    result["serverInfo"] = json!({"name": "rpcgate", "version": VERSION});
    if let Ok(endpoint) = entry {
        result["serverInfo"]["title"] = endpoint.title.as_str().into();
    }
    plain_result(id, &result.to_string())
}

pub fn discovered(id: &RawValue, entry: &Entry, caller: &Caller) -> Bytes {
    let mut about = about(entry);
    about["supportedVersions"] = Revision::ALL.map(Revision::name).to_vec().into();
    let about = about.to_string();
    result(id, Revision::V2026_07_28, about.len(), |out| {
        out.extend_from_slice(&about.as_bytes()[1..about.len() - 1]);
        write_cache_hints(out, !caller.is_authenticated());
    })
}

pub fn tools(id: &RawValue, revision: Revision, endpoint: &Endpoint, caller: &Caller) -> Bytes {
    let list = endpoint.tools_for(caller, revision.has_structured_content());
    result(id, revision, list.len() + 64, |out| {
        out.extend_from_slice(br#""tools":"#);
        out.extend_from_slice(&list);
        if revision.is_stateless() {
            write_cache_hints(out, endpoint.is_open && !caller.is_authenticated());
        }
    })
}

fn write_cache_hints(out: &mut Vec<u8>, is_same_for_all: bool) {
    let scope = if is_same_for_all { "public" } else { "private" };
    out.extend_from_slice(format!(r#","ttlMs":{TTL_MS},"cacheScope":"{scope}""#).as_bytes());
}

pub fn tool_result(id: &RawValue, revision: Revision, json: &[u8], has_output_schema: bool) -> Bytes {
    let is_structured =
        revision.has_structured_content() && (has_output_schema || raw::is_interoperable(json));
    let size = 128 + json.len() + json.len() / 4 + if is_structured { json.len() } else { 0 };
    result(id, revision, size, |out| {
        out.extend_from_slice(br#""content":[{"type":"text","text":"#);
        // A string result is a JSON string already, and so shows bare.
        if raw::is_whole_string(json) {
            out.extend_from_slice(json)
        } else {
            raw::push_string(out, json)
        }
        out.extend_from_slice(br#"}],"isError":false"#);
        if is_structured {
            let (open, close) = if json.starts_with(b"{") { ("", "") } else { (r#"{"result":"#, "}") };
            out.extend_from_slice(br#","structuredContent":"#);
            out.extend_from_slice(open.as_bytes());
            raw::push_one_line(out, json);
            out.extend_from_slice(close.as_bytes());
        }
    })
}

/// Text only, since the TypeScript SDK would hold `structuredContent` to the output schema here too.
pub fn tool_error(id: &RawValue, revision: Revision, error: &impl ToString) -> Bytes {
    let text = error.to_string();
    result(id, revision, 64 + text.len(), |out| {
        out.extend_from_slice(br#""content":[{"type":"text","text":"#);
        raw::push_string(out, text.as_bytes());
        out.extend_from_slice(br#"}],"isError":true"#);
    })
}

fn notification(method: &str, params: &str) -> Bytes {
    format!(r#"{{"jsonrpc":"2.0","method":"notifications/{method}","params":{{{params}}}}}"#).into()
}

pub fn heartbeat(token: &RawValue, count: u64) -> Bytes {
    let params = format!(r#""progressToken":{token},"progress":{count},"message":"Waiting for the backend""#);
    notification("progress", &params)
}

fn subscription_meta(id: &RawValue) -> String {
    format!(r#""_meta":{{"{SUBSCRIPTION_ID}":{id}}}"#)
}

pub fn subscribed(id: &RawValue, to_tools: bool) -> Bytes {
    let honoured = if to_tools { r#""toolsListChanged":true"# } else { "" };
    notification(
        "subscriptions/acknowledged",
        &format!(r#"{},"notifications":{{{honoured}}}"#, subscription_meta(id)),
    )
}

pub fn tools_changed(subscription: Option<&RawValue>) -> Bytes {
    notification("tools/list_changed", &subscription.map(subscription_meta).unwrap_or_default())
}

pub fn subscription_ended(id: &RawValue) -> Bytes {
    plain_result(id, &format!(r#"{{"resultType":"complete",{}}}"#, subscription_meta(id)))
}
