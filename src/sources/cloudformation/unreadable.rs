//! Finds the parts of a template that may decide access, and whose effect cannot be worked out.
//! Each keeps its content, so that a change to it is noticed.

use anyhow::Result;
use serde_json::{Value, json};

use super::evaluator::Evaluator;
use super::existence::Existence;
use super::resource_type::{NESTED_STACK, ResourceType, is_custom, without_service_token};
use super::scope::{Scope, ScopeId};
use super::template::{text_at, visit_strings};
use crate::text::{listed, shown};

/// AWS's own transforms touch only what is written in their syntax.
const AWS_TRANSFORMS: [&str; 3] = [
    "AWS::LanguageExtensions",
    "AWS::Serverless-",
    "AWS::SecretsManager-",
];
/// Words, in lower case, by which a custom resource shows that it may change who gets in.
const SIGNS_OF_ACCESS: [&str; 10] = [
    "aws-auth",
    "maproles",
    "accessentry",
    "access-entry",
    "associateaccesspolicy",
    "associate-access-policy",
    "cluster-admin",
    "clusterrole/",
    "clusterrolebinding/",
    "authenticationmode",
];
/// CDK's nested stacks with these names hold only the Lambda functions of its handlers.
const CDK_PROVIDERS: [&str; 2] = [
    "ClusterResourceProviderNestedStack",
    "KubectlProviderNestedStack",
];

pub struct Unreadable {
    pub origin: String,
    /// A noun phrase, such as "The transform MyMacro".
    pub what: String,
    pub advice: &'static str,
    pub content: Value,
    pub existence: Existence,
    /// Whether it is a nested stack, whose template can change while the parent stays the same.
    pub is_nested_stack: bool,
}

const PROCESS_IT: &str = "Check the processed templates. aws cloudformation get-template \
    --template-stage Processed prints one, for the stack or with --change-set-name for a change set.";
const SHOW_NESTED: &str = "Pass the two cdk.out folders, or keep the nested template as a file that \
    TemplateURL names by its path.";
const REVIEW_IT: &str =
    "Review that change yourself, and run aws-auth-guard doctor after you deploy.";

impl Unreadable {
    fn new(origin: String, what: String, advice: &'static str, content: Value) -> Self {
        Self {
            origin,
            what,
            advice,
            content,
            existence: Existence::default(),
            is_nested_stack: false,
        }
    }
}

/// A template's top-level `Transform`.
pub fn transform(
    evaluator: &mut Evaluator,
    id: ScopeId,
    scope: &Scope,
) -> Result<Option<Unreadable>> {
    let Some(transforms) = scope.template.body().get("Transform") else {
        return Ok(None);
    };
    let mut names = Vec::new();
    visit_strings(transforms, &mut |name| names.push(name));
    let is_from_aws = |name: &&str| AWS_TRANSFORMS.iter().any(|start| name.starts_with(start));
    // A macro may rewrite anything, so any change to the template may be a change to access.
    let content = if names.iter().all(is_from_aws) {
        json!(names)
    } else {
        json!([scope.template.body(), evaluator.parameter_values(id)?])
    };
    let what = format!("What the transform {} produces", listed(&names, 5));
    let origin = scope.address_of("Transform");
    Ok(Some(Unreadable::new(origin, what, PROCESS_IT, content)))
}

/// An entry of `Resources`. `None` if it can be read, or has nothing to do with access.
pub fn resource(
    evaluator: &mut Evaluator,
    id: ScopeId,
    scope: &Scope,
    logical_id: &str,
    node: &Value,
) -> Result<Option<Unreadable>> {
    let type_name = text_at(node, "/Type").unwrap_or_default();
    let is_generated = logical_id.starts_with("Fn::") || node.get("Fn::Transform").is_some();
    if is_generated {
        if logical_id.starts_with("Fn::ForEach") && !may_generate_access(node) {
            return Ok(None);
        }
        let content = evaluator.with_its_conditions(id, node)?;
        let what = format!("What {} produces", shown(logical_id));
        let origin = scope.origin_of(logical_id);
        return Ok(Some(Unreadable::new(origin, what, PROCESS_IT, content)));
    }

    let is_nested_stack = [NESTED_STACK, "AWS::Serverless::Application"].contains(&type_name);
    let is_module = type_name.ends_with("::MODULE");
    let is_of_interest = if is_nested_stack {
        !CDK_PROVIDERS.iter().any(|name| logical_id.contains(name))
    } else {
        let only_reads = type_name == "Custom::AWSCDK-EKS-KubernetesObjectValue";
        is_module
            || (is_custom(type_name) && ResourceType::named(type_name).is_none() && !only_reads)
    };
    if !is_of_interest {
        return Ok(None);
    }
    let content = without_service_token(evaluator.properties(id, logical_id)?);
    let (what, advice) = if is_nested_stack {
        ("This nested stack's template".to_owned(), SHOW_NESTED)
    } else if is_module {
        (format!("The module {}", shown(type_name)), PROCESS_IT)
    } else if type_name.contains("::EKS::") || shows_signs_of_access(&json!([type_name, content])) {
        (format!("What this {} does", shown(type_name)), REVIEW_IT)
    } else {
        return Ok(None);
    };
    Ok(Some(Unreadable {
        is_nested_stack,
        ..Unreadable::new(scope.origin_of(logical_id), what, advice, content)
    }))
}

fn shows_signs_of_access(content: &Value) -> bool {
    let text = content.to_string().to_lowercase();
    // Installing the guard itself changes nobody's access.
    let text = text.replace("aws-auth-guard", "");
    SIGNS_OF_ACCESS.iter().any(|sign| text.contains(sign))
}

fn may_generate_access(block: &Value) -> bool {
    let mut names_such_a_type = false;
    visit_strings(block, &mut |text| {
        names_such_a_type |= ResourceType::named(text).is_some()
            || text == NESTED_STACK
            || text.starts_with("Custom::AWSCDK-EKS-");
    });
    names_such_a_type || shows_signs_of_access(block)
}
