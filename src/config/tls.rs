//! Certificates and keys, which are read and checked with the settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use schemars::JsonSchema;
use serde::Deserialize;

use super::ValueError;
use super::address;
use super::error::KeyError;
use crate::support::inputs::Inputs;

const MAX_BYTES: usize = 4 << 20;

/// TLS for every TCP listener.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    /// A PEM file with the gateway's certificate, and then any intermediate ones.
    pub certificate: PathBuf,
    /// A PEM file with its private key.
    pub key: PathBuf,
    /// What the files hold.
    #[serde(skip)]
    pub loaded: Option<Arc<CertifiedKey>>,
}

impl TlsSettings {
    pub(super) fn load(&mut self, folder: &Path, inputs: &mut Inputs) -> Result<(), KeyError> {
        let chain = certificates(&mut self.certificate, folder, inputs)
            .map_err(|cause| KeyError::new("certificate", cause))?;
        let pem =
            read(&mut self.key, folder, inputs).map_err(|cause| KeyError::new("key", cause))?;
        // The parser's own errors quote the file.
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes())
            .map_err(|_| KeyError::new("key", ValueError::NoPrivateKey(self.key.clone())))?;
        let pair =
            CertifiedKey::from_der(chain, key, &rustls::crypto::aws_lc_rs::default_provider())
                .map_err(|error| KeyError::new("key", ValueError::KeyMismatch(error)))?;
        self.loaded = Some(pair.into());
        Ok(())
    }
}

/// A PEM file of certificate authorities to trust besides the system's.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Authorities {
    /// The file.
    pub path: PathBuf,
    /// What it holds.
    #[serde(skip)]
    pub certificates: Vec<CertificateDer<'static>>,
}

impl Authorities {
    pub(super) fn load(&mut self, folder: &Path, inputs: &mut Inputs) -> Result<(), ValueError> {
        self.certificates = certificates(&mut self.path, folder, inputs)?;
        let check =
            |certificate: &CertificateDer<'_>| RootCertStore::empty().add(certificate.clone());
        let checked = self.certificates.iter().try_for_each(check);
        checked.map_err(|error| ValueError::BadCertificate(self.path.clone(), error))
    }
}

fn certificates(
    path: &mut PathBuf,
    folder: &Path,
    inputs: &mut Inputs,
) -> Result<Vec<CertificateDer<'static>>, ValueError> {
    let pem = read(path, folder, inputs)?;
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| ValueError::NoCertificate(path.clone()))
}

fn read(path: &mut PathBuf, folder: &Path, inputs: &mut Inputs) -> Result<String, ValueError> {
    // An error about such a path would show the key.
    if path.to_string_lossy().contains("-----BEGIN") {
        return Err("expected the path of a PEM file, not its content".into());
    }
    address::anchor(path, folder);
    Ok(inputs.read(path, MAX_BYTES)?)
}
