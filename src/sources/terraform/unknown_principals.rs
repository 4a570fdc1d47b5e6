//! Deals with new access entries whose principal is unknown until apply.
//!
//! Such an entry with the admin policy makes an admin, whoever that turns out to be. So it gets a
//! stand-in ARN, which is Terraform's own expression for the unknown value.

use crate::access::{ADMIN_POLICY, AccessEntry, Circumstance, EntryType, Freshness, IamArn};
use crate::sources::eks_calls::EksResource;

/// Gives the stand-ins, and lists every entry whose principal is unknown.
pub fn name_by_address(resources: &mut [EksResource]) -> Vec<(String, Circumstance)> {
    let unknown: Vec<AccessEntry> = resources
        .iter()
        .filter_map(|resource| resource.declared.after.entry.as_ref())
        .filter(|entry| entry.principal.is_none() && entry.freshness == Freshness::New)
        .cloned()
        .collect();
    let takers: Vec<&str> = unknown
        .iter()
        .filter(|entry| entry.entry_type == Some(EntryType::Standard))
        .map(|entry| entry.origin.as_str())
        .collect();

    let mut admins = Vec::new();
    for resource in resources.iter() {
        for policy in &resource.declared.after.policies {
            if policy.principal.is_none() && policy.gives(ADMIN_POLICY) == Some(true) {
                admins.extend(entry_for(&policy.origin, &takers));
            }
        }
    }
    for resource in resources {
        let declared = &mut resource.declared.after;
        if let Some(entry) = &mut declared.entry
            && entry.principal.is_none()
            && admins.contains(&entry.origin.as_str())
        {
            entry.principal = Some(stand_in(&entry.origin));
            // EKS derives a username that is left out from the ARN, so that is unknown too.
            entry.username.take_if(|name| name.is_empty());
        }
        for policy in &mut declared.policies {
            if policy.principal.is_none()
                && let Some(entry) = entry_for(&policy.origin, &takers)
                && admins.contains(&entry)
            {
                policy.principal = Some(stand_in(entry));
            }
        }
    }
    unknown
        .iter()
        .map(|entry| (entry.origin.clone(), Circumstance::UnknownPrincipal))
        .collect()
}

fn stand_in(address: &str) -> IamArn {
    IamArn::new(format!("${{{address}.principal_arn}}"))
}

/// Picks the entry whose address is most like the policy's. terraform-aws-eks, for one, starts a
/// policy's key with its entry's key. A wrong pick only puts the wrong label on an admin.
fn entry_for<'a>(policy: &str, entries: &[&'a str]) -> Option<&'a str> {
    let as_entry = policy.replace("access_policy_association", "access_entry");
    entries.iter().copied().max_by_key(|entry| {
        let pairs = entry.bytes().zip(as_entry.bytes());
        let shared = pairs.take_while(|(left, right)| left == right).count();
        (shared, std::cmp::Reverse(entry.len()))
    })
}
