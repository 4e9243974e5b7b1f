//! Finding where each message ends in a stream of JSON objects, however the bytes arrive.

use bytes::{Buf, Bytes, BytesMut};

const LOOKAHEAD: usize = 64;

/// Why a stream cannot be split any further.
#[derive(Debug, PartialEq)]
pub enum SplitError {
    /// Something that is not a JSON object.
    NotJson,
    /// A message passed the size limit.
    TooLarge,
}

/// Splits a byte stream into objects. It looks at each byte once, so a message in many parts stays cheap.
#[derive(Default)]
pub struct Splitter {
    scanned: usize,
    depth: usize,
    in_string: bool,
}

impl Splitter {
    /// Takes the next whole message of at most `limit` bytes off the front of `buffer`.
    pub fn next(
        &mut self,
        buffer: &mut BytesMut,
        limit: usize,
    ) -> Result<Option<Bytes>, SplitError> {
        if self.scanned == 0 {
            buffer.advance(buffer.len() - buffer.trim_ascii_start().len());
            // An object goes on with a key or with its end. Prose that starts with a brace does not.
            let start = &buffer[..buffer.len().min(LOOKAHEAD)];
            match (
                start.first(),
                start
                    .iter()
                    .skip(1)
                    .find(|byte| !byte.is_ascii_whitespace()),
            ) {
                (None | Some(b'{'), None) if start.len() < LOOKAHEAD => return Ok(None),
                (Some(b'{'), None | Some(b'"' | b'}')) => {}
                _ => return Err(SplitError::NotJson),
            }
        }
        while let Some(rest) = buffer.get(self.scanned..) {
            let found = match self.in_string {
                true => memchr::memchr3(b'"', b'\\', b'\n', rest),
                false => rest
                    .iter()
                    .position(|byte| matches!(byte, b'"' | b'{' | b'}')),
            };
            let Some(found) = found else {
                self.scanned = buffer.len();
                break;
            };
            self.scanned += found + 1;
            match rest[found] {
                b'"' => self.in_string = !self.in_string,
                b'\\' => self.scanned += 1,
                b'\n' => return Err(SplitError::NotJson),
                b'{' => self.depth += 1,
                _ => self.depth = self.depth.saturating_sub(1),
            }
            if self.depth == 0 && self.scanned <= limit {
                return Ok(Some(
                    buffer.split_to(std::mem::take(&mut self.scanned)).freeze(),
                ));
            }
        }
        if self.scanned > limit {
            Err(SplitError::TooLarge)
        } else {
            Ok(None)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(stream: &str, part: usize, limit: usize) -> Result<Vec<Bytes>, SplitError> {
        let mut splitter = Splitter::default();
        let mut buffer = BytesMut::new();
        let mut messages = Vec::new();
        for part in stream.as_bytes().chunks(part) {
            buffer.extend_from_slice(part);
            while let Some(message) = splitter.next(&mut buffer, limit)? {
                messages.push(message);
            }
        }
        Ok(messages)
    }

    #[test]
    fn messages_come_out_whole_wherever_the_stream_is_cut() {
        let messages = [r#"{"a":"}\"{\\"}"#, "{\r\n  \"b\": [{}, \"é\"]\n}", "{}"];
        let stream = format!(" \n{}{}\r\n{}\n", messages[0], messages[1], messages[2]);
        for part in 1..=stream.len() {
            assert_eq!(split(&stream, part, 100).unwrap(), messages);
        }
    }

    #[test]
    fn garbage_and_oversized_messages_are_errors() {
        assert_eq!(split("{} HTTP/1.1 400", 99, 100), Err(SplitError::NotJson));
        assert!(matches!(
            split("{\"cut\n{}", 99, 100),
            Err(SplitError::NotJson)
        ));
        assert_eq!(split(r#"{"a":1}"#, 1, 7).unwrap().len(), 1);
        assert_eq!(split(r#"{"a":12}"#, 99, 7), Err(SplitError::TooLarge));
    }
}
