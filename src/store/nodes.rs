//! The `AwsAuthState` objects that hold each node's role. There are sixteen, so that a node that
//! joins a large cluster rewrites little.

use std::collections::{BTreeMap, BTreeSet};

use kube::Client;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::collection::{Collection, Spec};
use super::{STATE_KIND, STATE_LABEL};
use crate::history::FORMAT;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    format: u32,
    /// Each role in lower case, with the uids of its Nodes.
    pub roles: BTreeMap<String, BTreeSet<String>>,
    /// Those of them that the map lets in, or did until lately.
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
    pub fn name_for(uid: &str) -> String {
        format!("nodes-{:x}", uid.bytes().fold(0, u8::wrapping_add) % 16)
    }

    /// Keeps what only another replica knows.
    pub fn merge(&mut self, own: &Self, gone: &BTreeSet<String>) {
        let known: BTreeSet<&String> = own.roles.values().flatten().collect();
        self.roles
            .values_mut()
            .for_each(|uids| uids.retain(|uid| !gone.contains(uid) && !known.contains(uid)));
        for (role, uids) in &own.roles {
            self.roles
                .entry(role.clone())
                .or_default()
                .extend(uids.iter().cloned());
        }
        self.roles.retain(|_, uids| !uids.is_empty());
        self.mapped
            .retain(|role| self.roles.contains_key(role) && !own.roles.contains_key(role));
        self.mapped.extend(own.mapped.iter().cloned());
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
