//! A write to aws-auth, wherever it came from: a review, two files or a plan.

use jiff::Timestamp;

use crate::aws_auth::{Document, Key};

pub struct Write<'a> {
    /// `None` for a create.
    pub old: Option<&'a Document>,
    /// `None` for a delete.
    pub new: Option<&'a Document>,
    pub time: Timestamp,
    pub caller: &'a Caller,
    pub field_manager: Option<&'a str>,
    pub takeover: Option<&'a Takeover>,
}

#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub username: String,
    pub groups: Vec<String>,
    /// `userInfo.extra.canonicalArn`
    pub arn: Option<String>,
}

/// A key that other field managers owned before this write.
pub struct Takeover {
    pub key: Key,
    pub from: Vec<String>,
}

impl<'a> Write<'a> {
    /// A write whose caller is not known.
    pub fn between(old: Option<&'a Document>, new: Option<&'a Document>, time: Timestamp) -> Self {
        static NOBODY: Caller = Caller { username: String::new(), groups: Vec::new(), arn: None };
        Self { old, new, time, caller: &NOBODY, field_manager: None, takeover: None }
    }

    pub fn operation(&self) -> &'static str {
        match (self.old, self.new) {
            (None, _) => "CREATE",
            (Some(_), Some(_)) => "UPDATE",
            (Some(_), None) => "DELETE",
        }
    }
}
