//! Hiding credentials in a body that passes through in parts.

use bytes::Bytes;
use memchr::memmem;

use super::Secrets;

/// Overwrites each secret with as many stars, so that the body keeps its length.
pub struct Masker {
    secrets: Secrets,
    /// The end of the last part, which may be the start of a secret.
    held: Vec<u8>,
}

impl Masker {
    /// A masker for one body.
    pub fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            held: Vec::new(),
        }
    }

    /// As much of the body up to the end of `part` as can be passed on.
    pub fn push(&mut self, part: Bytes) -> Bytes {
        if self.secrets.is_empty() {
            return part;
        }
        let mut bytes = std::mem::take(&mut self.held);
        bytes.extend_from_slice(&part);
        for secret in self.secrets.all() {
            for at in Vec::from_iter(memmem::find_iter(&bytes, secret)) {
                bytes[at..at + secret.len()].fill(b'*');
            }
        }
        let begun = |secret: &str| {
            (1..secret.len())
                .rev()
                .find(|&end| bytes.ends_with(&secret.as_bytes()[..end]))
        };
        let unsure = self.secrets.all().filter_map(begun).max().unwrap_or(0);
        self.held = bytes.split_off(bytes.len() - unsure);
        bytes.into()
    }

    /// What is left when the body has ended.
    pub fn finish(&mut self) -> Bytes {
        std::mem::take(&mut self.held).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_body_is_cut() {
        let body = Bytes::from("s3 s3cret-key, s3cret-ke");
        for cut in 0..body.len() {
            let mut masker = Masker::new(Secrets::among(["s3cret-key"]));
            let parts = [
                masker.push(body.slice(..cut)),
                masker.push(body.slice(cut..)),
                masker.finish(),
            ];
            assert_eq!(parts.concat(), b"s3 **********, s3cret-ke");
        }
    }
}
