//! What a finding leaves out, for `explain` and the docs.

use super::list::Rule;

pub struct Explanation {
    /// Exactly when it applies, and when its severity differs.
    pub detail: &'static str,
    pub remedy: &'static str,
}

impl Rule {
    pub fn explanation(self) -> Explanation {
        let (detail, remedy) = match self {
            Self::Unreadable => (
                "mapRoles or mapUsers gets a syntax error, a top level that is no list, or new text past a limit. \
                 allow-removal does not lift it. It is only a warning if the old map grants no node or admin access \
                 and the new one grants some.",
                "Correct the text. Line 1 is the first line of the key's own text.",
            ),
            Self::Immutable => (
                "An immutable ConfigMap can only be deleted and made again, and every node is out in between. \
                 allow-removal does not lift it.",
                "Remove immutable: true from the write.",
            ),
            Self::NodeAccessLost => (
                "A principal in system:nodes goes, or loses system:nodes, system:bootstrappers, system:node-proxier \
                 or eks:kube-proxy-windows, or its username changes. That is any username that starts system:node: \
                 and holds a template, and no broken one.",
                "Keep the entry until its nodes are gone, then approve its removal.",
            ),
            Self::AdminAccessLost => (
                "It leaves the map, loses the group or the username that made it an admin, or gains \
                 {{EC2PrivateDNSName}}, which fails the login of anything but an instance.",
                "Keep the entry, or approve the loss. To correct an ARN, add the right entry first.",
            ),
            Self::CreatorDemoted => (
                "The creator is an admin that the map does not show, until the map has an entry for it. It is \
                 --creator-arn, or a caller in system:masters whose canonicalArn has no entry.",
                "Give that entry an admin group, or leave the creator out of the map.",
            ),
            Self::ProtectedAccessLost => (
                "It holds for the map and for access entries. A role's ARN may have its path, but a pattern with \
                 both a path and a * in the name matches only where AWS shows the path.",
                "Keep its access as it is, or approve the loss.",
            ),
            Self::MassAccessLost => (
                "Every principal counts, protected or not, unless it is approved. It is off by default.",
                "Check that the writer has the whole list. If it has, approve them.",
            ),
            Self::PrincipalMissing => (
                "The map and EKS both keep naming a principal that has gone. It names a near miss: a slip, another \
                 path, or a new Identity Center or name_prefix suffix. It is a warning if no node, admin or pinned \
                 principal is lost by it, for an entry that was left behind, and in a plan.",
                "Correct the ARN, or delete the entry. One that is left behind locks out the next role of that \
                 name.",
            ),
            Self::PrincipalNotChecked => (
                "It counts as neither missing nor fine.",
                "Look it up with that account's credentials.",
            ),
            Self::EntryOlderThanPrincipal => (
                "An entry is tied to its principal's unique ID, so it looks sound, and still hides the map. It is a \
                 warning if no node, admin or pinned principal is lost by it.",
                "Delete the entry, and create it again with its policies. If watch saw the entry, restore --aws \
                 --arn does both.",
            ),
            Self::EntryHidesMap => (
                "An access entry decides alone, however much the map gives. It is a warning if no node, admin or \
                 pinned principal is lost by it.",
                "Give the entry the same rights with migrate --raise, or delete it so that the map counts again.",
            ),
            Self::NodeRoleWithStandardEntry => (
                "STANDARD is what an entry gets when its type is forgotten. It hides the map, and a type cannot be \
                 changed.",
                "Delete the entry, and create one of the type that the finding names.",
            ),
            Self::RescueEntryLeft => (
                "It makes an admin that your code does not know of.",
                "Import it into your code, or delete it once someone gets in another way.",
            ),
            Self::NodeWithoutAccess => (
                "The role is a node group's, a Fargate profile's, Auto Mode's or a running node's. It is a warning \
                 if the access entries could not be listed, or where only the username would fit.",
                "If the access was lost, restore gives it back. Otherwise use add, or create the entry that the \
                 finding names.",
            ),
            Self::FargateByEntryAlone => (
                "AWS documents the entry as enough, so this is only a note.",
                "Test a new pod. If it does not start, put the role in the map with add --as fargate.",
            ),
            Self::NoAdmin => (
                "Nobody can repair the cluster from inside. In CONFIG_MAP mode the creator may still be an admin, \
                 and nothing shows who that is.",
                "Name the creator with --creator-arn, or get in with rescue.",
            ),
            Self::AdminNotConfirmed => (
                "Each rests on something that was not checked, such as IAM in another account, or RBAC.",
                "Log in as one. If nobody gets in, use rescue.",
            ),
            Self::SingleAdmin => (
                "One slip, such as recreating that role, locks everyone out.",
                "Make a second role an admin, and keep it out of the same Terraform state.",
            ),
            Self::MapDefect => (
                "An entry can never match, is shadowed, has a field of the wrong type, or is in a key that cannot \
                 be read. It is a warning if no node or admin is lost by it.",
                "Mend it where the map comes from. show lists each defect with its line.",
            ),
            Self::MapNotCounted => (
                "Tools that still write it succeed, and give nobody access.",
                "Stop those tools, retire the webhook, and delete the map. Keep watch running.",
            ),
            Self::OnlyInMap => (
                "It has no way in. It is a warning if it was no node, admin or pinned principal.",
                "Create the entry that migrate --emit prints. If it is meant to be out, remove it from the map.",
            ),
            Self::GuardNotProtecting => (
                "It is missing, unreachable, untrusted or in warn mode, while the map still counts.",
                "status names the cause, and the runbook has the repair.",
            ),
            Self::GuardNotChecked => (
                "Trying it takes a dry run, which needs the right to write aws-auth. It is a warning if the cluster \
                 did not let the command in at all.",
                "Run status as an admin, or rescue if there is none.",
            ),
            Self::WriteDenied => (
                "A denial in mid-apply leaves infrastructure half changed. The finding holds the denial of that \
                 update, replacement or destroy. A removed block that only forgets is harmless.",
                "Keep the access, or name each ARN in --approvals and apply with allow --plan. A role or a cluster \
                 that the plan destroys needs no line, nor does a principal whose equivalent access entry exists \
                 already.",
            ),
            Self::WriteAllowed => (
                "They are the warnings that kubectl would print.",
                "Read each: most name an entry that cannot work.",
            ),
            Self::LossApproved => (
                "The finding says which line approves it, or why none is needed.",
                "Apply with allow --plan, which passes the approval on to the webhook and the watcher.",
            ),
            Self::TwoOwners => (
                "It is a warning while they agree, or where ignore_changes, which a plan does not show, may explain \
                 it.",
                "Give one resource every entry, with yamlencode(concat(local.first, local.second)), and drop the \
                 other with a removed block that has destroy = false.",
            ),
            Self::KnownAfterApply => (
                "Terraform draws that as every entry being removed, which it does not mean. It is neither safe nor \
                 a loss.",
                "Leave it to the webhook, or apply what the content depends on first.",
            ),
            Self::DriftOverwritten => (
                "Terraform's code cannot hold an entry that was added since the last apply, so the webhook will \
                 refuse the write in mid-apply.",
                "Add that entry to the configuration first.",
            ),
            Self::LiveMapNotKnown => (
                "The plan overwrites a key, shares a field manager or switches to API, and does not show what is \
                 there now. It is a note if only mapUsers is missing.",
                "Pass --live, or the live map with --aws-auth FILE.",
            ),
            Self::AnnotationsNotKnown => (
                "So a write that it calls denied may be approved already.",
                "Pass --live, or the live map with --aws-auth FILE.",
            ),
            Self::AdminBindingLost => (
                "Its admins are locked out with no write to the map. With --bindings-mode enforce it blocks.",
                "Keep the binding, bind another of their groups first, or approve the loss.",
            ),
            Self::ClusterReplaced => (
                "The finding names the attribute that forces it. bootstrap_cluster_creator_admin_permissions and \
                 bootstrap_self_managed_addons matter only at creation, so changing them gains nothing.",
                "Keep the old value, or add ignore_changes for it. Grant access with aws_eks_access_entry. \
                 --allow-cluster-delete makes it a note.",
            ),
            Self::ClusterDestroyed => (
                "A renamed resource or module does this too.",
                "Add a moved block. If it is intended, --allow-cluster-delete makes it a note.",
            ),
            Self::ClusterWithoutAdmin => (
                "Its creator gets no admin permissions, and no access entry has the cluster admin policy. In \
                 CONFIG_MAP mode it blocks.",
                "Add an admin's access entry, or set bootstrap_cluster_creator_admin_permissions = true.",
            ),
            Self::ModeChangeRefused => (
                "The only way is CONFIG_MAP, then API_AND_CONFIG_MAP, then API.",
                "Take one step in each apply. migrate says when the next is safe.",
            ),
            Self::AccessEntryRefused => (
                "EKS checks only in mid-apply, when the rest of the change may be done. Such an entry never counts \
                 as a way in. A policy whose entry may be outside the plan is a warning.",
                "Correct what the finding names. --aws shows the entries outside the plan.",
            ),
            Self::AccessEntryMadeByEks => (
                "It does so for the creator, managed node groups, Fargate profiles and Auto Mode's built-in node \
                 pools. The second one gets a 409.",
                "Leave yours out, or import EKS's once it exists.",
            ),
            Self::AccessEntryMissing => (
                "The switch cannot be undone. Terraform updates the cluster first, so an entry in the same plan is \
                 too late.",
                "Apply the entries first, and switch in a later apply.",
            ),
            Self::AccessEntryNotShown => (
                "It is an unprotected principal with no entry, or one whose entry EKS makes itself or is unknown \
                 until apply.",
                "Pass --aws, or check with migrate before you apply.",
            ),
            Self::AccessEntryDemotes => (
                "An access entry takes over from the map at once. It is a warning if that was already so, or if \
                 allow-removal names the principal.",
                "Give the entry the same rights. migrate --emit prints one that has them.",
            ),
            Self::AccessEntryHides => (
                "An access entry takes over from the map at once, and groups are not merged.",
                "Give the entry the same groups and username.",
            ),
            Self::AccessEntryGrantsNothing => (
                "Its principal can log in and do nothing. terraform-aws-eks ignores a misspelt policy_associations.",
                "Associate a policy, or give it a group.",
            ),
            Self::AccessPoliciesDropped => (
                "Deleting an entry deletes its policies, and Terraform makes them again only in the next apply. \
                 Moving an entry to another address does the same.",
                "Replace both together with replace_triggered_by, or use a moved block.",
            ),
            Self::NodeAccessEntryLost => (
                "The entry is destroyed or retyped, or loses its Auto Mode policy, while the role stays. It is a \
                 warning where a way in that was not seen may remain.",
                "Keep the entry until those nodes are gone, or approve the loss.",
            ),
            Self::NodeEntryOfWrongKind => (
                "EKS refuses the node group, or its nodes never join.",
                "Give those nodes a role of their own, or replace the entry with one of their kind.",
            ),
            Self::AdminAccessEntryLost => (
                "Its entry goes, or loses the policy or the group that made it one.",
                "Check that another admin gets in. --fail-on makes it block.",
            ),
            Self::LastAdminLost => (
                "Nobody could undo it from inside. It is a warning where a way in was not seen, such as the \
                 creator's in CONFIG_MAP mode without --creator-arn.",
                "Make another role an admin in an earlier change. Pass --live and --aws, and stop on a doubt too \
                 with --fail-on last_admin_lost.",
            ),
            Self::CoveredByAccessEntry => (
                "The webhook cannot see access entries, so it refuses these removals until they are approved.",
                "Apply the entries first. With --approvals, a principal whose equivalent entry exists already needs \
                 no line.",
            ),
            Self::AccountsDropped => (
                "Access entries have nothing like it.",
                "Give each role that gets in by its account an access entry first.",
            ),
            Self::PrincipalDestroyed => (
                "The map and an access entry both keep looking sound. It blocks if a node group or a Fargate \
                 profile keeps the role.",
                "Keep it, or move its entry in the same change.",
            ),
            Self::PrincipalRecreated => (
                "The entry looks sound and lets nobody in. It blocks if nodes are known to use the role.",
                "Replace the entry in the same apply, with -replace or replace_triggered_by, or give the new role \
                 another name.",
            ),
            Self::SharedNodeRole => (
                "EKS then takes the role out of the map, and may delete its access entry. An instance profile, an \
                 entry, Auto Mode or a Karpenter node class shows another use. It blocks if --live shows Ready \
                 nodes that get in by the map.",
                "Move those nodes to a role of their own first.",
            ),
            Self::AutoModeWithoutNodeEntry => (
                "EKS makes that entry only for its built-in node pools, so nodes of your own node classes cannot \
                 join.",
                "Give their role an EC2 entry with AmazonEKSAutoNodePolicy at cluster scope.",
            ),
            Self::PublicEndpointNarrowed => (
                "Whoever connects from there is shut out, whatever their access. So may the pipeline be, in \
                 mid-apply.",
                "Check that it and the admins reach the cluster another way.",
            ),
            Self::DefaultTagsRepeated => (
                "tags changes and tags_all does not, so nothing changes in AWS.",
                "Set each tag in one of the two places.",
            ),
            Self::PartialPlan => ("Only what it holds was judged.", "Check a whole plan too."),
        };
        Explanation { detail, remedy }
    }
}
