//! Every Prometheus series. Each exists at 0 from the start, or `increase()` would miss its first
//! event. No ARN or username is ever a label.

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry, Result,
    TextEncoder,
};
use strum::{IntoStaticStr, VariantNames};

use crate::rules::{Rule, Verdict};

const PREFIX: &str = "aws_auth_guard";

/// Why a request got no verdict.
#[derive(Clone, Copy, Debug, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    /// The webhook configuration does not name the path, so the caller is not the API server.
    UnknownPath,
    Malformed,
    TooLarge,
    TooSlow,
    Busy,
    NotReady,
    Internal,
}

impl Refusal {
    pub fn name(self) -> &'static str {
        self.into()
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

/// The series about a cluster. They are left out with `--standalone`, where a 0 would be false.
#[derive(Clone)]
pub struct ClusterMetrics {
    pub webhook_registered: IntGauge,
    pub ca_bundle_matches: IntGauge,
    pub webhook_paths_secret: IntGauge,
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
    pub admins_not_allowed: IntGauge,
    pub defects: IntGauge,
    pub override_armed: IntGauge,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new_custom(Some(PREFIX.to_owned()), None)?;
        register_process_info(&registry)?;
        Ok(Self {
            reviews: review_counters(&registry)?,
            binding_reviews: counters(
                &registry,
                "binding_reviews_total",
                "Writes to ClusterRoleBindings and ClusterRoles that were judged.",
                "verdict",
                &Verdict::ALL.map(Verdict::name),
            )?,
            blocked_changes: counters(
                &registry,
                "blocked_changes_total",
                "Denied writes, once for each reason. Never dry runs.",
                "reason",
                &Vec::from_iter(Rule::of_webhook().map(Rule::name)),
            )?,
            refused_requests: counters(
                &registry,
                "refused_requests_total",
                "Requests that got no verdict.",
                "cause",
                Refusal::VARIANTS,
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
            review_duration: review_durations(&registry)?,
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
            webhook_paths_secret: gauge(
                registry,
                "webhook_paths_secret",
                "1 while each webhook has a secret path, so that only the API server is believed.",
            )?,
            audit_dropped: counters(
                registry,
                "audit_dropped_total",
                "Writes whose record, Event or version could not be stored.",
                "kind",
                &["record", "event", "version", "change"],
            )?,
            audit_queued: gauge(registry, "audit_queued", "Writes waiting to be recorded.")?,
            unreviewed_changes: counters(
                registry,
                "unreviewed_changes_total",
                "Stored losses of protected access that the guard did not let through.",
                "verdict",
                &["unguarded", "overridden"],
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
                "Nodes whose IAM role is not known yet.",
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
            admins_not_allowed: gauge(
                registry,
                "admins_not_allowed",
                "Admins by the live map and RBAC who are not on the list of allowed admins.",
            )?,
            defects: gauge(registry, "defects", "Defects in the live map.")?,
            override_armed: gauge(
                registry,
                "override_armed",
                "1 while the live map's allow-removal would approve a loss.",
            )?,
        })
    }

    pub fn count_refusal(&self, cause: Refusal) {
        self.refused_requests
            .with_label_values(&[cause.name()])
            .inc();
    }

    pub fn render(&self) -> Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

fn register_process_info(registry: &Registry) -> Result<()> {
    let build_info = Opts::new("build_info", "The running version.")
        .const_label("version", env!("CARGO_PKG_VERSION"));
    registered(registry, IntGauge::with_opts(build_info)?)?.set(1);
    let start_time = gauge(registry, "start_time_seconds", "When this process started.")?;
    start_time.set(jiff::Timestamp::now().as_second());
    Ok(())
}

fn review_counters(registry: &Registry) -> Result<IntCounterVec> {
    let options = Opts::new(
        "reviews_total",
        "Writes to aws-auth that were judged, apart from status probes.",
    );
    let reviews = IntCounterVec::new(options, &["operation", "verdict", "dry_run"])?;
    for operation in ["CREATE", "UPDATE", "DELETE"] {
        for verdict in Verdict::ALL {
            for dry_run in ["true", "false"] {
                reviews.with_label_values(&[operation, verdict.name(), dry_run]);
            }
        }
    }
    registered(registry, reviews)
}

fn review_durations(registry: &Registry) -> Result<Histogram> {
    let buckets = vec![
        0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 3.0,
    ];
    let options = HistogramOpts::new(
        "review_duration_seconds",
        "From a review's first byte to its answer.",
    );
    registered(registry, Histogram::with_opts(options.buckets(buckets))?)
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

/// Registers one counter for each of the label's values.
fn counters(
    registry: &Registry,
    name: &str,
    help: &str,
    label: &str,
    values: &[&str],
) -> Result<IntCounterVec> {
    let counters = IntCounterVec::new(Opts::new(name, help), &[label])?;
    for value in values {
        counters.with_label_values(&[value]);
    }
    registered(registry, counters)
}
