//! What a connection to a controller may trust.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::{Certificate, ClientBuilder, Url};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};

use super::error::Error;

const CONNECT_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(skip)]
pub struct Transport {
    /// The PEM certificate of the controller's private CA, trusted in place of the system's
    #[arg(long, value_name = "FILE", env = "GFXFARM_CA", value_parser = Authority::read)]
    pub ca: Option<Authority>,
    /// Send the token unencrypted even though the controller is on another machine
    #[arg(long, env = "GFXFARM_ALLOW_PLAIN_HTTP", value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_plain_http: bool,
}

/// One or more certificates, and nothing else of the file that they came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Authority {
    certificates: Vec<String>,
    #[serde(skip)]
    file: PathBuf,
}

impl Authority {
    pub fn file(&self) -> &Path {
        &self.file
    }

    fn read(file: &str) -> Result<Authority, String> {
        let text = fs::read_to_string(file).map_err(|why| why.to_string())?;
        let found = CertificateDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes());
        let certificates = found.map(|der| der.map(|der| STANDARD.encode(der)));
        match certificates.collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if certificates.is_empty() => Err("it holds no certificate".into()),
            Ok(certificates) => Ok(Authority { certificates, file: file.into() }),
            Err(why) => Err(format!("it is not in PEM format: {why}")),
        }
    }

    fn roots(&self) -> Option<Vec<Certificate>> {
        let root = |text| Certificate::from_der(&STANDARD.decode(text).ok()?).ok();
        self.certificates.iter().map(root).collect()
    }
}

impl Transport {
    pub(super) fn secure(&self, builder: ClientBuilder, url: &Url) -> Result<ClientBuilder, Error> {
        match (url.scheme(), &self.ca) {
            ("https", None) => Ok(builder),
            ("https", Some(ca)) => Ok(builder.tls_certs_only(ca.roots().ok_or(Error::BadCa)?)),
            // Loading the system's certificates is slow, and fails where it has none.
            _ if self.allow_plain_http || is_loopback(url) => Ok(builder.tls_certs_only([])),
            _ => Err(Error::PlainHttp(url.origin().ascii_serialization())),
        }
    }
}

/// The start of any HTTP client for `url`: TLS is set up, and loopback goes through no proxy.
pub fn http_builder(url: &Url) -> ClientBuilder {
    // This fails only if a provider is installed already.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("gfxfarm/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIME);
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}
