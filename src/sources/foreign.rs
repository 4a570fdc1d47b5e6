//! Recognizes other tools' formats that can hold access entries, so that none passes for a harmless
//! file.

use crate::typed_text::{Text, text};

pub const CHECK_A_PLAN: &str =
    "terraform plan -out=plan.out && terraform show -json plan.out | aws-auth-guard plan -";
const NOT_READ: &str =
    "which is not read, so nothing was checked. After you deploy it, run aws-auth-guard doctor";
const COMPARE_TEMPLATES: &str =
    "which is not read in this place. Compare two templates with aws-auth-guard check OLD NEW";

struct Format {
    name: &'static str,
    /// Any one of these in the text gives the format away.
    signs: &'static [&'static str],
    advice: &'static str,
}

const FORMATS: [Format; 4] = [
    Format {
        name: "Pulumi output",
        signs: &[
            "urn:pulumi:",
            "pulumi:pulumi:",
            "\"changeSummary\"",
            "type: aws:",
            "type: eks:",
        ],
        advice: NOT_READ,
    },
    Format {
        name: "CDK output (CloudFormation)",
        signs: &[
            "aws:cdk:",
            "AWS::CDK::",
            "Custom::AWSCDK",
            "aws:cloudformation:stack",
        ],
        advice: COMPARE_TEMPLATES,
    },
    Format {
        name: "a CloudFormation template or change set",
        signs: &["AWSTemplateFormatVersion", "AWS::"],
        advice: COMPARE_TEMPLATES,
    },
    Format {
        name: "Crossplane's objects",
        signs: &[".upbound.io/v", ".crossplane.io/v"],
        advice: NOT_READ,
    },
];

/// Fails if the text is in one of these formats. Call it only for text that holds nothing that is
/// read, since a sign can also turn up in a comment.
pub fn refuse(text: &str) -> anyhow::Result<()> {
    for Format {
        name,
        signs,
        advice,
    } in FORMATS
    {
        if signs.iter().any(|sign| text.contains(sign)) {
            anyhow::bail!("it looks like {name}, {advice}");
        }
    }
    Ok(())
}

/// Makes an error that ends in a command, which a terminal keeps on one line.
pub fn with_command(problem: &str, command: &str) -> anyhow::Error {
    anyhow::anyhow!(text![problem, ": ", Text::command(command)])
}
