//! Mistakes in the map. The authenticator skips or misreads these, and tells the user nothing.

use std::fmt;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use super::arn::PrincipalKey;
use super::key::Key;
use super::yaml::Unreadable;
use crate::text::{clipped, shown};

/// A full map has fewer entries than this. The cap bounds the memory that a megabyte of dashes
/// takes.
const MAX_DEFECTS: usize = 25_000;
/// No real ARN is this long.
const MAX_ARN_BYTES: usize = 700;

#[derive(Clone, Debug)]
pub struct Defect {
    pub key: Key,
    pub line: Option<u32>,
    /// The ARN as written, where the defect concerns one.
    pub arn: Option<Arc<str>>,
    pub kind: DefectKind,
}

#[derive(Clone, Debug)]
pub enum DefectKind {
    Unreadable(Unreadable),
    MisspeltKey(Arc<str>),
    /// The text goes on after the end of the first YAML document.
    NeverRead {
        after_line: u32,
    },
    Skipped(&'static str),
    NeverMatches(&'static str),
    BrokenNode(&'static str),
    /// Two users' ARNs differ only in letter case.
    Twin {
        of_line: u32,
    },
    /// The account of the cluster's creator is in `mapAccounts`. EKS probably gives the creator its
    /// admin access only if the map does not match it first.
    MayHideCreator,
    /// A later entry for the same principal wins.
    Shadowed {
        by_key: Key,
        by_line: u32,
    },
    /// A field is given twice in one entry, as when the next entry's dash is forgotten.
    Overwritten {
        field: &'static str,
        by_line: u32,
    },
    WrongType {
        field: &'static str,
        found: &'static str,
        wanted: &'static str,
    },
    UnknownField(String),
}

#[derive(Clone, Default)]
pub struct Defects(pub Vec<Defect>);

impl Defects {
    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_DEFECTS
    }

    pub fn add(&mut self, key: Key, line: Option<u32>, arn: Option<Arc<str>>, kind: DefectKind) {
        if !self.is_full() {
            self.0.push(Defect {
                key,
                line,
                arn,
                kind,
            });
        }
    }
}

impl Defect {
    /// Identifies a defect across a write. It stays the same if lines move or the map is
    /// reformatted.
    pub fn identity(&self) -> (Key, Discriminant<DefectKind>, Option<PrincipalKey>, &str) {
        let detail = match &self.kind {
            DefectKind::MisspeltKey(name) => name,
            DefectKind::UnknownField(name) => name.as_str(),
            DefectKind::Overwritten { field, .. } | DefectKind::WrongType { field, .. } => field,
            _ => "",
        };
        (
            self.key,
            discriminant(&self.kind),
            self.principal_key(),
            detail,
        )
    }

    /// The principal that it concerns. The ARN is clipped, since many defects may share a huge one.
    pub fn principal_key(&self) -> Option<PrincipalKey> {
        self.arn
            .as_deref()
            .map(|arn| PrincipalKey::of(&clipped(arn, MAX_ARN_BYTES)))
    }

    /// What is wrong and where, without naming the principal.
    pub fn problem(&self) -> String {
        let key = self.key;
        let place = match self.line {
            Some(line) => format!("{key} line {line}"),
            None => key.to_string(),
        };
        match &self.kind {
            DefectKind::Unreadable(why) => format!("{key} is unreadable: {why}"),
            DefectKind::MisspeltKey(name) => {
                format!(
                    "the data key {} is never read; it must be spelt {key}",
                    shown(name)
                )
            }
            DefectKind::NeverRead { after_line } => format!(
                "{key} is never read after line {after_line}; \
                 indent every entry alike, in one list with no \"---\""
            ),
            DefectKind::Skipped(why) => format!("the entry at {place} is skipped: {why}"),
            DefectKind::NeverMatches(why) => format!("the entry at {place} can never match: {why}"),
            DefectKind::BrokenNode(why) => {
                format!("no node can get in by the entry at {place}: {why}")
            }
            DefectKind::Twin { of_line } => format!(
                "the ARNs at {place} and line {of_line} differ only in letter case, so the \
                 authenticator picks one of the two entries at random; merge them"
            ),
            DefectKind::MayHideCreator => format!(
                "its account is in {key}, which may let the cluster's creator in with no groups \
                 in place of its admin access; give it an admin entry of its own"
            ),
            DefectKind::Shadowed { by_key, by_line } if *by_key == key => {
                format!(
                    "{place} is shadowed by line {by_line}; \
                     the last entry for an ARN wins, so merge the two"
                )
            }
            DefectKind::Shadowed { by_key, by_line } => {
                format!(
                    "{place} is shadowed by line {by_line} of {by_key}, which wins; merge the two"
                )
            }
            DefectKind::Overwritten { field, by_line } => {
                format!(
                    "{field} at {place} is overwritten by line {by_line} of the same entry; \
                     is a dash missing?"
                )
            }
            DefectKind::WrongType {
                field,
                found,
                wanted,
            } => {
                format!("{field} at {place} is {found}, not {wanted}, so it is left empty")
            }
            DefectKind::UnknownField(name) => {
                format!("the unknown key \"{}\" at {place} is ignored", shown(name))
            }
        }
    }
}

impl fmt::Display for Defect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(arn) = &self.arn {
            write!(f, "{}: ", shown(arn))?;
        }
        f.write_str(&self.problem())
    }
}
