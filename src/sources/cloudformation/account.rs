//! Finds the account that a stack is deployed in, which a template rarely states. Without it, a
//! role's name cannot be turned into its ARN.

use std::collections::{BTreeSet, HashSet};

use super::assembly::Assembly;
use super::deployment::Deployment;
use super::given::only_account;
use super::template::visit_strings;
use super::unknown::{Unknowns, is_known};
use crate::aws_auth::arn::{is_account, is_partition};

/// The account in which `known_arns` have a principal with the name of one in the deployment.
pub fn by_namesakes(
    deployment: &Deployment,
    unknowns: &Unknowns,
    known_arns: &[String],
) -> Option<String> {
    let mut names = HashSet::new();
    for resource in deployment.resources.values() {
        if resource.resource_type.is_principal() && !is_known(&resource.arn) {
            names.insert(resource.name.to_lowercase());
        }
        let path = resource
            .resource_type
            .principal_property()
            .unwrap_or("Manifest");
        let text = unknowns.spell(resource.text(path).unwrap_or_default());
        for piece in text.split(":iam::${AWS::AccountId}:").skip(1) {
            let resource_part = piece.split(['"', '\\', ' ', '\n']).next().unwrap_or(piece);
            names.insert(last_segment(resource_part));
        }
    }
    let namesakes = known_arns
        .iter()
        .filter(|arn| names.contains(&last_segment(arn)));
    only_account(namesakes.map(String::as_str)).map(str::to_owned)
}

fn last_segment(arn: &str) -> String {
    arn.rsplit('/').next().unwrap_or(arn).to_lowercase()
}

/// CDK writes the account out when the stack has an `env`, and then never uses `AWS::AccountId`.
pub fn written_in(assembly: &Assembly) -> Option<String> {
    let mut accounts = BTreeSet::new();
    let mut refers_to_account = false;
    for template in assembly.templates() {
        visit_strings(template.body(), &mut |text| {
            refers_to_account |= text.contains("AWS::AccountId");
            for sign in [":iam::", "-assets-"] {
                let after_signs = text.split(sign).skip(1);
                let digits = after_signs.filter_map(|piece| piece.get(..12));
                accounts.extend(digits.filter(|digits| is_account(digits)));
            }
        });
    }
    if refers_to_account || accounts.len() != 1 {
        return None;
    }
    accounts.first().map(|account| (*account).to_owned())
}

/// The partition of the ARNs that the templates write out, or `aws` unless they agree on another.
pub fn partition(assembly: &Assembly) -> &str {
    let mut partitions = BTreeSet::new();
    for template in assembly.templates() {
        visit_strings(template.body(), &mut |text| {
            let partition = text
                .strip_prefix("arn:")
                .and_then(|rest| rest.split_once(':'));
            if let Some((partition, _)) = partition
                && is_partition(partition)
            {
                partitions.insert(partition);
            }
        });
    }
    match partitions.first() {
        Some(only) if partitions.len() == 1 => only,
        _ => "aws",
    }
}
