//! Serves a certificate and key from files, which cert-manager or the user's own Secret provides.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;

use super::ServedCertificate;
use crate::retry::Retry;
use crate::sources::kube::trust::{certificates_in, provider};

/// The files are polled, since the kubelet swaps a symbolic link and file notifications miss that.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Files {
    certificate: PathBuf,
    key: PathBuf,
    loaded: Option<Contents>,
    served: ServedCertificate,
}

#[derive(PartialEq)]
struct Contents {
    certificate: Vec<u8>,
    key: Vec<u8>,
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
        let contents = Contents {
            certificate: read("--tls-cert", &self.certificate)?,
            key: read("--tls-key", &self.key)?,
        };
        if self.loaded.as_ref() == Some(&contents) {
            return Ok(());
        }
        let chain = certificates_in(&contents.certificate);
        ensure!(
            !chain.is_empty(),
            "--tls-cert {} holds no PEM certificate in plain ASCII",
            self.certificate.display()
        );
        let key = PrivateKeyDer::from_pem_slice(&contents.key).with_context(|| {
            format!(
                "--tls-key {} holds no unencrypted PEM private key in plain ASCII",
                self.key.display()
            )
        })?;
        let pair = CertifiedKey::from_der(chain, key, &provider());
        self.served
            .replace(pair.context("--tls-cert and --tls-key are not a usable pair")?)?;
        self.loaded = Some(contents);
        Ok(())
    }
}
