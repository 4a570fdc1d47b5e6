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
            // This rules a literal out several times faster than the search for its place does.
            if !middle.contains(literal) {
                return false;
            }
            middle = middle.split_once(literal).map_or("", |(_, rest)| rest);
        }
        true
    }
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
        ] {
            assert_eq!(
                Pattern::new(pattern).matches(key),
                expected,
                "{pattern} {key}"
            );
        }
    }
}
