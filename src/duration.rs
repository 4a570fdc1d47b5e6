//! A length of time as a flag spells it.

use jiff::{SignedDuration, Span, SpanRelativeTo};

/// Such as `90s`, `1h30m` or `7d`.
pub fn parse(text: &str) -> Result<SignedDuration, String> {
    let parsed = text
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let parsed = parsed
        .ok()
        .filter(|duration| !duration.is_negative() && duration.as_hours() <= 100 * 366 * 24);
    parsed.ok_or_else(|| "expected a length of time such as 30m, 1h or 7d".to_owned())
}
