//! One item of `mapRoles` or `mapUsers`, as Go's JSON decoder fills the authenticator's struct.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use super::arn::{self, PrincipalKey};
use super::defect::{DefectKind, Defects};
use super::key::Key;
use super::yaml::{Node, Pair, Type, Value};

const ROLE_FIELDS: &[&str] = &["rolearn", "username", "groups", "userid", "sso"];
const USER_FIELDS: &[&str] = &["userarn", "username", "groups", "userid"];
const SSO_FIELDS: &[&str] = &["permissionSetName", "accountID", "partition"];

/// A mapping, and where it stands. The old and the new map share the mappings that a write keeps.
#[derive(Clone, Debug)]
pub struct Entry {
    pub mapping: Arc<Mapping>,
    pub key: Key,
    pub line: u32,
}

#[derive(Debug)]
pub struct Mapping {
    /// As written, or `sso:` and the pattern for a matcher.
    pub arn: String,
    pub principal: PrincipalKey,
    /// Why no caller can match it.
    pub flaw: Option<&'static str>,
    pub username: String,
    pub groups: Vec<String>,
}

impl Deref for Entry {
    type Target = Mapping;

    fn deref(&self) -> &Mapping {
        &self.mapping
    }
}

impl Defects {
    pub fn add_about(&mut self, entry: &Entry, kind: DefectKind) {
        self.add(
            entry.key,
            Some(entry.line),
            Some(entry.arn.as_str().into()),
            kind,
        );
    }
}

impl Entry {
    pub(super) fn vouch_for(&mut self, arn: String) {
        let (username, groups) = (self.username.clone(), self.groups.clone());
        self.mapping = Arc::new(Mapping {
            principal: PrincipalKey::of(&arn),
            arn,
            flaw: None,
            username,
            groups,
        });
    }
}

impl Mapping {
    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    pub fn grants_the_same_as(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || (self.username == other.username
                && (self.groups == other.groups || self.group_set() == other.group_set()))
    }

    /// Its groups that `other` lacks.
    pub fn groups_missing_from<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        if self.groups == other.groups {
            return Vec::new();
        }
        self.group_set()
            .difference(&other.group_set())
            .copied()
            .collect()
    }

    pub fn group_set(&self) -> BTreeSet<&str> {
        self.groups
            .iter()
            .map(String::as_str)
            .filter(|group| !group.is_empty())
            .collect()
    }
}

/// `None` where the authenticator skips the item.
pub fn decode(key: Key, item: Node, defects: &mut Defects) -> Option<Entry> {
    let line = item.at.line;
    let Value::Mapping(pairs) = item.value else {
        defects.add(
            key,
            Some(line),
            None,
            DefectKind::Skipped("it is not a mapping with an ARN"),
        );
        return None;
    };
    let mut fields = Fields::default();
    fields.fill(
        pairs,
        if key == Key::Roles {
            ROLE_FIELDS
        } else {
            USER_FIELDS
        },
    );
    let identity = fields.identity(key);
    if identity.is_err() || !fields.problems.is_empty() {
        let subject = fields
            .misplaced_arn
            .as_deref()
            .filter(|_| fields.arn.is_empty())
            .unwrap_or(&fields.arn);
        let subject: Option<Arc<str>> = (!subject.is_empty()).then(|| subject.into());
        if let Err(why) = identity {
            defects.add(key, Some(line), subject.clone(), DefectKind::Skipped(why));
        }
        for (line, own_subject, kind) in fields.problems {
            defects.add(
                key,
                Some(line),
                own_subject.or_else(|| subject.clone()),
                kind,
            );
        }
    }
    let matcher = identity.ok()?;
    let is_literal = matcher.is_none();
    let arn = matcher.unwrap_or(fields.arn);
    let principal = PrincipalKey::of(&arn);
    let flaw = if is_literal {
        principal.flaw()
    } else {
        // The authenticator fills in the default partition, and forgets to copy one that is given.
        let has_partition = fields.sso.is_some_and(|sso| !sso.partition.is_empty());
        has_partition.then_some("an sso matcher works only without a partition")
    };
    let mapping = Arc::new(Mapping {
        arn,
        principal,
        flaw,
        username: fields.username,
        groups: fields.groups,
    });
    Some(Entry { mapping, key, line })
}

#[derive(Default)]
struct Fields {
    arn: String,
    username: String,
    groups: Vec<String>,
    sso: Option<Sso>,
    /// An ARN under an unknown key, so that a message can say whose entry was skipped.
    misplaced_arn: Option<String>,
    problems: Vec<(u32, Option<Arc<str>>, DefectKind)>,
}

#[derive(Default)]
struct Sso {
    permission_set: String,
    account: String,
    partition: String,
}

impl Fields {
    /// JSON holds each key once, in byte order. Spellings that differ in case then fill one field in turn.
    fn fill(&mut self, mut pairs: Vec<Pair>, known: &[&'static str]) {
        pairs.sort_by(|a, b| a.key.cmp(&b.key));
        let mut pairs = pairs.into_iter().peekable();
        while let Some(pair) = pairs.next() {
            let field = known
                .iter()
                .copied()
                .find(|field| is_spelling_of(&pair.key, field));
            match (field, pairs.peek().filter(|next| next.key == pair.key)) {
                (Some(field), Some(winner)) => self.note_overwritten(field, &pair, winner),
                (Some(field), None) => self.set(field, pair.value),
                (None, Some(_)) => {}
                (None, None) => {
                    let arn = pair
                        .value
                        .text()
                        .and_then(|text| arn::mentioned_in(text).next());
                    self.misplaced_arn = self.misplaced_arn.take().or(arn.map(str::to_owned));
                    self.problems
                        .push((pair.at.line, None, DefectKind::UnknownField(pair.key)));
                }
            }
        }
    }

    fn note_overwritten(&mut self, field: &'static str, loser: &Pair, winner: &Pair) {
        let is_repeat = loser.value.text().is_some() && loser.value.text() == winner.value.text();
        if !loser.merged && !is_repeat {
            let lost_arn = loser
                .value
                .text()
                .filter(|_| field.ends_with("arn"))
                .map(Arc::from);
            self.problems.push((
                loser.at.line,
                lost_arn,
                DefectKind::Overwritten {
                    field,
                    by_line: winner.at.line,
                },
            ));
        }
    }

    fn set(&mut self, field: &'static str, node: Node) {
        match field {
            "groups" => self.set_groups(node),
            "sso" => self.set_sso(node),
            _ => {
                let Some(text) = self.string(field, node) else {
                    return;
                };
                match (field, &mut self.sso) {
                    ("rolearn" | "userarn", _) => self.arn = text,
                    ("username", _) => self.username = text,
                    ("permissionSetName", Some(sso)) => sso.permission_set = text,
                    ("accountID", Some(sso)) => sso.account = text,
                    ("partition", Some(sso)) => sso.partition = text,
                    _ => {}
                }
            }
        }
    }

    fn string(&mut self, field: &'static str, node: Node) -> Option<String> {
        match node.value {
            Value::Scalar(Type::Text, text) => return Some(text),
            Value::Scalar(Type::Null, _) => {}
            _ => self.note_wrong_type(field, &node, "a string"),
        }
        None
    }

    fn set_groups(&mut self, node: Node) {
        match node.value {
            Value::List(items) => {
                // Go decodes into the elements that are already there.
                let mut earlier = std::mem::take(&mut self.groups).into_iter();
                self.groups.reserve_exact(items.len());
                for item in items {
                    let earlier = earlier.next();
                    let group = self.string("a group", item).or(earlier).unwrap_or_default();
                    self.groups.push(group);
                }
            }
            Value::Scalar(Type::Null, _) => self.groups.clear(),
            _ => self.note_wrong_type("groups", &node, "a list"),
        }
    }

    fn set_sso(&mut self, node: Node) {
        if node.is_null() {
            self.sso = None;
            return;
        }
        self.sso.get_or_insert_default();
        match node.value {
            Value::Mapping(pairs) => self.fill(pairs, SSO_FIELDS),
            _ => self.note_wrong_type("sso", &node, "a mapping"),
        }
    }

    fn note_wrong_type(&mut self, field: &'static str, node: &Node, wanted: &'static str) {
        self.problems.push((
            node.at.line,
            None,
            DefectKind::WrongType {
                field,
                found: node.kind(),
                wanted,
            },
        ));
    }

    /// The authenticator's validation. Gives the name of an `sso` matcher, or `None` for an ARN.
    fn identity(&self, key: Key) -> Result<Option<String>, &'static str> {
        let sso = match (&self.sso, self.arn.is_empty()) {
            (None, false) => return Ok(None),
            (None, true) if key == Key::Roles => return Err("it has no rolearn"),
            (None, true) => return Err("it has no userarn"),
            (Some(_), false) => return Err("it has both rolearn and sso"),
            (Some(sso), true) => sso,
        };
        let partition = if sso.partition.is_empty() {
            "aws"
        } else {
            &sso.partition
        };
        let name_is_valid = arn::is_name(&sso.permission_set) && sso.permission_set.len() <= 32;
        if !(name_is_valid && arn::is_account(&sso.account) && arn::is_partition(partition)) {
            return Err("sso needs a valid permissionSetName and a quoted 12-digit accountID");
        }
        let pattern = format!(
            "arn:{partition}:iam::{}:role/AWSReservedSSO_{}_*",
            sso.account, sso.permission_set
        );
        Ok(Some(format!(
            "{}{}",
            arn::SSO_PREFIX,
            pattern.to_lowercase()
        )))
    }
}

/// Go folds case by Unicode's rules, under which the long s is an s.
fn is_spelling_of(key: &str, field: &str) -> bool {
    key.eq_ignore_ascii_case(field)
        || (!key.is_ascii() && key.replace('ſ', "s").eq_ignore_ascii_case(field))
}
