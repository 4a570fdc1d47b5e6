//! What a write to the map does that the plan does not show.

use super::resource::{Resource, ResourceKind};
use super::writer::Writer;
use crate::aws_auth::{AuthMap, Key};
use crate::rules::{Finding, Kind, Protection, Severity};
use crate::text::{listed, shown};

pub fn of(writer: &Writer, all: &[Writer], drift: &[Resource], before: Protection) -> Vec<Finding> {
    if !writer.applies() {
        return Vec::new();
    }
    let messages = [
        (Kind::KnownAfterApply, unknown_content(writer)),
        (Kind::DriftOverwritten, overwritten_drift(writer, drift, before)),
        (Kind::LiveMapNotKnown, unseen_entries(writer, before)),
        (Kind::LiveMapNotKnown, unseen_owner(writer, all, before)),
    ];
    let warning = |(kind, message): (Kind, Option<String>)| {
        Some(Finding::new(Severity::Warning, kind, [&writer.resource.address], message?))
    };
    messages.into_iter().filter_map(warning).collect()
}

fn unknown_content(writer: &Writer) -> Option<String> {
    (!writer.unknown_keys.is_empty()).then(|| {
        format!(
            "The new content of aws-auth ({}) is unknown until apply. Terraform draws that as every entry being removed, \
             which it does not mean. It cannot be judged here; the webhook will judge it during the apply.",
            listed(&writer.unknown_keys, 5)
        )
    })
}

/// Terraform's code cannot hold an entry that someone else added since the last apply.
fn overwritten_drift(writer: &Writer, drift: &[Resource], before: Protection) -> Option<String> {
    let drifted = Writer::of(drift.iter().find(|resource| resource.address == writer.resource.address)?)?;
    let applied = AuthMap::of(drifted.before.as_ref());
    let found = AuthMap::of(drifted.stored_after.as_ref().or(drifted.after.as_ref()));
    let foreign = found.principals().filter(|(key, entry)| {
        applied.get(key).is_none() && before.protects(entry) && writer.unknown_keys.contains(entry.key.name())
    });
    let arns: Vec<&String> = foreign.map(|(_, entry)| &entry.arn).collect();
    (!arns.is_empty()).then(|| {
        format!(
            "Something other than Terraform added {} to aws-auth, so the unknown content will probably leave that out, and \
             the webhook will refuse it in mid-apply. Add it to the configuration first.",
            listed(arns, 20)
        )
    })
}

fn unseen_entries(writer: &Writer, before: Protection) -> Option<String> {
    let is_unseen = |key: &Key| {
        writer.keys().any(|own| own == key.name()) && before.facts.document().and_then(|map| map.text(*key)).is_none()
    };
    let unseen: Vec<&str> = [Key::Roles, Key::Users].into_iter().filter(is_unseen).map(Key::name).collect();
    let is_first_write = writer.before.is_none() || writer.unknown_keys.is_empty();
    (!before.facts.map.is_whole() && is_first_write && !unseen.is_empty()).then(|| {
        format!(
            "It overwrites {}, and the plan does not show the entries that are there now. Pass --live, or the live map with --aws-auth FILE.",
            listed(unseen, 2)
        )
    })
}

/// The provider's default field manager may hold the data on behalf of another state.
fn unseen_owner(writer: &Writer, all: &[Writer], before: Protection) -> Option<String> {
    let manager = writer.field_manager().filter(|&manager| manager == super::writer::DEFAULT_FIELD_MANAGER)?;
    let is_metadata = matches!(writer.resource.kind, ResourceKind::Labels | ResourceKind::Annotations);
    let knows_owners = all.iter().any(|other| other.keys().next().is_some())
        || before.facts.document().map_or(before.facts.map.is_whole(), |map| !map.managers.is_empty());
    (is_metadata && !knows_owners).then(|| {
        format!(
            "It applies as field manager \"{}\", which wipes the map's data if a kubernetes_config_map_v1_data elsewhere \
             uses that name too. Give it a field_manager of its own, or pass --live to see who owns the data.",
            shown(manager)
        )
    })
}
