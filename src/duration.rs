//! Parses the lengths of time that flags take.

use jiff::{SignedDuration, Span, SpanRelativeTo};

/// About a century, so that adding a length to the present cannot overflow.
const MAX_HOURS: i64 = 100 * 366 * 24;

/// Parses text such as `90s`, `1h30m` or `7d`.
pub fn parse(text: &str) -> Result<SignedDuration, String> {
    let parsed = text
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    match parsed {
        Ok(duration) if !duration.is_negative() && duration.as_hours() <= MAX_HOURS => Ok(duration),
        _ => Err("expected a length of time such as 30m, 1h or 7d".to_owned()),
    }
}
