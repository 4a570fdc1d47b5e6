//! An ARN pattern, in which `*` stands for any text.

#[derive(Clone, Debug)]
pub struct Pattern(String);

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self(text.to_lowercase())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Against text in lower case.
    pub fn matches(&self, key: &str) -> bool {
        let mut pieces = self.0.split('*');
        let Some(rest) = pieces.next().and_then(|first| key.strip_prefix(first)) else {
            return false;
        };
        let Some(last) = pieces.next_back() else {
            return rest.is_empty();
        };
        let middle = rest.strip_suffix(last);
        middle
            .and_then(|middle| {
                pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1))
            })
            .is_some()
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
