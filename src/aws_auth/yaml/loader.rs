//! Builds values from the parser's events, and expands aliases and merges.
//!
//! It hands over one item of the top-level list at a time, so its memory use depends on the largest
//! entry and not on the whole map.

use std::collections::HashMap;

use libyaml_safer::{EventData, SequenceStyle};

use super::dialect::Respelt;
use super::events::{Event, Events};
use super::layout::Layout;
use super::node::{Node, Pair, Value};
use super::{Limit, Position, Unreadable, scalar};

/// Text after the end of the first document, which the authenticator silently ignores.
pub struct Unread {
    pub first_line: u32,
    pub text: String,
}

/// What is known once every item has been read.
#[derive(Default)]
pub struct Ending {
    pub unread: Option<Unread>,
    pub layout: Option<Layout>,
}

/// Hands each item of the top-level list to `each`. An empty document is an empty list.
pub fn read_list(
    text: &str,
    mut each: impl FnMut(Node) -> Result<(), Unreadable>,
) -> Result<Ending, Unreadable> {
    Limit::Bytes.check(text.len())?;
    let source = Respelt::new(text)?;
    let mut loader = Loader {
        events: Events::new(&source),
        anchors: HashMap::new(),
        used: Cost::default(),
        kept: Cost::default(),
        aliased_nodes: 0,
    };
    let _stream_start = loader.events.next()?;
    let document_start = loader.events.next()?;
    if document_start.data == EventData::StreamEnd {
        return Ok(Ending::default());
    }
    let root = loader.events.next()?;
    let is_block_list = matches!(
        root.data,
        EventData::SequenceStart {
            style: SequenceStyle::Block,
            ..
        }
    );
    // A directive affects every item, and respelling moves the offsets, so neither has a layout.
    let mut layout = None;
    if is_block_list && !text.contains('%') && source.text.starts_with(text) {
        layout = Some(Layout::default());
    }
    if matches!(root.data, EventData::SequenceStart { .. }) {
        // go-yaml counts the document and its root as values.
        loader.used.nodes += 2;
        while let Some(event) = loader.next_inside()? {
            layout = layout.and_then(|layout| layout.with_item(text, &event));
            each(loader.node(event, 1)?)?;
        }
    } else {
        let root = loader.node(root, 0)?;
        if !root.is_null() {
            return Err(Unreadable::NotAList(root.kind()));
        }
    }
    let end = loader.events.next()?;
    let rest = source.text.get(end.offset..).unwrap_or_default();
    let runs_to_the_end = rest.is_empty() && end.data == EventData::DocumentEnd { implicit: true };
    // With an anchor, an edit to one item can change another.
    if !runs_to_the_end || !loader.anchors.is_empty() {
        layout = None;
    }
    Ok(Ending {
        unread: unread(rest, end.at.line),
        layout: layout.map(|layout| layout.with_node_count(loader.used.nodes)),
    })
}

/// The lines of `rest` that are more than markers and comments, if there are any.
fn unread(rest: &str, first_line: u32) -> Option<Unread> {
    let has_content = |line: &str| {
        let line = line
            .strip_prefix("---")
            .or_else(|| line.strip_prefix("..."))
            .unwrap_or(line)
            .trim();
        !line.is_empty() && !line.starts_with('#')
    };
    let text = rest
        .lines()
        .filter(|line| has_content(line))
        .collect::<Vec<_>>()
        .join("\n");
    (!text.is_empty()).then_some(Unread { first_line, text })
}

/// What a value counts for against the limits.
#[derive(Clone, Copy, Default)]
struct Cost {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

struct Loader<'a> {
    events: Events<'a>,
    /// `None` while the anchored value is still being read.
    anchors: HashMap<String, Option<(Node, Cost)>>,
    /// The cost of all values so far, with their aliases expanded.
    used: Cost,
    /// The cost of the copies in `anchors`.
    kept: Cost,
    aliased_nodes: usize,
}

impl Loader<'_> {
    /// The next event inside the present list or mapping, or `None` at its end.
    fn next_inside(&mut self) -> Result<Option<Event>, Unreadable> {
        let event = self.events.next()?;
        match event.data {
            EventData::SequenceEnd | EventData::MappingEnd => Ok(None),
            _ => Ok(Some(event)),
        }
    }

    fn spend(&mut self, cost: Cost) -> Result<(), Unreadable> {
        self.used.nodes += cost.nodes;
        self.used.bytes += cost.bytes;
        self.used.depth = self.used.depth.max(cost.depth);
        Limit::Depth.check(cost.depth)?;
        Limit::Nodes.check(self.used.nodes)?;
        Limit::Bytes.check(self.used.bytes)
    }

    /// Reads the value that `event` starts, and keeps a copy if it has an anchor.
    fn node(&mut self, mut event: Event, depth: usize) -> Result<Node, Unreadable> {
        let anchor = match &mut event.data {
            EventData::Scalar { anchor, .. }
            | EventData::SequenceStart { anchor, .. }
            | EventData::MappingStart { anchor, .. } => anchor.take(),
            _ => None,
        };
        let Some(anchor) = anchor else {
            return self.unanchored(event, depth);
        };
        self.anchors.insert(anchor.clone(), None);
        let before = self.used;
        self.used.depth = depth;
        let node = self.unanchored(event, depth)?;
        let cost = Cost {
            nodes: self.used.nodes - before.nodes,
            bytes: self.used.bytes - before.bytes,
            depth: self.used.depth - depth,
        };
        self.used.depth = self.used.depth.max(before.depth);
        // Nested anchors each keep a copy of what is inside them.
        self.kept.nodes += cost.nodes;
        self.kept.bytes += cost.bytes;
        Limit::Nodes.check(self.kept.nodes)?;
        Limit::Bytes.check(self.kept.bytes)?;
        // If a value inside this one has reused the anchor's name, that later one wins.
        self.anchors
            .entry(anchor)
            .or_default()
            .get_or_insert_with(|| (node.clone(), cost));
        Ok(node)
    }

    fn unanchored(&mut self, event: Event, depth: usize) -> Result<Node, Unreadable> {
        let at = event.at;
        let bytes = if let EventData::Scalar { value, .. } = &event.data {
            value.len()
        } else {
            0
        };
        self.spend(Cost {
            nodes: 1,
            bytes,
            depth,
        })?;
        let value = match event.data {
            EventData::Scalar {
                mut value,
                tag,
                style,
                ..
            } => {
                let scalar_type = scalar::resolve(&mut value, tag.as_deref(), style)
                    .map_err(|problem| Unreadable::Syntax(at, problem))?;
                Value::Scalar(scalar_type, value)
            }
            EventData::SequenceStart { .. } => {
                let mut items = Vec::new();
                while let Some(event) = self.next_inside()? {
                    items.push(self.node(event, depth + 1)?);
                }
                Value::List(items)
            }
            EventData::MappingStart { .. } => Value::Mapping(self.pairs(depth + 1)?),
            EventData::Alias { anchor } => self.alias(&anchor, at, depth)?,
            _ => return Err(Unreadable::Syntax(at, "did not find expected node content")),
        };
        Ok(Node { at, value })
    }

    fn alias(&mut self, anchor: &str, at: Position, depth: usize) -> Result<Value, Unreadable> {
        let Some(Some((node, cost))) = self.anchors.get(anchor) else {
            return Err(Unreadable::Syntax(
                at,
                "an alias names no complete anchor above it",
            ));
        };
        let value = node.value.clone();
        let cost = *cost;
        self.aliased_nodes += cost.nodes;
        Limit::AliasedNodes.check(self.aliased_nodes)?;
        self.spend(Cost {
            depth: depth + cost.depth,
            ..cost
        })?;
        // This is go-yaml's own defence against documents that are nearly all aliases.
        if self.used.nodes > 1000 && self.aliased_nodes * 100 > self.used.nodes * 99 {
            return Err(Unreadable::Syntax(
                at,
                "alias expansion is past the authenticator's limit of 99% of all values",
            ));
        }
        Ok(value)
    }

    fn pairs(&mut self, depth: usize) -> Result<Vec<Pair>, Unreadable> {
        let mut pairs = Vec::new();
        while let Some(event) = self.next_inside()? {
            let is_merge = is_merge_key(&event);
            let key = self.node(event, depth)?;
            let event = self.events.next()?;
            let is_alias = matches!(event.data, EventData::Alias { .. });
            let value = self.node(event, depth)?;
            match key.value {
                _ if is_merge => merge(value, is_alias, &mut pairs)?,
                Value::Scalar(key_type, name) => pairs.push(Pair {
                    key: name,
                    key_type,
                    at: key.at,
                    merged: false,
                    value,
                }),
                _ => {
                    return Err(Unreadable::Syntax(
                        key.at,
                        "a list or mapping is used as a key; quote a value that starts with {{",
                    ));
                }
            }
        }
        Ok(pairs)
    }
}

/// Whether a key is `<<`, either without quotes or with the merge tag.
fn is_merge_key(event: &Event) -> bool {
    let EventData::Scalar {
        value,
        tag,
        plain_implicit,
        ..
    } = &event.data
    else {
        return false;
    };
    value == "<<" && (*plain_implicit || tag.as_deref() == Some(scalar::MERGE_TAG))
}

/// go-yaml v2 assigns merged pairs where the `<<` stands, so they replace the pairs above it.
fn merge(source: Node, is_alias: bool, pairs: &mut Vec<Pair>) -> Result<(), Unreadable> {
    let sources = match source.value {
        Value::List(items) if !is_alias => items,
        _ => vec![source],
    };
    // In a list of sources the first one wins, so it is assigned last.
    for source in sources.into_iter().rev() {
        let Value::Mapping(merged) = source.value else {
            return Err(Unreadable::Syntax(
                source.at,
                "<< merges only a mapping or a list of mappings",
            ));
        };
        pairs.extend(merged.into_iter().map(|pair| Pair {
            merged: true,
            ..pair
        }));
    }
    Ok(())
}
