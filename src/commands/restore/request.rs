//! What a user asks `restore` or `add` to put into the map.

use crate::aws_auth::edit::NewEntry;

#[derive(Clone)]
pub enum Request {
    /// Undo the most recent loss.
    Latest,
    /// Undo every open loss.
    All,
    /// Give these principals what they last had.
    Principals(Vec<String>),
    /// Put a whole saved version back.
    Version { number: u64, allows_loss: bool },
    /// Add entries that need not be in any saved version.
    Add(Vec<NewEntry>),
}

impl Request {
    pub fn allows_loss(&self) -> bool {
        matches!(self, Self::Version { allows_loss, .. } if *allows_loss)
    }
}
