//! Watches that survive an outage. They resume, and list again if their resourceVersion has
//! expired.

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

pub const WATCH_SECONDS: u32 = 60;
/// This is longer than a watch lasts, so a watch with no events does not time out.
pub const READ_TIMEOUT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);

pub trait Watchable:
    Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static
{
}
impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static>
    Watchable for K
{
}

/// Every event of a watch. Errors are logged and retried, so the stream never ends.
pub fn events<K: Watchable>(api: Api<K>, config: Config) -> impl Stream<Item = Event<K>> + Send {
    results(api, config).filter_map(|event| future::ready(event.ok()))
}

/// Like [`events`], but it ends on a 403, for a caller that must not keep using stale objects.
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
        // `Init` comes before each attempt to list, so it does not show that the error is over.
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

/// A local copy of the watched objects by name, reduced to what the caller keeps of each.
pub struct Mirror<T> {
    /// `None` until the first list is complete.
    pub current: Option<BTreeMap<String, T>>,
    /// A list in progress. It replaces `current` only once it is complete.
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
    /// Takes in one event, and returns whether `current` has changed.
    pub fn apply<K: Resource>(
        &mut self,
        event: Event<K>,
        keep: impl FnOnce(K) -> Option<T>,
    ) -> bool {
        match event {
            Event::Init => {
                self.listing.clear();
                false
            }
            Event::InitApply(object) => {
                let name = object.name_any();
                if let Some(kept) = keep(object) {
                    self.listing.insert(name, kept);
                }
                false
            }
            Event::InitDone => {
                let previous = self.current.replace(std::mem::take(&mut self.listing));
                previous != self.current
            }
            Event::Apply(object) => self.set(object.name_any(), keep(object)),
            Event::Delete(object) => self.set(object.name_any(), None),
        }
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.current.as_ref()?.get(name)
    }

    fn set(&mut self, name: String, value: Option<T>) -> bool {
        let current = self.current.get_or_insert_default();
        let has_changed = current.get(&name) != value.as_ref();
        match value {
            Some(value) => current.insert(name, value),
            None => current.remove(&name),
        };
        has_changed
    }
}

pub enum Observation<K> {
    /// The flag is true if the object came from the watch, and false if it came from a fresh list.
    Present(K, bool),
    Deleted(K),
    /// Missing from a fresh list.
    Absent,
}

/// Watches one object. The field selector lets RBAC confine the watch to that name.
pub fn one<K: Watchable>(
    api: Api<K>,
    name: &str,
) -> impl Stream<Item = Observation<K>> + Send + use<K> {
    let mut was_listed = false;
    let config = Config::default().fields(&format!("metadata.name={name}"));
    events(api, config).filter_map(move |event| {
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
            Event::InitDone if was_listed => None,
            Event::InitDone => Some(Observation::Absent),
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
        let mut observations = Box::pin(one(api, name));
        supervisor.spawn(name, async move {
            while let Some(observation) = observations.next().await {
                let object = match observation {
                    Observation::Present(object, _) => Some(object),
                    Observation::Deleted(_) | Observation::Absent => None,
                };
                sender.send_replace(Some(object));
            }
        });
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

/// Waits until the channel holds a value. If its sender is gone, it waits for ever.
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
