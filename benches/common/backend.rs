//! A backend that does as little as a correct one can: it finds the request's id and sends a fixed result.

use std::io;
use std::path::{Path, PathBuf};

use memchr::memmem::find;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

/// Appears in every successful reply, through any proxy, and in no error.
pub const SUCCESS_MARK: &str = "order-4711";

/// Serves on a socket in `folder`, on a thread of its own.
pub fn start(folder: &Path) -> io::Result<PathBuf> {
    let path = folder.join("backend.sock");
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let listener = runtime.block_on(async { UnixListener::bind(&path) })?;
    std::thread::spawn(move || {
        runtime.block_on(async {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream));
            }
        });
    });
    Ok(path)
}

/// A list of orders of about `bytes`. A call gets it by giving that number as its `customer`.
pub fn orders(bytes: usize) -> String {
    let order = format!(
        r#"{{"id":"{SUCCESS_MARK}","status":"placed","total_cents":2800,"note":"Leave it with the neighbours"}}"#
    );
    format!(
        "[{}]",
        vec![order.as_str(); bytes / (order.len() + 1)].join(",")
    )
}

async fn serve(mut stream: UnixStream) -> io::Result<()> {
    let mut request = Vec::with_capacity(4096);
    let small = format!(r#"{{"id":"{SUCCESS_MARK}","status":"placed","total_cents":2800}}"#);
    while stream.read_buf(&mut request).await? > 0 {
        if request.starts_with(b"GET /health") {
            return stream
                .write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
                .await;
        }
        // Requests come one at a time and in few parts, and each body ends with a brace.
        if !request.ends_with(b"}") {
            continue;
        }
        let number_after = |key: &[u8]| {
            let digits = request[find(&request, key)? + key.len()..]
                .iter()
                .take_while(|byte| byte.is_ascii_digit());
            Some(digits.fold(0, |number, digit| 10 * number + usize::from(digit - b'0')))
        };
        let id = number_after(br#""id":"#).unwrap_or(0);
        let large = number_after(br#""customer":""#).map(orders);
        let body = format!(
            r#"{{"jsonrpc":"2.0","id":{id},"result":{}}}"#,
            large.as_ref().unwrap_or(&small)
        );
        let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length:";
        stream
            .write_all(format!("{head} {}\r\n\r\n{body}", body.len()).as_bytes())
            .await?;
        request.clear();
    }
    Ok(())
}
