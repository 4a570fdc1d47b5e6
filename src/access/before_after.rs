//! The two sides of a change.

use super::facts::Facts;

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
