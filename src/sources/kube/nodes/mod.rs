//! Learns which IAM role each node uses.
//!
//! A Node does not say. Kubernetes shows the role only on the CertificateSigningRequest that the
//! node's kubelet makes. Those are deleted within two hours, so the guard stores what it has
//! learnt.

pub mod objects;
pub mod roster;

use std::collections::BTreeSet;

use anyhow::Result;
use kube::api::ListParams;
use kube::runtime::watcher::Event;
use kube::{Api, Client};

use objects::{LeanNode, LeanRequest};
use roster::Roster;

use crate::access::{Fact, Nodes};
use crate::kube_api::list_objects;

/// Lists the nodes, and takes their roles from `stored` and from the requests that still exist.
///
/// `stored` gives each role with the uids of its Nodes.
pub async fn read_once<'a>(
    client: &Client,
    stored: impl Iterator<Item = (&'a String, &'a BTreeSet<String>)>,
) -> Result<Fact<Nodes>> {
    let mut roster = Roster::default();
    let nodes = Api::<LeanNode>::all(client.clone());
    for node in list_objects(&nodes, ListParams::default(), Some).await? {
        roster.see_node(Event::InitApply(node));
    }
    roster.see_node(Event::InitDone);
    roster.adopt(stored);

    // A user who may not list the requests still gets the stored roles.
    let requests = Api::<LeanRequest>::all(client.clone());
    for request in list_objects(&requests, ListParams::default(), Some)
        .await
        .unwrap_or_default()
    {
        roster.see_request(Event::InitApply(request));
    }
    Ok(roster.fact())
}
