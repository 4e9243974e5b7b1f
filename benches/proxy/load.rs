//! The load, from wrk.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::common::backend::SUCCESS_MARK;
use crate::common::{Result, Server};

const PATH: &str = "/mcp/shop";
const COMMON_HEADERS: [&str; 5] = [
    "Content-Type: application/json",
    "Accept: application/json, text/event-stream",
    "X-Hero-Context: 7",
    "X-Hero-Claims: shop.read,shop.write",
    "X-Hero-User: ada",
];

/// One `tools/call`, as an SDK sends it.
pub struct Call {
    pub name: &'static str,
    headers: Vec<String>,
    meta: &'static str,
}

impl Call {
    /// A call in a session that it opens with `gateway`.
    pub fn in_session(gateway: &Server, credential: &str) -> Result<Self> {
        let body = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}"#;
        let mut client = gateway.client()?;
        client.headers = format!("{credential}\r\n");
        client.request("POST", PATH, body)?;
        let session = client.session.ok_or("no session")?;
        Ok(Self {
            name: "2025-11-25",
            headers: vec![
                "MCP-Protocol-Version: 2025-11-25".into(),
                session,
                credential.into(),
            ],
            meta: "",
        })
    }

    pub fn stateless(credential: &str) -> Self {
        let headers = [
            "MCP-Protocol-Version: 2026-07-28",
            "Mcp-Method: tools/call",
            "Mcp-Name: order_create",
            credential,
        ];
        let meta = concat!(
            r#","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","#,
            r#""io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1.0.0"},"#,
            r#""io.modelcontextprotocol/clientCapabilities":{}}"#,
        );
        Self {
            name: "2026-07-28",
            headers: headers.map(str::to_owned).into(),
            meta,
        }
    }

    fn body(&self) -> String {
        let params = format!(
            r#"{{"name":"order_create","arguments":{{"sku":"MUG-1","quantity":2}}{}}}"#,
            self.meta
        );
        format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#)
    }

    /// Makes it `count` times on one connection. A pause lets the proxy come to rest after each, so all cost the same.
    pub fn repeat(&self, proxy: &Server, count: usize) -> Result<()> {
        let mut client = proxy.client()?;
        let own = self.headers.iter().map(String::as_str).skip(1);
        client.headers = COMMON_HEADERS
            .into_iter()
            .chain(own)
            .flat_map(|header| [header, "\r\n"])
            .collect();
        for _ in 0..count {
            client.send("POST", PATH, self.name, &self.body())?;
            memchr::memmem::find(client.response(PATH)?, SUCCESS_MARK.as_bytes())
                .ok_or("a call has failed")?;
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    fn script(&self) -> String {
        let body = self.body();
        format!(
            r#"
            wrk.method = "POST"
            wrk.body = '{body}'
            successes = 0
            local only_thread
            function setup(thread) only_thread = thread end
            function response(status, headers, body)
                if status == 200 and body:find("{SUCCESS_MARK}", 1, true) then successes = successes + 1 end
            end
            function done(summary, latency)
                local errors = summary.errors
                print("figures", summary.requests, only_thread:get("successes"), summary.duration,
                    errors.connect + errors.read + errors.write + errors.timeout,
                    latency:percentile(50), latency:percentile(99))
            end"#
        )
    }
}

/// The figures of one run.
pub struct Round {
    pub cpu_micros: f64,
    pub rate: f64,
    pub p50_micros: f64,
    pub p99_micros: f64,
}

/// How each proxy is loaded, and how many times.
#[derive(Clone, Copy)]
pub struct Turns {
    pub connections: u32,
    pub time: Duration,
    pub rounds: usize,
}

/// Loads `proxy` with `call` for one turn. Any reply that is not a success is an error.
pub fn run(folder: &Path, proxy: &Server, call: &Call, turns: Turns) -> Result<Round> {
    let script = folder.join("call.lua");
    fs::write(&script, call.script())?;
    let mut wrk = Command::new("wrk");
    wrk.args(["-t1", &format!("-c{}", turns.connections), "-d60s", "-s"])
        .arg(script);
    for header in COMMON_HEADERS
        .into_iter()
        .chain(call.headers.iter().map(String::as_str))
    {
        wrk.args(["-H", header]);
    }

    let before = proxy.cpu_time()?;
    wrk.arg(format!("http://{}{PATH}", proxy.address))
        .stdout(Stdio::piped());
    let mut wrk = wrk.spawn().map_err(|error| format!("wrk: {error}"))?;
    while wrk.try_wait()?.is_none() && !catches_interrupt(wrk.id())? {
        std::thread::sleep(Duration::from_millis(1));
    }
    // wrk itself takes no time below a second.
    std::thread::sleep(turns.time);
    kill_process(Pid::from_child(&wrk), Signal::INT)?;
    let output = wrk.wait_with_output()?;
    let cpu = proxy.cpu_time()?.saturating_sub(before);

    let output = String::from_utf8_lossy(&output.stdout);
    let line = output
        .lines()
        .find_map(|line| line.strip_prefix("figures"))
        .unwrap_or_default();
    let figures: Vec<f64> = line
        .split_whitespace()
        .filter_map(|figure| figure.parse().ok())
        .collect();
    match figures[..] {
        [calls, successes, micros, 0.0, p50_micros, p99_micros]
            if calls > 0.0 && successes == calls =>
        {
            Ok(Round {
                cpu_micros: cpu.as_secs_f64() * 1e6 / calls,
                rate: calls * 1e6 / micros,
                p50_micros,
                p99_micros,
            })
        }
        _ => Err(format!("not every call through {} succeeded:\n{output}", proxy.name).into()),
    }
}

/// Until it does, an interrupt ends wrk without its figures.
fn catches_interrupt(process: u32) -> Result<bool> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigCgt:"))
        .ok_or("no SigCgt in /proc")?;
    Ok(u64::from_str_radix(mask.trim(), 16)? & (1 << (Signal::INT.as_raw() - 1)) != 0)
}
