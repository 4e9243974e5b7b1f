//! Messages on a byte stream.

use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::SinkExt;
use httparse::Status;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{Decoder, Encoder, FramedRead, FramedWrite};

use super::Link;
use crate::backend::secrets::Secrets;
use crate::backend::{Fault, MAX_REPLY_BYTES};
use crate::jsonrpc::{SplitError, Splitter};
use crate::text;

const MAX_HEADER_BYTES: usize = 8 << 10;

/// A link that reads JSON objects however they are spaced, and ends each that it writes with a newline.
pub fn link(input: impl AsyncRead + Send + 'static, output: impl AsyncWrite + Send + 'static) -> Link {
    join(FramedRead::new(input, JsonValues::default()), FramedWrite::new(output, Ending::Newline))
}

/// The same for a program's stdout, where banners and log lines stand between the messages.
pub fn noisy_link(
    input: impl AsyncRead + Send + 'static,
    output: impl AsyncWrite + Send + 'static,
    secrets: Arc<Secrets>,
) -> Link {
    let values = JsonValues { logs_noise_without: Some(secrets), ..JsonValues::default() };
    Link { is_noisy: true, ..join(FramedRead::new(input, values), FramedWrite::new(output, Ending::Newline)) }
}

/// A link with a `Content-Length` header before each message, as in the Language Server Protocol.
pub fn content_length_link(
    input: impl AsyncRead + Send + 'static,
    output: impl AsyncWrite + Send + 'static,
) -> Link {
    join(FramedRead::new(input, Announced), FramedWrite::new(output, Ending::Announced))
}

fn join(
    input: FramedRead<
        impl AsyncRead + Send + 'static,
        impl Decoder<Item = Bytes, Error = Fault> + Send + 'static,
    >,
    output: FramedWrite<impl AsyncWrite + Send + 'static, Ending>,
) -> Link {
    Link { incoming: Box::pin(input), outgoing: Box::pin(output.sink_map_err(Fault::from)), is_noisy: false }
}

/// How a reader knows where a message ends.
enum Ending {
    Newline,
    Announced,
}

impl Encoder<Bytes> for Ending {
    type Error = io::Error;

    fn encode(&mut self, message: Bytes, buffer: &mut BytesMut) -> io::Result<()> {
        match self {
            Self::Newline => buffer.put(message.chain(b"\n".as_slice())),
            Self::Announced => {
                buffer.put(format!("Content-Length: {}\r\n\r\n", message.len()).as_bytes().chain(message))
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct JsonValues {
    splitter: Splitter,
    /// If set, a line that is not JSON is logged, less these secrets, and skipped.
    logs_noise_without: Option<Arc<Secrets>>,
    is_in_noise: bool,
}

impl Decoder for JsonValues {
    type Item = Bytes;
    type Error = Fault;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Bytes>, Fault> {
        loop {
            if let Some(secrets) = self.logs_noise_without.as_ref().filter(|_| self.is_in_noise) {
                let end = memchr::memchr(b'\n', buffer);
                if end.is_none() && buffer.len() < MAX_HEADER_BYTES {
                    return Ok(None);
                }
                let line = buffer.split_to(end.unwrap_or(buffer.len()));
                tracing::info!("a backend wrote a line that is not JSON: {}", secrets.excerpt(&line));
                self.is_in_noise = end.is_none();
                continue;
            }
            match self.splitter.next(buffer, MAX_REPLY_BYTES) {
                Ok(message) => return Ok(message),
                Err(SplitError::TooLarge) => return Err(Fault::TooLarge(MAX_REPLY_BYTES)),
                Err(SplitError::NotJson(_)) if self.logs_noise_without.is_some() => {
                    (self.splitter, self.is_in_noise) = (Splitter::default(), true);
                }
                Err(SplitError::NotJson(start)) => {
                    return Err(Fault::Garbled(format!("it is not a JSON object: {start}")));
                }
            }
        }
    }
}

struct Announced;

impl Decoder for Announced {
    type Item = Bytes;
    type Error = Fault;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Bytes>, Fault> {
        buffer.advance(buffer.len() - buffer.trim_ascii_start().len());
        let garbled =
            || Fault::Garbled(format!("it has no valid Content-Length header: {}", text::excerpt(&buffer)));
        let mut slots = [httparse::EMPTY_HEADER; 8];
        let (start, headers) = match httparse::parse_headers(buffer, &mut slots) {
            Ok(Status::Complete(parsed)) => parsed,
            Ok(Status::Partial) if buffer.len() <= MAX_HEADER_BYTES => return Ok(None),
            _ => return Err(garbled()),
        };
        let header = headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let length: usize = header
            .and_then(|header| std::str::from_utf8(header.value).ok()?.parse().ok())
            .ok_or_else(garbled)?;
        if length > MAX_REPLY_BYTES {
            return Err(Fault::TooLarge(MAX_REPLY_BYTES));
        }
        Ok((buffer.len() >= start + length).then(|| buffer.split_to(start + length).freeze().slice(start..)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode_in_parts(
        mut decoder: impl Decoder<Item = Bytes, Error = Fault>,
        stream: &str,
        part: usize,
    ) -> Vec<Bytes> {
        let (mut buffer, mut messages) = (BytesMut::new(), Vec::new());
        for part in stream.as_bytes().chunks(part) {
            buffer.extend_from_slice(part);
            messages.extend(std::iter::from_fn(|| decoder.decode(&mut buffer).unwrap()));
        }
        messages
    }

    #[test]
    fn announced_messages_come_out_whole_wherever_the_stream_is_cut() {
        let stream = "Content-Length: 4\r\nContent-Type: a/b\r\n\r\n\"é\"\r\ncontent-length:2\n\n{}";
        for part in 1..=stream.len() {
            assert_eq!(decode_in_parts(Announced, stream, part), ["\"é\"", "{}"]);
        }
    }

    #[test]
    fn noise_is_skipped_to_the_end_of_its_line_wherever_the_stream_is_cut() {
        let stream = "Starting {\"id\":1}\n{\"a\":1}[INFO] done\n{\"cut\n{}\n";
        for part in 1..=stream.len() {
            let decoder =
                JsonValues { logs_noise_without: Some(Secrets::among([]).into()), ..JsonValues::default() };
            assert_eq!(decode_in_parts(decoder, stream, part), ["{\"a\":1}", "{}"]);
        }
    }
}
