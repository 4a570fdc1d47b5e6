//! Plays a plan's writes to one cluster's aws-auth in turn, and judges each as the webhook would.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::report::{Finding, Severity};
use super::resource::Kind;
use super::writer::Writer;
use crate::aws_auth::{Annotations, Document, Key};
use crate::policy::{Policy, Write};
use crate::text::{fitted, listed};

const MAX_WARNING_BYTES: usize = 8000;

/// One cluster's aws-auth, as far as the plan and `--aws-auth` show it.
pub struct Map {
    pub before: Option<Document>,
    pub after: Option<Document>,
    /// False where only the keys of some resources are known.
    pub is_whole: bool,
    pub top_module: String,
    /// The principals whose loss stands, as ARN keys.
    pub refused_losses: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Apply,
    Remove,
}

impl Map {
    pub fn before_plan(writers: &[Writer], supplied: Option<&Document>) -> Self {
        let mut before = supplied.or_else(|| writers.iter().find_map(|writer| writer.refreshed.as_ref())).cloned();
        // These two fail on a map that exists, so their plan says that there is none.
        let is_created = writers
            .iter()
            .any(|writer| matches!(writer.resource.kind, Kind::ConfigMap | Kind::Manifest) && writer.applies());
        let is_whole = before.is_some() || is_created;
        if before.is_none() {
            for part in writers.iter().filter_map(|writer| writer.before.as_ref()) {
                overlay(before.get_or_insert_default(), None, part);
            }
        }
        let top_module = writers.first().map(|writer| writer.resource.top_module().to_owned()).unwrap_or_default();
        Self { after: before.clone(), before, is_whole, top_module, refused_losses: BTreeSet::new() }
    }

    pub fn play(&mut self, writers: &[Writer], policy: &Policy, now: Timestamp) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut overrides_are_unknown = false;
        for (writer, step) in steps(writers) {
            if step == Step::Apply {
                findings.extend(self.blind_spots(writer));
                overrides_are_unknown |= writer.has_unknown_overrides;
            }
            let new = self.written(writer, step, writers);
            if new != self.after {
                // A fragment goes onto a map that exists, even where the plan shows none of it.
                let old = self.after.take().or_else(|| (!writer.owns_object()).then(Document::default));
                let write = Write::between(old.as_ref(), new.as_ref(), now);
                findings.extend(self.judge(writer, step, &write, policy, overrides_are_unknown));
                self.after = new;
            }
        }
        if !self.is_whole && !self.refused_losses.is_empty() {
            let advice = "This plan does not show the map's own annotations. Once you have approved a loss, pass the live map with --aws-auth FILE.";
            findings.push(Finding::new(Severity::Note, "annotations_not_known", [""; 0], advice));
        }
        findings
    }

    fn blind_spots(&self, writer: &Writer) -> Vec<Finding> {
        let warning =
            |kind, message: String| Finding::new(Severity::Warning, kind, [&writer.resource.address], message);
        let mut findings = Vec::new();
        if !writer.unknown_keys.is_empty() {
            findings.push(warning("known_after_apply", format!(
                "The new content of aws-auth ({}) is unknown until apply. Terraform draws that as every entry being removed, \
                 which it does not mean. It cannot be judged here; the webhook will judge it during the apply.",
                listed(&writer.unknown_keys, 5)
            )));
        }
        let is_unseen = |key: &Key| {
            writer.keys().any(|own| own == key.name())
                && self.before.as_ref().and_then(|before| before.text(*key)).is_none()
        };
        let unseen: Vec<&str> = [Key::Roles, Key::Users].into_iter().filter(is_unseen).map(Key::name).collect();
        let is_first_write = writer.before.is_none() || writer.unknown_keys.is_empty();
        if !self.is_whole && is_first_write && !unseen.is_empty() {
            findings.push(warning("live_map_not_known", format!(
                "It overwrites {}, and the plan does not show the entries that are there now. Pass the live map with --aws-auth FILE.",
                listed(unseen, 2)
            )));
        }
        findings
    }

    fn written(&self, writer: &Writer, step: Step, all: &[Writer]) -> Option<Document> {
        if step == Step::Remove && writer.owns_object() {
            return None;
        }
        let mut map = match (self.after.clone(), step) {
            (None, Step::Remove) => return None,
            (map, _) => map.unwrap_or_default(),
        };
        // A server-side apply drops whatever its field manager applied before and now leaves out.
        let same_manager =
            all.iter().filter(|other| !std::ptr::eq(*other, writer) && other.field_manager() == writer.field_manager());
        for theirs in
            same_manager.filter(|_| !writer.owns_object()).flat_map(|other| other.before.iter().chain(&other.after))
        {
            map.data.retain(|key, _| !theirs.data.contains_key(key) || writer.unknown_keys.contains(key));
        }
        let mut declared = writer.after.clone().filter(|_| step == Step::Apply).unwrap_or_default();
        // What is unknown is neither a loss nor a gain, so it stands as it was.
        for key in writer.unknown_keys.iter().filter(|_| step == Step::Apply) {
            declared.data.extend(map.data.get(key).map(|text| (key.clone(), text.clone())));
        }
        overlay(&mut map, writer.before.as_ref(), &declared);
        Some(map)
    }

    fn judge(
        &mut self,
        writer: &Writer,
        step: Step,
        write: &Write,
        policy: &Policy,
        overrides_are_unknown: bool,
    ) -> Option<Finding> {
        let decision = policy.judge(write);
        let address = [&writer.resource.address];
        let change = &writer.resource.change;
        let Some(denial) = &decision.denial else {
            let warnings = fitted(decision.warnings.iter(), MAX_WARNING_BYTES).join("\n");
            let finding = Finding::new(Severity::Warning, "write_allowed", address, warnings);
            return (!decision.warnings.is_empty()).then_some(Finding { losses: decision.violations, ..finding });
        };
        self.refused_losses.extend(decision.standing().filter_map(crate::policy::Violation::principal_key));
        let forget = "To stop managing the map and leave it as it is, use a removed block with destroy = false.\n";
        let (advice, action) = match step {
            Step::Remove if change.writes() => ("", "the destroy that is part of this replacement"),
            Step::Remove => (forget, "this destroy"),
            Step::Apply if change.does("create") => ("", "this create"),
            Step::Apply => ("", "this update"),
        };
        let (severity, verdict) = if overrides_are_unknown && denial.command.is_some() {
            (Severity::Warning, "Unless an override that is unknown until apply approves it, the webhook will refuse")
        } else {
            (Severity::Blocked, "The webhook would refuse")
        };
        let message = format!("{advice}{verdict} {action}, because {}", denial.message);
        let finding = Finding::new(severity, "write_denied", address, message);
        Some(Finding { command: denial.command.clone(), losses: decision.violations, ..finding })
    }
}

/// A plan does not give Terraform's order. This one puts an approval before the writes that need it.
fn steps<'a>(writers: &'a [Writer<'a>]) -> Vec<(&'a Writer<'a>, Step)> {
    let mut steps = Vec::new();
    for writer in writers {
        let is_annotations = writer.resource.kind == Kind::Annotations;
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
                Step::Apply,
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
                Step::Remove,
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
