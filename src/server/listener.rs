//! Listening on TCP and Unix sockets.

use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixSocket, UnixStream};

use crate::config::{ListenAddr, SocketMode};
use crate::identity::PeerAddr;
use crate::support::sync::lock;

const BACKLOG: u32 = 4096;
/// Otherwise a writer is woken only when megabytes have drained, and a slow but steady reader looks stalled.
#[cfg(target_os = "linux")]
const MAX_UNSENT_BYTES: u32 = 128 << 10;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LAST_PAUSE: Duration = Duration::from_secs(1);
const WARNING_PAUSE: Duration = Duration::from_mins(1);

/// Why an address cannot be bound.
#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("cannot listen on {0}: it is in use; choose another with --listen")]
    InUse(ListenAddr),
    #[error("cannot listen on {0}: {1}")]
    Other(ListenAddr, io::Error),
}

/// An accepted connection.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

enum Bound {
    Tcp(TcpListener),
    Unix(UnixListener),
}

/// A bound socket. A Unix socket's file goes with it.
pub struct Listener {
    socket: Bound,
    address: ListenAddr,
    last_warning: Mutex<Option<Instant>>,
}

impl Listener {
    /// Binds `address`. A Unix socket gets `mode`.
    pub async fn bind(address: &ListenAddr, mode: Option<SocketMode>) -> Result<Self, ListenError> {
        let bound = match address {
            ListenAddr::Tcp(address) => bind_tcp(*address),
            ListenAddr::Unix(path) => bind_unix(path, mode).await,
        };
        let listener = bound.map(|(socket, address)| Self {
            socket,
            address,
            last_warning: Mutex::default(),
        });
        listener.map_err(|error| match error.kind() {
            io::ErrorKind::AddrInUse => ListenError::InUse(address.clone()),
            _ => ListenError::Other(address.clone(), error),
        })
    }

    /// Its address, with the real port if 0 was asked for.
    pub fn address(&self) -> &ListenAddr {
        &self.address
    }

    /// The next connection. While accepting fails, as it does without file descriptors, this backs off.
    pub async fn accept(&self) -> (Box<dyn Stream>, PeerAddr) {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.try_accept().await {
                Ok(stream) => return stream,
                Err(error) => self.warn(&error),
            }
            tokio::time::sleep(pause).await;
            pause = LAST_PAUSE.min(pause * 2);
        }
    }

    /// Stops listening, and gives the connections that were waiting, which would otherwise be reset.
    pub fn close(self) -> Vec<(Box<dyn Stream>, PeerAddr)> {
        std::iter::from_fn(|| self.accept_waiting().ok())
            .take(BACKLOG as usize)
            .collect()
    }

    fn warn(&self, error: &io::Error) {
        let mut last = lock(&self.last_warning);
        if last.is_none_or(|last| last.elapsed() >= WARNING_PAUSE) {
            tracing::warn!("cannot accept on {}: {error}", self.address);
            *last = Some(Instant::now());
        }
    }

    /// Asks the kernel, since the runtime may not have seen the latest connections yet.
    fn accept_waiting(&self) -> io::Result<(Box<dyn Stream>, PeerAddr)> {
        let (socket, address) = match &self.socket {
            Bound::Tcp(listener) => SockRef::from(listener).accept(),
            Bound::Unix(listener) => SockRef::from(listener).accept(),
        }?;
        socket.set_nonblocking(true)?;
        Ok(match address.as_socket() {
            Some(address) => (
                Box::new(TcpStream::from_std(socket.into())?),
                PeerAddr::Tcp(address.ip()),
            ),
            None => (
                Box::new(UnixStream::from_std(socket.into())?),
                PeerAddr::Unix,
            ),
        })
    }

    async fn try_accept(&self) -> io::Result<(Box<dyn Stream>, PeerAddr)> {
        Ok(match &self.socket {
            Bound::Tcp(listener) => {
                let (stream, address) = listener.accept().await?;
                (Box::new(stream), PeerAddr::Tcp(address.ip()))
            }
            Bound::Unix(listener) => (Box::new(listener.accept().await?.0), PeerAddr::Unix),
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let ListenAddr::Unix(path) = &self.address {
            let _already_gone = std::fs::remove_file(path);
        }
    }
}

fn bind_tcp(address: std::net::SocketAddr) -> io::Result<(Bound, ListenAddr)> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    // Accepted connections inherit these.
    socket.set_nodelay(true)?;
    #[cfg(target_os = "linux")]
    SockRef::from(&socket).set_tcp_notsent_lowat(MAX_UNSENT_BYTES)?;
    socket.bind(address)?;
    let listener = socket.listen(BACKLOG)?;
    let address = ListenAddr::Tcp(listener.local_addr()?);
    Ok((Bound::Tcp(listener), address))
}

async fn bind_unix(path: &Path, mode: Option<SocketMode>) -> io::Result<(Bound, ListenAddr)> {
    let is_socket = path
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.file_type().is_socket());
    if is_socket
        && UnixStream::connect(path)
            .await
            .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    {
        // A process that was killed left it behind.
        std::fs::remove_file(path)?;
    }
    let socket = UnixSocket::new_stream()?;
    socket.bind(path)?;
    // No one can connect before it listens, so no one gets in under the umask's mode.
    if let Some(mode) = mode {
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode.0))?;
    }
    Ok((
        Bound::Unix(socket.listen(BACKLOG)?),
        ListenAddr::Unix(path.into()),
    ))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_accepted_connection_shows_a_slow_readers_progress() {
        let Ok((Bound::Tcp(listener), _)) = bind_tcp(([127, 0, 0, 1], 0).into()) else {
            panic!()
        };
        let _client = TcpStream::connect(listener.local_addr().unwrap())
            .await
            .unwrap();
        let (accepted, _) = listener.accept().await.unwrap();
        assert_eq!(
            SockRef::from(&accepted).tcp_notsent_lowat().unwrap(),
            MAX_UNSENT_BYTES
        );
    }
}
