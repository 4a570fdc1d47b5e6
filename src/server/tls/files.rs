//! A pair from files, as cert-manager or the user's own Secret mounts it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;

use super::ServedCertificate;
use crate::retry::Retry;
use crate::sources::kube::trust::{certificates_in, provider};

/// Polled, since the kubelet swaps a symbolic link and file notifications miss that.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Files {
    certificate: PathBuf,
    key: PathBuf,
    loaded: Option<(Vec<u8>, Vec<u8>)>,
    served: ServedCertificate,
}

impl Files {
    pub fn load(certificate: PathBuf, key: PathBuf, served: ServedCertificate) -> Result<Self> {
        let mut files = Self {
            certificate,
            key,
            loaded: None,
            served,
        };
        files.reload()?;
        Ok(files)
    }

    pub async fn keep_current(mut self) {
        let mut retry = Retry::new("keeping the last good certificate");
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            retry.note(&self.reload());
        }
    }

    fn reload(&mut self) -> Result<()> {
        let read = |flag, path: &Path| {
            std::fs::read(path).with_context(|| format!("cannot read {flag} {}", path.display()))
        };
        let texts = (
            read("--tls-cert", &self.certificate)?,
            read("--tls-key", &self.key)?,
        );
        if self.loaded.as_ref() == Some(&texts) {
            return Ok(());
        }
        let chain = certificates_in(&texts.0);
        ensure!(
            !chain.is_empty(),
            "--tls-cert {} holds no PEM certificate in plain ASCII",
            self.certificate.display()
        );
        let key = PrivateKeyDer::from_pem_slice(&texts.1).with_context(|| {
            format!(
                "--tls-key {} holds no unencrypted PEM private key in plain ASCII",
                self.key.display()
            )
        })?;
        let pair = CertifiedKey::from_der(chain, key, &provider());
        self.served
            .replace(pair.context("--tls-cert and --tls-key are not a usable pair")?)?;
        self.loaded = Some(texts);
        Ok(())
    }
}
