//! Starts the webhook's parts, and stops them in an order that fails no request.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::FutureExt;
use jiff::SignedDuration;
use kube::Api;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::aws_auth::RecentReadings;
use crate::commands::Exit;
use crate::commands::flags::cluster::ClusterFlags;
use crate::commands::flags::rules::RuleFlags;
use crate::kube_api::watch::{Latest, READ_TIMEOUT};
use crate::log;
use crate::log::Log;
use crate::render::output::remark;
use crate::server::WatchedState;
use crate::server::metrics::Metrics;
use crate::server::reconcilers;
use crate::server::reconcilers::{NodeReconciler, Recorder};
use crate::server::tls::files::Files;
use crate::server::tls::{ServedCertificate, registration, self_managed};
use crate::server::webhook;
use crate::server::webhook::{Health, Reviewer, Server, Staleness};
use crate::signals::StopSignals;
use crate::sources::kube::installation::GUARD_NAME;
use crate::store::{Retention, Store};
use crate::supervisor::Supervisor;
use crate::{duration, kube_api};

const MAX_TIME_FOR_LAST_REQUESTS: Duration = Duration::from_secs(8);
const MAX_FLUSH_TIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Serve {
    /// Never contact a cluster: no audit, no history and no admins from RBAC
    #[arg(long)]
    standalone: bool,
    /// The TLS port, for POST /validate; with no host, every address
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
    (lifetime.as_secs() >= 20)
        .then_some(lifetime)
        .ok_or_else(|| "a renewal needs a lifetime of at least 20s".to_owned())
}

impl Serve {
    pub async fn run(self) -> Result<Exit> {
        let (mut signals, log, supervisor) = (
            StopSignals::catch()?,
            Log::start(self.log_level)?,
            Supervisor::default(),
        );
        let (webhook_port, plain_port) = (
            bind("--listen", &self.listen).await?,
            bind("--metrics-listen", &self.metrics_listen).await?,
        );
        let metrics = Metrics::new()?;
        let certificate = ServedCertificate::new(metrics.certificate_expiry.clone());
        if let Some((chain, key)) = self.tls_cert.clone().zip(self.tls_key.clone()) {
            supervisor.spawn(
                "the certificate's reload",
                Files::load(chain, key, certificate.clone())?.keep_current(),
            );
        } else if self.standalone {
            certificate.make_throwaway()?;
        }
        let are_nodes_read = CancellationToken::new();
        if self.standalone || !self.track_nodes {
            are_nodes_read.cancel();
        }
        let (state, audit) = if self.standalone {
            (
                WatchedState::fixed(self.rules.settings().into_policy()),
                None,
            )
        } else {
            self.join_cluster(&metrics, &certificate, &are_nodes_read, &supervisor)
                .await
                .map(|(state, audit)| (state, Some(audit)))?
        };
        let (address, metrics_address) = (webhook_port.local_addr()?, plain_port.local_addr()?);
        log::info(
            "listening",
            json!({"version": env!("CARGO_PKG_VERSION"), "webhook": address, "metrics": metrics_address}),
        );
        if self.standalone && self.tls_cert.is_none() {
            let host = if address.ip().is_unspecified() {
                format!("localhost:{}", address.port())
            } else {
                address.to_string()
            };
            remark(&format!(
                "Serving with a throw-away certificate. To send an AdmissionReview:\n\
                 curl --insecure -H 'Content-Type: application/json' --data-binary @review.json 'https://{host}/validate'"
            ));
        }

        let (draining, closing, tasks) = (
            CancellationToken::new(),
            CancellationToken::new(),
            TaskTracker::new(),
        );
        let health = Health {
            metrics: metrics.clone(),
            state: state.clone(),
            certificate: certificate.clone(),
            are_nodes_read,
            draining: draining.clone(),
            supervisor: supervisor.clone(),
            dropped_lines: log.dropped_lines.clone(),
        };
        let recorder = audit.as_ref().map(|(recorder, _)| recorder.clone());
        let router = webhook::router(
            Reviewer {
                metrics,
                audit,
                recent: RecentReadings::default(),
            },
            state,
            tasks.clone(),
        )?;
        let tls = Some(certificate.acceptor()?);
        let server = Server {
            router,
            tls,
            draining: draining.clone(),
            closing: closing.clone(),
            tasks: tasks.clone(),
        };
        // It ends once it is told to close, which is no fault.
        supervisor.spawn(
            "the webhook's port",
            server.run(webhook_port).then(|()| std::future::pending()),
        );
        // The plain port answers until the process ends.
        supervisor.spawn(
            "the plain port",
            Server {
                router: health.router(),
                ..Server::default()
            }
            .run(plain_port),
        );

        tokio::select! {
            _ = signals.next() => {}
            () = supervisor.until_one_dies() => {}
        }
        log::info("shutting down", json!({}));
        draining.cancel();
        sleep(self.drain_delay.unsigned_abs()).await;
        closing.cancel();
        tasks.close();
        let _ = timeout(MAX_TIME_FOR_LAST_REQUESTS, tasks.wait()).await;
        if let Some(recorder) = recorder {
            recorder.flush(MAX_FLUSH_TIME).await;
        }
        supervisor.dead_task().map_or(Ok(Exit::Passed), |name| {
            Err(anyhow!("a background task has ended: {name}"))
        })
    }

    async fn join_cluster(
        &self,
        metrics: &Metrics,
        certificate: &ServedCertificate,
        are_nodes_read: &CancellationToken,
        supervisor: &Supervisor,
    ) -> Result<(WatchedState, (Recorder, Staleness))> {
        let ClusterFlags {
            kubeconfig,
            context,
            namespace,
        } = &self.cluster;
        let settings = kube_api::settings(kubeconfig.as_deref(), context.as_deref()).await;
        let client = settings.and_then(|settings| kube_api::client(settings, READ_TIMEOUT));
        let client = client.context("cannot reach a cluster (--standalone needs none)")?;
        let namespace = namespace
            .clone()
            .unwrap_or_else(|| client.default_namespace().to_owned());
        let metrics = metrics.for_cluster()?;
        let state = WatchedState::watch(
            client.clone(),
            self.rules.settings().into_policy(),
            supervisor,
        );

        let configuration = Latest::watch(Api::all(client.clone()), GUARD_NAME, supervisor);
        supervisor.spawn(
            "the registration's gauges",
            registration::report(configuration.clone(), certificate.clone(), metrics.clone()),
        );
        if self.tls_cert.is_none() {
            let (client, namespace, certificate) =
                (client.clone(), namespace.clone(), certificate.clone());
            supervisor.spawn(
                "the CA",
                self_managed::run(
                    client,
                    namespace,
                    self.ca_lifetime,
                    configuration,
                    certificate,
                    supervisor.clone(),
                ),
            );
        }
        if self.track_nodes {
            supervisor.spawn(
                "the nodes' roles",
                NodeReconciler::new(client.clone(), &namespace, state.clone(), metrics.clone())
                    .run(are_nodes_read.clone()),
            );
        }
        let retention = Retention {
            records: self.keep_records.into(),
            record_age: self.keep_records_for,
            versions: self.keep_versions.into(),
        };
        let recorder = reconcilers::start(
            Store::new(&client, Some(&namespace)),
            retention,
            &state,
            &metrics,
            supervisor,
        );
        Ok((state, (recorder, Staleness::new(client))))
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
