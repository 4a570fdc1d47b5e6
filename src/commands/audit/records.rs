//! Reads the stored records.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::coverage::Coverage;
use super::filter::Filter;
use super::named_record::NamedRecord;
use crate::commands::cluster::Connection;
use crate::kube_api::causes;
use crate::render::output::remark;
use crate::store::{Collection, Record};
use crate::text::shown;
use crate::typed_text::{Text, text};

pub struct Report {
    /// Oldest first.
    pub records: Vec<NamedRecord>,
    /// Present if the period that was asked for reaches beyond what is kept.
    pub caveat: Option<String>,
}

pub async fn one(connection: &Connection, name: &str) -> Result<NamedRecord> {
    let store = connection.store().await;
    let mut records = read(connection, &store.records).await?;
    if name.starts_with("allowed-") || name.starts_with("restored-") {
        records.extend(read_allowed(connection, &store.changes).await);
    }
    let found = records.into_iter().find(|named| named.name == name);
    found.with_context(|| {
        text![
            format!("there is no record {}; ", shown(name)),
            Text::command("aws-auth-guard audit --all"),
            " lists them",
        ]
    })
}

pub async fn list(connection: &Connection, filter: &Filter) -> Result<Report> {
    let store = connection.store().await;
    let mut collections = vec![read(connection, &store.records).await?];
    if filter.includes_allowed {
        collections.push(read_allowed(connection, &store.changes).await);
    }
    let coverage = Coverage::read(connection, &collections).await;
    let caveat = coverage.caveat(&collections, filter.since, Timestamp::now());

    let mut records: Vec<NamedRecord> = collections.into_iter().flatten().collect();
    records.retain(|named| filter.selects(&named.record));
    records.sort_by_key(|named| named.record.last_seen);
    Ok(Report { records, caveat })
}

async fn read(
    connection: &Connection,
    collection: &Collection<Record>,
) -> Result<Vec<NamedRecord>> {
    let stored = connection.list(collection).await?;
    let named = stored.into_iter().map(|stored| NamedRecord {
        name: stored.metadata.name.unwrap_or_default(),
        record: stored.spec,
    });
    Ok(named.collect())
}

/// The rest of the audit is still worth showing if the allowed writes cannot be read.
async fn read_allowed(
    connection: &Connection,
    collection: &Collection<Record>,
) -> Vec<NamedRecord> {
    read(connection, collection).await.unwrap_or_else(|error| {
        remark(&format!(
            "note: allowed writes are left out: {}",
            causes(&error)
        ));
        Vec::new()
    })
}
