//! The two sides of a change.

use super::fact::Fact;
use super::facts::{Facts, Map};
use crate::aws_auth::{Document, RecentReadings};

/// One thing as it is before a change and after it. Usually that is a whole cluster.
#[derive(Clone, Copy, Default)]
pub struct BeforeAfter<T = Facts> {
    pub before: T,
    pub after: T,
}

impl<T> BeforeAfter<T> {
    pub fn new(before: T, after: T) -> Self {
        Self { before, after }
    }

    pub fn as_ref(&self) -> BeforeAfter<&T> {
        BeforeAfter::new(&self.before, &self.after)
    }

    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> BeforeAfter<U> {
        BeforeAfter::new(convert(self.before), convert(self.after))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.before, &self.after].into_iter()
    }
}

impl Facts {
    /// Returns these facts as they are before and after a write to the map.
    pub fn around_write(&self, old: Option<Document>, new: Option<Document>) -> BeforeAfter {
        self.around_write_after(&RecentReadings::default(), old, new)
    }

    /// Does what [`Self::around_write`] does, without parsing a map that `recent` has read already.
    pub fn around_write_after(
        &self,
        recent: &RecentReadings,
        old: Option<Document>,
        new: Option<Document>,
    ) -> BeforeAfter {
        let (before, after) = recent.before_and_after(old.as_ref(), new.as_ref());
        let with_map = |document, grants| Self {
            map: Fact::whole(Map { document, grants }),
            ..self.clone()
        };
        BeforeAfter::new(with_map(old, before), with_map(new, after))
    }
}
