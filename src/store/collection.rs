//! Reads and writes the custom resources. They are not ConfigMaps, because the right to write
//! ConfigMaps in kube-system is the right to write aws-auth.
//!
//! A later release may have written any of them. One that cannot be read is skipped, and a change
//! to one that can touches only the fields that differ.

use std::marker::PhantomData;

use futures_util::{Stream, StreamExt, future};
use kube::api::{
    ApiResource, DeleteParams, GroupVersionKind, ListParams, NotUsed, Object, ObjectMeta,
    PostParams, Preconditions,
};
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::{Config, Event};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::history::FORMAT;
use crate::kube_api::watch::WATCH_SECONDS;
use crate::kube_api::{list_all, unless_outrun};
use crate::text::shown;

/// Whole objects can be a megabyte each.
const PAGE_OF_OBJECTS: u32 = 20;
/// Metadata is small, so one call lists it even with hundreds of losses open.
const PAGE_OF_METADATA: u32 = 5000;

type RawObject = Object<Value, NotUsed>;

/// A stored format.
pub trait Spec: Serialize + DeserializeOwned {
    /// The latest format that this release can read.
    const FORMAT: u32 = FORMAT;

    /// Sets the labels and annotations that let a list be searched and pruned by its metadata alone.
    fn describe(&self, metadata: &mut ObjectMeta);
}

pub struct Stored<T> {
    pub metadata: ObjectMeta,
    pub spec: T,
}

pub struct Listing<T> {
    pub items: Vec<T>,
    /// Each object that this release cannot read, and why.
    pub skipped: Vec<String>,
}

/// The objects of one kind.
pub struct Collection<T> {
    api: Api<RawObject>,
    resource: ApiResource,
    spec: PhantomData<fn() -> T>,
}

impl<T> Clone for Collection<T> {
    fn clone(&self) -> Self {
        Self {
            api: self.api.clone(),
            resource: self.resource.clone(),
            spec: PhantomData,
        }
    }
}

#[derive(PartialEq)]
pub enum Found<T> {
    Readable(T),
    Missing,
    /// A later release may have written it, so it must be left as it is.
    Unreadable,
}

impl<T> Found<T> {
    pub fn as_ref(&self) -> Found<&T> {
        match self {
            Self::Readable(spec) => Found::Readable(spec),
            Self::Missing => Found::Missing,
            Self::Unreadable => Found::Unreadable,
        }
    }

    pub fn readable(self) -> Option<T> {
        match self {
            Self::Readable(spec) => Some(spec),
            Self::Missing | Self::Unreadable => None,
        }
    }
}

pub enum Amended<T> {
    Written(T),
    /// The change left it the same, so nothing was written.
    AsItWas(T),
    Missing,
    Unreadable,
}

impl<T> Amended<T> {
    pub fn spec(self) -> Option<T> {
        match self {
            Self::Written(spec) | Self::AsItWas(spec) => Some(spec),
            Self::Missing | Self::Unreadable => None,
        }
    }
}

pub fn decode<T: Spec>(spec: &Value) -> Result<T, String> {
    match spec.get("format").and_then(Value::as_u64) {
        Some(format) if format > T::FORMAT.into() => {
            Err(format!("its format {format} is newer than this release"))
        }
        _ => T::deserialize(spec).map_err(|error| shown(&error.to_string())),
    }
}

/// Changes only the top-level fields that `change` changes, so those that `T` lacks survive.
pub fn amend_spec<T: Spec>(spec: &mut Value, change: impl FnOnce(&mut T)) -> Option<(T, bool)> {
    let mut typed: T = decode(spec).ok()?;
    let before = serde_json::to_value(&typed).ok()?;
    change(&mut typed);
    let after = serde_json::to_value(&typed).ok()?;
    let fields = spec.as_object_mut()?;
    fields.retain(|name, _| before.get(name).is_none() || after.get(name).is_some());
    let changed = after
        .as_object()?
        .iter()
        .filter(|(name, value)| before.get(name) != Some(value));
    fields.extend(changed.map(|(name, value)| (name.clone(), value.clone())));
    Some((typed, before != after))
}

impl<T: Spec> Collection<T> {
    /// With no namespace it can only list, across all of them.
    pub fn new(client: &Client, namespace: Option<&str>, kind: &str) -> Self {
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk("aws-auth-guard.io", "v1", kind));
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        Self {
            api,
            resource,
            spec: PhantomData,
        }
    }

    /// The same objects, read as another type.
    pub(super) fn of_type<U>(&self) -> Collection<U> {
        Collection {
            api: self.api.clone(),
            resource: self.resource.clone(),
            spec: PhantomData,
        }
    }

    pub async fn list<Kept>(
        &self,
        labels: &str,
        mut keep: impl FnMut(Stored<T>) -> Option<Kept>,
    ) -> kube::Result<Listing<Kept>> {
        let api = &self.api;
        let mut skipped = Vec::new();
        let params = ListParams::default().labels(labels).limit(PAGE_OF_OBJECTS);
        let items = list_all(
            params,
            |page| async move { api.list(&page).await },
            |object| match decode(&object.spec) {
                Ok(spec) => keep(Stored {
                    metadata: object.metadata,
                    spec,
                }),
                Err(why) => {
                    skipped.push(format!(
                        "{} {}: {why}",
                        self.resource.kind,
                        object.name_any()
                    ));
                    None
                }
            },
        );
        Ok(Listing {
            items: items.await?,
            skipped,
        })
    }

    pub async fn list_metadata(&self) -> kube::Result<Vec<ObjectMeta>> {
        let api = &self.api;
        let fetch = |page| async move { api.list_metadata(&page).await };
        list_all(
            ListParams::default().limit(PAGE_OF_METADATA),
            fetch,
            |object| {
                Some(ObjectMeta {
                    managed_fields: None,
                    ..object.metadata
                })
            },
        )
        .await
    }

    pub async fn find(&self, name: &str) -> kube::Result<Found<Stored<T>>> {
        let Some(object) = self.api.get_opt(name).await? else {
            return Ok(Found::Missing);
        };
        Ok(match decode(&object.spec) {
            Ok(spec) => Found::Readable(Stored {
                metadata: object.metadata,
                spec,
            }),
            Err(_) => Found::Unreadable,
        })
    }

    /// Gives `None` if the object is missing or cannot be read.
    pub async fn get(&self, name: &str) -> kube::Result<Option<T>> {
        Ok(self.find(name).await?.readable().map(|stored| stored.spec))
    }

    /// Reports changes by their metadata alone. It is only a hint to look again, so errors are not reported.
    pub fn watch(
        &self,
        namespace: &str,
        config: Config,
    ) -> impl Stream<Item = Event<PartialObjectMeta<RawObject>>> + Send + use<T> {
        let api = Api::namespaced_with(self.api.clone().into_client(), namespace, &self.resource);
        let events = watcher(api, config.timeout(WATCH_SECONDS)).default_backoff();
        events.filter_map(|event| future::ready(event.ok()))
    }

    /// Says whether it was created, which it is not if the name is taken.
    pub async fn create(&self, name: &str, spec: &T) -> kube::Result<bool> {
        let mut object = Object::new(
            name,
            &self.resource,
            serde_json::to_value(spec).map_err(kube::Error::SerdeError)?,
        );
        spec.describe(&mut object.metadata);
        Ok(unless_outrun(self.api.create(&PostParams::default(), &object).await)?.is_some())
    }

    /// Tries again on what another writer has left, until it gets through.
    pub async fn amend(
        &self,
        name: &str,
        mut change: impl FnMut(&mut T),
    ) -> kube::Result<Amended<T>> {
        loop {
            let Some(mut object) = self.api.get_opt(name).await? else {
                return Ok(Amended::Missing);
            };
            let spec = match amend_spec(&mut object.spec, &mut change) {
                None => return Ok(Amended::Unreadable),
                Some((spec, false)) => return Ok(Amended::AsItWas(spec)),
                Some((spec, true)) => spec,
            };
            spec.describe(&mut object.metadata);
            match self
                .api
                .replace(name, &PostParams::default(), &object)
                .await
            {
                // Retention removed it in between.
                Err(kube::Error::Api(status)) if status.is_not_found() => {
                    return Ok(Amended::Missing);
                }
                written => {
                    if unless_outrun(written)?.is_some() {
                        return Ok(Amended::Written(spec));
                    }
                }
            }
        }
    }

    /// An object that cannot be read is left as it is.
    pub async fn amend_or_create(
        &self,
        name: &str,
        mut change: impl FnMut(&mut T),
    ) -> kube::Result<()>
    where
        T: Default + PartialEq,
    {
        while let Amended::Missing = self.amend(name, &mut change).await? {
            let mut first = T::default();
            change(&mut first);
            if first == T::default() || self.create(name, &first).await? {
                break;
            }
        }
        Ok(())
    }

    /// Deletes an object unless it has changed since it was listed.
    pub async fn delete(
        &self,
        ObjectMeta {
            name,
            resource_version,
            ..
        }: ObjectMeta,
    ) -> kube::Result<()> {
        let params = DeleteParams::default().preconditions(Preconditions {
            resource_version,
            uid: None,
        });
        unless_outrun(
            self.api
                .delete_opt(&name.unwrap_or_default(), &params)
                .await,
        )
        .map(drop)
    }
}
