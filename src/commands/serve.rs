//! Starts the webhook's parts, and stops them in an order that fails no request.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::FutureExt;
use jiff::SignedDuration;
use kube::{Api, Client};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::commands::Exit;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::rules::RuleFlags;
use crate::kube_api::watch::{Latest, READ_TIMEOUT};
use crate::log;
use crate::log::Log;
use crate::render::output::remark;
use crate::rules::Policy;
use crate::server::Audit;
use crate::server::WatchedState;
use crate::server::metrics::Metrics;
use crate::server::reconcilers::{NodeReconciler, Recorder};
use crate::server::registration;
use crate::server::secret_paths::{self, BelievedPaths};
use crate::server::tls::files::Files;
use crate::server::tls::{ServedCertificate, self_managed};
use crate::server::webhook;
use crate::server::webhook::{Health, Reviewer, Server};
use crate::signals::StopSignals;
use crate::sources::kube::installation::GUARD_NAME;
use crate::store::Retention;
use crate::supervisor::Supervisor;
use crate::{duration, kube_api};

const MAX_TIME_FOR_LAST_REQUESTS: Duration = Duration::from_secs(8);
const MAX_FLUSH_TIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Serve {
    /// Never contact a cluster: believe anyone at /validate, store nothing, and find no admins in RBAC
    #[arg(long)]
    standalone: bool,
    /// The TLS port, for the API server's reviews; with no host, every address
    #[arg(long, value_name = "ADDR", default_value = ":9443")]
    listen: String,
    /// The plain port, for /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = ":8080")]
    metrics_listen: String,
    /// A PEM certificate chain, reloaded on change [default: the guard makes its own]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key for --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The life of the guard's own CA, which is renewed after two thirds of it
    #[arg(long, value_name = "TIME", default_value = "365d", value_parser = ca_lifetime)]
    ca_lifetime: SignedDuration,
    /// How long to keep serving after a signal, while callers move to another replica
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = duration::parse)]
    drain_delay: SignedDuration,
    /// How many audit records to keep
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = clap::value_parser!(u16).range(1..))]
    keep_records: u16,
    /// How long to keep an audit record after it was last seen
    #[arg(long, value_name = "TIME", default_value = "400d", value_parser = duration::parse)]
    keep_records_for: SignedDuration,
    /// How many versions of aws-auth to keep
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u16).range(2..))]
    keep_versions: u16,
    /// Learn which nodes use which role, from Nodes and CertificateSigningRequests
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    track_nodes: bool,
    /// error, warn, info or debug. Below info, decisions are not logged
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
    #[command(flatten)]
    rules: RuleFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

fn ca_lifetime(text: &str) -> Result<SignedDuration, String> {
    let lifetime = duration::parse(text)?;
    if lifetime.as_secs() < 20 {
        return Err("a renewal needs a lifetime of at least 20s".to_owned());
    }
    Ok(lifetime)
}

/// The parts of a replica that depend on whether it runs in a cluster.
struct Backend {
    state: WatchedState,
    paths: BelievedPaths,
    /// Cancelled once the Nodes have been read, or need not be.
    are_nodes_read: CancellationToken,
    audit: Option<Audit>,
}

impl Serve {
    pub async fn run(self) -> Result<Exit> {
        let policy = self.rules.settings()?.into_policy();
        let mut signals = StopSignals::catch()?;
        let log = Log::start(self.log_level)?;
        let supervisor = Supervisor::default();
        let webhook_port = bind("--listen", &self.listen).await?;
        let plain_port = bind("--metrics-listen", &self.metrics_listen).await?;
        let metrics = Metrics::new()?;
        let certificate = self.initial_certificate(&metrics, &supervisor)?;
        let backend = if self.standalone {
            Self::without_cluster(policy)
        } else {
            self.join_cluster(policy, &metrics, &certificate, &supervisor)
                .await?
        };
        self.announce(webhook_port.local_addr()?, plain_port.local_addr()?);

        let draining = CancellationToken::new();
        let health = Health {
            metrics: metrics.clone(),
            state: backend.state.clone(),
            certificate: certificate.clone(),
            paths: backend.paths.clone(),
            are_nodes_read: backend.are_nodes_read,
            draining: draining.clone(),
            supervisor: supervisor.clone(),
            dropped_lines: log.dropped_lines.clone(),
        };
        // The plain port answers until the process ends.
        let plain_server = Server {
            router: health.router(),
            ..Server::default()
        };
        supervisor.spawn("the plain port", plain_server.run(plain_port));

        let recorder = backend.audit.as_ref().map(|audit| audit.recorder.clone());
        let reviewer = Reviewer::new(metrics, backend.audit.as_ref());
        let tasks = TaskTracker::new();
        let server = Server {
            router: webhook::router(reviewer, backend.state, backend.paths, tasks.clone())?,
            tls: Some(certificate.acceptor()?),
            draining,
            closing: CancellationToken::new(),
            tasks,
        };
        // The supervisor takes any task that ends for a fault, and this one ends at shutdown.
        let serving = server.clone().run(webhook_port);
        supervisor.spawn(
            "the webhook's port",
            serving.then(|()| std::future::pending()),
        );

        tokio::select! {
            _ = signals.next() => {}
            () = supervisor.until_one_dies() => {}
        }
        self.shut_down(&server, recorder).await;
        match supervisor.dead_task() {
            None => Ok(Exit::Passed),
            Some(name) => Err(anyhow!("a background task has ended: {name}")),
        }
    }

    /// With the guard's own CA, the result holds no certificate until that CA has been published.
    fn initial_certificate(
        &self,
        metrics: &Metrics,
        supervisor: &Supervisor,
    ) -> Result<ServedCertificate> {
        let certificate = ServedCertificate::new(metrics.certificate_expiry.clone());
        if let (Some(chain), Some(key)) = (&self.tls_cert, &self.tls_key) {
            let files = Files::load(chain.clone(), key.clone(), certificate.clone())?;
            supervisor.spawn("the certificate's reload", files.keep_current());
        } else if self.standalone {
            certificate.make_throwaway()?;
        }
        Ok(certificate)
    }

    fn without_cluster(policy: Policy) -> Backend {
        let are_nodes_read = CancellationToken::new();
        are_nodes_read.cancel();
        Backend {
            state: WatchedState::fixed(policy),
            paths: BelievedPaths::standalone(),
            are_nodes_read,
            audit: None,
        }
    }

    async fn join_cluster(
        &self,
        policy: Policy,
        metrics: &Metrics,
        certificate: &ServedCertificate,
        supervisor: &Supervisor,
    ) -> Result<Backend> {
        let client = self
            .client()
            .await
            .context("cannot reach a cluster (--standalone needs none)")?;
        let namespace = self
            .cluster
            .namespace
            .as_deref()
            .unwrap_or(client.default_namespace());
        let metrics = metrics.for_cluster()?;
        let state = WatchedState::watch(client.clone(), policy, supervisor);

        let configuration = Latest::watch(Api::all(client.clone()), GUARD_NAME, supervisor);
        let paths = BelievedPaths::watch(client.clone(), configuration.clone(), supervisor);
        supervisor.spawn(
            "the webhook's secret paths",
            secret_paths::assignment::run(
                client.clone(),
                namespace.to_owned(),
                configuration.clone(),
            ),
        );
        supervisor.spawn(
            "the registration's gauges",
            registration::report(configuration.clone(), certificate.clone(), metrics.clone()),
        );
        if self.tls_cert.is_none() {
            let managing = self_managed::run(
                client.clone(),
                namespace.to_owned(),
                self.ca_lifetime,
                configuration,
                certificate.clone(),
                supervisor.clone(),
            );
            supervisor.spawn("the CA", managing);
        }

        let are_nodes_read = CancellationToken::new();
        if self.track_nodes {
            let nodes =
                NodeReconciler::new(client.clone(), namespace, state.clone(), metrics.clone());
            supervisor.spawn("the nodes' roles", nodes.run(are_nodes_read.clone()));
        } else {
            are_nodes_read.cancel();
        }

        let retention = Retention {
            records: self.keep_records.into(),
            record_age: self.keep_records_for,
            versions: self.keep_versions.into(),
        };
        let audit = Audit::start(
            client.clone(),
            namespace,
            retention,
            &state,
            &metrics,
            supervisor,
        );
        Ok(Backend {
            state,
            paths,
            are_nodes_read,
            audit: Some(audit),
        })
    }

    async fn client(&self) -> Result<Client> {
        let kubeconfig = self.cluster.kubeconfig.as_deref();
        let settings = kube_api::settings(kubeconfig, self.cluster.context.as_deref()).await?;
        kube_api::client(settings, READ_TIMEOUT)
    }

    fn announce(&self, webhook: SocketAddr, metrics: SocketAddr) {
        log::info(
            "listening",
            json!({"version": env!("CARGO_PKG_VERSION"), "webhook": webhook, "metrics": metrics, "settingsFile": self.rules.file_name()}),
        );
        if self.standalone && self.tls_cert.is_none() {
            let host = if webhook.ip().is_unspecified() {
                format!("localhost:{}", webhook.port())
            } else {
                webhook.to_string()
            };
            remark(&format!(
                "Serving with a throw-away certificate. To send an AdmissionReview:\n\
                 curl --insecure -H 'Content-Type: application/json' --data-binary @review.json 'https://{host}/validate'"
            ));
        }
    }

    /// Turns unready, serves on while the API server moves to another replica, finishes the last
    /// reviews, and only then stores the records that are still queued.
    async fn shut_down(&self, server: &Server, recorder: Option<Recorder>) {
        log::info("shutting down", json!({}));
        server.draining.cancel();
        sleep(self.drain_delay.unsigned_abs()).await;
        server.closing.cancel();
        server.tasks.close();
        let _ = timeout(MAX_TIME_FOR_LAST_REQUESTS, server.tasks.wait()).await;
        if let Some(recorder) = recorder {
            recorder.flush(MAX_FLUSH_TIME).await;
        }
    }
}

/// `:PORT` takes IPv6 and IPv4 together where the kernel has IPv6, since EKS clusters come in both.
pub async fn bind(flag: &str, address: &str) -> Result<TcpListener> {
    let listen = async {
        let candidates: Vec<SocketAddr> = match address.strip_prefix(':').map(str::parse::<u16>) {
            Some(Ok(port)) => vec![
                (Ipv6Addr::UNSPECIFIED, port).into(),
                (Ipv4Addr::UNSPECIFIED, port).into(),
            ],
            _ => address.to_socket_addrs()?.collect(),
        };
        TcpListener::bind(candidates.as_slice()).await
    };
    listen
        .await
        .with_context(|| format!("cannot listen on {flag} {address}"))
}
