//! Facts, each with the steps through which it held. It grows with what changes, not with what stays.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timeline<T>(Vec<Span<T>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Span<T> {
    fact: T,
    from: u64,
    /// The first step at which it no longer held.
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<u64>,
}

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Span<T> {
    fn holds_at(&self, step: u64) -> bool {
        self.from <= step && self.until.is_none_or(|until| step < until)
    }
}

impl<T: Ord + Clone> Timeline<T> {
    /// The facts that held after a step, oldest first.
    pub fn at(&self, step: u64) -> impl Iterator<Item = &T> {
        self.0
            .iter()
            .filter(move |span| span.holds_at(step))
            .map(|span| &span.fact)
    }

    pub fn latest(&self) -> BTreeSet<T> {
        self.at(u64::MAX).cloned().collect()
    }

    pub fn ended_at(&self, step: u64) -> impl Iterator<Item = &T> {
        self.0
            .iter()
            .filter(move |span| span.until == Some(step))
            .map(|span| &span.fact)
    }

    /// Makes exactly these facts hold from this step on.
    pub fn set(&mut self, step: u64, mut facts: BTreeSet<T>) {
        for span in self.0.iter_mut().filter(|span| span.until.is_none()) {
            let still_holds = facts.remove(&span.fact);
            if !still_holds {
                span.until = Some(step);
            }
        }
        self.0.extend(facts.into_iter().map(|fact| Span {
            fact,
            from: step,
            until: None,
        }));
    }

    /// Forgets the facts that had ended by step `first`. One stays if it held at one of `steps`
    /// and `is_needed` picks it.
    pub fn forget_before(
        &mut self,
        first: u64,
        steps: &BTreeSet<u64>,
        is_needed: impl Fn(&T) -> bool,
    ) {
        self.0.retain(|Span { fact, from, until }| {
            until.is_none_or(|until| {
                until > first || (is_needed(fact) && steps.range(*from..until).next().is_some())
            })
        });
    }
}
