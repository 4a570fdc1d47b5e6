//! Reads the facts of a live cluster, and goes on without those that the user may not read.

use anyhow::Result;

use super::connection::Connection;
use super::watched::Watched;
use crate::access::{Fact, Facts, Map, Nodes, Principal, unusable_username};
use crate::kube_api::{causes, status_code};
use crate::rules::{ClusterState, Settings};
use crate::sources::kube::{live, nodes, rbac};
use crate::store;

impl Connection {
    /// Reads the policy and RBAC, which is all that a repair needs. It remarks on what it cannot read.
    pub async fn state(&self, flags: Settings) -> ClusterState {
        let installed = self.or_remark(
            "judging by the flags given here alone",
            self.installed_settings().await,
        );
        let rbac = rbac::read_once(&self.client).await.map_err(Into::into);
        let rbac = self.or_remark("admins by ClusterRoleBinding are left out", rbac);
        ClusterState {
            policy: flags.on_top_of(installed).into_policy().into(),
            facts: Facts {
                rbac,
                ..Facts::default()
            },
        }
    }

    /// Reads the nodes and the caller too, which takes longer on a large cluster.
    pub async fn whole_state(&self, flags: Settings, map: Fact<Map>) -> ClusterState {
        let (mut state, nodes, caller, watched) = tokio::join!(
            self.state(flags),
            self.nodes(),
            self.caller(),
            Watched::read(self)
        );
        state.facts.used_up_approvals = watched.used_up_approvals().unwrap_or_default();
        if let Some(ledger) = &watched.ledger {
            state.facts.lost_admins = ledger.lost_admins(&state.policy).into();
        }
        state.facts.map = map;
        state.facts.nodes = self.or_remark("nodes are left out", nodes);
        state.facts = state.facts.seen_by(&caller.unwrap_or_default());

        // A cluster may have thousands of RoleBindings, so they are listed only where they matter.
        if state.protection().everyone().any(needs_another_username) {
            match rbac::namespaced_users(&self.client).await {
                Ok(users) => state.facts.rbac = state.facts.rbac.with_role_bindings(users),
                Err(error) => self.remark_on("RoleBindings are left out", &error.into()),
            }
        }
        state
    }

    /// Reads the Nodes, with the roles that the guard has learnt for them.
    async fn nodes(&self) -> Result<Fact<Nodes>> {
        let namespace = self.guard_namespace().await;
        let stored = store::nodes::collection(&self.client, namespace.as_deref());
        let shards = store::nodes::load(&stored).await.unwrap_or_default();
        nodes::read_once(&self.client, shards.iter().flat_map(|shard| &shard.roles)).await
    }

    /// Reads the live map. A map that does not exist counts as known and empty.
    pub async fn map(&self) -> Result<Fact<Map>> {
        Ok(Fact::whole(Map::of(
            live::get(&self.client).await?.as_ref().map(live::document),
        )))
    }

    /// Reads the live map for a command that can go on without it.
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
            self.remark_on(consequence, &error);
            T::default()
        })
    }

    fn remark_on(&self, consequence: &str, error: &anyhow::Error) {
        (self.remark)(&format!("note: {consequence}: {}", causes(error)));
    }
}

/// Whether an access entry could not keep this principal's username, which a RoleBinding may name.
fn needs_another_username(principal: Principal) -> bool {
    let Some(username) = &principal.username else {
        return false;
    };
    !principal.node.is_granted()
        && !principal.is_admin()
        && unusable_username(&principal.filled(username)).is_some()
}
