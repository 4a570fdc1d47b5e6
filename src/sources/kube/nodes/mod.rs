//! Learns each node's role, which Kubernetes states only on its kubelet's CertificateSigningRequest.
//! Those expire within two hours, so the guard stores what it has learnt.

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
use crate::kube_api::list_all;

/// For commands. What the guard has stored, and the requests that are still there, each add what they can.
pub async fn read_once<'a>(
    client: &Client,
    stored: impl Iterator<Item = (&'a String, &'a BTreeSet<String>)>,
) -> Result<Fact<Nodes>> {
    let (nodes, requests) = (
        &Api::<LeanNode>::all(client.clone()),
        &Api::<LeanRequest>::all(client.clone()),
    );
    let mut roster = Roster::default();
    let nodes = list_all(
        ListParams::default(),
        |page| async move { nodes.list(&page).await },
        Some,
    )
    .await?;
    nodes
        .into_iter()
        .map(Event::InitApply)
        .chain([Event::InitDone])
        .for_each(|event| roster.see_node(event));
    roster.adopt(stored);
    let requests = list_all(
        ListParams::default(),
        |page| async move { requests.list(&page).await },
        Some,
    )
    .await;
    requests
        .into_iter()
        .flatten()
        .for_each(|request| roster.see_request(Event::InitApply(request)));
    Ok(roster.fact())
}
