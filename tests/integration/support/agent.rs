//! Calling the built-in services, and what stands behind them: a model with fixed replies, and PostgreSQL.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde_json::{Value, json};
use sqlx::Connection;

use super::{Gateway, PATIENCE, Reply, TestBackend, ToolResult, Wire, call_message, eventually};

/// One caller of one endpoint.
#[derive(Clone)]
pub struct Client<'a> {
    gateway: &'a Gateway,
    path: String,
    headers: Vec<(&'a str, &'a str)>,
}

impl Gateway {
    pub fn at(&self, path: &str) -> Client<'_> {
        Client {
            gateway: self,
            path: path.into(),
            headers: vec![("MCP-Protocol-Version", "2025-11-25")],
        }
    }

    pub fn agent(&self) -> Client<'_> {
        self.at("/mcp/agent")
    }
}

impl<'a> Client<'a> {
    pub fn with(mut self, name: &'a str, value: &'a str) -> Self {
        self.headers.push((name, value));
        self
    }

    pub fn key(self, key: &'a str) -> Self {
        self.with("X-Api-Key", key)
    }

    pub fn call(&self, tool: &str, arguments: impl ToString) -> ToolResult {
        ToolResult(self.gateway.http(
            "POST",
            &self.path,
            &self.headers,
            &call_message(1, tool, arguments),
        ))
    }

    #[track_caller]
    pub fn json(&self, tool: &str, arguments: Value) -> Value {
        serde_json::from_str(&self.call(tool, arguments).text()).unwrap()
    }

    #[track_caller]
    pub fn error(&self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments).error_text()
    }

    /// The text of the reply to `tools/list`.
    pub fn list(&self) -> String {
        let message = super::request(1, "tools/list", json!({}));
        self.gateway
            .http("POST", &self.path, &self.headers, &message.to_string())
            .body
    }

    pub fn names(&self) -> Vec<String> {
        let list: Value = serde_json::from_str(&self.list()).unwrap();
        assert!(list["result"]["tools"].is_array(), "{list}");
        super::own_tools(&list)
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect()
    }

    #[track_caller]
    pub fn script(&self, code: &str) -> Value {
        self.json("run_script", json!({"code": code}))
    }

    /// The result of a script that must succeed.
    #[track_caller]
    pub fn result_of(&self, code: &str) -> Value {
        having("success", self.script(code))["result"].take()
    }

    /// The error of a script that must fail.
    #[track_caller]
    pub fn failure_of(&self, code: &str) -> String {
        having("failed", self.script(code))["error"]
            .as_str()
            .unwrap()
            .into()
    }

    /// Starts a script, and gives its play's id without waiting.
    #[track_caller]
    pub fn start(&self, code: &str) -> Value {
        self.json("run_script", json!({"code": code, "timeout_ms": 0}))["play_sid"].take()
    }

    #[track_caller]
    pub fn resume(&self, play: &Value, input: impl Into<Value>) -> Value {
        self.json(
            "play_resume",
            json!({"play_sid": play["play_sid"], "input": input.into()}),
        )
    }

    /// Every call that `play` has made.
    #[track_caller]
    pub fn calls_of(&self, play: &Value) -> Value {
        self.json(
            "play_status",
            json!({"play_sid": play["play_sid"], "all_calls": true}),
        )["calls"]
            .take()
    }

    /// The play, once it is neither pending nor running.
    #[track_caller]
    pub fn stopped(&self, sid: &Value) -> Value {
        let wait = PATIENCE.as_millis() as u64 / 4;
        eventually(|| {
            Some(self.json("play_status", json!({"play_sid": sid, "timeout_ms": wait})))
                .filter(|play| play["status"] != "running" && play["status"] != "pending")
        })
    }
}

/// `play`, which must have `status`.
#[track_caller]
pub fn having(status: &str, play: Value) -> Value {
    assert_eq!(play["status"], status, "{play:#}");
    play
}

/// The member `key` of each item of `list`.
pub fn column(list: &Value, key: &str) -> Value {
    list.as_array()
        .unwrap_or_else(|| panic!("{list}"))
        .iter()
        .map(|item| item[key].clone())
        .collect()
}

/// A model's endpoint that gives its replies in order.
pub struct ScriptedModel(pub TestBackend);

impl ScriptedModel {
    pub fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(VecDeque::from_iter(replies));
        Self(TestBackend::start(Wire::Http, move |_| {
            replies
                .lock()
                .unwrap()
                .pop_front()
                .unwrap_or(Reply::Body(400, "no reply is left".into()))
        }))
    }

    /// A reply in OpenAI's form, for which 100 tokens were read and 10 written.
    pub fn ending(text: &str, reason: &str) -> Reply {
        let choice =
            json!({"message": {"role": "assistant", "content": text}, "finish_reason": reason});
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
        Reply::Body(
            200,
            json!({"choices": [choice], "usage": usage}).to_string(),
        )
    }

    pub fn says(text: &str) -> Reply {
        Self::ending(text, "stop")
    }

    pub fn writes(code: &str) -> Reply {
        Self::says(&format!(
            "Certainly!\n```python\n{code}\n```\nThat should do it."
        ))
    }

    /// `[agent.model]`, open for more keys.
    pub fn settings(&self) -> String {
        format!(
            "[agent.model]\nname = 'scripted'\nbase_url = '{}/v1'\n",
            self.0.address
        )
    }

    /// What it was asked each time, without the instructions.
    pub fn prompts(&self) -> Vec<String> {
        let prompt = |body: Value| {
            body["messages"].as_array()?.last()?["content"]
                .as_str()
                .map(str::to_owned)
        };
        self.0
            .requests()
            .iter()
            .map(|request| prompt(serde_json::from_str(&request.body).unwrap()).unwrap())
            .collect()
    }
}

/// A connection of the test's own.
pub struct Database(sqlx::AnyConnection, tokio::runtime::Runtime);

impl Database {
    pub fn open(url: &str) -> Self {
        sqlx::any::install_default_drivers();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        Self(
            runtime.block_on(sqlx::AnyConnection::connect(url)).unwrap(),
            runtime,
        )
    }

    /// How many rows `sql` gives.
    pub fn run(&mut self, sql: &str) -> usize {
        self.1
            .block_on(sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).fetch_all(&mut self.0))
            .unwrap()
            .len()
    }
}

/// The URL of a new database on the server that `RPCGATE_TEST_POSTGRES` names.
pub fn postgres_url() -> String {
    let mut url: url::Url = std::env::var("RPCGATE_TEST_POSTGRES")
        .unwrap()
        .parse()
        .unwrap();
    let name = format!("rpcgate_test_{}", fastrand::u64(..));
    Database::open(url.as_str()).run(&format!("CREATE DATABASE {name}"));
    url.set_path(&name);
    url.into()
}

/// The setting for such a database.
pub fn postgres_store() -> String {
    format!("store = '{}'\n", postgres_url())
}
