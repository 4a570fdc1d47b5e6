//! One cluster, and what a command can learn from it about the installed guard.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::PostParams;
use kube::{Api, Client, Config};

use crate::access::{Caller, Fact, Facts, Map, Principal, unusable_username};
use crate::kube_api;
use crate::kube_api::{causes, status_code};
use crate::rules::{ClusterState, Policy, Settings};
use crate::sources::kube::installation;
use crate::sources::kube::installation::{GUARD_NAME, Installation, WATCHER_NAME};
use crate::sources::kube::{live, nodes, rbac};
use crate::store;
use crate::store::{Collection, Spec, Store, Stored};
use crate::text::{fitted, shown};

const READ_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_SKIPPED_BYTES: usize = 2000;

#[derive(Clone)]
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// The guard's own.
    pub namespace: Option<String>,
}

impl Target {
    /// `None` where there is no kubeconfig, as in a pod.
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
    /// For a person to know the cluster by.
    pub name: String,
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
            client: kube_api::client(config, READ_TIMEOUT)?,
            name,
            namespace,
            remark,
        })
    }

    async fn installed_settings(&self) -> Result<Settings> {
        let installation = match self.installation().await? {
            Some(guard) => guard,
            None => installation::find(&self.client, WATCHER_NAME, self.namespace.as_deref())
                .await?
                .context("no guard is installed")?,
        };
        Settings::among(&installation.arguments)
            .map_err(|why| anyhow!("cannot read the installed guard's flags: {why}"))
    }

    /// The installed guard's settings, if they can be read, with `own` on top.
    pub async fn policy(&self, own: Settings) -> Policy {
        own.on_top_of(self.installed_settings().await.unwrap_or_default())
            .into_policy()
    }

    /// The same with a remark where they cannot, and RBAC.
    pub async fn state(&self, own: Settings) -> ClusterState {
        let installed = self.or_remark(
            "judging by the flags given here alone",
            self.installed_settings().await,
        );
        let rbac = rbac::read_once(&self.client).await.map_err(Into::into);
        let rbac = self.or_remark("admins by ClusterRoleBinding are left out", rbac);
        ClusterState {
            policy: own.on_top_of(installed).into_policy().into(),
            facts: Facts {
                rbac,
                ..Facts::default()
            },
        }
    }

    /// With the map as given, the nodes and the caller. A repair needs none of them, and must not wait for them.
    pub async fn whole_state(&self, own: Settings, map: Fact<Map>) -> ClusterState {
        let nodes = async {
            let installed = self
                .installation()
                .await
                .ok()
                .flatten()
                .map(|installation| installation.namespace);
            let stored = store::nodes::collection(
                &self.client,
                self.namespace.as_deref().or(installed.as_deref()),
            );
            let shards = store::nodes::load(&stored).await.unwrap_or_default();
            nodes::read_once(&self.client, shards.iter().flat_map(|shard| &shard.roles)).await
        };
        let (mut state, nodes, caller) = tokio::join!(self.state(own), nodes, self.caller());
        state.facts = Facts {
            map,
            nodes: self.or_remark("nodes are left out", nodes),
            ..state.facts
        }
        .seen_by(&caller.unwrap_or_default());
        // Only a username that no access entry can keep makes these worth their list.
        let must_change = |own: Principal| {
            !own.node.is_granted()
                && !own.is_admin()
                && own
                    .username
                    .as_deref()
                    .is_some_and(|name| unusable_username(&own.filled(name)).is_some())
        };
        if state.protection().everyone().any(must_change) {
            let users = rbac::namespaced_users(&self.client)
                .await
                .map(Some)
                .map_err(Into::into);
            let users = self.or_remark("RoleBindings are left out", users);
            state.facts.rbac = users.map_or(state.facts.rbac.clone(), |users| {
                state.facts.rbac.with_role_bindings(users)
            });
        }
        state
    }

    /// One that does not exist is known, and empty.
    pub async fn map(&self) -> Result<Fact<Map>> {
        Ok(Fact::whole(Map::of(
            live::get(&self.client).await?.as_ref().map(live::document),
        )))
    }

    /// For a command that can go on without it.
    pub async fn map_if_permitted(&self) -> Result<Fact<Map>> {
        match self.map().await {
            Err(error) if error.downcast_ref().and_then(status_code) == Some(403) => {
                Ok(self.or_remark("the live map is left out", Err(error)))
            }
            map => map,
        }
    }

    fn or_remark<T: Default>(&self, consequence: &str, read: Result<T>) -> T {
        read.unwrap_or_else(|error| {
            (self.remark)(&format!("note: {consequence}: {}", causes(&error)));
            T::default()
        })
    }

    /// The webhook's verdict depends on the caller: it may be the creator or a node manager.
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
        let (arn, session) = (extra("canonicalArn"), extra("sessionName"));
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

    /// `None` if it is not known where the guard lives.
    pub async fn own_store(&self) -> Option<Store> {
        let namespace = match &self.namespace {
            Some(namespace) => namespace.clone(),
            None => self.installation().await.ok()??.namespace,
        };
        Some(Store::new(&self.client, Some(&namespace)))
    }

    /// After an uninstall there is no guard to find, so it looks in every namespace.
    pub async fn store(&self) -> Store {
        self.own_store()
            .await
            .unwrap_or_else(|| Store::new(&self.client, None))
    }

    /// Those that this release can read, with a remark on the others.
    pub async fn list<T: Spec>(&self, collection: &Collection<T>) -> Result<Vec<Stored<T>>> {
        let listing = collection.list("", Some).await.map_err(|error| match status_code(&error) {
            Some(404) => anyhow!("this cluster has no audit: the guard's CustomResourceDefinitions are not installed"),
            _ => anyhow::Error::new(error).context("cannot read the audit"),
        })?;
        for skipped in fitted(listing.skipped.iter(), MAX_SKIPPED_BYTES) {
            (self.remark)(&format!(
                "note: skipped, since a later release may have written it: {skipped}"
            ));
        }
        Ok(listing.items)
    }
}
