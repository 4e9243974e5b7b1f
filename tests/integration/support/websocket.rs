//! The server's side of WebSocket, frame by frame, so that one thread can write while another reads.

use std::io::{BufReader, Read, Write};

use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use super::client::Head;

pub fn accept(stream: &mut BufReader<impl Read + Write>) -> Head {
    let head = Head::read(stream).unwrap();
    let key = tungstenite::handshake::derive_accept_key(
        head.header("sec-websocket-key").unwrap().as_bytes(),
    );
    let reply = format!(
        "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: {key}\r\n\r\n"
    );
    stream.get_mut().write_all(reply.as_bytes()).unwrap();
    head
}

/// `None` at anything but one whole text frame.
pub fn read_text(reader: &mut impl Read) -> Option<String> {
    let mut take = |count: u64| {
        let mut bytes = vec![0; count as usize];
        reader.read_exact(&mut bytes).ok().map(|()| bytes)
    };
    let number = |bytes: Vec<u8>| {
        bytes
            .into_iter()
            .fold(0, |number, byte| number << 8 | u64::from(byte))
    };
    let length = match take(2).filter(|start| start[0] == 0x81)?[1] & 0x7F {
        126 => number(take(2)?),
        127 => number(take(8)?),
        short => short.into(),
    };
    let mask = take(4)?;
    String::from_utf8(
        take(length)?
            .iter()
            .zip(mask.iter().cycle())
            .map(|(byte, mask)| byte ^ mask)
            .collect(),
    )
    .ok()
}

pub fn write_text(out: &mut impl Write, text: String) -> bool {
    let mut frame = Vec::new();
    Frame::message(text, OpCode::Data(Data::Text), true)
        .format(&mut frame)
        .unwrap();
    out.write_all(&frame).and_then(|()| out.flush()).is_ok()
}
