//! One fact, and how much of it was seen.

use std::sync::Arc;

/// Unknown never means empty.
#[derive(Default)]
pub enum Fact<T> {
    #[default]
    Unknown,
    /// What it holds is so, and there may be more.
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

    /// The very same value, and not just an equal one.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.seen().map(std::ptr::from_ref) == other.seen().map(std::ptr::from_ref)
    }

    /// The same, where there may be more to it.
    pub fn doubted(self) -> Self {
        if let Self::Whole(value) = self {
            Self::Partial(value)
        } else {
            self
        }
    }

    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Whole(_))
    }
}
