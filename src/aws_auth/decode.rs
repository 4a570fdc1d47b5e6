//! Turns one YAML item into an [`Entry`].
//!
//! The authenticator converts the YAML to JSON, and lets Go's JSON decoder fill a struct. This
//! module copies that decoder's habits. Field names ignore letter case, unknown fields are ignored,
//! and a value of the wrong type leaves its field empty.

use std::sync::Arc;

use super::arn::{self, PrincipalKey};
use super::defect::{DefectKind, Defects};
use super::entry::{Entry, Mapping};
use super::key::Key;
use super::yaml::{Node, Pair, Type, Value};

const ROLE_FIELDS: &[&str] = &["rolearn", "username", "groups", "userid", "sso"];
const USER_FIELDS: &[&str] = &["userarn", "username", "groups", "userid"];
const SSO_FIELDS: &[&str] = &["permissionSetName", "accountID", "partition"];
const MAX_PERMISSION_SET_BYTES: usize = 32;

/// Returns `None` if the authenticator skips the item.
pub fn decode(key: Key, item: Node, defects: &mut Defects) -> Option<Entry> {
    let line = item.at.line;
    let Value::Mapping(pairs) = item.value else {
        let kind = DefectKind::Skipped("it is not a mapping with an ARN");
        defects.add(key, Some(line), None, kind);
        return None;
    };
    let known_fields = if key == Key::Roles {
        ROLE_FIELDS
    } else {
        USER_FIELDS
    };
    let mut fields = Fields::default();
    fields.fill(pairs, known_fields);

    let identity = fields.identity(key);
    if let Err(why) = identity {
        defects.add(
            key,
            Some(line),
            fields.arn_for_messages(),
            DefectKind::Skipped(why),
        );
    }
    fields.report_problems(key, defects);
    let mapping = Arc::new(fields.into_mapping(identity.ok()?));
    Some(Entry { mapping, key, line })
}

/// How an entry says which callers it is for.
enum Identity {
    Arn,
    /// This holds `sso:` and the pattern of the permission set's roles.
    SsoMatcher(String),
}

#[derive(Default)]
struct Fields {
    arn: String,
    username: String,
    groups: Vec<String>,
    sso: Option<Sso>,
    /// An ARN under an unknown key, so that a message can say whose entry was skipped.
    misplaced_arn: Option<String>,
    problems: Vec<Problem>,
}

#[derive(Default)]
struct Sso {
    permission_set: String,
    account: String,
    partition: String,
}

/// A defect that is found before the entry's ARN is known.
struct Problem {
    line: u32,
    /// Set only if the problem concerns another ARN than the entry's.
    other_arn: Option<Arc<str>>,
    kind: DefectKind,
}

impl Fields {
    /// Fills the fields in the order in which Go sees them.
    ///
    /// The JSON holds each key once, with its last value, and is sorted by the bytes of the keys.
    /// Keys that differ only in letter case both survive, and fill the same field in turn.
    fn fill(&mut self, mut pairs: Vec<Pair>, known_fields: &[&'static str]) {
        pairs.sort_by(|a, b| a.key.cmp(&b.key));
        let mut pairs = pairs.into_iter().peekable();
        while let Some(pair) = pairs.next() {
            let field = known_fields
                .iter()
                .find(|field| is_spelling_of(&pair.key, field));
            let repeat = pairs.peek().filter(|next| next.key == pair.key);
            match (field, repeat) {
                (Some(field), None) => self.set(field, pair.value),
                (Some(field), Some(repeat)) => self.note_overwritten(field, &pair, repeat),
                (None, None) => self.note_unknown(pair),
                // An unknown key is reported only once.
                (None, Some(_)) => {}
            }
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

    /// The node's text. Null gives `None`, and any other type is also noted as a problem.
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
                // Go decodes into the elements that are already there, so an item that is not a
                // string keeps what an earlier spelling of `groups` put in its place.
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

    fn note_unknown(&mut self, pair: Pair) {
        if self.misplaced_arn.is_none()
            && let Some(text) = pair.value.text()
        {
            self.misplaced_arn = arn::mentioned_in(text).next().map(str::to_owned);
        }
        self.problems.push(Problem {
            line: pair.at.line,
            other_arn: None,
            kind: DefectKind::UnknownField(pair.key),
        });
    }

    fn note_overwritten(&mut self, field: &'static str, loser: &Pair, winner: &Pair) {
        let lost_text = loser.value.text();
        let is_same_value = lost_text.is_some() && lost_text == winner.value.text();
        // Replacing a value that came from `<<` is what a merge is for.
        if loser.merged || is_same_value {
            return;
        }
        let other_arn = match field {
            "rolearn" | "userarn" => lost_text.map(Arc::from),
            _ => None,
        };
        self.problems.push(Problem {
            line: loser.at.line,
            other_arn,
            kind: DefectKind::Overwritten {
                field,
                by_line: winner.at.line,
            },
        });
    }

    fn note_wrong_type(&mut self, field: &'static str, node: &Node, wanted: &'static str) {
        let found = node.kind();
        self.problems.push(Problem {
            line: node.at.line,
            other_arn: None,
            kind: DefectKind::WrongType {
                field,
                found,
                wanted,
            },
        });
    }

    fn report_problems(&mut self, key: Key, defects: &mut Defects) {
        if self.problems.is_empty() {
            return;
        }
        let entry_arn = self.arn_for_messages();
        for problem in self.problems.drain(..) {
            let arn = problem.other_arn.or_else(|| entry_arn.clone());
            defects.add(key, Some(problem.line), arn, problem.kind);
        }
    }

    fn arn_for_messages(&self) -> Option<Arc<str>> {
        if self.arn.is_empty() {
            self.misplaced_arn.as_deref().map(Arc::from)
        } else {
            Some(self.arn.as_str().into())
        }
    }

    /// Validates the entry as the authenticator does. The error says why it is skipped.
    fn identity(&self, key: Key) -> Result<Identity, &'static str> {
        let has_arn = !self.arn.is_empty();
        match &self.sso {
            Some(_) if has_arn => Err("it has both rolearn and sso"),
            Some(sso) => sso.matcher().map(Identity::SsoMatcher),
            None if has_arn => Ok(Identity::Arn),
            None if key == Key::Roles => Err("it has no rolearn"),
            None => Err("it has no userarn"),
        }
    }

    fn into_mapping(self, identity: Identity) -> Mapping {
        let arn = match identity {
            Identity::Arn => self.arn,
            Identity::SsoMatcher(matcher) => matcher,
        };
        let principal = PrincipalKey::of(&arn);
        let flaw = match self.sso {
            None => principal.flaw(),
            Some(sso) if sso.partition.is_empty() => None,
            // The authenticator fills in the default partition, but forgets to copy a given one.
            Some(_) => Some("an sso matcher works only without a partition"),
        };
        Mapping {
            arn,
            principal,
            flaw,
            username: self.username,
            groups: self.groups,
        }
    }
}

impl Sso {
    fn matcher(&self) -> Result<String, &'static str> {
        let Self {
            permission_set,
            account,
            partition,
        } = self;
        let partition = if partition.is_empty() {
            "aws"
        } else {
            partition
        };
        let is_valid = arn::is_name(permission_set)
            && permission_set.len() <= MAX_PERMISSION_SET_BYTES
            && arn::is_account(account)
            && arn::is_partition(partition);
        if !is_valid {
            return Err("sso needs a valid permissionSetName and a quoted 12-digit accountID");
        }
        let pattern =
            format!("arn:{partition}:iam::{account}:role/AWSReservedSSO_{permission_set}_*");
        Ok(format!("{}{}", arn::SSO_PREFIX, pattern.to_lowercase()))
    }
}

/// Go folds case by Unicode's rules, under which the long s is an s.
fn is_spelling_of(key: &str, field: &str) -> bool {
    key.eq_ignore_ascii_case(field)
        || (!key.is_ascii() && key.replace('ſ', "s").eq_ignore_ascii_case(field))
}
