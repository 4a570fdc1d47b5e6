//! A CA of the guard's own, and the leaves that it signs.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::sign::CertifiedKey;

use crate::sources::kube::trust::{Validity, certificates_in, provider};

/// The API server's clock may run behind.
const BACKDATING: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone)]
pub struct Authority {
    pub certificate: CertificateDer<'static>,
    pub certificate_pem: String,
    pub key_pem: String,
    pub validity: Validity,
}

impl Authority {
    pub fn generate(lifetime: SignedDuration) -> Result<Self> {
        let now = Timestamp::now();
        let mut params = params(Vec::new(), now.checked_add(lifetime)?)?;
        // Two CAs share the bundle during a renewal, so each needs a name of its own.
        params
            .distinguished_name
            .push(DnType::CommonName, format!("aws-auth-guard CA {now}"));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        Self::from_pem(params.self_signed(&key)?.pem(), key.serialize_pem())
    }

    pub fn from_pem(certificate_pem: String, key_pem: String) -> Result<Self> {
        let certificate = certificates_in(certificate_pem.as_bytes())
            .into_iter()
            .next()
            .context("no certificate")?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&certificate)?;
        let public_key = &parsed.public_key().subject_public_key.data;
        ensure!(
            **public_key == *KeyPair::from_pem(&key_pem)?.public_key_raw(),
            "the key is not the certificate's"
        );
        Ok(Self {
            validity: Validity::of(&certificate)?,
            certificate,
            certificate_pem,
            key_pem,
        })
    }

    /// Issues a leaf certificate that lasts as long as the CA. Its key never leaves this process.
    pub fn issue(&self, names: Vec<String>) -> Result<CertifiedKey> {
        let mut params = params(names, self.validity.not_after)?;
        params
            .distinguished_name
            .push(DnType::CommonName, "aws-auth-guard");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let issuer =
            Issuer::from_ca_cert_der(&self.certificate, KeyPair::from_pem(&self.key_pem)?)?;
        let leaf = params.signed_by(&key, &issuer)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        Ok(CertifiedKey::from_der(
            vec![leaf.into()],
            key.into(),
            &provider(),
        )?)
    }
}

fn params(names: Vec<String>, not_after: Timestamp) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names)?;
    params.not_before = SystemTime::from(Timestamp::now().checked_sub(BACKDATING)?).into();
    params.not_after = SystemTime::from(not_after).into();
    Ok(params)
}
