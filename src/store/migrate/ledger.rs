//! Converts the state `access` from format 1, in which a loss closed by being deleted.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::aws_auth::PrincipalKey;
use crate::history::{Ledger, Position, StoredLedger};

pub fn convert(stored: &StoredLedger) -> Result<Ledger> {
    let mut old: Value = stored.content()?;
    let fields = old
        .as_object_mut()
        .context("the ledger of access is damaged")?;
    fields.remove("adoptedThrough");
    fields.remove("creatorsThrough");
    fields.insert("clusterUid".to_owned(), json!(""));
    fields.insert("writtenAt".to_owned(), json!(jiff::Timestamp::UNIX_EPOCH));
    fields.insert("mapRevision".to_owned(), json!(0));
    for incident in items(&mut old, "incidents") {
        // Every listed loss was open. Its outcome is needed only to say that it is not pending.
        set(incident, "outcome", "unguarded");
        for loss in items(incident, "losses") {
            set(loss, "state", "open");
        }
    }
    let acceptances: Vec<_> = items(&mut old, "steps")
        .filter_map(|step| acceptance_in(step))
        .collect();

    let mut ledger: Ledger =
        serde_json::from_value(old).context("the ledger of access is damaged")?;
    for (principals, through) in acceptances {
        ledger.accept(&principals, through);
    }
    Ok(ledger)
}

/// `restore --accept` used to mark the step that caused the loss.
fn acceptance_in(step: &Value) -> Option<(Vec<PrincipalKey>, Position)> {
    let principals = step
        .get("accepted")?
        .as_array()?
        .iter()
        .filter_map(Value::as_str)
        .map(PrincipalKey::of);
    Some((
        principals.collect(),
        Position {
            version: 0,
            step: step.get("number")?.as_u64()?,
        },
    ))
}

fn items<'a>(object: &'a mut Value, field: &str) -> impl Iterator<Item = &'a mut Value> {
    object
        .get_mut(field)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

fn set(object: &mut Value, field: &str, value: &str) {
    if let Some(fields) = object.as_object_mut() {
        fields.insert(field.to_owned(), json!(value));
    }
}
