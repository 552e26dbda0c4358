//! The controller's TLS certificate, which can be renewed while it serves.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::error::{Cause, Error, Result};
use crate::options::TlsOptions;

#[derive(Clone)]
pub struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    acceptor: watch::Sender<TlsAcceptor>,
}

impl Certificate {
    /// `None` if the controller has none.
    pub(crate) fn load(options: &TlsOptions) -> Result<Option<Certificate>> {
        let (chain, key) = match (options.tls_cert.clone(), options.tls_key.clone()) {
            (None, None) => return Ok(None),
            (Some(chain), Some(key)) => (chain, key),
            _ => return Err(Cause::Setting("give both --tls-cert and --tls-key".into()).into()),
        };
        Ok(Some(Certificate { acceptor: watch::Sender::new(read(&chain, &key)?), chain, key }))
    }

    /// Reads the files again, for new connections. If they are unusable, nothing changes.
    pub fn reload(&self) -> Result<()> {
        self.acceptor.send_replace(read(&self.chain, &self.key)?);
        Ok(())
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        self.acceptor.borrow().clone()
    }
}

fn read(chain_file: &Path, key: &Path) -> Result<TlsAcceptor> {
    let (own, chain) = read_pem(chain_file, "certificate", |pem| {
        Ok((
            CertificateDer::from_pem_slice(pem)?,
            CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>()?,
        ))
    })?;
    check_dates(&own)
        .map_err(|why| Cause::Setting(format!("--tls-cert {}: {why}", chain_file.display())))?;
    let key = read_pem(key, "private key", PrivateKeyDer::from_pem_slice)?;
    #[allow(deprecated, reason = "ring builds with a C compiler alone")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|why| Cause::Setting(format!("cannot use --tls-cert with --tls-key: {why}")))?;
    Ok(Arc::new(config).into())
}

fn check_dates(certificate: &CertificateDer) -> Result<(), String> {
    let (_, parsed) =
        x509_parser::parse_x509_certificate(certificate).map_err(|why| why.to_string())?;
    let (validity, now) = (parsed.validity(), x509_parser::time::ASN1Time::now());
    if now > validity.not_after {
        Err(format!("it expired on {}", validity.not_after))
    } else if now < validity.not_before {
        Err(format!("it is not valid until {}; check this machine's clock", validity.not_before))
    } else {
        Ok(())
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
