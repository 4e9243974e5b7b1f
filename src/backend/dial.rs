//! Opening a connection over TCP, TLS or a Unix socket.

use std::io;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use url::Url;

use super::Fault;
use crate::config::display_url;

/// Well below a call's time-out, so that another replica still gets its turn.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(30);
const BACKLOG_PAUSE: Duration = Duration::from_millis(5);

/// A connection of any kind.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {
    /// Whether bytes or a close have arrived. If so, the socket is of no further use.
    fn has_input(&self) -> bool;

    fn is_encrypted(&self) -> bool {
        false
    }
}

impl Socket for TcpStream {
    /// Asks the kernel, since a write would succeed even after a close that the runtime has not seen yet.
    fn has_input(&self) -> bool {
        !would_block(SockRef::from(self).peek(&mut [MaybeUninit::uninit()]))
    }
}

impl Socket for UnixStream {
    /// What the runtime has seen is enough, since a write after a close fails with nothing sent.
    fn has_input(&self) -> bool {
        !would_block(self.try_read(&mut [0]))
    }
}

impl Socket for TlsStream<TcpStream> {
    fn has_input(&self) -> bool {
        self.get_ref().0.has_input()
    }

    fn is_encrypted(&self) -> bool {
        true
    }
}

fn would_block(read: io::Result<usize>) -> bool {
    read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

/// Where to connect.
#[derive(Clone)]
pub enum Target {
    /// The host and port of a URL, with TLS if its scheme says so.
    Url(Url),
    /// A Unix socket.
    Unix(PathBuf),
}

impl Target {
    pub(super) async fn connect(&self) -> Result<Box<dyn Socket>, Fault> {
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, self.open()).await;
        connected
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
            .map_err(|cause| self.unreachable(cause))
    }

    pub(super) fn unreachable(&self, cause: impl ToString) -> Fault {
        let address = match self {
            Self::Url(url) => display_url(url),
            Self::Unix(path) => path.display().to_string(),
        };
        Fault::Unreachable { address, cause: cause.to_string() }
    }

    async fn open(&self) -> io::Result<Box<dyn Socket>> {
        let url = match self {
            Self::Url(url) => url,
            Self::Unix(path) => loop {
                // Where TCP would wait for room in the listener's backlog, a Unix socket refuses.
                match UnixStream::connect(path).await {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        tokio::time::sleep(BACKLOG_PAUSE).await
                    }
                    connected => return Ok(Box::new(connected?)),
                }
            },
        };
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let stream = TcpStream::connect((host, url.port_or_known_default().unwrap_or_default())).await?;
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        if !matches!(url.scheme(), "https" | "wss") {
            return Ok(Box::new(stream));
        }
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let tls = TLS.as_ref().map_err(|error| io::Error::other(error.clone()))?;
        Ok(Box::new(tls.connect(name, stream).await?))
    }
}

/// Trusts the system's roots, or those in `SSL_CERT_FILE` or `SSL_CERT_DIR`.
static TLS: LazyLock<Result<TlsConnector, rustls::Error>> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    found.errors.iter().for_each(|error| tracing::warn!("cannot load root certificates: {error}"));
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config).into())
});
