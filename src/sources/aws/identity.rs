//! Who the caller is, and logging in to the cluster as that with no kubeconfig.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use super::Aws;
use super::failure::{Failure, innermost};
use super::settings::needs_mfa;
use crate::access::IamArn;
use crate::text::{shell_quoted, shown};
use crate::typed_text::{Text, text};

pub struct AwsCaller {
    /// A role's ARN has no path here, since STS leaves that out.
    pub arn: IamArn,
    /// The SDK resolved this, so that a token follows the same settings as every other call.
    sts_endpoint: String,
}

pub(super) async fn credentials(config: &SdkConfig, profile: Option<&str>) -> Result<Credentials> {
    let Some(provider) = config.credentials_provider() else {
        return Err(no_credentials(profile));
    };
    match provider.provide_credentials().await {
        Ok(credentials) => Ok(credentials),
        Err(_) if needs_mfa(profile).await => Err(cannot_prompt_for_mfa(profile)),
        Err(CredentialsError::CredentialsNotLoaded(_)) => Err(no_credentials(profile)),
        Err(error) => Err(anyhow!(
            "cannot get AWS credentials; check the profile, and log in again if they have expired \
             ({})",
            shown(&innermost(&error))
        )),
    }
}

fn no_credentials(profile: Option<&str>) -> anyhow::Error {
    match profile {
        Some(profile) => anyhow!(
            "no AWS credentials were found for the profile {}; check its name, and log in",
            shown(profile)
        ),
        None => anyhow!(text![
            "no AWS credentials were found; pass --profile, set AWS_PROFILE, or log in, as with ",
            Text::command("aws sso login")
        ]),
    }
}

fn cannot_prompt_for_mfa(profile: Option<&str>) -> anyhow::Error {
    let mut export = "aws configure export-credentials --format env".to_owned();
    if let Some(name) = profile {
        export += &format!(" --profile {}", shell_quoted(&shown(name)));
    }
    anyhow!(text![
        "the AWS profile has mfa_serial, which this cannot prompt for; run this without the \
         profile, after: ",
        Text::command(format!("eval \"$({export})\""))
    ])
}

impl Aws {
    pub async fn caller(&self) -> Result<AwsCaller> {
        const ACTION: &str = "sts:GetCallerIdentity";
        let endpoint = Arc::new(OnceLock::new());
        let seen = Arc::clone(&endpoint);
        let call = aws_sdk_sts::Client::new(&self.config)
            .get_caller_identity()
            .customize();
        let answer = call
            .mutate_request(move |request| drop(seen.set(request.uri().to_owned())))
            .send()
            .await;
        let arn = answer.map_err(Failure::of(ACTION))?.arn;
        let (arn, sts_endpoint) = arn
            .zip(endpoint.get().cloned())
            .ok_or_else(|| Failure::incomplete(ACTION))?;
        Ok(AwsCaller {
            arn: IamArn::new(arn).behind_session(),
            sts_endpoint,
        })
    }

    /// Gives settings with a token for the cluster, which works for 15 minutes.
    pub async fn login(&self, caller: &AwsCaller) -> Result<kube::Config> {
        let no_endpoint = "EKS gives no endpoint for the cluster; it may still be being created";
        let (endpoint, authority) = self
            .place
            .endpoint
            .as_ref()
            .zip(self.place.certificate_authority.as_ref())
            .context(no_endpoint)?;
        // Going through a kubeconfig makes kube take the proxy's settings from the environment.
        let cluster = json!({"server": endpoint, "certificate-authority-data": authority});
        let kubeconfig = json!({
            "current-context": "eks",
            "contexts": [{"name": "eks", "context": {"cluster": "eks", "user": "eks"}}],
            "clusters": [{"name": "eks", "cluster": cluster}],
            "users": [{"name": "eks", "user": {"token": self.token(caller).await?}}],
        });
        let config = kube::Config::from_custom_kubeconfig(
            serde_json::from_value(kubeconfig)?,
            &Default::default(),
        )
        .await;
        config.context("cannot use the endpoint and the CA that EKS gives")
    }

    /// Makes what `aws eks get-token` does: a presigned call to STS, tied to the cluster's name.
    async fn token(&self, caller: &AwsCaller) -> Result<String> {
        let url = format!(
            "{}/?Action=GetCallerIdentity&Version=2011-06-15",
            caller.sts_endpoint.trim_end_matches('/')
        );
        let identity = credentials(&self.config, self.place.profile.as_deref())
            .await?
            .into();
        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(Duration::from_secs(60));
        let params = SigningParams::builder()
            .identity(&identity)
            .region(&self.place.region)
            .name("sts");
        let params = params
            .time(SystemTime::now())
            .settings(settings)
            .build()?
            .into();
        let headers = [(
            "x-k8s-aws-id",
            self.place.local_id.as_deref().unwrap_or(&self.place.name),
        )];
        let signable =
            SignableRequest::new("GET", &url, headers.into_iter(), SignableBody::empty())?;
        let mut request = axum::http::Request::get(&url).body(())?;
        let (signature, _) = sign(signable, &params)?.into_parts();
        signature.apply_to_request_http1x(&mut request);
        Ok(format!(
            "k8s-aws-v1.{}",
            URL_SAFE_NO_PAD.encode(request.uri().to_string())
        ))
    }
}
