//! Listening on TCP and Unix sockets.

use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, UnixListener, UnixStream};

use crate::config::ListenAddr;
use crate::identity::Peer;

const BACKLOG: u32 = 4096;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LAST_PAUSE: Duration = Duration::from_secs(1);

/// An accepted connection.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
}

/// A bound socket. A Unix socket's file goes with it.
pub struct Listener {
    socket: Socket,
    address: ListenAddr,
}

impl Listener {
    /// Binds `address`.
    pub async fn bind(address: &ListenAddr) -> Result<Self, String> {
        let bound = match address {
            ListenAddr::Tcp(address) => bind_tcp(*address),
            ListenAddr::Unix(path) => bind_unix(path).await,
        };
        bound.map_err(|error| match error.kind() {
            io::ErrorKind::AddrInUse => {
                format!("cannot listen on {address}: it is in use; choose another with --listen")
            }
            _ => format!("cannot listen on {address}: {error}"),
        })
    }

    /// Its address, with the real port if 0 was asked for.
    pub fn address(&self) -> &ListenAddr {
        &self.address
    }

    /// The next connection. While accepting fails, as it does without file descriptors, this backs off.
    pub async fn accept(&self) -> (Box<dyn Stream>, Peer) {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.try_accept().await {
                Ok(stream) => return stream,
                Err(error) if pause == FIRST_PAUSE => {
                    tracing::warn!("cannot accept on {}: {error}", self.address)
                }
                Err(_) => {}
            }
            tokio::time::sleep(pause).await;
            pause = LAST_PAUSE.min(pause * 2);
        }
    }

    async fn try_accept(&self) -> io::Result<(Box<dyn Stream>, Peer)> {
        Ok(match &self.socket {
            Socket::Tcp(listener) => {
                let (stream, address) = listener.accept().await?;
                (Box::new(stream), Peer::Tcp(address.ip()))
            }
            Socket::Unix(listener) => (Box::new(listener.accept().await?.0), Peer::Unix),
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

fn bind_tcp(address: std::net::SocketAddr) -> io::Result<Listener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted connections inherit this.
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    let listener = socket.listen(BACKLOG)?;
    Ok(Listener { address: ListenAddr::Tcp(listener.local_addr()?), socket: Socket::Tcp(listener) })
}

async fn bind_unix(path: &Path) -> io::Result<Listener> {
    let is_socket = path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_socket());
    if is_socket
        && UnixStream::connect(path)
            .await
            .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    {
        // A process that was killed left it behind.
        std::fs::remove_file(path)?;
    }
    Ok(Listener { socket: Socket::Unix(UnixListener::bind(path)?), address: ListenAddr::Unix(path.into()) })
}
