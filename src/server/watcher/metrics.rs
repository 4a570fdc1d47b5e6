//! The watcher's series. No ARN or username is ever a label.

use std::collections::{BTreeSet, HashMap};

use axum::Router;
use axum::http::header;
use axum::routing::get;
use jiff::Timestamp;
use prometheus::{IntGauge, IntGaugeVec, Opts, Registry, Result, TextEncoder};

use crate::access::Topic;
use crate::rules::{Finding, Rule, Severity};
use crate::server::metrics::{gauge, registered};

const SEVERITIES: [(Severity, &str); 3] = [
    (Severity::Error, "error"),
    (Severity::Warning, "warning"),
    (Severity::Note, "note"),
];

#[derive(Clone)]
pub struct WatchMetrics {
    registry: Registry,
    findings: IntGaugeVec,
    not_checked: IntGaugeVec,
    admins: IntGauge,
    admins_not_allowed: IntGauge,
    open_losses: IntGauge,
    last_success: IntGauge,
}

impl WatchMetrics {
    pub fn new(interval_seconds: i64) -> Result<Self> {
        let registry = Registry::new_custom(Some("aws_auth_guard_watch".to_owned()), None)?;
        let labelled = |name, help, labels| {
            registered(&registry, IntGaugeVec::new(Opts::new(name, help), labels)?)
        };
        gauge(
            &registry,
            "interval_seconds",
            "The time between two passes.",
        )?
        .set(interval_seconds);

        let metrics = Self {
            findings: labelled(
                "findings",
                "What doctor found in the last pass.",
                &["rule", "severity"],
            )?,
            not_checked: labelled(
                "not_checked",
                "1 while the last pass did not see this fact whole.",
                &["fact"],
            )?,
            admins: gauge(&registry, "admins", "Principals who get in as admins.")?,
            admins_not_allowed: gauge(
                &registry,
                "admins_not_allowed",
                "Admins who are not on the list of allowed admins.",
            )?,
            open_losses: gauge(
                &registry,
                "open_losses",
                "Principals whose loss is neither repaired, approved nor accepted.",
            )?,
            last_success: gauge(
                &registry,
                "last_success_timestamp_seconds",
                "When a pass last read and stored everything; 0 before the first.",
            )?,
            registry,
        };
        metrics.show_part(&[], &Topic::ALL.into());
        Ok(metrics)
    }

    /// Shows a pass that read everything, whose findings replace those of the pass before.
    pub fn show_whole(
        &self,
        findings: &[Finding],
        not_checked: &BTreeSet<Topic>,
        admins: usize,
        open_losses: usize,
    ) {
        self.findings.reset();
        self.show_part(findings, not_checked);
        self.admins.set(admins as i64);
        self.open_losses.set(open_losses as i64);
        self.last_success.set(Timestamp::now().as_second());
    }

    /// Shows a pass that could not read everything. It can raise a count but never lower one,
    /// because a finding may still hold in the part that was not read.
    pub fn show_part(&self, findings: &[Finding], not_checked: &BTreeSet<Topic>) {
        let mut counts: HashMap<(Rule, &str), i64> = HashMap::new();
        for (severity, word) in SEVERITIES {
            // Every series starts at zero, so that an alert can see it rise.
            for rule in Rule::of_a_state().filter(|rule| rule.severity() == severity) {
                counts.insert((rule, word), 0);
            }
            for finding in findings {
                if finding.severity == severity {
                    *counts.entry((finding.rule, word)).or_default() += 1;
                }
            }
        }
        for ((rule, word), count) in counts {
            let series = self.findings.with_label_values(&[rule.name(), word]);
            series.set(series.get().max(count));
        }
        let labels = [Rule::AdminNotAllowed.name(), "error"];
        let not_allowed = self.findings.with_label_values(&labels).get();
        self.admins_not_allowed.set(not_allowed);
        for topic in Topic::ALL {
            let series = self.not_checked.with_label_values(&[topic.name()]);
            series.set(not_checked.contains(&topic).into());
        }
    }

    pub fn router(self) -> Router {
        let metrics = async move || {
            let text = TextEncoder::new()
                .encode_to_string(&self.registry.gather())
                .unwrap_or_default();
            ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
        };
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/metrics", get(metrics))
    }
}
