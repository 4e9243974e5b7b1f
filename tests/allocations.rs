//! How often a small call allocates. The count repeats exactly, so a feature that costs something where it is not
//! set shows here. The gateway runs inside this process, whose client and backend allocate nothing meanwhile.
#![allow(clippy::unwrap_used)]

use std::alloc::System;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use memchr::memmem;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const CALLS: usize = 500;

const SETTINGS: &str = concat!(
    "state_dir = 'state'\nlisten = 'unix:gateway.sock'\n",
    "[auth.keys]\nada = { key = 'ada-key-0123456789', context = '7', claims = ['shop'] }\n",
    "[services.shop]\nbackend = 'unix:backend.sock'\nprobe = false\nrequire.'*' = 'shop'\n",
    "spec = '",
    env!("CARGO_MANIFEST_DIR"),
    "/specs/shop.json'",
);

const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"order_create",
    "arguments":{"sku":"MUG-1","quantity":2}META}}"#;

const META: &str = r#","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",
    "io.modelcontextprotocol/clientCapabilities":{}}"#;

fn backend(mut stream: UnixStream) {
    let mut request = [0; 4096];
    let mut response = Vec::with_capacity(4096);
    while let Ok(length @ 1..) = stream.read(&mut request) {
        let request = &request[..length];
        let id = &request[memmem::find(request, br#""id":"#).unwrap() + 5..];
        let id = std::str::from_utf8(id.split(|byte| *byte == b',').next().unwrap()).unwrap();
        response.clear();
        let head = "HTTP/1.1 200 OK\r\nContent-Length: 46\r\n\r\n";
        write!(
            response,
            r#"{head}{{"id":{id:>10},"result":{{"id":"order-4711"}}}}"#
        )
        .unwrap();
        stream.write_all(&response).unwrap();
    }
}

fn post(path: &str, headers: &str, body: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nHost: localhost\r\nX-Api-Key: ada-key-0123456789\r\n{headers}\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn exchange<'a>(stream: &mut UnixStream, request: &str, buffer: &'a mut [u8]) -> &'a str {
    stream.write_all(request.as_bytes()).unwrap();
    let length = stream.read(buffer).unwrap();
    std::str::from_utf8(&buffer[..length]).unwrap()
}

/// Rounded, since timers in the background allocate now and then.
fn allocations_per_call(stream: &mut UnixStream, request: &str) -> usize {
    let mut buffer = [0; 4096];
    let mut round = || {
        let region = Region::new(ALLOCATOR);
        for _ in 0..CALLS {
            let response = exchange(stream, request, &mut buffer);
            assert!(response.contains("order-4711"), "{response}");
        }
        let change = region.change();
        (change.allocations + change.reallocations + CALLS / 2) / CALLS
    };
    round().min(round())
}

fn start(folder: &Path) -> UnixStream {
    let listener = UnixListener::bind(folder.join("backend.sock")).unwrap();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            std::thread::spawn(|| backend(stream.unwrap()));
        }
    });
    let settings = folder.join("rpcgate.toml");
    std::fs::write(&settings, SETTINGS).unwrap();
    std::thread::spawn(move || {
        rpcgate::run(["rpcgate", "serve", "--config", settings.to_str().unwrap()])
    });
    let started = Instant::now();
    loop {
        match UnixStream::connect(folder.join("gateway.sock")) {
            Ok(stream) => return stream,
            Err(error) => assert!(started.elapsed() < Duration::from_secs(20), "{error}"),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_small_call_allocates_no_more_often_than_it_did() {
    let folder = tempfile::tempdir().unwrap();
    let mut stream = start(folder.path());
    let initialize = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}"#;
    let mut buffer = [0; 4096];
    let response = exchange(&mut stream, &post("/mcp/shop", "", initialize), &mut buffer);
    let session = response
        .lines()
        .find(|line| line.starts_with("mcp-session-id"))
        .unwrap();
    let mirrors =
        "MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: order_create\r\n";
    let plain = r#"{"jsonrpc":"2.0","id":1,"method":"order_create","params":["MUG-1",2]}"#;
    let requests = [
        post(
            "/mcp/shop",
            &format!("{session}\r\n"),
            &CALL.replace("META", ""),
        ),
        post("/mcp/shop", mirrors, &CALL.replace("META", META)),
        post("/shop/rpc", "", plain),
    ];

    let counts = requests.map(|request| allocations_per_call(&mut stream, &request));
    // In a session, stateless, and plain. Lower them when a change has; raise them only for a reason.
    assert_eq!(counts, [14, 15, 14]);
}
