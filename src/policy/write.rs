//! A change from one state of a cluster to another, wherever it came from: a review, two files or a plan.

use jiff::Timestamp;

use super::ApprovalList;
use crate::access::Facts;
use crate::aws_auth::{Document, Takeover};

#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub before: &'a Facts,
    pub after: &'a Facts,
    pub time: Timestamp,
    pub caller: &'a Caller,
    pub field_manager: Option<&'a str>,
    pub takeover: Option<&'a Takeover>,
    pub approvals: Option<&'a ApprovalList>,
}

#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub username: String,
    pub groups: Vec<String>,
    /// `userInfo.extra.canonicalArn`
    pub arn: Option<String>,
}

impl<'a> Write<'a> {
    /// A write whose caller is not known.
    pub fn between([before, after]: &'a [Facts; 2], time: Timestamp) -> Self {
        static NOBODY: Caller = Caller { username: String::new(), groups: Vec::new(), arn: None };
        Self { before, after, time, caller: &NOBODY, field_manager: None, takeover: None, approvals: None }
    }

    /// `None` for a create.
    pub fn old_map(&self) -> Option<&'a Document> {
        self.before.document()
    }

    /// `None` for a delete.
    pub fn new_map(&self) -> Option<&'a Document> {
        self.after.document()
    }

    pub fn operation(&self) -> &'static str {
        match (self.old_map(), self.new_map()) {
            (None, _) => "CREATE",
            (Some(_), Some(_)) => "UPDATE",
            (Some(_), None) => "DELETE",
        }
    }

    pub fn destroys_cluster(&self) -> bool {
        self.before.cluster().is_some() && self.after.cluster().is_none_or(|cluster| cluster.is_new)
    }
}
