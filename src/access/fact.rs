//! One body of facts, such as the cluster's RBAC, together with how much of it was seen.

use std::sync::Arc;

/// Keeps "we did not see it" apart from "there is none". Clones share their value.
#[derive(Default)]
pub enum Fact<T> {
    #[default]
    Unknown,
    /// Everything in the value is true, but there may be more that was not seen.
    Partial(Arc<T>),
    Whole(Arc<T>),
}

impl<T> Clone for Fact<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Unknown => Self::Unknown,
            Self::Partial(value) => Self::Partial(Arc::clone(value)),
            Self::Whole(value) => Self::Whole(Arc::clone(value)),
        }
    }
}

impl<T> Fact<T> {
    pub fn new(value: T, is_whole: bool) -> Self {
        if is_whole {
            Self::Whole(value.into())
        } else {
            Self::Partial(value.into())
        }
    }

    pub fn whole(value: T) -> Self {
        Self::new(value, true)
    }

    pub fn partial(value: T) -> Self {
        Self::new(value, false)
    }

    pub fn seen(&self) -> Option<&T> {
        match self {
            Self::Unknown => None,
            Self::Partial(value) | Self::Whole(value) => Some(value),
        }
    }

    /// Whether both share one value. This is quick, and is false for values that are only equal.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.seen().map(std::ptr::from_ref) == other.seen().map(std::ptr::from_ref)
    }

    /// Returns the same value, no longer claimed to be whole.
    pub fn doubted(self) -> Self {
        match self {
            Self::Whole(value) => Self::Partial(value),
            other => other,
        }
    }

    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Whole(_))
    }
}
