//! What a report could not see, as exactly as that can be said.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};

use super::facts::{Facts, Topic};
use crate::aws_auth::Key;
use crate::text::listed;

const MOST_NAMED: usize = 3;

/// It serializes as its topics.
#[derive(Clone, Default)]
pub struct NotChecked(BTreeMap<Topic, String>);

impl NotChecked {
    pub fn of<'a>(states: impl IntoIterator<Item = &'a Facts>) -> Self {
        let mut all = Self::default();
        states.into_iter().for_each(|facts| all.add_those_of(facts));
        all
    }

    pub fn add_those_of(&mut self, facts: &Facts) {
        self.0.extend(
            facts
                .not_checked()
                .into_iter()
                .map(|topic| (topic, in_words(facts, topic))),
        );
    }

    pub fn add(&mut self, topic: Topic, what: &str) {
        self.0.entry(topic).or_insert_with(|| what.to_owned());
    }

    pub fn topics(&self) -> impl Iterator<Item = Topic> {
        self.0.keys().copied()
    }

    pub fn sentence(&self) -> Option<String> {
        let parts: Vec<&str> = self.0.values().map(String::as_str).collect();
        (!parts.is_empty()).then(|| format!("Not checked: {}.", parts.join(", ")))
    }
}

impl Serialize for NotChecked {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.topics())
    }
}

fn in_words(facts: &Facts, topic: Topic) -> String {
    let eks = facts.eks.seen();
    match topic {
        Topic::Map => match [Key::Roles, Key::Users].map(|key| facts.knows(key)) {
            [false, false] => "aws-auth",
            [false, true] => "mapRoles in aws-auth",
            [true, false] => "mapUsers in aws-auth",
            [true, true] => "the annotations on aws-auth",
        }
        .to_owned(),
        Topic::Rbac if facts.rbac.seen().is_some() => {
            "the cluster's RBAC beyond the objects given".to_owned()
        }
        Topic::Rbac => "the cluster's RBAC".to_owned(),
        Topic::AccessEntries => {
            match eks.map(|eks| (eks.has_every_entry, eks.entries().next().is_some())) {
                Some((true, _)) => "what some access entries grant",
                Some((false, true)) => "the access entries in EKS beyond those given",
                _ => "the access entries in EKS",
            }
            .to_owned()
        }
        Topic::Iam => unasked_principals(facts).unwrap_or("the roles in IAM".to_owned()),
        Topic::Nodes => match facts.nodes.seen().map(|nodes| nodes.unknown) {
            None => "which nodes use a role".to_owned(),
            Some(0) => "the roles of node groups and Fargate profiles".to_owned(),
            Some(1) => "the role of 1 node".to_owned(),
            Some(count) => format!("the roles of {count} nodes"),
        },
    }
}

/// `None` where IAM was not asked at all.
fn unasked_principals(facts: &Facts) -> Option<String> {
    let account = facts
        .cluster()?
        .account
        .as_deref()
        .filter(|_| facts.iam.seen().is_some_and(|iam| iam.was_asked))?;
    let unasked = facts
        .named_principals()
        .filter(|arn| arn.key().flaw().is_none() && facts.iam.has(&arn.key()).is_none());
    let unasked: BTreeMap<_, _> = unasked.map(|arn| (arn.key(), arn)).collect();
    let accounts: BTreeSet<_> = unasked.keys().map(|key| key.account()).collect();
    let place = if accounts.contains(&Some(account)) {
        "IAM"
    } else {
        "another account's IAM"
    };
    (!unasked.is_empty()).then(|| {
        format!(
            "{} in {place}",
            listed(unasked.values().map(|arn| arn.as_str()), MOST_NAMED)
        )
    })
}
