//! Requests, one after another on one connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::{Value, json};

use super::Result;

pub struct Client {
    stream: BufReader<TcpStream>,
    body: Vec<u8>,
    /// More lines for each request's head, each with its line end.
    pub headers: String,
    /// The header of the latest session.
    pub session: Option<String>,
}

pub fn tool_call(tool: &str, arguments: &Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}).to_string()
}

impl Client {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok(Self {
            stream: BufReader::new(stream),
            body: Vec::new(),
            headers: String::new(),
            session: None,
        })
    }

    /// Sends a request in `revision`, and reads nothing.
    pub fn send(&mut self, method: &str, path: &str, revision: &str, body: &str) -> Result<()> {
        let head = format!(
            "{method} {path} HTTP/1.1\r\nHost: localhost\r\nMCP-Protocol-Version: {revision}\r\n{}",
            self.headers
        );
        let request = format!("{head}Content-Length: {}\r\n\r\n{body}", body.len());
        Ok(self.stream.get_mut().write_all(request.as_bytes())?)
    }

    /// The body of a response that must be 200. That of a stream is empty.
    pub fn request(&mut self, method: &str, path: &str, body: &str) -> Result<&[u8]> {
        self.send(method, path, "2025-11-25", body)?;
        self.response(path)
    }

    /// The body of the response to a request for `path` that has been sent.
    pub fn response(&mut self, path: &str) -> Result<&[u8]> {
        let lines = self.stream.by_ref().lines().map_while(std::io::Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        if !head.first().is_some_and(|status| status.contains(" 200 ")) {
            return Err(format!("{path} answered {head:?}").into());
        }
        let header = |name: &str| {
            head.iter()
                .find(|line| line.to_lowercase().starts_with(name))
        };
        self.session = header("mcp-session-id").cloned().or(self.session.take());
        self.body.resize(
            header("content-length: ")
                .map_or(Ok(0), |line| line["content-length: ".len()..].parse())?,
            0,
        );
        self.stream.read_exact(&mut self.body)?;
        Ok(&self.body)
    }

    /// The result of a call that must succeed.
    pub fn call(&mut self, path: &str, tool: &str, arguments: &Value) -> Result<Value> {
        let mut reply: Value =
            serde_json::from_slice(self.request("POST", path, &tool_call(tool, arguments))?)?;
        reply["result"]
            .get_mut("structuredContent")
            .map(Value::take)
            .ok_or_else(|| reply.to_string().into())
    }

    /// Waits for a line of a stream that has `text`.
    pub fn wait_for(&mut self, text: &str) -> Result<()> {
        let mut lines = self.stream.by_ref().lines().map_while(std::io::Result::ok);
        lines
            .find(|line| line.contains(text))
            .map(drop)
            .ok_or_else(|| "the stream has ended".into())
    }
}
