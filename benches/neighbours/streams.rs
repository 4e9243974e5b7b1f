//! A `tcp://` backend that misbehaves as its methods' names say.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::common::Result;

/// Starts it, and gives its address. A flood comes in writes of `size` notifications.
pub fn start(size: usize) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = format!("tcp://{}", listener.local_addr()?);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || serve(stream, size));
        }
    });
    Ok(address)
}

fn serve(stream: TcpStream, size: usize) -> Result<()> {
    let output = Arc::new(Mutex::new(stream.try_clone()?));
    let write = |output: &Mutex<TcpStream>, text: &str| -> Result<()> {
        let mut output = output.lock().map_err(|_| "a writer has panicked")?;
        Ok(output.write_all(text.as_bytes())?)
    };
    let mut doomed = 0;
    let mut is_silent = false;
    let mut is_flooding = false;
    for line in BufReader::new(&stream).lines() {
        let request: Value = serde_json::from_str(&line?)?;
        match request["method"].as_str() {
            Some("drop") => doomed += 1,
            Some("silence") => is_silent = true,
            _ if is_silent => {}
            method => {
                write(
                    &output,
                    &json!({"id": request["id"], "result": {"ok": true}}).to_string(),
                )?;
                if method == Some("flood") && !std::mem::replace(&mut is_flooding, true) {
                    let output = Arc::clone(&output);
                    let flood = r#"{"jsonrpc":"2.0","method":"tick","params":[1]}"#.repeat(size);
                    std::thread::spawn(move || {
                        while write(&output, &flood).is_ok() {
                            std::thread::yield_now();
                        }
                    });
                }
            }
        }
        if doomed == size {
            return Ok(stream.shutdown(Shutdown::Both)?);
        }
    }
    Ok(())
}
