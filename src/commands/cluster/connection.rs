//! One cluster, and what a command can learn from it about the installed guard.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::PostParams;
use kube::{Api, Client, Config};

use crate::access::Caller;
use crate::kube_api;
use crate::kube_api::status_code;
use crate::rules::{Policy, Settings};
use crate::sources::kube::installation;
use crate::sources::kube::installation::{GUARD_NAME, Installation, WATCHER_NAME};
use crate::store::{Collection, Spec, Store, Stored};
use crate::text::{fitted, shown};

const READ_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_SKIPPED_BYTES: usize = 2000;

#[derive(Clone)]
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// The namespace that the guard runs in.
    pub namespace: Option<String>,
}

impl Target {
    /// Gives `None` where there is no kubeconfig, as in a pod.
    pub fn context_name(&self) -> Option<String> {
        self.context.clone().or_else(|| {
            kube_api::kubeconfig(self.kubeconfig.as_deref())
                .ok()?
                .current_context
        })
    }
}

pub struct Connection {
    pub client: Client,
    /// The context and the server, so that a person can tell which cluster this is.
    pub name: String,
    /// The URL of the API server.
    #[cfg(feature = "aws")]
    pub server: String,
    /// The CAs, in DER, of which one must have signed the API server's certificate. The list is
    /// empty if the kubeconfig names none, or turns that check off.
    #[cfg(feature = "aws")]
    pub trusted_authorities: Vec<Vec<u8>>,
    namespace: Option<String>,
    /// Tells the user of something that could not be read, where the command goes on without it.
    pub remark: fn(&str),
}

impl Connection {
    pub async fn open(target: Target, remark: fn(&str)) -> Result<Self> {
        let config =
            kube_api::settings(target.kubeconfig.as_deref(), target.context.as_deref()).await?;
        Self::with(config, target.context_name(), target.namespace, remark)
    }

    pub fn with(
        config: Config,
        name: Option<String>,
        namespace: Option<String>,
        remark: fn(&str),
    ) -> Result<Self> {
        let server = config
            .cluster_url
            .authority()
            .map(ToString::to_string)
            .unwrap_or_default();
        let name = shown(&name.map_or(server.clone(), |name| format!("{name} ({server})")));
        Ok(Self {
            #[cfg(feature = "aws")]
            server: config.cluster_url.to_string(),
            #[cfg(feature = "aws")]
            trusted_authorities: match &config.root_cert {
                Some(authorities) if !config.accept_invalid_certs => authorities.clone(),
                _ => Vec::new(),
            },
            client: kube_api::client(config, READ_TIMEOUT)?,
            name,
            namespace,
            remark,
        })
    }

    pub(super) async fn installed_settings(&self) -> Result<Settings> {
        let installation = match self.installation().await? {
            Some(guard) => guard,
            None => installation::find(&self.client, WATCHER_NAME, self.namespace.as_deref())
                .await?
                .context("no guard is installed")?,
        };
        Settings::among(&installation.arguments)
            .map_err(|why| anyhow!("cannot read the installed guard's flags: {why}"))
    }

    /// Combines the command's flags with the installed guard's settings, if those can be read.
    pub async fn policy(&self, flags: Settings) -> Policy {
        let installed = self.installed_settings().await.unwrap_or_default();
        flags.on_top_of(installed).into_policy()
    }

    /// Asks who the user is. The webhook's verdict depends on that, since the caller may be the
    /// cluster's creator or a node manager.
    pub async fn caller(&self) -> Result<Caller> {
        let reviews = Api::<SelfSubjectReview>::all(self.client.clone());
        let review = reviews
            .create(&PostParams::default(), &SelfSubjectReview::default())
            .await;
        let status = review.context("cannot ask the cluster who you are")?.status;
        let user = status
            .and_then(|status| status.user_info)
            .unwrap_or_default();
        let extra = |name: &str| user.extra.as_ref()?.get(name)?.first().cloned();
        let arn = extra("canonicalArn");
        let session = extra("sessionName");
        Ok(Caller {
            username: user.username.unwrap_or_default(),
            groups: user.groups.unwrap_or_default(),
            arn,
            session,
        })
    }

    pub async fn installation(&self) -> Result<Option<Installation>> {
        installation::find(&self.client, GUARD_NAME, self.namespace.as_deref()).await
    }

    /// Gives the store in the guard's namespace, if that namespace is known.
    pub async fn own_store(&self) -> Option<Store> {
        let namespace = self.guard_namespace().await?;
        Some(Store::new(&self.client, Some(&namespace)))
    }

    pub async fn guard_namespace(&self) -> Option<String> {
        match &self.namespace {
            Some(namespace) => Some(namespace.clone()),
            None => Some(self.installation().await.ok()??.namespace),
        }
    }

    /// Gives the store for reading. After an uninstall there is no guard to find, so it then spans
    /// every namespace.
    pub async fn store(&self) -> Store {
        self.own_store()
            .await
            .unwrap_or_else(|| Store::new(&self.client, None))
    }

    /// Lists the objects that this release can read, and remarks on the others.
    pub async fn list<T: Spec>(&self, collection: &Collection<T>) -> Result<Vec<Stored<T>>> {
        let listing = match collection.list("", Some).await {
            Err(error) if status_code(&error) == Some(404) => bail!(
                "this cluster has no audit: the guard's CustomResourceDefinitions are not installed"
            ),
            listing => listing.context("cannot read the audit")?,
        };
        for skipped in fitted(listing.skipped.iter(), MAX_SKIPPED_BYTES) {
            (self.remark)(&format!(
                "note: skipped, since a later release may have written it: {skipped}"
            ));
        }
        Ok(listing.items)
    }
}
