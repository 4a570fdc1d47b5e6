//! Finds the objects that decide access and that nothing here can read, such as Crossplane's.
//!
//! Such an object is harmless while it stays the same. A change to it must not pass in silence.

use std::collections::BTreeMap;

use serde_json::Value;

use super::objects::{api_group, kind, metadata};
use crate::access::{Circumstance, IamArn};
use crate::aws_auth::NAME;
use crate::text::shown;

const RUN_DOCTOR: &str = "Review it yourself, and run aws-auth-guard doctor once it is applied.";
const RENDER_WITH_FLUX: &str =
    "Render it with flux build kustomization NAME --path FOLDER, and check the result.";
/// Crossplane's name for the thing in AWS, where that is not the object's name.
const EXTERNAL_NAME: &str = "crossplane.io/external-name";
/// An object that holds one of these words carries a part of the map, or access entries.
const SIGNS: [&str; 6] = [
    "mapRoles",
    "mapUsers",
    "mapAccounts",
    "AccessEntry",
    "accessEntries",
    "iamidentitymapping",
];
/// These are the kinds of operators that write the map, or that stand in for it.
const MAPPING_KINDS: [&str; 5] = [
    "IAMIdentityMapping",
    "AWSAuthItem",
    "AwsAuthMapSnippet",
    "MapRole",
    "MapUser",
];
const CROSSPLANE_EKS_KINDS: [&str; 5] = [
    "AccessEntry",
    "AccessPolicyAssociation",
    "Cluster",
    "NodeGroup",
    "FargateProfile",
];
/// A Kustomization changes the objects that it loads through these fields.
const KUSTOMIZE_EDITS: [&str; 5] = [
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "configMapGenerator",
    "replacements",
];

#[derive(Clone)]
pub struct Unread {
    /// Its kind and name, for messages.
    label: String,
    /// Its group, kind, namespace and name, to find it in the other file.
    id: String,
    form: Form,
    /// The part of it whose change can change who gets in.
    content: Value,
    relevance: Relevance,
}

/// When an object decides access.
#[derive(Clone, PartialEq)]
enum Relevance {
    Always,
    /// An IAM role or user matters if the cluster lets a principal of this name in.
    IfPrincipal(String),
    /// A value that Flux substitutes matters if an ARN holds this placeholder.
    IfPlaceholder(String),
}

#[derive(Clone, Copy)]
struct Form {
    /// A clause that follows the object's name.
    why: &'static str,
    advice: &'static str,
}

/// Lists what decides access in an object that was not read. For most objects, that is nothing.
pub fn parts_of(object: &Value) -> Vec<Unread> {
    if let Some(principal) = iam_principal(object) {
        return vec![principal];
    }
    let mut parts = substitutions(object);
    if let Some(form) = form_of(object) {
        parts.push(Unread::new(
            object,
            form,
            declared_part(object),
            Relevance::Always,
        ));
    }
    parts
}

/// Only the name, the path and the trust policy of a role or user decide whether it gets in.
fn iam_principal(object: &Value) -> Option<Unread> {
    if !matches!(kind(object)?, "Role" | "User") || !is_iam_operator(api_group(object)) {
        return None;
    }
    let spec = object.pointer("/spec/forProvider").or(object.get("spec"))?;
    let name = metadata_annotation(object, EXTERNAL_NAME)
        .or(spec.get("name").and_then(Value::as_str))
        .or(metadata(object, "name"))?;
    let content = ["path", "assumeRolePolicy", "assumeRolePolicyDocument"]
        .iter()
        .map(|field| spec.get(field).cloned().unwrap_or_default())
        .chain([name.into()])
        .collect();
    let form = Form {
        why: "is a principal that this cluster lets in, as Crossplane or ACK manages it",
        advice: RUN_DOCTOR,
    };
    Some(Unread::new(
        object,
        form,
        content,
        Relevance::IfPrincipal(name.to_owned()),
    ))
}

fn substitutions(object: &Value) -> Vec<Unread> {
    let Some(Value::Object(variables)) = object.pointer("/spec/postBuild/substitute") else {
        return Vec::new();
    };
    let form = Form {
        why: "fills in a placeholder in an ARN",
        advice: RENDER_WITH_FLUX,
    };
    let mut parts = Vec::new();
    for (name, value) in variables {
        let relevance = Relevance::IfPlaceholder(format!("${{{name}}}"));
        let mut part = Unread::new(object, form, value.clone(), relevance);
        part.id += &format!("/{name}");
        parts.push(part);
    }
    parts
}

impl Unread {
    fn new(object: &Value, form: Form, content: Value, relevance: Relevance) -> Self {
        let kind = kind(object).unwrap_or("A document with no kind");
        let name = metadata(object, "name").unwrap_or_default();
        let namespace = metadata(object, "namespace").unwrap_or_default();
        Self {
            label: shown(format!("{kind} {name}").trim_end()),
            id: format!("{}/{kind}/{namespace}/{name}", api_group(object)),
            form,
            content,
            relevance,
        }
    }

    /// Says what the object is and how to get it checked, for a file that holds nothing else.
    pub fn refusal(&self) -> Option<String> {
        let Form { why, advice } = self.form;
        Some(format!(
            "{} {why}, and is not read. {advice}",
            self.label()?
        ))
    }

    /// Gives its kind and name, if it decides access in any cluster.
    pub fn label(&self) -> Option<&str> {
        (self.relevance == Relevance::Always).then_some(&self.label)
    }

    fn circumstance(&self, difference: &str) -> (String, Circumstance) {
        let Form { why, advice } = self.form;
        let not_read = Circumstance::NotRead {
            what: format!("{} is {difference}. It {why}, and is not read.", self.label),
            advice: Some(advice.to_owned()),
        };
        (self.label.clone(), not_read)
    }

    fn concerns(&self, principals: &[IamArn]) -> bool {
        let mut arns = principals.iter();
        match &self.relevance {
            Relevance::Always => true,
            Relevance::IfPrincipal(name) => arns.any(|arn| arn.name().eq_ignore_ascii_case(name)),
            Relevance::IfPlaceholder(text) => arns.any(|arn| arn.as_str().contains(text)),
        }
    }
}

/// Lists the objects that `new` adds or changes.
pub fn added_or_changed(
    old: &[Unread],
    new: &[Unread],
    principals: &[IamArn],
) -> Vec<(String, Circumstance)> {
    let earlier = by_id(old);
    let mut found = Vec::new();
    for object in new {
        match earlier.get(object.id.as_str()) {
            // A new role or a new variable takes nothing from anyone.
            None if object.relevance != Relevance::Always => {}
            None => found.push(object.circumstance("added")),
            Some(namesakes) => {
                let is_same = namesakes.iter().any(|old| old.content == object.content);
                if !is_same && namesakes.iter().any(|old| old.concerns(principals)) {
                    found.push(object.circumstance("changed"));
                }
            }
        }
    }
    found
}

/// Lists the objects that `new` leaves out.
pub fn removed(
    old: &[Unread],
    new: &[Unread],
    principals: &[IamArn],
) -> Vec<(String, Circumstance)> {
    let later = by_id(new);
    let count = |objects: &BTreeMap<&str, Vec<&Unread>>, id| objects.get(id).map_or(0, Vec::len);
    let mut found = Vec::new();
    for (id, namesakes) in by_id(old) {
        if let Some(object) = namesakes.get(count(&later, id))
            && object.concerns(principals)
        {
            found.push(object.circumstance("removed"));
        }
    }
    found
}

/// Objects with no name, such as Kustomize's, can share an id.
fn by_id(objects: &[Unread]) -> BTreeMap<&str, Vec<&Unread>> {
    let mut all: BTreeMap<&str, Vec<&Unread>> = BTreeMap::new();
    for object in objects {
        all.entry(&object.id).or_default().push(object);
    }
    all
}

fn form_of(object: &Value) -> Option<Form> {
    let group = api_group(object);
    let kind = kind(object).unwrap_or_default();
    let body = object.get("spec").unwrap_or(object);
    let form = |why, advice| Some(Form { why, advice });
    let carries_access = || holds(body, &|text| SIGNS.iter().any(|sign| text.contains(sign)));
    let is_about_the_map = |part: &Value| holds(part, &names_the_map);

    match kind {
        _ if is_crossplane(group) => {
            let is_eks = group.starts_with("eks.") && CROSSPLANE_EKS_KINDS.contains(&kind);
            let wraps_a_binding = holds(body, &|text| text == "ClusterRoleBinding");
            if !(is_eks || wraps_a_binding || carries_access() || is_about_the_map(body)) {
                return None;
            }
            form("is Crossplane's", RUN_DOCTOR)
        }
        "Kustomization" | "Component" => {
            let mut edits = KUSTOMIZE_EDITS.iter().filter_map(|field| body.get(field));
            if !(carries_access() || edits.any(is_about_the_map)) {
                return None;
            }
            let advice = if group.ends_with("fluxcd.io") {
                RENDER_WITH_FLUX
            } else {
                "Render it with kubectl kustomize FOLDER, and check the result."
            };
            form("patches aws-auth or access entries", advice)
        }
        "HelmRelease" | "HelmChart" if carries_access() || is_about_the_map(body) => form(
            "installs a chart that seems to decide access",
            "Render it with helm template and the same values, and check the result.",
        ),
        "Application" | "ApplicationSet" if carries_access() || deploys_the_map(body) => form(
            "deploys something that seems to decide access",
            "Render it with argocd app manifests NAME, and check the result.",
        ),
        _ if MAPPING_KINDS.contains(&kind) => {
            form("maps a principal through an operator", RUN_DOCTOR)
        }
        // Kubernetes' other kinds may speak of the map, as a policy or a dashboard does, but never write it.
        _ if is_inert(group, kind) || !carries_access() => None,
        _ => form("holds a part of aws-auth, or access entries", RUN_DOCTOR),
    }
}

fn is_crossplane(group: &str) -> bool {
    group.ends_with(".upbound.io") || group.ends_with(".crossplane.io")
}

fn is_iam_operator(group: &str) -> bool {
    group == "iam.services.k8s.aws" || (group.starts_with("iam.") && is_crossplane(group))
}

fn is_inert(group: &str, kind: &str) -> bool {
    let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
    let only_watches = matches!(group, "aws-auth-guard.io" | "monitoring.coreos.com");
    only_watches || (is_built_in && !matches!(kind, "Job" | "CronJob" | ""))
}

/// Only its sources count, since an Argo CD application may name the map just to ignore it.
fn deploys_the_map(spec: &Value) -> bool {
    let spec = spec.pointer("/template/spec").unwrap_or(spec);
    ["source", "sources"]
        .iter()
        .filter_map(|field| spec.get(field))
        .any(|source| holds(source, &names_the_map))
}

/// Whether the text holds the word aws-auth, and not just a longer name such as aws-auth-guard.
fn names_the_map(text: &str) -> bool {
    text.split(NAME)
        .skip(1)
        .any(|rest| !rest.starts_with(|c: char| c == '-' || c.is_ascii_alphanumeric()))
}

/// Whether any key or string in the value passes the test.
fn holds(value: &Value, test: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => test(text),
        Value::Array(items) => items.iter().any(|item| holds(item, test)),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, field)| test(key) || holds(field, test)),
        _ => false,
    }
}

fn metadata_annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object.pointer("/metadata/annotations")?.get(name)?.as_str()
}

/// Leaves out the status, and the metadata that rendering or the API server changes.
fn declared_part(object: &Value) -> Value {
    let mut declared = object.clone();
    if let Some(fields) = declared.as_object_mut() {
        fields.remove("status");
        let external_name = metadata_annotation(object, EXTERNAL_NAME);
        fields.insert("metadata".to_owned(), external_name.into());
    }
    declared
}
