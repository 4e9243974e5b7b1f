//! The gateway at rest and at scale. The arguments `start`, `catalog`, `streams`, `scripts` and `notes` choose parts.

mod catalog;
#[path = "../common/mod.rs"]
mod common;
mod notes;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::json;

use common::{
    Result, SHOP, Server, backend, document, is_wanted, median, megabytes, millis, table,
};

const STREAMS: usize = 10_000;

fn main() -> Result<()> {
    let parts = [
        ("start", start as fn(&Path) -> _),
        ("catalog", catalog::run),
        ("streams", streams),
        ("scripts", scripts),
        ("notes", notes::run),
    ];
    table(&["What", "Measured"]);
    for (_, run) in parts.into_iter().filter(|(name, _)| is_wanted(name)) {
        let folder = tempfile::tempdir()?;
        backend::start(folder.path())?;
        run(folder.path())?;
    }
    Ok(())
}

fn start(folder: &Path) -> Result<()> {
    let demo = Server::running("demo", folder, &[], &["demo"])?;
    demo.client()?
        .call("/mcp/shop", "order_get", &json!({"id": 1}))?;
    println!(
        "| The demo, after one call | {:.0} MB |",
        demo.peak_megabytes()?
    );
    for methods in [10, 1000, 10_000] {
        std::fs::write(folder.join("spec.json"), document(methods).to_string())?;
        let runs = (0..5)
            .map(|_| first_list(folder, methods))
            .collect::<Result<Vec<_>>>()?;
        let [millis, memory] = [0, 1].map(|at| median(runs.iter().map(|run| run[at])));
        println!(
            "| `stdio` from its start to its list, with one document of {methods} methods | {millis:.0} ms, {memory:.0} MB |"
        );
    }
    Ok(())
}

/// The milliseconds until `rpcgate stdio` has listed its tools, and its peak resident megabytes by then.
fn first_list(folder: &Path, methods: usize) -> Result<[f64; 2]> {
    let started = Instant::now();
    let mut command = Command::new(common::binary());
    command
        .args([
            "stdio",
            "--backend",
            "unix:backend.sock",
            "--spec",
            "spec.json",
        ])
        .current_dir(folder);
    command
        .env("RPCGATE_LOG", "warn")
        .env("XDG_STATE_HOME", folder);
    let mut gateway = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    writeln!(
        gateway.stdin.as_ref().ok_or("no stdin")?,
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/list"}}"#
    )?;
    let mut reply = String::new();
    BufReader::new(gateway.stdout.take().ok_or("no stdout")?).read_line(&mut reply)?;
    let figures = [
        started.elapsed().as_secs_f64() * 1e3,
        megabytes(gateway.id(), "VmHWM:")?,
    ];
    gateway.wait()?;
    (reply.matches(r#""name":"records_"#).count() == methods)
        .then_some(figures)
        .ok_or_else(|| "a tool is missing".into())
}

fn shop(folder: &Path) -> Result<Server> {
    Server::rpcgate(
        "rpcgate",
        folder,
        &[],
        &format!("services.shop = {{ backend = 'unix:backend.sock', spec = '{SHOP}' }}"),
    )
}

fn streams(folder: &Path) -> Result<()> {
    use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
    setrlimit(
        Nofile,
        Rlimit {
            current: getrlimit(Nofile).maximum,
            ..getrlimit(Nofile)
        },
    )?;
    let gateway = shop(folder)?;
    let before = gateway.resident_megabytes()?;
    let open = |_| {
        let mut client = gateway.client()?;
        client.request(
            "POST",
            "/mcp/shop",
            r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{}}"#,
        )?;
        client.headers = format!("{}\r\n", client.session.as_ref().ok_or("no session")?);
        client.request("GET", "/mcp/shop", "")?;
        Ok(client)
    };
    let _clients = (0..STREAMS).map(open).collect::<Result<Vec<_>>>()?;
    let each = (gateway.resident_megabytes()? - before) * 1e3 / STREAMS as f64;
    println!("| Each of {STREAMS} idle notification streams | {each:.0} kB |");
    Ok(())
}

fn scripts(folder: &Path) -> Result<()> {
    let gateway = shop(folder)?;
    let mut client = gateway.client()?;
    let mut run = |runs, calls: usize| {
        let script = json!({"code": format!("result = len([shop.order_get(id=1) for _ in range({calls})])")});
        millis(runs, || {
            let play = client.call("/mcp", "run_script", &script)?;
            if play["result"] == calls {
                Ok(())
            } else {
                Err(play.to_string().into())
            }
        })
    };
    println!(
        "| The first script, with the self-check and a new store | {:.0} ms |",
        run(1, 0)?
    );
    let empty = run(21, 0)?;
    let busy = run(9, 1000)?;
    println!("| A later script that makes no call | {empty:.0} ms |");
    let direct = millis(1001, || {
        client.call("/mcp/shop", "order_get", &json!({"id": 1}))
    })?;
    println!(
        "| A read-only call in a script, and the same call over HTTP | {:.2} ms, and {direct:.2} ms |",
        (busy - empty) / 1000.0
    );
    Ok(())
}
