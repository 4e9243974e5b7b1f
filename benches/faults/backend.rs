//! A backend process that notes each write in a ledger, and now and then misbehaves after it.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use serde_json::{Value, json};

use crate::{CALL_TIMEOUT, Result};

/// Each of the kinds of misbehaviour meets one write in this many.
const ODDS: u32 = 4000;

/// Serves `address`, as it is written in settings, until it is killed.
pub fn serve(address: &str, ledger: &str) -> Result<()> {
    let ledger = &OpenOptions::new().append(true).open(ledger)?;
    let is_http = !address.starts_with("ipc:");
    std::thread::scope(|scope| {
        if let Some(address) = address.strip_prefix("http://") {
            for stream in TcpListener::bind(address)?.incoming().flatten() {
                scope.spawn(move || converse(BufReader::new(stream), is_http, ledger));
            }
        } else if let Some((_, path)) = address.split_once(':') {
            let _first_start = std::fs::remove_file(path);
            for stream in UnixListener::bind(path)?.incoming().flatten() {
                scope.spawn(move || converse(BufReader::new(stream), is_http, ledger));
            }
        }
        Ok(())
    })
}

fn converse(
    mut stream: BufReader<impl Read + Write>,
    is_http: bool,
    mut ledger: &File,
) -> io::Result<()> {
    let mut previous = String::new();
    loop {
        let (headers, body) = if is_http {
            read_http(&mut stream)?
        } else {
            (Vec::new(), read_line(&mut stream)?)
        };
        let request: Value = serde_json::from_str(&body)?;
        // On a stream the identity comes in bound params.
        let mut write = request["params"].clone();
        for (name, value) in headers {
            match name.as_str() {
                "x-hero-user" => write["user"] = value.into(),
                "x-hero-claims" => write["claims"] = value.split(',').collect(),
                _ => {}
            }
        }
        // One system call, so that a kill leaves either the whole line or none of it.
        ledger.write_all(format!("{write}\n").as_bytes())?;

        let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": write}).to_string();
        let frame = |body: &str| match is_http {
            true => format!(
                "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            ),
            false => format!("{body}\n"),
        };
        let mut dice = fastrand::Rng::with_seed(write["number"].as_u64().unwrap_or(0));
        let bytes = match dice.u32(..ODDS) {
            0 => return Ok(()),
            1 => return stream.get_mut().write_all(&frame(&reply).as_bytes()[..50]),
            2 => format!("<garbage> {}", frame(&previous)),
            3 => frame(&previous),
            4 => frame(&reply).repeat(2),
            5 => frame(
                r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}"#,
            ),
            6 => frame(&format!(
                r#"{{"result":"{}","id":{}}}"#,
                "x".repeat(200_000),
                request["id"]
            )),
            7 => {
                std::thread::sleep(CALL_TIMEOUT + Duration::from_millis(20));
                frame(&reply)
            }
            _ => frame(&reply),
        };
        stream.get_mut().write_all(bytes.as_bytes())?;
        previous = reply;
    }
}

/// The headers, with their names in lower case, and the body of a request or response.
pub fn read_http(stream: &mut impl BufRead) -> io::Result<(Vec<(String, String)>, String)> {
    let mut headers = Vec::new();
    read_line(stream)?;
    while let Some((name, value)) = read_line(stream)?.split_once(": ") {
        headers.push((name.to_lowercase(), value.to_owned()));
    }
    let length = headers
        .iter()
        .find(|(name, _)| name == "content-length")
        .and_then(|(_, value)| value.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body)?;
    Ok((headers, String::from_utf8_lossy(&body).into()))
}

fn read_line(stream: &mut impl BufRead) -> io::Result<String> {
    stream
        .lines()
        .next()
        .unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}
