//! Patterns for ARNs and names. A `*` stands for any text, and letter case is ignored.

#[derive(Clone, Debug)]
pub struct Pattern(String);

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self(text.to_lowercase())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the whole of `text` matches. The caller must have put `text` in lower case.
    pub fn matches(&self, text: &str) -> bool {
        let mut literals = self.0.split('*');
        let prefix = literals.next().unwrap_or_default();
        let Some(suffix) = literals.next_back() else {
            return text == prefix;
        };
        let Some(mut middle) = text
            .strip_prefix(prefix)
            .and_then(|rest| rest.strip_suffix(suffix))
        else {
            return false;
        };
        for literal in literals {
            match middle.split_once(literal) {
                Some((_, rest)) => middle = rest,
                None => return false,
            }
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
