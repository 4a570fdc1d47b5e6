//! Remedies for Kubernetes manifests, ACK objects and eksctl's ClusterConfig.

use super::{Edit, Vocabulary};

pub const VOCABULARY: Vocabulary = Vocabulary {
    access_entry: "access entry",
    authentication_mode: "authenticationMode",
    describe,
};

fn describe(edit: &Edit) -> String {
    let sentence = match edit {
        Edit::AssociatePolicy => "Give it accessPolicies or kubernetesGroups.",
        Edit::KeepCluster => "If it was only renamed, keep its old name.",
        Edit::KeepCreationSettings { names, old_values } => {
            return format!("Keep the old value of {names} ({old_values}).");
        }
        Edit::KeepResource => "Keep the object's old name.",
        Edit::LeaveEntryToEks => "Leave this one out.",
        Edit::MakeCreatorAdmin => {
            "Set accessConfig.bootstrapClusterCreatorAdminPermissions to true."
        }
        Edit::MergeOwners => "Merge them: keep every entry in one object.",
        Edit::RemakeEntryWithRole => {
            "Delete the entry, and create it again once the new role exists."
        }
        Edit::RemakePoliciesWithEntry => "List the policy under the entry's accessPolicies.",
        Edit::ResolveUnknownContent => "To judge it first, render the file.",
        Edit::StateTheMode => "To show the mode, pass --aws.",
        Edit::StopManagingMap => {
            "To stop managing the map and leave it as it is, exclude it from pruning."
        }
        Edit::SwitchAfterEntries => {
            "Create their access entries first, and switch in a later change."
        }
    };
    sentence.to_owned()
}
