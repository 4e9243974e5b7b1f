//! Opening a connection over TCP, TLS or a Unix socket.

use std::io;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::time::Duration;

use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::client::TlsStream;
use url::Url;

use super::{Fault, Trust};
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
    Url(Url, Trust),
    /// A Unix socket.
    Unix(PathBuf),
}

impl Target {
    /// A new connection.
    pub async fn connect(&self) -> Result<Box<dyn Socket>, Fault> {
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, self.open()).await;
        connected
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
            .map_err(|cause| self.unreachable(cause))
    }

    /// The fault for a connection that could not be made.
    pub fn unreachable(&self, cause: impl ToString) -> Fault {
        let address = match self {
            Self::Url(url, _) => display_url(url),
            Self::Unix(path) => path.display().to_string(),
        };
        Fault::Unreachable {
            address,
            cause: cause.to_string(),
        }
    }

    async fn open(&self) -> io::Result<Box<dyn Socket>> {
        let (url, trust) = match self {
            Self::Url(url, trust) => (url, trust),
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
        let stream =
            TcpStream::connect((host, url.port_or_known_default().unwrap_or_default())).await?;
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        if !matches!(url.scheme(), "https" | "wss") {
            return Ok(Box::new(stream));
        }
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let tls = tokio_rustls::TlsConnector::from(trust.config().map_err(io::Error::other)?);
        Ok(Box::new(tls.connect(name, stream).await?))
    }
}
