//! Messages on a byte stream.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, SinkExt, StreamExt};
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
/// `logs_noise_without` is for a program's stdout, where banners and log lines stand between the messages.
pub fn link(
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + 'static,
    patience: Duration,
    logs_noise_without: Option<Arc<Secrets>>,
) -> Link {
    Link {
        is_noisy: logs_noise_without.is_some(),
        incoming: values(input, patience, logs_noise_without),
        outgoing: Box::pin(FramedWrite::new(output, Ending::Newline).sink_map_err(Fault::from)),
    }
}

/// The reading half of `link`.
pub fn values(
    input: impl AsyncRead + Send + Unpin + 'static,
    patience: Duration,
    logs_noise_without: Option<Arc<Secrets>>,
) -> BoxStream<'static, Result<Bytes, Fault>> {
    read(FramedRead::new(input, JsonValues { logs_noise_without, ..JsonValues::default() }), patience)
}

/// A link with a `Content-Length` header before each message, as in the Language Server Protocol.
pub fn content_length_link(
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + 'static,
    patience: Duration,
) -> Link {
    Link {
        is_noisy: false,
        incoming: read(FramedRead::new(input, Announced), patience),
        outgoing: Box::pin(FramedWrite::new(output, Ending::Announced).sink_map_err(Fault::from)),
    }
}

/// The messages, and an error if one that has begun does not end within `patience`. A message that was cut
/// off would otherwise swallow all later ones.
fn read(
    mut messages: FramedRead<
        impl AsyncRead + Send + Unpin + 'static,
        impl Decoder<Item = Bytes, Error = Fault> + Send + 'static,
    >,
    patience: Duration,
) -> BoxStream<'static, Result<Bytes, Fault>> {
    let mut deadline = None;
    Box::pin(stream::poll_fn(move |context| {
        let next = messages.poll_next_unpin(context);
        if next.is_ready() || messages.read_buffer().is_empty() {
            deadline = None;
            return next;
        }
        let expired =
            deadline.get_or_insert_with(|| Box::pin(tokio::time::sleep(patience))).poll_unpin(context);
        expired.map(|()| Some(Err(Fault::Garbled("a message began but did not end".into()))))
    }))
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
    /// The start of the line that is being skipped, if one is.
    noise: Option<Vec<u8>>,
}

impl Decoder for JsonValues {
    type Item = Bytes;
    type Error = Fault;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Bytes>, Fault> {
        loop {
            if let (Some(noise), Some(secrets)) = (&mut self.noise, &self.logs_noise_without) {
                let end = memchr::memchr(b'\n', buffer);
                let part = buffer.split_to(end.unwrap_or(buffer.len()));
                noise.extend(part.iter().take(MAX_HEADER_BYTES - noise.len()));
                if end.is_none() {
                    return Ok(None);
                }
                let line = secrets.excerpt(noise);
                tracing::info!("a backend wrote a line that is not JSON: {line}");
                self.noise = None;
            }
            match self.splitter.next(buffer, MAX_REPLY_BYTES) {
                Ok(message) => return Ok(message),
                Err(SplitError::TooLarge) => return Err(Fault::TooLarge(MAX_REPLY_BYTES)),
                Err(SplitError::NotJson(_)) if self.logs_noise_without.is_some() => {
                    (self.splitter, self.noise) = (Splitter::default(), Some(Vec::new()));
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
