//! Formats that hold access entries too, and that nothing here reads. None may pass for a harmless file.

const SIGNS: [(&str, &[&str]); 4] = [
    (
        "Pulumi output",
        &[
            "urn:pulumi:",
            "pulumi:pulumi:",
            "\"changeSummary\"",
            "type: aws:",
            "type: eks:",
        ],
    ),
    (
        "CDK output (CloudFormation)",
        &[
            "aws:cdk:",
            "AWS::CDK::",
            "Custom::AWSCDK",
            "aws:cloudformation:stack",
        ],
    ),
    (
        "a CloudFormation template or change set",
        &["AWSTemplateFormatVersion", "AWS::"],
    ),
    (
        "Crossplane's objects",
        &[".upbound.io/v", ".crossplane.io/v"],
    ),
];

/// For text that has turned out to be nothing that is read.
pub fn refuse(text: &str) -> anyhow::Result<()> {
    match SIGNS
        .iter()
        .find(|(_, signs)| signs.iter().any(|sign| text.contains(sign)))
    {
        Some((what, _)) => anyhow::bail!(
            "it looks like {what}, which is not read, so nothing was checked. After you deploy it, run aws-auth-guard doctor"
        ),
        None => Ok(()),
    }
}
