//! Accepts connections, through TLS if the controller has a certificate.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use crate::error::{Cause, Error, Result};

const HANDSHAKE_TIME: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct TlsOptions {
    /// Serve HTTPS with this PEM certificate chain, the controller's own first
    #[arg(long, env = "GFXFARM_TLS_CERT", requires = "tls_key", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, env = "GFXFARM_TLS_KEY", requires = "tls_cert", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
}

impl TlsOptions {
    pub(crate) fn acceptor(&self) -> Result<Option<TlsAcceptor>> {
        let (chain, key) = match (&self.tls_cert, &self.tls_key) {
            (None, None) => return Ok(None),
            (Some(chain), Some(key)) => (chain, key),
            _ => return Err(Cause::Setting("give both --tls-cert and --tls-key".into()).into()),
        };
        let chain = read_pem(chain, "certificate", |pem| {
            CertificateDer::from_pem_slice(pem)?;
            CertificateDer::pem_slice_iter(pem).collect()
        })?;
        let key = read_pem(key, "private key", PrivateKeyDer::from_pem_slice)?;
        #[allow(deprecated, reason = "ring builds with a C compiler alone")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|why| {
                Cause::Setting(format!("cannot use --tls-cert with --tls-key: {why}"))
            })?;
        Ok(Some(Arc::new(config).into()))
    }
}

fn read_pem<T>(
    file: &Path,
    what: &str,
    parse: impl Fn(&[u8]) -> Result<T, pem::Error>,
) -> Result<T> {
    let bad = |why| Error::from(Cause::Setting(format!("{}: {why}", file.display())));
    let text = std::fs::read_to_string(file).map_err(|why| bad(why.to_string()))?;
    parse(text.trim_start_matches('\u{feff}').as_bytes())
        .map_err(|why| bad(format!("expected a PEM {what}: {why}")))
}

pub struct Listener {
    tcp: TcpListener,
    tls: Option<TlsAcceptor>,
    /// Each is a task of its own, so that a silent client holds up no other.
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener {
    pub fn new(tcp: TcpListener, tls: Option<TlsAcceptor>) -> Listener {
        Listener { tcp, tls, handshakes: JoinSet::new() }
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
                    let handshake = timeout(HANDSHAKE_TIME, tls.accept(stream));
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
