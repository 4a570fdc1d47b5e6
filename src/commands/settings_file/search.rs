//! Finds the settings file in the working folder or above it.

use std::path::PathBuf;

use crate::render::output::remark;
use crate::text::shown;

const FILE_NAME: &str = "aws-auth-guard.yaml";

/// Gives the nearest file, by a path that is relative to the working folder. The search ends at the
/// root of the Git repository, so that one repository never takes another's policy.
pub fn find() -> Option<PathBuf> {
    let working_folder = std::env::current_dir().ok()?;
    let mut way_up = PathBuf::new();
    for folder in working_folder.ancestors() {
        let file = way_up.join(FILE_NAME);
        // A broken link counts as found, so that it is an error and not a weaker policy.
        if file.symlink_metadata().is_ok() {
            return Some(file);
        }
        let near_miss = file.with_extension("yml");
        if near_miss.exists() {
            remark(&format!(
                "note: {} is not read. If it holds your settings, name it {FILE_NAME}.",
                shown(&near_miss.to_string_lossy())
            ));
        }
        if folder.join(".git").exists() {
            break;
        }
        way_up.push("..");
    }
    None
}
