//! How much a finding matters.

/// The gravest sorts first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// This fails a check of a cluster, and blocks a change.
    #[default]
    Error,
    Warning,
    Note,
}

impl Severity {
    pub fn error_if(is_grave: bool) -> Self {
        if is_grave { Self::Error } else { Self::Warning }
    }
}
