//! Plays a plan's writes to one cluster's aws-auth in turn, as the webhook will see them.

use jiff::Timestamp;

use super::change::Action;
use super::kind::ResourceKind;
use super::writer::Writer;
use crate::access::{BeforeAfter, Fact, Facts, Map, MapWrite, WriteAction};
use crate::aws_auth::{Annotations, Document, Key};

/// A plan does not give Terraform's order. This one puts an approval before the writes that need
/// it, and takes the approval away after them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    RemoveReplacedAnnotations,
    ApplyAnnotations,
    Remove,
    ApplyObject,
    ApplyFragment,
    RemoveLast,
}

struct Step<'a> {
    writer: &'a Writer<'a>,
    phase: Phase,
}

/// Gives the map before the plan, as far as the live facts and the plan show it.
pub fn map_before(supplied: &Fact<Map>, data_sources: &[Writer], writers: &[Writer]) -> Fact<Map> {
    if supplied.is_whole() {
        return supplied.clone();
    }
    let mut all = data_sources.iter().chain(writers);
    if let Some(refreshed) = all.find_map(|writer| writer.refreshed.clone()) {
        return Fact::whole(Map::of(Some(refreshed)));
    }
    let mut parts = supplied.seen().and_then(|map| map.document.clone());
    for part in writers.iter().filter_map(|writer| writer.before.as_ref()) {
        overlay(parts.get_or_insert_default(), &Document::default(), part);
    }
    // These two types fail on a map that exists, so a plan that creates one says that there is none.
    let is_created = writers.iter().any(|writer| {
        matches!(
            writer.resource.kind,
            ResourceKind::ConfigMap | ResourceKind::Manifest
        ) && writer.applies()
    });
    if parts.is_none() && !is_created {
        Fact::Unknown
    } else {
        Fact::new(Map::of(parts), is_created)
    }
}

/// Lists the writes, and leaves the map in `after` as the last of them does.
pub fn play(
    writers: &[Writer],
    before: &Facts,
    after: &mut Facts,
    now: Timestamp,
) -> Vec<MapWrite> {
    let is_whole = before.map.is_whole();
    let mut writes = Vec::new();
    let mut has_unknown_overrides = false;
    for step in steps(writers) {
        let writer = step.writer;
        has_unknown_overrides |= step.applies() && writer.has_unknown_overrides;
        let new = step.result(after.document(), writers, now);
        if new.as_ref() == after.document() {
            continue;
        }
        // A fragment goes onto a map that exists, even where the plan shows none of it.
        let old = if after.document().is_none() && !writer.owns_object() {
            Fact::new(Map::of(Some(Document::default())), is_whole)
        } else {
            after.map.clone()
        };
        after.map = Fact::new(Map::of(new), is_whole);
        let before_write = Facts {
            map: old,
            ..before.clone()
        };
        writes.push(MapWrite {
            origin: writer.resource.address.clone(),
            action: step.action(),
            states: BeforeAfter::new(before_write, after.clone()),
            has_unknown_overrides,
        });
    }
    writes
}

fn steps<'a>(writers: &'a [Writer<'a>]) -> Vec<Step<'a>> {
    let mut steps = Vec::new();
    for writer in writers {
        let resource = writer.resource;
        let is_annotations = resource.kind == ResourceKind::Annotations;
        if writer.applies() {
            let phase = if is_annotations {
                Phase::ApplyAnnotations
            } else if writer.owns_object() {
                Phase::ApplyObject
            } else {
                Phase::ApplyFragment
            };
            steps.push(Step { writer, phase });
        }
        if writer.removes() {
            let outlives_its_successor =
                resource.action() == Action::CreateThenDelete || resource.is_deposed;
            let phase = if outlives_its_successor || (is_annotations && !writer.applies()) {
                Phase::RemoveLast
            } else if is_annotations {
                Phase::RemoveReplacedAnnotations
            } else {
                Phase::Remove
            };
            steps.push(Step { writer, phase });
        }
    }
    steps.sort_by_key(|step| step.phase);
    steps
}

impl Step<'_> {
    fn applies(&self) -> bool {
        matches!(
            self.phase,
            Phase::ApplyAnnotations | Phase::ApplyObject | Phase::ApplyFragment
        )
    }

    fn action(&self) -> WriteAction {
        let action = self.writer.resource.action();
        if self.applies() && action.creates() {
            WriteAction::Create
        } else if self.applies() {
            WriteAction::Update
        } else if action.replaces() {
            WriteAction::Replace
        } else {
            let declared = self.writer.before.as_ref();
            WriteAction::Destroy {
                held_data: declared.is_some_and(|map| !map.data.is_empty()),
            }
        }
    }

    /// Gives the map after this step, or `None` if it then does not exist.
    fn result(
        &self,
        current: Option<&Document>,
        all: &[Writer],
        now: Timestamp,
    ) -> Option<Document> {
        let writer = self.writer;
        if !self.applies() && (writer.owns_object() || current.is_none()) {
            return None;
        }
        let mut map = current.cloned().unwrap_or_default();
        drop_keys_of_field_manager(&mut map, writer, all);

        let mut declared = Document::default();
        if self.applies() {
            declared = writer.after.clone().unwrap_or_default();
            // What is unknown is neither a loss nor a gain, so it stands as it was.
            for key in &writer.unknown_keys {
                if let Some(text) = map.data.get(key) {
                    declared.data.insert(key.clone(), text.clone());
                }
            }
        }
        // An end that has passed belongs to an earlier approval, and does not limit a new one.
        let approval = &declared.annotations.allow_removal;
        let is_new_approval = approval.is_some() && *approval != map.annotations.allow_removal;
        if is_new_approval && map.annotations.end().is_some_and(|end| end <= now) {
            map.annotations.allow_until = None;
        }
        let nothing = Document::default();
        overlay(
            &mut map,
            writer.before.as_ref().unwrap_or(&nothing),
            &declared,
        );
        Some(map)
    }
}

/// A server-side apply drops whatever its field manager applied before and now leaves out, even if
/// another resource applied it.
fn drop_keys_of_field_manager(map: &mut Document, writer: &Writer, all: &[Writer]) {
    let Some(manager) = writer.field_manager() else {
        return;
    };
    let mut dropped: Vec<&str> = Vec::new();
    for key in Key::ALL {
        let mut owners = map.owners(key).peekable();
        if owners.peek().is_some() && owners.all(|owner| owner.applies() && owner.name == manager) {
            dropped.push(key.name());
        }
    }
    for other in all {
        if !std::ptr::eq(other, writer) && other.field_manager() == Some(manager) {
            let parts = other.before.iter().chain(&other.after);
            dropped.extend(parts.flat_map(|part| part.data.keys()).map(String::as_str));
        }
    }
    for key in dropped {
        if !writer.unknown_keys.contains(key) {
            map.data.remove(key);
        }
    }
}

/// Sets what a resource declares, and removes what it declared before and no longer does.
fn overlay(map: &mut Document, earlier: &Document, declared: &Document) {
    map.data.retain(|key, _| !earlier.data.contains_key(key));
    map.data.extend(declared.data.clone());
    map.immutable |= declared.immutable;
    let merged = |field: fn(&Annotations) -> &Option<String>| {
        let source =
            if field(&declared.annotations).is_some() || field(&earlier.annotations).is_some() {
                &declared.annotations
            } else {
                &map.annotations
            };
        field(source).clone()
    };
    map.annotations = Annotations {
        allow_removal: merged(|all| &all.allow_removal),
        allow_until: merged(|all| &all.allow_until),
        break_glass: merged(|all| &all.break_glass),
    };
}
