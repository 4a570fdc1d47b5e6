//! The certificate that the webhook serves. It comes from mounted files, from a CA that the guard
//! manages, or with `--standalone` from a throw-away CA.

mod authority;

pub mod files;
pub mod self_managed;

use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use prometheus::IntGauge;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde_json::json;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::log;
use crate::sources::kube::trust::{Validity, provider};
use authority::Authority;

/// The current certificate and key, held in memory so that no handshake reads a file.
#[derive(Clone, Debug)]
pub struct ServedCertificate {
    pair: watch::Sender<Option<Arc<CertifiedKey>>>,
    expiry: IntGauge,
}

impl ServedCertificate {
    pub fn new(expiry: IntGauge) -> Self {
        Self {
            pair: watch::Sender::new(None),
            expiry,
        }
    }

    pub fn current(&self) -> Option<Arc<CertifiedKey>> {
        self.pair.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Arc<CertifiedKey>>> {
        self.pair.subscribe()
    }

    fn replace(&self, pair: CertifiedKey) -> Result<()> {
        let expires = Validity::of(pair.end_entity_cert()?)?.not_after;
        anyhow::ensure!(
            expires > Timestamp::now(),
            "the certificate expired at {expires}"
        );
        self.expiry.set(expires.as_second());
        self.pair.send_replace(Some(Arc::new(pair)));
        log::info("serving a new certificate", json!({"expires": expires}));
        Ok(())
    }

    /// Serves a certificate for localhost that nobody trusts, for `--standalone` without `--tls-cert`.
    pub fn make_throwaway(&self) -> Result<()> {
        let names = ["localhost", "127.0.0.1", "::1"].map(str::to_owned);
        let authority = Authority::generate(SignedDuration::from_hours(24 * 365))?;
        self.replace(authority.issue(names.into())?)
    }

    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let versions = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        let mut config = versions
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(self.clone()));
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

impl ResolvesServerCert for ServedCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current()
    }
}
