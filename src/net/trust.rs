//! Which certificates a server may show.

use std::sync::{Arc, LazyLock, OnceLock};

use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;

use crate::config::Authorities;

/// The system's roots, or those in `SSL_CERT_FILE` or `SSL_CERT_DIR`.
static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    found.errors.iter().for_each(|error| tracing::warn!("cannot load root certificates: {error}"));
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
    connector: OnceLock<Result<TlsConnector, rustls::Error>>,
}

impl Trust {
    /// Trust in `private` too, if there are such.
    pub fn new(private: Option<&Authorities>) -> Self {
        let own = private.map(|ca| Roots { private: ca.certificates.clone(), connector: OnceLock::new() });
        Self(own.map_or_else(|| Arc::clone(&SYSTEM), Arc::new))
    }

    pub(super) fn connector(&self) -> Result<TlsConnector, rustls::Error> {
        let build = || {
            let mut roots = SYSTEM_ROOTS.clone();
            roots.add_parsable_certificates(self.0.private.iter().cloned());
            let config =
                ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
                    .with_safe_default_protocol_versions()?
                    .with_root_certificates(roots)
                    .with_no_client_auth();
            Ok(Arc::new(config).into())
        };
        self.0.connector.get_or_init(build).clone()
    }
}
