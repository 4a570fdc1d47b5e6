//! Watches that outlast an outage: they resume, and list again when their version has expired.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use futures_util::{Stream, StreamExt, future};
use kube::runtime::watcher::{Config, Error, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::status_code;
use crate::retry::Retry;
use crate::supervisor::Supervisor;

const WATCH_SECONDS: u32 = 60;
/// Longer than a quiet watch lasts.
pub const READ_TIMEOUT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);

pub trait Watchable:
    Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static
{
}
impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static>
    Watchable for K
{
}

pub fn events<K: Watchable>(api: Api<K>, config: Config) -> impl Stream<Item = Event<K>> + Send {
    results(api, config).filter_map(|event| future::ready(event.ok()))
}

/// Ends when the right to watch is missing, for a caller that must not go on from what it saw last.
pub fn events_until_forbidden<K: Watchable>(
    api: Api<K>,
    config: Config,
) -> impl Stream<Item = Event<K>> + Send {
    let is_forbidden = |error: &Error| match error {
        Error::InitialListFailed(error) | Error::WatchStartFailed(error) => {
            status_code(error) == Some(403)
        }
        _ => false,
    };
    let permitted = results(api, config)
        .take_while(move |event| future::ready(!event.as_ref().is_err_and(is_forbidden)));
    permitted.filter_map(|event| future::ready(event.ok()))
}

fn results<K: Watchable>(
    api: Api<K>,
    config: Config,
) -> impl Stream<Item = Result<Event<K>, Error>> + Send {
    let mut retry = Retry::new(format!("cannot watch {}", K::plural(&())));
    watcher(api, config.timeout(WATCH_SECONDS).page_size(100)).then(move |event| {
        // `Init` opens each attempt to list, so it is no sign of recovery.
        if !matches!(event, Ok(Event::Init)) {
            retry.note(&event);
        }
        let pause = event.is_err().then(|| retry.pause());
        async move {
            if let Some(pause) = pause {
                tokio::time::sleep(pause).await;
            }
            event
        }
    })
}

/// What matters of each object, by name. A new list replaces it only once complete.
pub struct Mirror<T> {
    pub current: Option<BTreeMap<String, T>>,
    listing: BTreeMap<String, T>,
}

impl<T> Default for Mirror<T> {
    fn default() -> Self {
        Self {
            current: None,
            listing: BTreeMap::new(),
        }
    }
}

impl<T: PartialEq> Mirror<T> {
    /// Whether `current` has changed.
    pub fn apply<K: Resource>(
        &mut self,
        event: Event<K>,
        keep: impl FnOnce(K) -> Option<T>,
    ) -> bool {
        let (name, kept) = match event {
            Event::Init => {
                self.listing.clear();
                return false;
            }
            Event::InitApply(object) => {
                let name = object.name_any();
                self.listing.extend(keep(object).map(|kept| (name, kept)));
                return false;
            }
            Event::InitDone => {
                let listed = Some(std::mem::take(&mut self.listing));
                return std::mem::replace(&mut self.current, listed) != self.current;
            }
            Event::Apply(object) => (object.name_any(), keep(object)),
            Event::Delete(object) => (object.name_any(), None),
        };
        let current = self.current.get_or_insert_default();
        let has_changed = current.get(&name) != kept.as_ref();
        match kept {
            Some(kept) => current.insert(name, kept),
            None => current.remove(&name),
        };
        has_changed
    }
}

pub enum Observation<K> {
    /// With whether it comes from the watch, and not from a fresh list.
    Present(K, bool),
    Deleted(K),
    /// Missing from a fresh list.
    Absent,
}

/// The field selector lets RBAC confine the watch to this one name.
pub fn one<K: Watchable>(
    api: Api<K>,
    name: &str,
) -> impl Stream<Item = Observation<K>> + Send + use<K> {
    let mut was_listed = false;
    events(
        api,
        Config::default().fields(&format!("metadata.name={name}")),
    )
    .filter_map(move |event| {
        future::ready(match event {
            Event::Init => {
                was_listed = false;
                None
            }
            Event::InitApply(object) => {
                was_listed = true;
                Some(Observation::Present(object, false))
            }
            Event::Apply(object) => Some(Observation::Present(object, true)),
            Event::InitDone => (!was_listed).then_some(Observation::Absent),
            Event::Delete(object) => Some(Observation::Deleted(object)),
        })
    })
}

/// The last known state of one object.
#[derive(Clone)]
pub struct Latest<K>(watch::Receiver<Option<Option<K>>>);

impl<K: Watchable> Latest<K> {
    pub fn watch(api: Api<K>, name: &'static str, supervisor: &Supervisor) -> Self {
        let (sender, receiver) = watch::channel(None);
        supervisor.spawn(
            name,
            one(api, name).for_each(move |seen| {
                sender.send_replace(Some(if let Observation::Present(object, _) = seen {
                    Some(object)
                } else {
                    None
                }));
                future::ready(())
            }),
        );
        Self(receiver)
    }

    /// Waits for the first list. `None` means that the object does not exist.
    pub async fn get(&mut self) -> Option<K> {
        first_value(&mut self.0).await
    }

    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            future::pending::<()>().await;
        }
    }
}

pub async fn first_value<T: Clone>(receiver: &mut watch::Receiver<Option<T>>) -> T {
    let value = receiver
        .wait_for(Option::is_some)
        .await
        .ok()
        .and_then(|value| value.clone());
    match value {
        Some(value) => value,
        None => future::pending().await,
    }
}
