//! Accepts connections, through TLS if the controller has a certificate.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use super::certificate::Certificate;

/// Room for a whole fleet that reconnects at once.
const BACKLOG: u32 = 16384;
const HANDSHAKE_TIME: Duration = Duration::from_secs(20);

pub struct Listener {
    tcp: TcpListener,
    tls: Option<Certificate>,
    /// Each is a task of its own, so that a silent client holds up no other.
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener {
    pub fn new(tcp: TcpListener, tls: Option<Certificate>) -> Listener {
        Listener { tcp, tls, handshakes: JoinSet::new() }
    }

    pub fn certificate(&self) -> Option<Certificate> {
        self.tls.clone()
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }
}

impl axum::serve::Listener for Listener {
    type Io = Either<TcpStream, Box<TlsStream<TcpStream>>>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = axum::serve::Listener::accept(&mut self.tcp) => {
                    let _ = stream.set_nodelay(true);
                    let Some(tls) = &self.tls else { return (Either::Left(stream), peer) };
                    let handshake = timeout(HANDSHAKE_TIME, tls.acceptor().accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some((stream, peer))) = ended {
                        return (Either::Right(Box::new(stream)), peer);
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

/// Where a request came from.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

impl Connected<IncomingStream<'_, Listener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Peer {
        Peer(stream.remote_addr().ip())
    }
}

pub fn bind(address: SocketAddr) -> std::io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, address))
}

/// Each agent holds one open, and the usual soft limit is 1,024 files.
pub fn allow_many_connections() {
    #[cfg(unix)]
    {
        use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
        let raised =
            getrlimit(RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(RLIMIT_NOFILE, hard, hard));
        if let Err(error) = raised {
            tracing::warn!("cannot raise the limit on open files: {error}");
        }
    }
}
