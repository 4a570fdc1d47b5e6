//! Reads and writes the two custom resources. They are not ConfigMaps, because the right to write
//! ConfigMaps in kube-system is the right to write aws-auth.

use kube::api::{ApiResource, GroupVersionKind, ListParams, NotUsed, Object, ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;

use super::{Occurrence, Record, Version};
use crate::cluster::{list_all, unless_outrun};

pub const VERDICT_LABEL: &str = "aws-auth-guard.io/verdict";
pub const OUTCOME_LABEL: &str = "aws-auth-guard.io/outcome";
/// Lets retention work from metadata alone.
pub const LAST_SEEN_ANNOTATION: &str = "aws-auth-guard.io/last-seen";
/// Whole objects can be a megabyte each.
const PAGE_OF_OBJECTS: u32 = 20;

pub type Stored<Spec> = Object<Spec, NotUsed>;

#[derive(Clone)]
pub struct Store {
    pub client: Client,
    pub records: Api<Stored<Record>>,
    pub versions: Api<Stored<Version>>,
}

fn resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("aws-auth-guard.io", "v1", kind))
}

const RECORD_KIND: &str = "AwsAuthRecord";
const VERSION_KIND: &str = "AwsAuthVersion";

/// Padded, so that `kubectl get` lists them in order.
pub fn version_name(number: u64) -> String {
    format!("v{number:06}")
}

pub fn version_number(metadata: &ObjectMeta) -> Option<u64> {
    metadata.name.as_ref()?.strip_prefix('v')?.parse().ok()
}

impl Store {
    /// With no namespace it can only list, across all of them.
    pub fn new(client: &Client, namespace: Option<&str>) -> Self {
        fn api<Spec: Clone>(client: &Client, namespace: Option<&str>, kind: &str) -> Api<Stored<Spec>> {
            match namespace {
                Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource(kind)),
                None => Api::all_with(client.clone(), &resource(kind)),
            }
        }
        Self {
            client: client.clone(),
            records: api(client, namespace, RECORD_KIND),
            versions: api(client, namespace, VERSION_KIND),
        }
    }

    pub async fn list<Spec: Clone + DeserializeOwned + std::fmt::Debug, T>(
        api: &Api<Stored<Spec>>,
        labels: &str,
        keep: impl FnMut(Stored<Spec>) -> Option<T>,
    ) -> kube::Result<Vec<T>> {
        let params = ListParams::default().labels(labels).limit(PAGE_OF_OBJECTS);
        list_all(params, |page| async move { api.list(&page).await }, keep).await
    }

    pub async fn list_metadata<Spec: Clone + DeserializeOwned + std::fmt::Debug>(
        api: &Api<Stored<Spec>>,
        labels: &str,
    ) -> kube::Result<Vec<ObjectMeta>> {
        let fetch = |page| async move { api.list_metadata(&page).await };
        list_all(ListParams::default().labels(labels), fetch, |object| {
            Some(ObjectMeta { managed_fields: None, ..object.metadata })
        })
        .await
    }

    /// Creates the record or folds into it. Gives the record as it now stands.
    pub async fn add(&self, occurrence: &Occurrence) -> kube::Result<Record> {
        let Occurrence { name, record, .. } = occurrence;
        loop {
            let existing = self.records.get_opt(name).await?;
            let is_new = existing.is_none();
            let mut stored = existing.unwrap_or_else(|| Stored::new(name, &resource(RECORD_KIND), record.clone()));
            if !is_new {
                stored.spec.absorb(record);
            }
            let last_seen = stored.spec.last_seen.to_string();
            stored.labels_mut().insert(VERDICT_LABEL.to_owned(), record.verdict.name().to_owned());
            stored.annotations_mut().insert(LAST_SEEN_ANNOTATION.to_owned(), last_seen);
            let params = PostParams::default();
            let written = if is_new {
                self.records.create(&params, &stored).await
            } else {
                self.records.replace(name, &params, &stored).await
            };
            match written {
                // Retention removed it in between.
                Err(kube::Error::Api(status)) if !is_new && status.is_not_found() => {}
                written => {
                    if let Some(written) = unless_outrun(written)? {
                        return Ok(written.spec);
                    }
                }
            }
        }
    }

    pub async fn version(&self, number: u64) -> kube::Result<Option<Stored<Version>>> {
        self.versions.get_opt(&version_name(number)).await
    }

    pub async fn latest_version(&self) -> kube::Result<Option<Stored<Version>>> {
        match Self::list_metadata(&self.versions, "").await?.iter().filter_map(version_number).max() {
            Some(number) => self.version(number).await,
            None => Ok(None),
        }
    }

    /// False if another replica took the number first.
    pub async fn create_version(&self, version: Version) -> kube::Result<bool> {
        let stored = labelled(Stored::new(&version_name(version.number), &resource(VERSION_KIND), version));
        Ok(unless_outrun(self.versions.create(&PostParams::default(), &stored).await)?.is_some())
    }

    /// False if another replica changed it first.
    pub async fn update_version(&self, stored: Stored<Version>) -> kube::Result<bool> {
        let stored = labelled(stored);
        Ok(unless_outrun(self.versions.replace(&stored.name_any(), &PostParams::default(), &stored).await)?.is_some())
    }
}

fn labelled(mut stored: Stored<Version>) -> Stored<Version> {
    let outcome = stored.spec.outcome.name().to_owned();
    stored.labels_mut().insert(OUTCOME_LABEL.to_owned(), outcome);
    stored
}
