//! What an update does to each physical resource.
//!
//! CloudFormation first makes every create and update. A replacement creates the new resource at
//! that point. Only in the cleanup phase does it delete what was replaced or left out.

use super::deployment::{Deployment, Resource};
use crate::access::BeforeAfter;

#[derive(Clone, Copy)]
pub enum Fate<'a> {
    /// It is updated in place, or not at all.
    Stays(BeforeAfter<&'a Resource>),
    Created(&'a Resource),
    Deleted(Departure<'a>),
    /// The stack lets go of it, and it goes on existing as it was.
    Retained(Departure<'a>),
}

/// A resource that leaves its stack.
#[derive(Clone, Copy)]
pub struct Departure<'a> {
    pub resource: &'a Resource,
    /// The resource that replaces it under the same logical ID.
    pub successor: Option<&'a Resource>,
}

impl<'a> Fate<'a> {
    pub fn before(self) -> Option<&'a Resource> {
        match self {
            Self::Stays(sides) => Some(sides.before),
            Self::Created(_) => None,
            Self::Deleted(departure) | Self::Retained(departure) => Some(departure.resource),
        }
    }

    pub fn after(self) -> Option<&'a Resource> {
        match self {
            Self::Stays(sides) => Some(sides.after),
            Self::Created(resource) => Some(resource),
            Self::Deleted(_) => None,
            Self::Retained(departure) => Some(departure.resource),
        }
    }

    pub fn sides(self) -> BeforeAfter<Option<&'a Resource>> {
        BeforeAfter::new(self.before(), self.after())
    }

    /// The resource as it was last declared.
    pub fn resource(self) -> &'a Resource {
        match self {
            Self::Stays(sides) => sides.after,
            Self::Created(resource) => resource,
            Self::Deleted(departure) | Self::Retained(departure) => departure.resource,
        }
    }
}

/// A replacement gives two fates, one for the old resource and one for the new.
pub fn fates(sides: &BeforeAfter<Deployment>) -> Vec<Fate<'_>> {
    let mut fates = Vec::new();
    for (address, old) in &sides.before.resources {
        let fate = match sides.after.resources.get(address) {
            Some(new) if new.identity == old.identity => Fate::Stays(BeforeAfter::new(old, new)),
            successor => departure(old, successor, &sides.after),
        };
        fates.push(fate);
    }
    for (address, new) in &sides.after.resources {
        let old = sides.before.resources.get(address);
        if old.is_none_or(|old| old.identity != new.identity) {
            fates.push(Fate::Created(new));
        }
    }
    fates
}

/// The deployed template's `DeletionPolicy` counts for a removal, and the new template's
/// `UpdateReplacePolicy` for a replacement.
fn departure<'a>(
    old: &'a Resource,
    successor: Option<&'a Resource>,
    next: &Deployment,
) -> Fate<'a> {
    let successor = successor.filter(|new| new.resource_type == old.resource_type);
    let is_retained = match successor {
        Some(new) => new.existence.is_retained_on_replace,
        None => old.existence.outlives_removal(&next.nested_stacks),
    };
    let departure = Departure {
        resource: old,
        successor,
    };
    if is_retained {
        Fate::Retained(departure)
    } else {
        Fate::Deleted(departure)
    }
}
