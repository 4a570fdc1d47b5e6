//! Learns each node's role, which Kubernetes states only on its kubelet's CertificateSigningRequest.
//! Those expire within two hours, so the guard stores what it has learnt.

mod objects;
mod roster;
pub mod stored;
mod tracker;

use anyhow::Result;
use kube::api::ListParams;
use kube::runtime::watcher::Event;
use kube::{Api, Client};

pub use tracker::Tracker;

use crate::access::{Fact, Nodes};
use crate::cluster::list_all;
use objects::{LeanNode, LeanRequest};
use roster::Roster;

/// For commands. What the guard has stored, and the requests that are still there, each add what they can.
pub async fn read_once(client: &Client, namespace: Option<&str>) -> Result<Fact<Nodes>> {
    let (nodes, requests) = (&Api::<LeanNode>::all(client.clone()), &Api::<LeanRequest>::all(client.clone()));
    let mut roster = Roster::default();
    let nodes = list_all(ListParams::default(), |page| async move { nodes.list(&page).await }, Some).await?;
    nodes.into_iter().map(Event::InitApply).chain([Event::InitDone]).for_each(|event| roster.see_node(event));
    roster.adopt(&stored::load(&stored::shelf(client, namespace)).await.unwrap_or_default());
    let requests = list_all(ListParams::default(), |page| async move { requests.list(&page).await }, Some).await;
    requests.into_iter().flatten().for_each(|request| roster.see_request(Event::InitApply(request)));
    Ok(roster.fact())
}
