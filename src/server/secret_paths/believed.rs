//! The paths at which a review is believed: those that the webhook configuration names, and those
//! that it named a moment ago.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::api::ListParams;
use kube::{Api, Client};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{FIXED_PATH, is_guessable, lacks_path, path_of};
use crate::retry::Retry;
use crate::server::registration::{Configuration, PROPAGATION_TIME};
use crate::sources::kube::installation::GUARD_NAME;
use crate::sources::kube::trust::webhooks;
use crate::supervisor::Supervisor;

/// An API server may hear of a change late, and then still has a call to finish at the old path.
const OLD_PATH_LIFETIME: Duration = Duration::from_secs(10);
/// A replica that cannot set the paths gets ready anyway, since an unready guard blocks writes.
const MAX_TIME_TO_SETTLE: Duration = Duration::from_secs(15);
/// Anyone can cause a read, so this bounds the load that they can put on the API server.
const PAUSE_BETWEEN_READS: Duration = Duration::from_millis(200);
/// The API server waits two seconds for the shortest of the guard's webhooks.
const MAX_WAIT_FOR_READ: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct BelievedPaths {
    known: watch::Sender<KnownPaths>,
    /// Asks for the configuration to be read again. There is none without a cluster.
    read_request: Option<Arc<Notify>>,
}

impl BelievedPaths {
    /// Believes everyone who calls `/validate`.
    pub fn standalone() -> Self {
        let known = KnownPaths {
            named: BTreeSet::from([FIXED_PATH.to_owned()]),
            is_settled: true,
            ..KnownPaths::default()
        };
        Self {
            known: watch::Sender::new(known),
            read_request: None,
        }
    }

    pub fn watch(client: Client, configuration: Configuration, supervisor: &Supervisor) -> Self {
        let known = watch::Sender::new(KnownPaths::default());
        let read_request = Arc::new(Notify::new());
        supervisor.spawn(
            "the watch on the webhook's paths",
            follow_watch(configuration, known.clone()),
        );
        supervisor.spawn(
            "the reading of the webhook's paths",
            read_on_request(Api::all(client), Arc::clone(&read_request), known.clone()),
        );
        Self {
            known,
            read_request: Some(read_request),
        }
    }

    /// Whether the paths are as secret as this replica can make them, so that it may turn ready.
    pub fn are_settled(&self) -> bool {
        self.known.borrow().is_settled
    }

    /// The API server may hear of a new path before this replica's watch does. So an unknown path
    /// is refused only after a read of the configuration that began after the request arrived.
    pub async fn believes(&self, path: &str) -> bool {
        let arrived = Instant::now();
        if self.known.borrow().contains(path, arrived) {
            return true;
        }
        let Some(read_request) = &self.read_request else {
            return false;
        };
        read_request.notify_one();
        let mut updates = self.known.subscribe();
        let is_decided = |known: &KnownPaths| {
            known.last_read_began >= Some(arrived) || known.contains(path, arrived)
        };
        match timeout(MAX_WAIT_FOR_READ, updates.wait_for(is_decided)).await {
            Ok(Ok(known)) => known.contains(path, arrived),
            _ => false,
        }
    }
}

#[derive(Default)]
struct KnownPaths {
    /// What the watch last showed.
    named: BTreeSet<String>,
    /// Paths that the watch shows no longer, or not yet.
    temporary: Vec<TemporaryPath>,
    last_read_began: Option<Instant>,
    is_settled: bool,
}

struct TemporaryPath {
    path: String,
    expires: Instant,
}

impl KnownPaths {
    fn contains(&self, path: &str, now: Instant) -> bool {
        let path = path.trim_end_matches('/');
        let unexpired = self.temporary.iter().filter(|entry| entry.expires > now);
        self.named
            .iter()
            .chain(unexpired.map(|entry| &entry.path))
            .any(|known| verify_slices_are_equal(known.as_bytes(), path.as_bytes()).is_ok())
    }

    /// Takes what the watch shows, and returns whether that changed any path.
    fn update(&mut self, stored: Option<&ValidatingWebhookConfiguration>, now: Instant) -> bool {
        let named = match stored {
            Some(configuration) => paths_in(configuration),
            // While the chart's hook replaces the configuration, a stand-in calls the same paths.
            None => {
                let mut secret_paths = self.named.clone();
                secret_paths.retain(|path| !is_guessable(path));
                secret_paths
            }
        };
        let previous = std::mem::replace(&mut self.named, named);
        let has_changed = previous != self.named;
        self.believe_for_a_while(previous, now);
        has_changed
    }

    fn believe_for_a_while(&mut self, paths: BTreeSet<String>, now: Instant) {
        // No call is under way to a replica that has not been ready yet.
        let lifetime = if self.is_settled {
            OLD_PATH_LIFETIME
        } else {
            PROPAGATION_TIME
        };
        self.temporary
            .retain(|entry| entry.expires > now && !paths.contains(&entry.path));
        for path in paths {
            if !self.named.contains(&path) {
                let expires = now + lifetime;
                self.temporary.push(TemporaryPath { path, expires });
            }
        }
    }
}

fn paths_in(configuration: &ValidatingWebhookConfiguration) -> BTreeSet<String> {
    webhooks(configuration).iter().filter_map(path_of).collect()
}

/// The paths have settled once none is missing, and every API server has had time to hear of them.
async fn follow_watch(mut configuration: Configuration, known: watch::Sender<KnownPaths>) {
    let mut stored = configuration.get().await;
    let mut last_change = Instant::now();
    let deadline = last_change + MAX_TIME_TO_SETTLE;
    loop {
        let now = Instant::now();
        if known.send_if_modified(|known| known.update(stored.as_ref(), now)) {
            last_change = now;
        }
        let stored_webhooks = stored.as_ref().map(webhooks).unwrap_or_default();
        let settles_at = if stored_webhooks.iter().any(lacks_path) {
            deadline
        } else {
            deadline.min(last_change + PROPAGATION_TIME)
        };
        let is_settled = known.borrow().is_settled;
        tokio::select! {
            () = configuration.changed() => stored = configuration.get().await,
            () = sleep_until(settles_at), if !is_settled => {
                known.send_modify(|known| known.is_settled = true);
            }
        }
    }
}

/// One read serves every request that waits. It only adds paths, since it may be older or newer
/// than what the watch shows.
async fn read_on_request(
    configurations: Api<ValidatingWebhookConfiguration>,
    request: Arc<Notify>,
    known: watch::Sender<KnownPaths>,
) {
    let by_name = ListParams::default().fields(&format!("metadata.name={GUARD_NAME}"));
    let mut retry = Retry::new("cannot read the webhook configuration");
    loop {
        request.notified().await;
        let began = Instant::now();
        let listed = match timeout(MAX_WAIT_FOR_READ, configurations.list(&by_name)).await {
            Ok(listed) => listed.map_err(anyhow::Error::from),
            Err(elapsed) => Err(elapsed.into()),
        };
        retry.note(&listed);
        let paths = listed.iter().flatten().flat_map(paths_in).collect();
        known.send_modify(|known| {
            known.believe_for_a_while(paths, Instant::now());
            known.last_read_began = Some(began);
        });
        sleep(PAUSE_BETWEEN_READS).await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures_util::future::join_all;
    use kube::client::Body;
    use serde_json::{Value, json};

    use super::*;

    fn configuration(client_config: Value) -> ValidatingWebhookConfiguration {
        let webhook = json!({
            "name": "repairs.aws-auth-guard.io",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": client_config,
        });
        serde_json::from_value(json!({"metadata": {}, "webhooks": [webhook]})).unwrap()
    }

    fn at_path(path: Option<&str>) -> ValidatingWebhookConfiguration {
        configuration(json!({"service": {"name": "guard", "namespace": "guard", "path": path}}))
    }

    fn settled_at(stored: &ValidatingWebhookConfiguration, now: Instant) -> KnownPaths {
        let mut known = KnownPaths {
            is_settled: true,
            ..KnownPaths::default()
        };
        known.update(Some(stored), now);
        known
    }

    #[test]
    fn only_the_path_of_the_service_or_the_url_is_believed() {
        let now = Instant::now();
        let candidates = ["/", "/validate", "/validate/a", "/validate/ab"];
        for (stored, expected) in [
            (at_path(None), "/"),
            (at_path(Some("/validate/")), "/validate"),
            (at_path(Some("/validate/ab")), "/validate/ab"),
            (configuration(json!({"url": "https://guard.test"})), "/"),
            (
                configuration(json!({"url": "https://guard.test:9443/validate/a"})),
                "/validate/a",
            ),
        ] {
            let known = settled_at(&stored, now);
            for path in candidates {
                assert_eq!(known.contains(path, now), path == expected, "{path}");
            }
        }
    }

    #[test]
    fn a_replaced_path_is_believed_for_a_while_and_later_updates_do_not_prolong_it() {
        let start = Instant::now();
        let mut known = settled_at(&at_path(Some("/validate/old")), start);
        let replaced = at_path(Some("/validate/new"));
        assert!(known.update(Some(&replaced), start));

        let soon = start + OLD_PATH_LIFETIME / 2;
        assert!(!known.update(Some(&replaced), soon));
        assert!(known.contains("/validate/old", soon));

        let later = start + OLD_PATH_LIFETIME;
        assert!(!known.contains("/validate/old", later));
        assert!(known.contains("/validate/new", later));
    }

    #[test]
    fn only_a_secret_path_outlives_the_configuration() {
        let start = Instant::now();
        for (path, is_kept) in [("/validate/a", true), ("/validate", false), ("/", false)] {
            let mut known = settled_at(&at_path(Some(path)), start);
            known.update(None, start);
            assert_eq!(known.contains(path, start + OLD_PATH_LIFETIME), is_kept);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_path_that_the_watch_has_missed_is_found_by_one_read_for_all_who_wait() {
        let reads = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&reads);
        let api_server = tower::service_fn(move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
            let list = json!({"metadata": {}, "items": [at_path(Some("/validate/new"))]});
            let body = Body::from(list.to_string().into_bytes());
            std::future::ready(axum::http::Response::builder().body(body))
        });
        let request = Arc::new(Notify::new());
        let paths = BelievedPaths {
            known: watch::Sender::new(KnownPaths::default()),
            read_request: Some(Arc::clone(&request)),
        };
        let configurations = Api::all(Client::new(api_server, ""));
        tokio::spawn(read_on_request(
            configurations,
            request,
            paths.known.clone(),
        ));

        let unknown = join_all((0..100).map(|_| paths.believes("/validate")));
        let (is_believed, unknown) = tokio::join!(paths.believes("/validate/new"), unknown);
        assert!(is_believed);
        assert!(!unknown.contains(&true));
        assert_eq!(reads.load(Ordering::Relaxed), 1);
    }
}
