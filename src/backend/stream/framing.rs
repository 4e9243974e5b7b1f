//! Messages on a byte stream.

use std::io;

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::SinkExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{Decoder, Encoder, FramedRead, FramedWrite};

use super::Link;
use crate::backend::{Fault, MAX_REPLY_BYTES};
use crate::jsonrpc::{SplitError, Splitter};

/// A link that reads JSON objects however they are spaced, and ends each that it writes with a newline.
pub fn link(input: impl AsyncRead + Send + 'static, output: impl AsyncWrite + Send + 'static) -> Link {
    Link {
        incoming: Box::pin(FramedRead::new(input, JsonValues::default())),
        outgoing: Box::pin(FramedWrite::new(output, JsonValues::default()).sink_map_err(Fault::from)),
    }
}

#[derive(Default)]
struct JsonValues(Splitter);

impl Decoder for JsonValues {
    type Item = Bytes;
    type Error = Fault;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Bytes>, Fault> {
        self.0.next(buffer, MAX_REPLY_BYTES).map_err(|error| match error {
            SplitError::NotJson(start) => Fault::Garbled(format!("it is not a JSON object: {start}")),
            SplitError::TooLarge => Fault::TooLarge(MAX_REPLY_BYTES),
        })
    }
}

impl Encoder<Bytes> for JsonValues {
    type Error = io::Error;

    fn encode(&mut self, message: Bytes, buffer: &mut BytesMut) -> io::Result<()> {
        buffer.put(message);
        buffer.put_u8(b'\n');
        Ok(())
    }
}
