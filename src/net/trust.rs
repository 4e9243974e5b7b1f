//! Which certificates a server may show.

use std::sync::{Arc, LazyLock, OnceLock};

use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};

use crate::config::Authorities;

/// The system's roots, or those in `SSL_CERT_FILE` or `SSL_CERT_DIR`.
static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        tracing::warn!("cannot load root certificates: {error}");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    roots
});
static SYSTEM: LazyLock<Arc<Roots>> = LazyLock::new(Arc::default);

/// The system's authorities and any private ones. Nothing is loaded before the first handshake.
#[derive(Clone)]
pub struct Trust(Arc<Roots>);

#[derive(Default)]
struct Roots {
    private: Vec<CertificateDer<'static>>,
    config: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
}

impl Trust {
    /// Trust in `private` too, if there are such.
    pub fn new(private: Option<&Authorities>) -> Self {
        let own = private.map(|ca| Roots {
            private: ca.certificates.clone(),
            config: OnceLock::new(),
        });
        Self(own.map_or_else(|| Arc::clone(&SYSTEM), Arc::new))
    }

    pub(super) fn config(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        let build = || {
            let mut roots = SYSTEM_ROOTS.clone();
            roots.add_parsable_certificates(self.0.private.iter().cloned());
            config_with(roots)
        };
        self.0.config.get_or_init(build).clone()
    }

    /// The settings for a client that will make no handshake.
    pub(super) fn nobody() -> Result<Arc<ClientConfig>, rustls::Error> {
        config_with(RootCertStore::empty())
    }
}

fn config_with(roots: RootCertStore) -> Result<Arc<ClientConfig>, rustls::Error> {
    let config =
        ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
    Ok(config.into())
}
