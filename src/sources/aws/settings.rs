//! Configures the AWS SDK, and handles the two settings that it ignores: `AWS_CA_BUNDLE` and
//! `mfa_serial`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_eks::config::SharedHttpClient;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore, rustls_provider::CryptoMode};
use aws_smithy_http_client::{Builder, Connector};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::text::shown;

const ATTEMPTS: u32 = 8;

/// Which cluster, and with whose credentials. `None` leaves it to the SDK's usual settings.
#[derive(Clone, Default)]
pub struct Choice {
    pub cluster: Option<String>,
    pub region: Option<String>,
    pub profile: Option<String>,
    /// As with the AWS CLI, `--profile` beats keys in the environment, and `AWS_PROFILE` does not.
    pub is_profile_forced: bool,
}

pub(super) async fn sdk_config(choice: &Choice) -> Result<SdkConfig> {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(5))
        .operation_attempt_timeout(Duration::from_secs(20));
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .timeout_config(timeouts.operation_timeout(Duration::from_secs(60)).build());
    // The SDK's three attempts do not outlast the throttling of a long read.
    if std::env::var_os("AWS_MAX_ATTEMPTS").is_none() {
        let retries = RetryConfig::standard()
            .with_max_attempts(ATTEMPTS)
            .with_initial_backoff(Duration::from_millis(200));
        loader = loader.retry_config(retries.with_max_backoff(Duration::from_secs(4)));
    }
    if let Some(path) = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) {
        let client = client_trusting(path.as_ref());
        loader =
            loader.http_client(client.with_context(|| {
                format!("AWS_CA_BUNDLE names {}", shown(&path.to_string_lossy()))
            })?);
    }
    if let Some(region) = &choice.region {
        loader = loader.region(Region::new(region.clone()));
    }
    let Some(profile) = &choice.profile else {
        return Ok(loader.load().await);
    };
    let config = loader.profile_name(profile).load().await;
    if !choice.is_profile_forced {
        return Ok(config);
    }
    let in_region = ProviderConfig::default().with_region(config.region().cloned());
    let provider = ProfileFileCredentialsProvider::builder()
        .configure(&in_region)
        .profile_name(profile)
        .build();
    Ok(config
        .into_builder()
        .credentials_provider(
            aws_credential_types::provider::SharedCredentialsProvider::new(provider),
        )
        .build())
}

fn client_trusting(bundle: &Path) -> Result<SharedHttpClient> {
    let pem = std::fs::read(bundle)?;
    let mut roots = RootCertStore::empty();
    // The SDK panics on a certificate that it cannot read.
    for certificate in CertificateDer::pem_slice_iter(&pem) {
        roots.add(certificate?)?;
    }
    ensure!(!roots.is_empty(), "it holds no PEM certificate");
    let tls = TlsContext::builder()
        .with_trust_store(TrustStore::empty().with_pem_certificate(pem))
        .build()?;
    Ok(
        Builder::new().build_with_connector_fn(move |settings, components| {
            let mut connector = Connector::builder()
                .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
                .tls_context(tls.clone());
            connector
                .set_connector_settings(settings.cloned())
                .set_sleep_impl(components.and_then(|components| components.sleep_impl()));
            connector.proxy_config(ProxyConfig::from_env()).build()
        }),
    )
}

/// Whether the profile needs a code from a device, which the SDK never asks for.
pub(super) async fn needs_mfa(profile: Option<&str>) -> bool {
    let chosen = profile.map(|name| name.to_owned().into());
    let profiles = aws_config::profile::load(
        &Default::default(),
        &Default::default(),
        &Default::default(),
        chosen,
    )
    .await;
    profiles.is_ok_and(|profiles| profiles.get("mfa_serial").is_some())
}
