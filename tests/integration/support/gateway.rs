//! A running gateway, and the messages that tests send it.

use serde_json::{Value, json};

use super::client::{self, Response, Sent};
use super::{Folder, Process, TestBackend, corpus, eventually, spec, test_data};

pub const STATELESS: &str = "2026-07-28";
const ENDPOINT: &str = "/mcp/shop";

/// The tools in a reply to `tools/list`, without the `NAME_read_result` that nearly every endpoint has.
pub fn own_tools(reply: &Value) -> impl Iterator<Item = &Value> {
    let tools = reply["result"]["tools"].as_array().into_iter().flatten();
    tools.filter(|tool| !tool["name"].as_str().unwrap().ends_with("_read_result"))
}

pub struct Gateway {
    pub process: Process,
    pub address: String,
}

impl Gateway {
    /// Serves the usual document from `backend` as `shop`.
    pub fn for_backend(backend: &TestBackend) -> Self {
        Self::with_spec(backend, &spec(), "")
    }

    /// Serves `spec` from `backend` as `shop`, with more `settings` in that service's table.
    pub fn with_spec(
        backend: &TestBackend,
        spec: &(impl ToString + ?Sized),
        settings: &str,
    ) -> Self {
        let service = format!(
            "backend = '{}'\nspec = 'shop.json'\nprobe = false\n{settings}",
            backend.address
        );
        let settings = format!("heartbeat = '20ms'\n[services.shop]\n{service}");
        let files = [
            ("rpcgate.toml", settings.as_str()),
            ("shop.json", &spec.to_string()),
            ("ca.pem", &backend.certificate),
        ];
        Self::in_folder(&Folder::with(&files))
    }

    /// Serves the usual document from `backend` as `shop`, with `settings` before that service's table.
    pub fn with_settings(backend: &TestBackend, settings: &str) -> Self {
        Self::in_folder(&Self::folder_for(backend, settings))
    }

    pub fn folder_for(backend: &TestBackend, settings: &str) -> Folder {
        let settings = format!(
            "{settings}\n[services.shop]\nbackend = '{}'\nspec = 'shop.json'\nprobe = false",
            backend.address
        );
        Folder::with(&[("rpcgate.toml", &settings), ("shop.json", &spec())])
    }

    /// Serves every public document from `backend`, with `settings` in each table.
    pub fn for_corpus(backend: &TestBackend, settings: &str) -> Self {
        let service = |row: &Vec<String>| {
            let name = &row[0];
            let spec = json!(test_data("specs").join(&row[1]));
            format!(
                "[services.{name}]\nbackend = '{}'\nspec = {spec}\nprobe = false\n{settings}\n",
                backend.address
            )
        };
        Self::in_folder(&Folder::with(&[(
            "rpcgate.toml",
            &String::from_iter(corpus().iter().map(service)),
        )]))
    }

    pub fn demo(listen: &str) -> Self {
        Self::from_process(Folder::with(&[]).spawn(&["demo", "--listen", listen]))
    }

    pub fn in_folder(folder: &Folder) -> Self {
        Self::from_process(folder.spawn(&["serve", "--listen", "127.0.0.1:0"]))
    }

    pub fn from_process(process: Process) -> Self {
        Self {
            address: process.wait_for_log("listening on "),
            process,
        }
    }

    pub fn http(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Response {
        client::send(&self.address, method, path, headers, body).response()
    }

    /// Sends `message` to `shop` without waiting for the response.
    pub fn send(&self, headers: &[(&str, &str)], message: impl ToString) -> Sent {
        client::send(
            &self.address,
            "POST",
            ENDPOINT,
            headers,
            &message.to_string(),
        )
    }

    pub fn post(&self, headers: &[(&str, &str)], message: impl ToString) -> Response {
        self.send(headers, message).response()
    }

    pub fn get(&self, headers: &[(&str, &str)]) -> Response {
        self.http("GET", ENDPOINT, headers, "")
    }

    /// Opens a session and returns its id.
    pub fn session(&self, revision: &str) -> String {
        let response = self.post(
            &[],
            request(0, "initialize", json!({"protocolVersion": revision})),
        );
        response.head.header("mcp-session-id").unwrap().into()
    }

    pub fn tools(&self) -> Vec<Value> {
        self.tools_of("shop")
    }

    pub fn tools_of(&self, endpoint: &str) -> Vec<Value> {
        let response = self.request_to(endpoint, &request(1, "tools/list", json!({})).to_string());
        let reply = response.json();
        assert!(reply["result"]["tools"].is_array(), "{reply}");
        own_tools(&reply).cloned().collect()
    }

    /// The names of the tools of `endpoint`, or none while it is not served.
    pub fn names_of(&self, endpoint: &str) -> Vec<String> {
        let reply = self
            .request_to(endpoint, &request(1, "tools/list", json!({})).to_string())
            .json();
        own_tools(&reply)
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect()
    }

    #[track_caller]
    pub fn wait_for_tools(&self, endpoint: &str, names: &[&str]) {
        eventually(|| (self.names_of(endpoint) == names).then_some(()));
    }

    pub fn admin_token(&self) -> String {
        self.process
            .folder
            .read(".state/rpcgate/admin.token")
            .trim()
            .into()
    }

    /// The result of a method of `router`, or the message of its error.
    pub fn manage(&self, method: &str, params: Value) -> Result<Value, String> {
        let mut reply = self
            .http(
                "POST",
                "/rpc",
                &[("X-Api-Key", &self.admin_token())],
                &request(1, method, params).to_string(),
            )
            .json();
        reply
            .get_mut("result")
            .map(Value::take)
            .ok_or_else(|| reply["error"]["message"].as_str().unwrap().into())
    }

    #[track_caller]
    pub fn status_of(&self, service: &str) -> Value {
        self.manage("router.service", json!({"service": service}))
            .unwrap()
    }

    /// Calls a tool of `shop`. `arguments` is JSON text, or a value.
    pub fn call(&self, tool: &str, arguments: impl ToString) -> ToolResult {
        self.call_on("shop", tool, arguments)
    }

    pub fn call_on(&self, endpoint: &str, tool: &str, arguments: impl ToString) -> ToolResult {
        ToolResult(self.request_to(endpoint, &call_message(1, tool, arguments)))
    }

    fn request_to(&self, endpoint: &str, message: &str) -> Response {
        self.http(
            "POST",
            &format!("/mcp/{endpoint}"),
            &[("MCP-Protocol-Version", "2025-11-25")],
            message,
        )
    }
}

pub struct ToolResult(pub Response);

impl ToolResult {
    #[track_caller]
    fn text_if(&self, is_error: bool) -> String {
        let result = &self.0.json()["result"];
        assert_eq!(result["isError"], is_error, "{}", self.0.body);
        result["content"][0]["text"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn text(&self) -> String {
        self.text_if(false)
    }

    #[track_caller]
    pub fn error_text(&self) -> String {
        assert_eq!(self.structured(), None);
        self.text_if(true)
    }

    pub fn structured(&self) -> Option<Value> {
        self.0.json()["result"].get("structuredContent").cloned()
    }
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn call_message(id: u32, tool: &str, arguments: impl ToString) -> String {
    let params = format!(
        r#"{{"name":{},"arguments":{}}}"#,
        Value::from(tool),
        arguments.to_string()
    );
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#)
}

/// The `_meta` of a stateless request.
pub fn meta() -> Value {
    json!({"io.modelcontextprotocol/protocolVersion": STATELESS, "io.modelcontextprotocol/clientCapabilities": {}})
}

/// The headers of a stateless `message`.
pub fn mirrors(message: &Value) -> Vec<(&str, &str)> {
    let mut headers = vec![
        ("Accept", "application/json, text/event-stream"),
        ("MCP-Protocol-Version", STATELESS),
    ];
    headers.push(("Mcp-Method", message["method"].as_str().unwrap()));
    headers.extend(
        message["params"]["name"]
            .as_str()
            .map(|name| ("Mcp-Name", name)),
    );
    headers
}
