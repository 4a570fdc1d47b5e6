//! Patterns for ARNs and names. A `*` stands for any text, and letter case is ignored.

#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    /// The text between the stars. It is split only once, since a list may have hundreds of patterns.
    literals: Vec<String>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let text = text.to_lowercase();
        let literals = text.split('*').map(str::to_owned).collect();
        Self { text, literals }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether the whole of `text` matches. The caller must have put `text` in lower case.
    pub fn matches(&self, text: &str) -> bool {
        let [prefix, literals @ .., suffix] = self.literals.as_slice() else {
            return text == self.text;
        };
        let Some(mut middle) = text
            .strip_prefix(prefix)
            .and_then(|rest| rest.strip_suffix(suffix))
        else {
            return false;
        };
        for literal in literals {
            match after_first(literal, middle) {
                Some(rest) => middle = rest,
                None => return false,
            }
        }
        true
    }
}

/// On text as short as an ARN, this takes less time than `split_once` needs to set up its search.
fn after_first<'a>(literal: &str, text: &'a str) -> Option<&'a str> {
    let Some(first_byte) = literal.bytes().next() else {
        return Some(text);
    };
    let starts = 0..=text.len().checked_sub(literal.len())?;
    starts
        .filter(|start| text.as_bytes().get(*start) == Some(&first_byte))
        .find_map(|start| text.get(start..)?.strip_prefix(literal))
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn only_the_star_is_special() {
        for (pattern, key, expected) in [
            ("*", "a", true),
            ("A*c*e", "abcde", true),
            ("a**", "a", true),
            ("ab*ba", "aba", false),
            ("a", "ab", false),
            ("a?", "ab", false),
            ("*b", "abc", false),
            ("*ab*ab*", "aabab", true),
            ("*ab*ab*", "aaba", false),
            ("*é*", "èé", true),
        ] {
            assert_eq!(
                Pattern::new(pattern).matches(key),
                expected,
                "{pattern} {key}"
            );
        }
    }
}
