//! How the time and memory to load a document grow with its number of methods, and how soon a change is live.

mod reload;

use std::error::Error;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::{Map, Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const RUNS: usize = 5;

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    println!("| Methods | Document | Start to first `tools/list` | Peak memory |");
    println!("|---|---|---|---|");
    for methods in [1, 1000, 10_000] {
        let (path, text) = (folder.path().join("spec.json"), document(methods).to_string());
        fs::write(&path, &text)?;
        let mut runs = (0..RUNS).map(|_| load(&path, methods)).collect::<Result<Vec<_>>>()?;
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (millis, megabytes) = runs[RUNS / 2];
        println!("| {methods} | {:.1} MB | {millis:.0} ms | {megabytes:.0} MB |", text.len() as f64 / 1e6);
    }
    reload::run()
}

/// Each method has three params, a result and an example. There is one record type for every ten methods,
/// and each refers to an earlier one, so a late method reaches most of the document.
fn document(methods: usize) -> Value {
    let record = |number: usize| json!({"$ref": format!("#/components/schemas/Record{number}")});
    let schemas: Map<String, Value> = (0..=methods / 10)
        .map(|number| {
            let properties = json!({
                "id": {"type": "string", "pattern": "^[a-z0-9-]+$"},
                "state": {"enum": ["open", "closed"]},
                "tags": {"type": "array", "items": {"type": "string"}},
                "parent": record(number.saturating_sub(1)),
            });
            (
                format!("Record{number}"),
                json!({"type": "object", "required": ["id"], "properties": properties}),
            )
        })
        .collect();
    let method = |number: usize| {
        json!({
            "name": format!("records.update{number}"),
            "summary": format!("Update a record of kind {number}."),
            "params": [
                {"name": "record", "required": true, "schema": record(number / 10)},
                {"name": "version", "description": "The version last seen.", "schema": {"type": "integer", "minimum": 0}},
                {"name": "note", "schema": {"type": ["string", "null"], "maxLength": number + 1}},
            ],
            "result": {"name": "record", "schema": record(number / 10)},
            "examples": [{"name": "a", "params": [{"name": "record", "value": {"id": "a-1"}}]}],
        })
    };
    json!({"openrpc": "1.3.2", "methods": Vec::from_iter((0..methods).map(method)), "components": {"schemas": schemas}})
}

/// The milliseconds until `rpcgate stdio` has listed its tools, and its peak resident megabytes by then.
fn load(spec: &Path, methods: usize) -> Result<(f64, f64)> {
    let started = Instant::now();
    let mut gateway = Command::new(env!("CARGO_BIN_EXE_rpcgate"));
    gateway.args(["stdio", "--backend", "unix:unused.sock", "--spec"]).arg(spec).env("RPCGATE_LOG", "warn");
    let mut gateway = gateway.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    writeln!(
        gateway.stdin.as_ref().ok_or("no stdin")?,
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/list"}}"#
    )?;
    let mut reply = String::new();
    BufReader::new(gateway.stdout.take().ok_or("no stdout")?).read_line(&mut reply)?;
    let millis = started.elapsed().as_secs_f64() * 1e3;

    let status = fs::read_to_string(format!("/proc/{}/status", gateway.id()))?;
    gateway.wait()?;
    if reply.matches(r#""inputSchema""#).count() != methods {
        return Err("not every method became a tool".into());
    }
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    Ok((millis, peak.ok_or("no VmHWM in /proc")?.parse::<f64>()? * 1024.0 / 1e6))
}
