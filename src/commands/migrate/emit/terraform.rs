//! Emits access entries as resources of the `aws` provider, or as input for terraform-aws-eks.

use super::comments::{comment, notes_of};
use super::hcl::Block;
use super::script::updates_as_comments;
use crate::access::{ADMIN_POLICY, IamArn, policy_arn};
use crate::digest::digest;
use crate::repair::migration::{Row, Wanted};
use crate::sources::aws::Place;

const ENTRY: &str = "aws_eks_access_entry";
const ASSOCIATION: &str = "aws_eks_access_policy_association";

/// A resource for each entry and each policy, with an `import` for those that exist already.
pub fn resources(entries: &[(&Row, &Wanted)], place: &Place) -> String {
    let mut text = String::new();
    // Terraform works in parallel, and two admins must never be without rights at once. So each
    // admin's entry waits for the policy of the admin before it.
    let mut previous_admin = None;
    for (row, entry) in entries {
        let name = resource_name(&entry.principal());
        let mut resource = entry_resource(entry, &name, place);
        if entry.needs_policy()
            && let Some(previous) = previous_admin.replace(name.clone())
        {
            resource = resource.expression("depends_on", format!("[{ASSOCIATION}.{previous}]"));
        }
        text += "\n";
        text += &notes_of(row);
        if entry.exists {
            text += &import(
                ENTRY,
                &name,
                &format!("{}:{}", place.name, entry.principal_arn),
            );
        }
        text += &resource.render();
        if entry.admin_policy {
            text += "\n";
            text += &admin_policy_resource(entry, &name, place);
        }
    }
    text
}

fn entry_resource(entry: &Wanted, name: &str, place: &Place) -> Block {
    let resource =
        Block::new(format!("resource \"{ENTRY}\" \"{name}\"")).string("cluster_name", &place.name);
    let resource = with_entry_attributes(resource, entry);
    if entry.exists {
        return resource.nested(Block::new("lifecycle").expression("ignore_changes", "[tags]"));
    }
    resource
}

fn admin_policy_resource(entry: &Wanted, name: &str, place: &Place) -> String {
    let policy = policy_arn(place.partition(), ADMIN_POLICY);
    let mut text = String::new();
    if entry.policy_exists {
        text += &import(
            ASSOCIATION,
            name,
            &format!("{}#{}#{policy}", place.name, entry.principal_arn),
        );
    }
    // EKS deletes a policy with its entry. Without this, Terraform would not put the policy of a
    // replaced entry back until the next apply.
    let lifecycle = Block::new("lifecycle").expression(
        "replace_triggered_by",
        format!("[{ENTRY}.{name}.access_entry_arn]"),
    );
    let resource = Block::new(format!("resource \"{ASSOCIATION}\" \"{name}\""))
        .string("cluster_name", &place.name)
        .expression("principal_arn", format!("{ENTRY}.{name}.principal_arn"))
        .string("policy_arn", &policy)
        .nested(Block::new("access_scope").string("type", "cluster"))
        .nested(lifecycle);
    text + &resource.render()
}

/// The module's `access_entries`. It would fail on an entry that exists, so those are left out.
pub fn module_input(entries: &[(&Row, &Wanted)], place: &Place) -> String {
    let mut text = comment(
        "The module creates entries in parallel, \
         so every admin here may be without rights at once.",
    );
    let heading = "This entry exists, so change it where it is managed, or run:";
    text += &updates_as_comments(entries, place, heading);
    if entries.iter().all(|(_, entry)| entry.exists) {
        return text + "access_entries = {}\n";
    }
    let mut input = Block::new("access_entries =");
    for (row, entry) in entries {
        if !entry.exists {
            input = input
                .lines(&notes_of(row))
                .nested(module_entry(entry, place));
        }
    }
    text + &input.render()
}

fn module_entry(entry: &Wanted, place: &Place) -> Block {
    let name = resource_name(&entry.principal());
    let object = with_entry_attributes(Block::new(format!("{name} =")), entry);
    if !entry.admin_policy {
        return object;
    }
    let admin = Block::new("admin =")
        .string("policy_arn", &policy_arn(place.partition(), ADMIN_POLICY))
        .expression("access_scope", "{ type = \"cluster\" }");
    object.nested(Block::new("policy_associations =").nested(admin))
}

fn with_entry_attributes(block: Block, entry: &Wanted) -> Block {
    let mut block = block
        .string("principal_arn", &entry.principal_arn)
        .string("type", &entry.entry_type);
    if !entry.groups.is_empty() {
        block = block.strings("kubernetes_groups", &entry.groups);
    }
    if let Some(username) = &entry.username {
        block = block.string("user_name", username);
    }
    block
}

fn import(resource_type: &str, name: &str, id: &str) -> String {
    let block = Block::new("import")
        .expression("to", format!("{resource_type}.{name}"))
        .string("id", id);
    block.render() + "\n"
}

/// The name depends on the ARN alone, so a later run renames no resource.
fn resource_name(arn: &IamArn) -> String {
    let mut name = arn
        .name()
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.insert_str(0, "principal_");
    }
    format!("{name}_{:.8}", digest([arn.key().as_str().as_bytes()]))
}
