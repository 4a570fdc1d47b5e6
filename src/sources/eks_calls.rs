//! Works out what EKS holds once a tool has made its create and delete calls.
//!
//! A tool thinks in resources, and EKS does not. EKS holds one access entry for a principal, and
//! one association for a principal and a policy. So deleting one resource can undo another, and
//! the order of the calls decides what is left.

use std::collections::{BTreeMap, BTreeSet};

use crate::access::{AccessEntry, Association, BeforeAfter, Circumstance, Eks, Freshness, IamArn};
use crate::text::shown;

/// One resource of a tool. A side is empty where the resource does not exist.
pub struct EksResource {
    pub declared: BeforeAfter<Declaration>,
    pub lifecycle: Lifecycle,
}

/// An access entry, a policy association, or an entry with its policies inline.
#[derive(Clone, Default)]
pub struct Declaration {
    pub entry: Option<AccessEntry>,
    pub policies: Vec<Association>,
}

/// How a resource gets from one side to the other.
#[derive(Clone, Copy, PartialEq)]
pub enum Lifecycle {
    /// What both sides declare stays in EKS. The rest is created or deleted.
    InPlace,
    DeleteThenCreate,
    CreateThenDelete,
}

/// When a tool deletes one resource, compared with when it creates another.
#[derive(Clone, Copy, PartialEq)]
pub enum CallOrder {
    /// Terraform runs unrelated resources in parallel.
    Unordered,
    /// CloudFormation deletes only in its cleanup phase.
    CreatesFirst,
}

/// The entries and policies that the resources account for. The caller adds the cluster and its
/// compute.
#[derive(Default)]
pub struct Outcome {
    pub eks: BeforeAfter<Eks>,
    pub circumstances: Vec<(String, Circumstance)>,
}

/// Where the order is not fixed, this gives the worst result.
pub fn apply(mut resources: Vec<EksResource>, order: CallOrder) -> Outcome {
    let mut outcome = Outcome::default();
    let refused = outcome.undo_refused_creates(&mut resources, order);

    let mut fates = BTreeMap::new();
    for (principal, calls) in calls_by_target::<AccessEntry>(&resources) {
        fates.insert(principal, outcome.settle_entry(&calls, order));
    }
    for (target, calls) in calls_by_target::<Association>(&resources) {
        let entry = fates.get(&Target {
            policy: None,
            ..target
        });
        outcome.settle_association(&calls, order, entry.copied());
    }
    // These come after the stored entries, since a look-up by principal finds the first.
    for entry in refused {
        outcome.eks.after.add_entry(entry);
    }
    for resource in &resources {
        add_unknown_targets(&mut outcome.eks.before, &resource.declared.before);
        add_unknown_targets(&mut outcome.eks.after, &resource.declared.after);
    }
    outcome
}

/// What EKS identifies an entry or an association by.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    principal: String,
    policy: Option<String>,
}

/// An access entry or a policy association.
trait EksObject: Sized {
    fn all_in(declaration: &Declaration) -> &[Self];
    fn origin(&self) -> &str;
    fn principal(&self) -> Option<&IamArn>;
    /// This is `None` while a part of it is unknown until apply.
    fn target(&self) -> Option<Target>;
}

impl EksObject for AccessEntry {
    fn all_in(declaration: &Declaration) -> &[Self] {
        declaration.entry.as_slice()
    }

    fn origin(&self) -> &str {
        &self.origin
    }

    fn principal(&self) -> Option<&IamArn> {
        self.principal.as_ref()
    }

    fn target(&self) -> Option<Target> {
        Some(Target {
            principal: self.principal()?.as_str().to_lowercase(),
            policy: None,
        })
    }
}

impl EksObject for Association {
    fn all_in(declaration: &Declaration) -> &[Self] {
        &declaration.policies
    }

    fn origin(&self) -> &str {
        &self.origin
    }

    fn principal(&self) -> Option<&IamArn> {
        self.principal.as_ref()
    }

    fn target(&self) -> Option<Target> {
        Some(Target {
            principal: self.principal()?.as_str().to_lowercase(),
            policy: Some(self.name()?.to_owned()),
        })
    }
}

struct Call<'a, T> {
    /// The position of the resource that makes the call.
    resource: usize,
    lifecycle: Lifecycle,
    object: &'a T,
}

/// Everything that the resources do to one target.
struct Calls<'a, T> {
    stored: Vec<&'a T>,
    kept: Vec<&'a T>,
    creates: Vec<Call<'a, T>>,
    deletes: Vec<Call<'a, T>>,
}

impl<T> Default for Calls<'_, T> {
    fn default() -> Self {
        Self {
            stored: Vec::new(),
            kept: Vec::new(),
            creates: Vec::new(),
            deletes: Vec::new(),
        }
    }
}

fn calls_by_target<T: EksObject>(resources: &[EksResource]) -> BTreeMap<Target, Calls<'_, T>> {
    let mut all: BTreeMap<Target, Calls<T>> = BTreeMap::new();
    for (position, resource) in resources.iter().enumerate() {
        let objects = resource.declared.as_ref().map(T::all_in);
        let targets: BeforeAfter<BTreeSet<Target>> =
            objects.map(|side| side.iter().filter_map(T::target).collect());
        let stays = |target: &Target| {
            resource.lifecycle == Lifecycle::InPlace
                && targets.iter().all(|side| side.contains(target))
        };
        let call = |object| Call {
            resource: position,
            lifecycle: resource.lifecycle,
            object,
        };
        for object in objects.before {
            let Some(target) = object.target() else {
                continue;
            };
            let is_deleted = !stays(&target);
            let calls = all.entry(target).or_default();
            calls.stored.push(object);
            if is_deleted {
                calls.deletes.push(call(object));
            }
        }
        for object in objects.after {
            match object.target() {
                Some(target) if stays(&target) => all.entry(target).or_default().kept.push(object),
                Some(target) => all.entry(target).or_default().creates.push(call(object)),
                None => {}
            }
        }
    }
    all
}

/// How the calls of two resources get in each other's way.
#[derive(Clone, Copy, PartialEq)]
enum Collision {
    /// One is created and the other is deleted, in no fixed order.
    Unordered,
    /// One is created first, and deleting the other removes what it has just set.
    DeletedLast,
    /// One stays in the configuration, and deleting the other removes it from EKS.
    DeletedWhileDeclared,
    /// An entry is created while the other still exists.
    CreateRefused,
    /// An association replaces the scope that the other one declares.
    ScopeReplaced,
}

/// A delete that undoes another resource's work.
struct LateDelete<'a, T> {
    undone: &'a T,
    deleted: &'a T,
    kind: Collision,
}

impl<'a, T: EksObject> Calls<'a, T> {
    /// Finds a delete that no create is sure to follow, though a resource still declares the target.
    fn late_delete(&self, order: CallOrder) -> Option<LateDelete<'a, T>> {
        let is_followed_by_create = |delete: &Call<T>| {
            delete.lifecycle == Lifecycle::DeleteThenCreate
                && self
                    .creates
                    .iter()
                    .any(|create| create.resource == delete.resource)
        };
        let deleted = self
            .deletes
            .iter()
            .find(|delete| !is_followed_by_create(delete))?
            .object;
        let Some(create) = self.creates.first() else {
            return Some(LateDelete {
                undone: self.kept.first()?,
                deleted,
                kind: Collision::DeletedWhileDeclared,
            });
        };
        // A deposed copy has the address of the resource that replaced it.
        let is_replacement = create.object.origin() == deleted.origin();
        let kind = if is_replacement || order == CallOrder::CreatesFirst {
            Collision::DeletedLast
        } else {
            Collision::Unordered
        };
        Some(LateDelete {
            undone: create.object,
            deleted,
            kind,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum EntryFate {
    /// The entry is created, kept or deleted, just as its resources say.
    AsDeclared,
    /// The entry is deleted, and then made again.
    Remade,
    /// A resource still declares the entry, and EKS may no longer have it.
    Undone,
}

impl Outcome {
    /// EKS refuses a second entry for a principal. Where the delete waits for that create, it never
    /// runs, so both resources stay as they were. This gives the refused entries.
    fn undo_refused_creates(
        &mut self,
        resources: &mut [EksResource],
        order: CallOrder,
    ) -> Vec<AccessEntry> {
        let mut refused = Vec::new();
        let mut unchanged = Vec::new();
        for calls in calls_by_target::<AccessEntry>(resources).values() {
            let (Some(create), Some(delete)) = (calls.creates.first(), calls.deletes.first())
            else {
                continue;
            };
            let delete_waits = if create.resource == delete.resource {
                create.lifecycle == Lifecycle::CreateThenDelete
            } else {
                order == CallOrder::CreatesFirst
            };
            if delete_waits {
                self.report(create.object, delete.object, Collision::CreateRefused);
                refused.push(AccessEntry {
                    freshness: Freshness::New,
                    ..create.object.clone()
                });
                unchanged.extend([create.resource, delete.resource]);
            }
        }
        for position in unchanged {
            if let Some(resource) = resources.get_mut(position) {
                resource.declared.after = resource.declared.before.clone();
                resource.lifecycle = Lifecycle::InPlace;
            }
        }
        refused
    }

    fn settle_entry(&mut self, calls: &Calls<AccessEntry>, order: CallOrder) -> EntryFate {
        if let Some(&stored) = calls.stored.first() {
            self.eks.before.add_entry(stored.clone());
        }
        if let Some(late) = calls.late_delete(order) {
            self.report(late.undone, late.deleted, late.kind);
            return EntryFate::Undone;
        }
        let is_deleted = !calls.deletes.is_empty();
        let last_written = calls
            .kept
            .iter()
            .max_by_key(|entry| entry.freshness == Freshness::Updated);
        if !is_deleted && let Some(&kept) = last_written {
            self.eks.after.add_entry(kept.clone());
        }
        // A second create is listed too, so that the rules can say that EKS will refuse it.
        for create in &calls.creates {
            self.eks.after.add_entry(AccessEntry {
                freshness: Freshness::New,
                ..create.object.clone()
            });
        }
        if is_deleted && !calls.creates.is_empty() {
            EntryFate::Remade
        } else {
            EntryFate::AsDeclared
        }
    }

    fn settle_association(
        &mut self,
        calls: &Calls<Association>,
        order: CallOrder,
        entry: Option<EntryFate>,
    ) {
        if let Some(stored) = narrowest(calls.stored.iter().copied()) {
            self.eks.before.add_association(stored.clone());
        }
        if entry == Some(EntryFate::Undone) {
            return;
        }
        // An old policy goes before its entry and a new one comes after it, which fixes their order.
        if let Some(late) = calls.late_delete(order)
            && !(late.kind == Collision::Unordered && entry == Some(EntryFate::Remade))
        {
            self.report(late.undone, late.deleted, late.kind);
            return;
        }
        let created = calls.creates.iter().map(|create| create.object);
        let kept = calls.kept.iter().copied();
        let Some(last) = narrowest(created.clone()) else {
            if let Some(kept) = narrowest(kept) {
                self.eks.after.add_association(kept.clone());
            }
            return;
        };
        // Associating a policy again replaces its scope.
        if let Some(other) = created
            .chain(kept)
            .find(|other| !has_same_scope(last, other))
        {
            self.report(last, other, Collision::ScopeReplaced);
        }
        self.eks.after.add_association(Association {
            freshness: Freshness::New,
            ..last.clone()
        });
    }

    fn report<T: EksObject>(&mut self, object: &T, other: &T, kind: Collision) {
        let (Some(principal), Some(target)) = (object.principal(), object.target()) else {
            return;
        };
        let subject = match &target.policy {
            Some(policy) => format!("the association of {} with {principal}", shown(policy)),
            None => format!("the access entry of {principal}"),
        };
        let rival = if other.origin() == object.origin() {
            "its earlier copy".to_owned()
        } else {
            shown(other.origin())
        };
        let not_applied = |what: String, advice: &str| Circumstance::NotApplied {
            principal: Some(principal.clone()),
            what,
            advice: advice.to_owned(),
        };
        let circumstance = match kind {
            Collision::Unordered => Circumstance::Unordered {
                principal: Some(principal.clone()),
                rival: other.origin().to_owned(),
                what: format!(
                    "This creates {subject}, and {rival} deletes it, in no fixed order. \
                     If the create comes first, it is gone until the next apply."
                ),
            },
            Collision::DeletedLast => not_applied(
                format!("This creates {subject}, and deleting {rival} then removes it again."),
                "Delete the old one before the new one is created. In Terraform, that means \
                 without create_before_destroy.",
            ),
            Collision::DeletedWhileDeclared => not_applied(
                format!("This still declares {subject}, but deleting {rival} removes it from EKS."),
                "Take the other one out of the tool's state without deleting it.",
            ),
            Collision::CreateRefused => not_applied(
                format!("This creates {subject} before {rival} is deleted, so the create fails."),
                "Keep the old resource, or delete it before the new one is created.",
            ),
            Collision::ScopeReplaced => not_applied(
                format!(
                    "This and {rival} both declare {subject}, so one scope replaces the other."
                ),
                "Keep one association, with the whole scope.",
            ),
        };
        self.circumstances
            .push((object.origin().to_owned(), circumstance));
    }
}

fn narrowest<'a>(policies: impl Iterator<Item = &'a Association>) -> Option<&'a Association> {
    policies.min_by_key(|policy| match policy.is_cluster_wide {
        Some(false) => 0,
        None => 1,
        Some(true) => 2,
    })
}

fn has_same_scope(first: &Association, second: &Association) -> bool {
    first.is_cluster_wide == second.is_cluster_wide
        && BTreeSet::from_iter(&first.namespaces) == BTreeSet::from_iter(&second.namespaces)
}

/// Nothing shows what these collide with, so they stand as they are declared.
fn add_unknown_targets(eks: &mut Eks, declaration: &Declaration) {
    if let Some(entry) = &declaration.entry
        && entry.target().is_none()
    {
        eks.add_entry(entry.clone());
    }
    for policy in &declaration.policies {
        if policy.target().is_none() {
            eks.add_association(policy.clone());
        }
    }
}
