//! The secret that signs session ids. It is kept in a file, so that sessions outlive a restart.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::process;

const FILE_NAME: &str = "signing.key";
const MIN_BYTES: usize = 32;

/// The key in `folder`, made at the first start. If none can be kept there, one for this run only.
pub fn load(folder: Option<&Path>) -> Result<Vec<u8>, String> {
    let fresh = BASE64_STANDARD.encode(process::random_secret()?);
    let kept = folder.ok_or_else(|| "there is no home folder".to_owned()).and_then(|folder| {
        read_or_create(folder, &fresh)
            .map_err(|error| format!("{}: {error}", folder.join(FILE_NAME).display()))
    });
    Ok(kept.unwrap_or_else(|cause| {
        tracing::warn!(
            "sessions will not outlive a restart, as no signing key can be kept ({cause}); set state_dir"
        );
        fresh.into_bytes()
    }))
}

fn read_or_create(folder: &Path, fresh: &str) -> io::Result<Vec<u8>> {
    let path = folder.join(FILE_NAME);
    if !path.exists() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        // Written whole, with mode 0600, before it gets its name. Of two gateways that start at once, one wins.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{fresh}")?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(&path) {
            Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => return Err(lost.error),
            _ => {}
        }
    }
    let key = fs::read(&path)?.trim_ascii().to_vec();
    if key.len() < MIN_BYTES {
        Err(io::Error::other(format!("it is shorter than {MIN_BYTES} bytes")))
    } else {
        Ok(key)
    }
}
