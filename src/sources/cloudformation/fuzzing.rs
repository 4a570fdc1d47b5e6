//! The body of the fuzz target for templates. Tests build it too, and replay the kept inputs.

use std::path::Path;

use anyhow::{Result, bail};

use super::change::StackFacts;
use super::unknown::is_known;
use super::{Assembly, Given, StackChange};
use crate::access::{BeforeAfter, Circumstance, Facts};

fn facts(old: &str, new: &str) -> Result<StackFacts> {
    let read = |text| Assembly::of_template(text, Path::new(""), &|_| bail!("no file is read"));
    let sides = BeforeAfter::new(read(old)?, read(new)?);
    StackChange::new(sides, Given::default())?.facts(&Facts::default(), None)
}

/// Takes two templates with a form feed between them, or one. Gives whether they were read.
pub fn template(input: &str) -> bool {
    let (old, new) = input.split_once('\x0c').unwrap_or((input, input));
    if let Ok(unchanged) = facts(old, old) {
        for proposal in &unchanged.proposals {
            assert!(
                proposal.circumstances.is_empty() && proposal.writes.is_empty(),
                "a template differs from itself"
            );
        }
    }
    let Ok(changed) = facts(old, new) else {
        return false;
    };
    // A marker that the input spells itself, in the escapes of a manifest, is only text.
    let has_escapes = input.contains("\\u") || input.contains("\\U");
    for proposal in &changed.proposals {
        for principal in proposal.states.iter().flat_map(Facts::named_principals) {
            assert!(has_escapes || is_known(principal.as_str()), "{principal}");
        }
        for (_, circumstance) in &proposal.circumstances {
            if let Circumstance::NotRead { what, .. } = circumstance {
                assert!(!what.contains(char::is_control), "{what:?}");
            }
        }
    }
    true
}

#[test]
fn every_kept_input_is_read_and_passes() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds/template");
    let files: Vec<_> = std::fs::read_dir(folder).unwrap().collect();
    assert!(!files.is_empty());
    for file in files {
        let path = file.unwrap().path();
        assert!(
            template(&std::fs::read_to_string(&path).unwrap()),
            "{path:?}"
        );
    }
}
