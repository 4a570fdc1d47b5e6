//! What a report could not see, as exactly as that can be said.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::facts::{Facts, Topic};
use crate::aws_auth::Key;
use crate::text::listed;
use crate::typed_text::{Text, Tone};

const MOST_NAMED: usize = 3;

/// Each topic that was not fully seen, with words for what was missed. JSON lists only the topics.
#[derive(Clone, Default)]
pub struct NotChecked(BTreeMap<Topic, String>);

impl NotChecked {
    pub fn of<'a>(states: impl IntoIterator<Item = &'a Facts>) -> Self {
        let mut all = Self::default();
        for facts in states {
            all.add_those_of(facts);
        }
        all
    }

    pub fn add_those_of(&mut self, facts: &Facts) {
        for topic in facts.not_checked() {
            self.0.insert(topic, in_words(facts, topic));
        }
    }

    pub fn add(&mut self, topic: Topic, what: &str) {
        self.0.entry(topic).or_insert_with(|| what.to_owned());
    }

    pub fn topics(&self) -> impl Iterator<Item = Topic> {
        self.0.keys().copied()
    }

    /// The sentence for a terminal, or `None` if everything was checked.
    pub fn text(&self) -> Option<Text> {
        let parts: Vec<&str> = self.0.values().map(String::as_str).collect();
        if parts.is_empty() {
            return None;
        }
        Some(Text::label(Tone::Warning, "Not checked") + format!(": {}.", parts.join(", ")))
    }

    /// The same sentence as plain text.
    pub fn sentence(&self) -> Option<String> {
        self.text().map(String::from)
    }
}

impl Serialize for NotChecked {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.topics())
    }
}

fn in_words(facts: &Facts, topic: Topic) -> String {
    match topic {
        Topic::Map => unchecked_map(facts).to_owned(),
        Topic::Rbac => unchecked_rbac(facts).to_owned(),
        Topic::AccessEntries => unchecked_entries(facts).to_owned(),
        Topic::Iam => unchecked_principals(facts).unwrap_or_else(|| "the roles in IAM".to_owned()),
        Topic::Nodes => unchecked_nodes(facts),
    }
}

fn unchecked_map(facts: &Facts) -> &'static str {
    match (facts.knows(Key::Roles), facts.knows(Key::Users)) {
        (false, false) => "aws-auth",
        (false, true) => "mapRoles in aws-auth",
        (true, false) => "mapUsers in aws-auth",
        (true, true) => "the annotations on aws-auth",
    }
}

fn unchecked_rbac(facts: &Facts) -> &'static str {
    match facts.rbac.seen() {
        Some(_) => "the cluster's RBAC beyond the objects given",
        None => "the cluster's RBAC",
    }
}

fn unchecked_entries(facts: &Facts) -> &'static str {
    match facts.eks.seen() {
        Some(eks) if eks.has_every_entry => "what some access entries grant",
        Some(eks) if eks.entries().next().is_some() => {
            "the access entries in EKS beyond those given"
        }
        _ => "the access entries in EKS",
    }
}

fn unchecked_nodes(facts: &Facts) -> String {
    match facts.nodes.seen().map(|nodes| nodes.unknown) {
        None => "which nodes use a role".to_owned(),
        Some(0) => "the roles of node groups and Fargate profiles".to_owned(),
        Some(1) => "the role of 1 node".to_owned(),
        Some(count) => format!("the roles of {count} nodes"),
    }
}

/// Names the principals of which IAM could not say whether they exist. It gives `None` if IAM was
/// not asked at all, since that would be everyone.
fn unchecked_principals(facts: &Facts) -> Option<String> {
    if !facts.iam.seen()?.was_asked {
        return None;
    }
    let account = facts.cluster()?.account.as_deref()?;
    let mut unchecked = BTreeMap::new();
    for arn in facts.named_principals() {
        let key = arn.key();
        if key.flaw().is_none() && facts.iam.has(&key).is_none() {
            unchecked.insert(key, arn);
        }
    }
    if unchecked.is_empty() {
        return None;
    }
    let place = if unchecked.keys().any(|key| key.account() == Some(account)) {
        "IAM"
    } else {
        "another account's IAM"
    };
    let arns = listed(unchecked.values().map(|arn| arn.as_str()), MOST_NAMED);
    Some(format!("{arns} in {place}"))
}
