//! Remedies in the words of Terraform and OpenTofu.

use super::{Edit, Vocabulary};

pub const VOCABULARY: Vocabulary = Vocabulary {
    access_entry: "aws_eks_access_entry",
    authentication_mode: "authentication_mode",
    describe,
};

fn describe(edit: &Edit) -> String {
    let sentence = match edit {
        Edit::AssociatePolicy => {
            "Associate a policy. In terraform-aws-eks, check the spelling of policy_associations."
        }
        Edit::KeepCluster => "If it was only renamed, add a moved block.",
        Edit::KeepCreationSettings { names, old_values } => {
            return format!(
                "Keep the old value ({old_values}), or add lifecycle {{ ignore_changes = [{names}] }}."
            );
        }
        Edit::KeepResource => "Add a moved block from the old address to the new one.",
        Edit::LeaveEntryToEks => "Leave this one out, or import EKS's once it exists.",
        Edit::MakeCreatorAdmin => "Set bootstrap_cluster_creator_admin_permissions = true.",
        Edit::MergeOwners => {
            "Merge them: give one resource every entry, and drop the other with a removed block that has destroy = false."
        }
        Edit::RemakeEntryWithRole => {
            "Replace the entry in the same apply, with -replace or replace_triggered_by."
        }
        Edit::RemakePoliciesWithEntry => {
            "Replace both together, with replace_triggered_by. If the entry only moves, use a moved block."
        }
        Edit::ResolveUnknownContent => {
            "To judge it first, apply what it depends on, and plan again."
        }
        Edit::StateTheMode => "To show the mode, pass --aws or add an aws_eks_cluster data source.",
        Edit::StopManagingMap => {
            "To stop managing the map and leave it as it is, use a removed block with destroy = false."
        }
        Edit::SwitchAfterEntries => {
            "Apply their access entries first, and switch in a later apply."
        }
    };
    sentence.to_owned()
}
