//! Reading past a message that is too large to keep, so that the calls around it are not lost with it.

use bytes::{Buf, Bytes, BytesMut};

const MAX_OUTLINE_BYTES: usize = 4096;
const MAX_SCALAR_BYTES: usize = 64;

/// Keeps only the outline of an object, such as `{"result":[],"id":7}`, which says whom it answers.
#[derive(Default)]
pub struct Skimmer {
    outline: Vec<u8>,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    /// The bytes so far of the current key or value at the top level.
    length: usize,
}

impl Skimmer {
    /// Takes the object's bytes off the front of `buffer`, and at its end gives the outline.
    pub fn skim(&mut self, buffer: &mut BytesMut) -> Option<Bytes> {
        let end = buffer.iter().position(|&byte| self.ends_with(byte));
        buffer.advance(end.map_or(buffer.len(), |end| end + 1));
        end.map(|_| std::mem::take(&mut self.outline).into())
    }

    fn ends_with(&mut self, byte: u8) -> bool {
        let before = self.depth;
        let is_structure = match byte {
            _ if std::mem::take(&mut self.is_escaped) => return false,
            b'\\' => {
                self.is_escaped = true;
                return false;
            }
            b'"' => {
                self.in_string = !self.in_string;
                true
            }
            _ if self.in_string => false,
            b'{' | b'[' => {
                self.depth += 1;
                true
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                true
            }
            b',' | b':' => true,
            _ if byte.is_ascii_whitespace() => return false,
            _ => false,
        };
        self.length = if is_structure { 0 } else { self.length + 1 };
        let is_kept =
            before.min(self.depth) <= 1 && self.length <= MAX_SCALAR_BYTES && byte.is_ascii();
        self.outline
            .extend((is_kept && self.outline.len() < MAX_OUTLINE_BYTES).then_some(byte));
        is_structure && self.depth == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outline_keeps_the_id_wherever_the_stream_is_cut() {
        let stream = r#"{"result": [{"id":1},"]}\"é\\"], "note":"a\"}é", "id": 7}{"next":1}"#;
        for part in 1..=stream.len() {
            let mut skimmer = Skimmer::default();
            let mut buffer = BytesMut::new();
            let mut parts = stream.as_bytes().chunks(part);
            let outline = parts.find_map(|part| {
                buffer.extend_from_slice(part);
                skimmer.skim(&mut buffer)
            });
            assert_eq!(outline.unwrap(), r#"{"result":[],"note":"a}","id":7}"#);
            buffer.extend(parts.flatten());
            assert_eq!(buffer, r#"{"next":1}"#);
        }
    }
}
