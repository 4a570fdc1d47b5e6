//! Proves that a Kubernetes cluster, an EKS cluster and a stored history are the same cluster.
//!
//! Names prove nothing, since anyone can mistype one and a backup carries them along. The endpoint,
//! the CA and the OIDC issuer are each unique to one EKS cluster.

use anyhow::{Context, Result};
use axum::http::Request;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use serde::Deserialize;

use super::Connection;
use crate::aws_auth::NAMESPACE;
use crate::kube_api::status_code;
use crate::sources::aws::{Place, WrongCluster};
use crate::text::shown;

/// Kubernetes publishes its own CA under this name in every namespace.
const ROOT_CA_CONFIG_MAP: &str = "kube-root-ca.crt";

/// Whether a connection leads to a given EKS cluster.
pub enum Identity {
    Same,
    /// It leads to another cluster, as the named property shows.
    Different(&'static str),
    /// A proxy hides the endpoint and the CA, and the caller may read nothing else that would tell.
    Unproved,
}

/// Fails only if the API server does not answer.
pub async fn compare(connection: &Connection, place: &Place) -> Result<Identity> {
    if place.has_endpoint(&connection.server) {
        return Ok(Identity::Same);
    }

    // In a pod the endpoint is the Service's address, and the CA is still the cluster's. A bundle
    // that trusts some other CA too would accept that cluster's API server as well.
    let eks_authorities = authorities_of(place);
    let is_of_eks = |certificate: &Vec<u8>| eks_authorities.contains(certificate);
    let trusted = &connection.trusted_authorities;
    if !trusted.is_empty() && trusted.iter().all(is_of_eks) {
        return Ok(Identity::Same);
    }

    // A proxy has an address and a CA of its own, so a mismatch above shows nothing. What the
    // cluster says about itself passes through a proxy unchanged.
    if let Some(eks_issuer) = &place.oidc_issuer
        && let Some(issuer) = oidc_issuer(connection).await?
    {
        if issuer_id(&issuer) == issuer_id(eks_issuer) {
            return Ok(Identity::Same);
        }
        return Ok(Identity::Different("OIDC issuer"));
    }
    let published = published_authorities(connection).await?;
    Ok(if published.is_empty() || eks_authorities.is_empty() {
        Identity::Unproved
    } else if published.iter().any(is_of_eks) {
        Identity::Same
    } else {
        Identity::Different("CA")
    })
}

impl Identity {
    /// For a command that only reads AWS, and so may go on where nothing is proved.
    pub fn refuse_if_different(&self, connection: &Connection, place: &Place) -> Result<()> {
        let Self::Different(property) = self else {
            return Ok(());
        };
        let message = format!(
            "the Kubernetes cluster {} is not the EKS cluster {}: it has another {property}. \
             Correct --cluster, --region, --profile or --context",
            connection.name,
            shown(&place.arn)
        );
        Err(WrongCluster(message).into())
    }
}

/// For a command that carries access from one side to the other. No flag lifts this.
pub async fn require_same_cluster(connection: &Connection, place: &Place) -> Result<()> {
    let identity = compare(connection, place).await?;
    if let Identity::Unproved = identity {
        let message = format!(
            "cannot prove that the Kubernetes cluster {} is the EKS cluster {}: neither its \
             endpoint nor its CA matches, and it shows no OIDC issuer to compare. Correct \
             --cluster or --context, or pass --no-kubeconfig to use the endpoint that EKS gives",
            connection.name,
            shown(&place.arn)
        );
        return Err(WrongCluster(message).into());
    }
    identity.refuse_if_different(connection, place)
}

/// Fails if the stored access entries were read from another EKS cluster.
pub async fn require_history_of(connection: &Connection, place: &Place) -> Result<()> {
    let watching = connection.watching().await;
    let watching = if_visible(watching).context("cannot read which cluster the history is of")?;
    let Some((store, watching)) = watching.flatten() else {
        return Ok(());
    };
    // A cluster that was built again under the same name has the same ARN, and another uid.
    let uid =
        if_visible(store.cluster_uid().await).context("cannot ask the cluster for its uid")?;
    let is_from_a_backup = watching
        .cluster_uid
        .as_deref()
        .zip(uid)
        .is_some_and(|(stored, live)| stored != live);
    if watching.cluster == place.arn && !is_from_a_backup {
        return Ok(());
    }
    let message = format!(
        "the access entries in this history were read from another cluster, {}, and this one is {}. The watcher \
         was given a wrong name, or a backup was copied here. One pass of a watcher with the right \
         name starts a history of this cluster's entries",
        shown(&watching.cluster),
        shown(&place.arn)
    );
    Err(WrongCluster(message).into())
}

/// Kubernetes lets every service account and every admin read this.
async fn oidc_issuer(connection: &Connection) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Discovery {
        issuer: String,
    }

    let request = Request::get("/.well-known/openid-configuration").body(Vec::new())?;
    let answer = if_visible(connection.client.request_text(request).await)
        .context("cannot ask the cluster for its OIDC issuer")?;
    let discovery = answer.and_then(|text| serde_json::from_str::<Discovery>(&text).ok());
    Ok(discovery.map(|discovery| discovery.issuer))
}

/// EKS serves one issuer under several host names, such as a dual-stack one, with the same ID.
fn issuer_id(issuer: &str) -> &str {
    issuer.rsplit_once("/id/").map_or(issuer, |(_, id)| id)
}

async fn published_authorities(connection: &Connection) -> Result<Vec<Vec<u8>>> {
    let config_maps = Api::<ConfigMap>::namespaced(connection.client.clone(), NAMESPACE);
    let published = if_visible(config_maps.get(ROOT_CA_CONFIG_MAP).await)
        .context("cannot ask the cluster for its CA")?;
    let bundle = published.and_then(|config_map| config_map.data?.remove("ca.crt"));
    Ok(certificates_in(bundle.unwrap_or_default().as_bytes()))
}

fn authorities_of(place: &Place) -> Vec<Vec<u8>> {
    let encoded = place.certificate_authority.as_deref().unwrap_or_default();
    certificates_in(&STANDARD.decode(encoded).unwrap_or_default())
}

fn certificates_in(bundle: &[u8]) -> Vec<Vec<u8>> {
    let blocks = pem::parse_many(bundle).unwrap_or_default();
    blocks.into_iter().map(pem::Pem::into_contents).collect()
}

/// Gives `None` for what does not exist or may not be read. An outage stays an error.
fn if_visible<T>(answer: kube::Result<T>) -> kube::Result<Option<T>> {
    match answer {
        Err(error) if matches!(status_code(&error), Some(403 | 404)) => Ok(None),
        answer => answer.map(Some),
    }
}
