//! What a script prints, of which the start and the end are kept.

const KEPT_AT_EACH_END: usize = 8 << 10;

#[derive(Default)]
pub struct Logs {
    start: Vec<u8>,
    end: Vec<u8>,
    /// The bytes that were printed.
    pub total: usize,
}

impl Logs {
    pub fn push(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(KEPT_AT_EACH_END - self.start.len()));
        self.start.extend_from_slice(first);
        self.end.extend_from_slice(rest);
        self.end
            .drain(..self.end.len().saturating_sub(KEPT_AT_EACH_END));
        self.total += bytes.len();
    }

    pub fn text(&self) -> String {
        let gap = match self.total - self.start.len() - self.end.len() {
            0 => String::new(),
            count => format!("\n… {count} bytes are left out …\n"),
        };
        String::from_utf8_lossy(&[&self.start, gap.as_bytes(), &self.end].concat()).into()
    }
}
