//! Where and until when an approval or an ignore from the settings file counts.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::text::shown;

/// The default counts everywhere and for good.
#[derive(Clone, Default)]
pub struct Scope {
    pub cluster: Option<String>,
    /// The last day on which it counts, in UTC.
    pub until: Option<Date>,
}

/// Where and when a change is made.
#[derive(Clone, Copy)]
pub struct Occasion<'a> {
    /// The names by which the cluster is known. There are none if nothing shows which one it is.
    pub cluster_names: &'a [String],
    pub time: Timestamp,
}

impl Scope {
    /// Says why it does not count, as the end of a sentence about the approval or the ignore.
    pub fn why_not(&self, occasion: Occasion) -> Option<String> {
        let today = occasion.time.to_zoned(TimeZone::UTC).date();
        if let Some(until) = self.until
            && until < today
        {
            return Some(format!("ended on {until}"));
        }
        let cluster = self.cluster.as_ref()?;
        if occasion.cluster_names.contains(cluster) {
            return None;
        }
        let instead = match occasion.cluster_names.first() {
            Some(name) => format!("this is {}", shown(name)),
            None => "nothing shows which cluster this is (pass --live or --context)".to_owned(),
        };
        Some(format!(
            "is for the cluster {}, and {instead}",
            shown(cluster)
        ))
    }

    /// The first moment at which it no longer counts.
    pub fn end(&self) -> Option<Timestamp> {
        let day_after = self.until?.tomorrow().ok()?;
        Some(day_after.to_zoned(TimeZone::UTC).ok()?.timestamp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_counts_through_its_last_day_in_utc() {
        let scope = Scope {
            cluster: None,
            until: Some("2027-01-31".parse().unwrap()),
        };
        let at = |time: &str| {
            scope.why_not(Occasion {
                cluster_names: &[],
                time: time.parse().unwrap(),
            })
        };
        assert_eq!(at("2027-01-31T23:59:59Z"), None);
        assert_eq!(at("2027-02-01T08:59:59+09:00"), None);
        assert_eq!(at("2027-02-01T00:00:00Z").unwrap(), "ended on 2027-01-31");
        assert_eq!(scope.end().unwrap().to_string(), "2027-02-01T00:00:00Z");
    }
}
