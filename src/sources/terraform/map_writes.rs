//! Plays a plan's writes to one cluster's aws-auth in turn.

use jiff::Timestamp;

use super::resource::ResourceKind;
use super::writer::Writer;
use crate::access::{BeforeAfter, Fact, Facts, Map, MapWrite, WriteAction};
use crate::aws_auth::{Annotations, Document, Key};

#[derive(Clone, Copy, PartialEq)]
enum WriteStep {
    Apply,
    Remove,
}

/// As far as the plan and what was supplied show it. `sources` are data sources.
pub fn map_before(supplied: &Fact<Map>, sources: &[Writer], writers: &[Writer]) -> Fact<Map> {
    if supplied.is_whole() {
        return supplied.clone();
    }
    let refreshed = sources
        .iter()
        .chain(writers)
        .find_map(|writer| writer.refreshed.clone());
    // These two fail on a map that exists, so their plan says that there is none.
    let is_created = writers.iter().any(|writer| {
        matches!(
            writer.resource.kind,
            ResourceKind::ConfigMap | ResourceKind::Manifest
        ) && writer.applies()
    });
    if refreshed.is_some() {
        return Fact::whole(Map::of(refreshed));
    }
    let mut parts = supplied.seen().and_then(|map| map.document.clone());
    for part in writers.iter().filter_map(|writer| writer.before.as_ref()) {
        overlay(parts.get_or_insert_default(), None, part);
    }
    if parts.is_none() && !is_created {
        Fact::Unknown
    } else {
        Fact::new(Map::of(parts), is_created)
    }
}

/// Leaves the map in `after` as the last write does.
pub fn play(
    writers: &[Writer],
    before: &Facts,
    after: &mut Facts,
    now: Timestamp,
) -> Vec<MapWrite> {
    let (mut writes, mut has_unknown_overrides, is_whole) =
        (Vec::new(), false, before.map.is_whole());
    for (writer, step) in steps(writers) {
        has_unknown_overrides |= step == WriteStep::Apply && writer.has_unknown_overrides;
        let new = written(after.document(), writer, step, writers, now);
        if new.as_ref() == after.document() {
            continue;
        }
        let old = match after.document() {
            // A fragment goes onto a map that exists, even where the plan shows none of it.
            None if !writer.owns_object() => {
                Fact::new(Map::of(Some(Document::default())), is_whole)
            }
            _ => after.map.clone(),
        };
        after.map = Fact::new(Map::of(new), is_whole);
        let change = &writer.resource.change;
        let action = match step {
            WriteStep::Remove if change.writes() => WriteAction::Replace,
            WriteStep::Remove => WriteAction::Destroy {
                held_data: writer
                    .before
                    .as_ref()
                    .is_some_and(|own| !own.data.is_empty()),
            },
            WriteStep::Apply if change.does("create") => WriteAction::Create,
            WriteStep::Apply => WriteAction::Update,
        };
        let states = BeforeAfter::new(
            Facts {
                map: old,
                ..before.clone()
            },
            after.clone(),
        );
        writes.push(MapWrite {
            origin: writer.resource.address.clone(),
            action,
            states,
            has_unknown_overrides,
        });
    }
    writes
}

fn written(
    current: Option<&Document>,
    writer: &Writer,
    step: WriteStep,
    all: &[Writer],
    now: Timestamp,
) -> Option<Document> {
    if step == WriteStep::Remove && writer.owns_object() {
        return None;
    }
    let mut map = match (current, step) {
        (None, WriteStep::Remove) => return None,
        (map, _) => map.cloned().unwrap_or_default(),
    };
    if let Some(manager) = writer.field_manager() {
        // A server-side apply drops whatever its field manager applied before and now leaves out.
        let is_held_alone = |key: &Key| {
            map.owners(*key).next().is_some()
                && map
                    .owners(*key)
                    .all(|owner| owner.applies() && owner.name == manager)
        };
        let held: Vec<Key> = Key::ALL.into_iter().filter(is_held_alone).collect();
        let others = all.iter().filter(|other| {
            !std::ptr::eq(*other, writer) && other.field_manager() == Some(manager)
        });
        let theirs = others
            .flat_map(|other| other.before.iter().chain(&other.after))
            .flat_map(|part| part.data.keys());
        for key in theirs
            .map(String::as_str)
            .chain(held.into_iter().map(|key| key.name()))
        {
            if !writer.unknown_keys.contains(key) {
                map.data.remove(key);
            }
        }
    }
    let mut declared = writer
        .after
        .clone()
        .filter(|_| step == WriteStep::Apply)
        .unwrap_or_default();
    // What is unknown is neither a loss nor a gain, so it stands as it was.
    for key in writer
        .unknown_keys
        .iter()
        .filter(|_| step == WriteStep::Apply)
    {
        declared
            .data
            .extend(map.data.get(key).map(|text| (key.clone(), text.clone())));
    }
    let is_later_approval = declared.annotations.allow_removal.is_some()
        && declared.annotations.allow_removal != map.annotations.allow_removal;
    if is_later_approval && map.annotations.end().is_some_and(|end| end <= now) {
        map.annotations.allow_until = None;
    }
    overlay(&mut map, writer.before.as_ref(), &declared);
    Some(map)
}

/// A plan does not give Terraform's order. This one puts an approval before the writes that need it.
fn steps<'a>(writers: &'a [Writer<'a>]) -> Vec<(&'a Writer<'a>, WriteStep)> {
    let mut steps = Vec::new();
    for writer in writers {
        let is_annotations = writer.resource.kind == ResourceKind::Annotations;
        if writer.applies() {
            steps.push((
                if is_annotations {
                    0
                } else if writer.owns_object() {
                    2
                } else {
                    3
                },
                writer,
                WriteStep::Apply,
            ));
        }
        if writer.removes() {
            let creates_first = writer
                .resource
                .change
                .actions
                .first()
                .is_some_and(|action| action == "create");
            steps.push((
                if creates_first || (is_annotations && !writer.applies()) {
                    4
                } else if is_annotations {
                    -1
                } else {
                    1
                },
                writer,
                WriteStep::Remove,
            ));
        }
    }
    steps.sort_by_key(|&(phase, ..)| phase);
    steps
        .into_iter()
        .map(|(_, writer, step)| (writer, step))
        .collect()
}

/// Sets what a resource declares and removes what it declared before and no longer does.
fn overlay(map: &mut Document, before: Option<&Document>, declared: &Document) {
    let nothing = Document::default();
    let before = before.unwrap_or(&nothing);
    map.data.retain(|key, _| !before.data.contains_key(key));
    map.data.extend(declared.data.clone());
    map.immutable |= declared.immutable;
    let merged = |field: fn(&Annotations) -> &Option<String>| {
        let kept = field(&map.annotations)
            .clone()
            .filter(|_| field(&before.annotations).is_none());
        field(&declared.annotations).clone().or(kept)
    };
    map.annotations = Annotations {
        allow_removal: merged(|all| &all.allow_removal),
        allow_until: merged(|all| &all.allow_until),
        break_glass: merged(|all| &all.break_glass),
    };
}
