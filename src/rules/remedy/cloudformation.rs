//! Remedies in the words of CloudFormation and of CDK.

use super::{Edit, Vocabulary};

pub const TEMPLATE: Vocabulary = Vocabulary {
    access_entry: "AWS::EKS::AccessEntry",
    authentication_mode: "AuthenticationMode",
    describe,
};

pub const CDK: Vocabulary = Vocabulary {
    access_entry: "access entry",
    authentication_mode: "authenticationMode",
    describe: describe_for_cdk,
};

fn describe(edit: &Edit) -> String {
    let sentence = match edit {
        Edit::AssociatePolicy => "Give it AccessPolicies or KubernetesGroups.",
        Edit::KeepCluster => "If it was only renamed, keep its old logical ID.",
        Edit::KeepCreationSettings { names, old_values } => {
            return format!("Keep the old value of {names} ({old_values}).");
        }
        Edit::KeepResource => "Keep the resource's old logical ID.",
        Edit::LeaveEntryToEks => {
            "Leave this one out, or import EKS's into the stack once it exists."
        }
        Edit::MakeCreatorAdmin => {
            "Set AccessConfig.BootstrapClusterCreatorAdminPermissions to true."
        }
        Edit::MergeOwners => {
            "Merge them: give one resource every entry, and set DeletionPolicy: Retain on the other before you remove it."
        }
        Edit::RemakeEntryWithRole => {
            "Give the new role another name, so that its entry is replaced too."
        }
        Edit::RemakePoliciesWithEntry => "List the policy under the entry's AccessPolicies.",
        Edit::ResolveUnknownContent => {
            "To judge it first, pass the values that it depends on with --parameter."
        }
        Edit::StateTheMode => "To show the mode, pass --aws.",
        Edit::StopManagingMap => {
            "To stop managing the map and leave it as it is, first deploy the resource with DeletionPolicy: Retain."
        }
        Edit::SwitchAfterEntries => {
            "Deploy their access entries first, and switch in a later deployment."
        }
    };
    sentence.to_owned()
}

fn describe_for_cdk(edit: &Edit) -> String {
    let sentence = match edit {
        Edit::AssociatePolicy => "Give it an access policy, as grantAccess does.",
        Edit::KeepCluster => "If it was only renamed, keep the construct's old ID.",
        Edit::KeepResource => {
            "Keep the construct's old ID, or pin its logical ID with overrideLogicalId."
        }
        Edit::MakeCreatorAdmin => "Set bootstrapClusterCreatorAdminPermissions to true.",
        _ => return describe(edit),
    };
    sentence.to_owned()
}
