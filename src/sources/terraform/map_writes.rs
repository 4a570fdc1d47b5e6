//! Plays a plan's writes to one cluster's aws-auth in turn, and judges each as the webhook would.

use super::Options;
use super::resource::ResourceKind;
use super::writer::Writer;
use crate::access::{Fact, Facts, Map};
use crate::aws_auth::{Annotations, Document, Key};
use crate::rules::{BindingsMode, Decision, Finding, Kind, Lift, Policy, Severity, Write};
use crate::text::fitted;

const MAX_WARNING_BYTES: usize = 8000;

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
    let refreshed = sources.iter().chain(writers).find_map(|writer| writer.refreshed.clone());
    // These two fail on a map that exists, so their plan says that there is none.
    let is_created = writers.iter().any(|writer| {
        matches!(writer.resource.kind, ResourceKind::ConfigMap | ResourceKind::Manifest) && writer.applies()
    });
    if refreshed.is_some() {
        return Fact::whole(Map::of(refreshed));
    }
    let mut parts = supplied.seen().and_then(|map| map.document.clone());
    for part in writers.iter().filter_map(|writer| writer.before.as_ref()) {
        overlay(parts.get_or_insert_default(), None, part);
    }
    if parts.is_none() && !is_created { Fact::Unknown } else { Fact::new(Map::of(parts), is_created) }
}

pub struct Playback<'a> {
    /// Before the plan, and after the steps so far.
    pub states: [Facts; 2],
    pub policy: &'a Policy,
    pub options: &'a Options<'a>,
    pub findings: &'a mut Vec<Finding>,
}

impl Playback<'_> {
    pub fn play(&mut self, writers: &[Writer]) {
        // What a change to RBAC costs is judged once, for the whole plan.
        let policy = Policy { bindings_mode: BindingsMode::Off, ..self.policy.clone() };
        let (mut overrides_are_unknown, mut is_refused) = (false, false);
        let is_whole = self.states[0].map.is_whole();
        for (writer, step) in steps(writers) {
            overrides_are_unknown |= step == WriteStep::Apply && writer.has_unknown_overrides;
            let [before, current] = &self.states;
            let new = self.written(writer, step, writers);
            if new.as_ref() == current.document() {
                continue;
            }
            let old = match current.document() {
                // A fragment goes onto a map that exists, even where the plan shows none of it.
                None if !writer.owns_object() => Fact::new(Map::of(Some(Document::default())), is_whole),
                _ => current.map.clone(),
            };
            let states = [
                Facts { map: old, ..before.clone() },
                Facts { map: Fact::new(Map::of(new), is_whole), ..current.clone() },
            ];
            let decision =
                policy.judge(&Write { approvals: self.options.approvals, ..Write::between(&states, self.options.now) });
            is_refused |= decision.standing().any(|violation| violation.arn.is_some());
            self.report(writer, step, decision, overrides_are_unknown);
            [_, self.states[1]] = states;
        }
        if !is_whole && is_refused {
            let advice = "This plan does not show the map's own annotations. Once you have approved a loss there, pass --live, or the live map with --aws-auth FILE.";
            self.findings.push(Finding::new(Severity::Note, Kind::AnnotationsNotKnown, [""; 0], advice));
        }
    }

    fn written(&self, writer: &Writer, step: WriteStep, all: &[Writer]) -> Option<Document> {
        if step == WriteStep::Remove && writer.owns_object() {
            return None;
        }
        let mut map = match (self.states[1].document(), step) {
            (None, WriteStep::Remove) => return None,
            (map, _) => map.cloned().unwrap_or_default(),
        };
        if let Some(manager) = writer.field_manager() {
            // A server-side apply drops whatever its field manager applied before and now leaves out.
            let is_held_alone = |key: &Key| {
                map.owners(*key).next().is_some()
                    && map.owners(*key).all(|owner| owner.applies() && owner.name == manager)
            };
            let held: Vec<Key> = Key::ALL.into_iter().filter(is_held_alone).collect();
            let others =
                all.iter().filter(|other| !std::ptr::eq(*other, writer) && other.field_manager() == Some(manager));
            let theirs =
                others.flat_map(|other| other.before.iter().chain(&other.after)).flat_map(|part| part.data.keys());
            for key in theirs.map(String::as_str).chain(held.into_iter().map(|key| key.name())) {
                if !writer.unknown_keys.contains(key) {
                    map.data.remove(key);
                }
            }
        }
        let mut declared = writer.after.clone().filter(|_| step == WriteStep::Apply).unwrap_or_default();
        // What is unknown is neither a loss nor a gain, so it stands as it was.
        for key in writer.unknown_keys.iter().filter(|_| step == WriteStep::Apply) {
            declared.data.extend(map.data.get(key).map(|text| (key.clone(), text.clone())));
        }
        let is_later_approval = declared.annotations.allow_removal.is_some()
            && declared.annotations.allow_removal != map.annotations.allow_removal;
        if is_later_approval && map.annotations.end().is_some_and(|end| end <= self.options.now) {
            map.annotations.allow_until = None;
        }
        overlay(&mut map, writer.before.as_ref(), &declared);
        Some(map)
    }

    fn report(&mut self, writer: &Writer, step: WriteStep, decision: Decision, overrides_are_unknown: bool) {
        let address = [&writer.resource.address];
        let is_approvable = decision.is_approvable();
        let (approved, losses) =
            decision.violations.into_iter().partition(|loss| loss.lifted_by == Some(Lift::Approvals));
        let lines = |lines: &[String]| fitted(lines.iter(), MAX_WARNING_BYTES).join("\n");
        if !decision.notes.is_empty() {
            let note = Finding::new(Severity::Note, Kind::LossApproved, address, lines(&decision.notes));
            self.findings.push(Finding { losses: approved, ..note });
        }
        let Some(denial) = decision.denial else {
            let warning = Finding::new(Severity::Warning, Kind::WriteAllowed, address, lines(&decision.warnings));
            return self.findings.extend((!decision.warnings.is_empty()).then_some(Finding { losses, ..warning }));
        };
        let change = &writer.resource.change;
        let forget = "To stop managing the map and leave it as it is, use a removed block with destroy = false.\n";
        let (lead, action) = match step {
            WriteStep::Remove if change.writes() => ("", "the destroy that is part of this replacement"),
            WriteStep::Remove if writer.before.as_ref().is_some_and(|own| !own.data.is_empty()) => {
                (forget, "this destroy")
            }
            WriteStep::Remove => ("", "this destroy"),
            WriteStep::Apply if change.does("create") => ("", "this create"),
            WriteStep::Apply => ("", "this update"),
        };
        let (severity, verdict) = if overrides_are_unknown && denial.command.is_some() {
            (Severity::Warning, "Unless an override that is unknown until apply approves it, the webhook will refuse")
        } else {
            (Severity::Blocked, "The webhook would refuse")
        };
        let in_git = "To approve it in Git, name each ARN in a file, pass that as --approvals, and apply with aws-auth-guard \
                      allow --plan. With --approvals, a role or a cluster that the plan destroys needs no line.";
        let advice = Vec::from_iter(is_approvable.then(|| in_git.to_owned()));
        let message = format!("{lead}{verdict} {action}, because {}", denial.message_with(&advice));
        let finding = Finding::new(severity, Kind::WriteDenied, address, message);
        self.findings.push(Finding { command: denial.command, losses, ..finding });
    }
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
            let creates_first = writer.resource.change.actions.first().is_some_and(|action| action == "create");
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
    steps.into_iter().map(|(_, writer, step)| (writer, step)).collect()
}

/// Sets what a resource declares and removes what it declared before and no longer does.
fn overlay(map: &mut Document, before: Option<&Document>, declared: &Document) {
    let nothing = Document::default();
    let before = before.unwrap_or(&nothing);
    map.data.retain(|key, _| !before.data.contains_key(key));
    map.data.extend(declared.data.clone());
    map.immutable |= declared.immutable;
    let merged = |field: fn(&Annotations) -> &Option<String>| {
        let kept = field(&map.annotations).clone().filter(|_| field(&before.annotations).is_none());
        field(&declared.annotations).clone().or(kept)
    };
    map.annotations = Annotations {
        allow_removal: merged(|all| &all.allow_removal),
        allow_until: merged(|all| &all.allow_until),
        break_glass: merged(|all| &all.break_glass),
    };
}
