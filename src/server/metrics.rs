//! Every Prometheus series. Each exists at 0 from the start, or `increase()` would miss its first
//! event. No ARN or username is ever a label.

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry, Result,
    TextEncoder,
};

use crate::rules::{Rule, Verdict};

const PREFIX: &str = "aws_auth_guard";

/// Why a request got no verdict.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    Malformed,
    TooLarge,
    TooSlow,
    Busy,
    NotReady,
    Internal,
}

impl Refusal {
    const ALL: [Self; 6] = [
        Self::Malformed,
        Self::TooLarge,
        Self::TooSlow,
        Self::Busy,
        Self::NotReady,
        Self::Internal,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::TooLarge => "too_large",
            Self::TooSlow => "too_slow",
            Self::Busy => "busy",
            Self::NotReady => "not_ready",
            Self::Internal => "internal",
        }
    }
}

#[derive(Clone)]
pub struct Metrics {
    registry: Registry,
    pub reviews: IntCounterVec,
    pub binding_reviews: IntCounterVec,
    pub blocked_changes: IntCounterVec,
    pub refused_requests: IntCounterVec,
    pub status_probes: IntCounter,
    pub stale_reviews: IntCounter,
    pub log_lines_dropped: IntCounter,
    pub review_duration: Histogram,
    pub certificate_expiry: IntGauge,
    pub ready: IntGauge,
}

/// Absent with `--standalone`, where a 0 would be a false statement about a cluster.
#[derive(Clone)]
pub struct ClusterMetrics {
    pub webhook_registered: IntGauge,
    pub ca_bundle_matches: IntGauge,
    pub audit_dropped: IntCounterVec,
    pub audit_queued: IntGauge,
    pub unreviewed_changes: IntCounterVec,
    pub open_losses: IntGauge,
    pub open_binding_losses: IntGauge,
    pub mass_removals: IntCounter,
    pub admin_grants: IntCounter,
    pub nodes_known: IntGauge,
    pub nodes_with_unknown_role: IntGauge,
    pub nodes_without_access: IntGauge,
    pub node_roles: IntGauge,
    pub admins: IntGauge,
    pub defects: IntGauge,
    pub override_armed: IntGauge,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new_custom(Some(PREFIX.to_owned()), None)?;
        let build = Opts::new("build_info", "The running version.")
            .const_label("version", env!("CARGO_PKG_VERSION"));
        registered(&registry, IntGauge::with_opts(build)?)?.set(1);
        gauge(
            &registry,
            "start_time_seconds",
            "When this process started.",
        )?
        .set(jiff::Timestamp::now().as_second());
        let reviews = IntCounterVec::new(
            Opts::new(
                "reviews_total",
                "Writes to aws-auth that were judged, apart from status probes.",
            ),
            &["operation", "verdict", "dry_run"],
        )?;
        for operation in ["CREATE", "UPDATE", "DELETE"] {
            for verdict in Verdict::ALL {
                for dry_run in ["true", "false"] {
                    reviews.with_label_values(&[operation, verdict.name(), dry_run]);
                }
            }
        }
        let buckets = vec![
            0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 3.0,
        ];
        let duration = HistogramOpts::new(
            "review_duration_seconds",
            "From a review's first byte to its answer.",
        );
        Ok(Self {
            reviews: registered(&registry, reviews)?,
            binding_reviews: counters(
                &registry,
                Opts::new(
                    "binding_reviews_total",
                    "Writes to ClusterRoleBindings and ClusterRoles that were judged.",
                ),
                ("verdict", &Verdict::ALL.map(Verdict::name)),
            )?,
            blocked_changes: counters(
                &registry,
                Opts::new(
                    "blocked_changes_total",
                    "Denied writes, once for each reason. Never dry runs.",
                ),
                (
                    "reason",
                    &Vec::from_iter(Rule::of_webhook().map(Rule::name)),
                ),
            )?,
            refused_requests: counters(
                &registry,
                Opts::new("refused_requests_total", "Requests that got no verdict."),
                ("cause", &Refusal::ALL.map(Refusal::name)),
            )?,
            status_probes: counter(
                &registry,
                "status_probes_total",
                "Dry runs sent by the status command.",
            )?,
            stale_reviews: counter(
                &registry,
                "stale_reviews_total",
                "Reviews of an outdated object, which the API server repeats.",
            )?,
            log_lines_dropped: counter(
                &registry,
                "log_lines_dropped_total",
                "Lines given up because nothing read standard output.",
            )?,
            review_duration: registered(
                &registry,
                Histogram::with_opts(duration.buckets(buckets))?,
            )?,
            certificate_expiry: gauge(
                &registry,
                "certificate_expiry_timestamp_seconds",
                "When the served certificate expires; 0 without one.",
            )?,
            ready: gauge(&registry, "ready", "1 while /readyz passes.")?,
            registry,
        })
    }

    pub fn for_cluster(&self) -> Result<ClusterMetrics> {
        let registry = &self.registry;
        Ok(ClusterMetrics {
            webhook_registered: gauge(
                registry,
                "webhook_registered",
                "1 while the webhook configuration exists.",
            )?,
            ca_bundle_matches: gauge(
                registry,
                "ca_bundle_matches",
                "1 while each caBundle verifies the served certificate.",
            )?,
            audit_dropped: counters(
                registry,
                Opts::new(
                    "audit_dropped_total",
                    "Writes whose record, Event or version could not be stored.",
                ),
                ("kind", &["record", "event", "version", "change"]),
            )?,
            audit_queued: gauge(registry, "audit_queued", "Writes waiting to be recorded.")?,
            unreviewed_changes: counters(
                registry,
                Opts::new(
                    "unreviewed_changes_total",
                    "Stored losses of protected access that the guard did not let through.",
                ),
                ("verdict", &["unguarded", "overridden"]),
            )?,
            open_losses: gauge(
                registry,
                "open_losses",
                "Losses of protected access that are neither repaired, approved nor accepted.",
            )?,
            mass_removals: counter(
                registry,
                "mass_removals_total",
                "Stored writes that removed five or more principals without approval.",
            )?,
            admin_grants: counter(
                registry,
                "admin_grants_total",
                "Principals of the map that a stored change made admins.",
            )?,
            open_binding_losses: gauge(
                registry,
                "open_binding_losses",
                "Admins who lost their binding, where that is neither repaired, approved nor accepted.",
            )?,
            nodes_known: gauge(
                registry,
                "nodes_known",
                "1 while the guard can see the cluster's Nodes.",
            )?,
            nodes_with_unknown_role: gauge(
                registry,
                "nodes_with_unknown_role",
                "Nodes whose IAM role has not been learnt.",
            )?,
            nodes_without_access: gauge(
                registry,
                "nodes_without_access",
                "Ready nodes whose role the map has lost within the hour.",
            )?,
            node_roles: gauge(
                registry,
                "node_roles",
                "Principals with node access in the live map.",
            )?,
            admins: gauge(
                registry,
                "admins",
                "Principals with admin access in the live map.",
            )?,
            defects: gauge(registry, "defects", "Defects in the live map.")?,
            override_armed: gauge(
                registry,
                "override_armed",
                "1 while the live map's allow-removal would lift a loss.",
            )?,
        })
    }

    pub fn render(&self) -> Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

pub(super) fn registered<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: C,
) -> Result<C> {
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}

pub(super) fn gauge(registry: &Registry, name: &str, help: &str) -> Result<IntGauge> {
    registered(registry, IntGauge::new(name, help)?)
}

fn counter(registry: &Registry, name: &str, help: &str) -> Result<IntCounter> {
    registered(registry, IntCounter::new(name, help)?)
}

fn counters(
    registry: &Registry,
    options: Opts,
    (label, values): (&str, &[&str]),
) -> Result<IntCounterVec> {
    let counters = IntCounterVec::new(options, &[label])?;
    for value in values {
        counters.with_label_values(&[value]);
    }
    registered(registry, counters)
}
