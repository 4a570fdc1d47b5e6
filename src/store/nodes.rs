//! The `AwsAuthState` objects that hold each node's role. There are sixteen, so that a node that
//! joins a large cluster rewrites little.

use std::collections::{BTreeMap, BTreeSet};

use kube::Client;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::collection::{Collection, Spec};
use super::{STATE_KIND, STATE_LABEL};
use crate::history::FORMAT;

const SHARD_COUNT: u8 = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    format: u32,
    /// This maps each role, in lower case, to the uids of its Nodes.
    pub roles: BTreeMap<String, BTreeSet<String>>,
    /// These are the roles that aws-auth lets in as nodes, or did until lately.
    pub mapped: BTreeSet<String>,
}

impl Default for Shard {
    fn default() -> Self {
        Self {
            format: FORMAT,
            roles: BTreeMap::new(),
            mapped: BTreeSet::new(),
        }
    }
}

impl Spec for Shard {
    fn describe(&self, metadata: &mut ObjectMeta) {
        metadata
            .labels
            .get_or_insert_default()
            .insert(STATE_LABEL.to_owned(), "nodes".to_owned());
    }
}

impl Shard {
    /// Names the shard that holds the Node with this uid.
    pub fn name_for(uid: &str) -> String {
        let checksum = uid.bytes().fold(0, u8::wrapping_add);
        format!("nodes-{:x}", checksum % SHARD_COUNT)
    }

    /// Writes what this replica knows into the stored shard. Another replica may have seen Nodes
    /// that this one has not, so their roles stay unless the Node is known to be deleted.
    pub fn merge(&mut self, known_here: &Self, deleted_nodes: &BTreeSet<String>) {
        let nodes_known_here: BTreeSet<&String> = known_here.roles.values().flatten().collect();
        for uids in self.roles.values_mut() {
            uids.retain(|uid| !deleted_nodes.contains(uid) && !nodes_known_here.contains(uid));
        }
        for (role, uids) in &known_here.roles {
            let stored_uids = self.roles.entry(role.clone()).or_default();
            stored_uids.extend(uids.iter().cloned());
        }
        self.roles.retain(|_, uids| !uids.is_empty());

        self.mapped
            .retain(|role| self.roles.contains_key(role) && !known_here.roles.contains_key(role));
        self.mapped.extend(known_here.mapped.iter().cloned());
    }
}

pub fn collection(client: &Client, namespace: Option<&str>) -> Collection<Shard> {
    Collection::new(client, namespace, STATE_KIND)
}

pub async fn load(collection: &Collection<Shard>) -> kube::Result<Vec<Shard>> {
    Ok(collection
        .list(&format!("{STATE_LABEL}=nodes"), |stored| Some(stored.spec))
        .await?
        .items)
}
