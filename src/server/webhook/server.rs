//! Accepts HTTP connections, limits their number and idle time, and ends them without failing a request.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{HeaderValue, header};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::log;

/// This holds for each port, so that both together stay under the usual limit of 1,024 open files.
const MAX_CONNECTIONS: usize = 400;
const MAX_TIME_TO_FIRST_REQUEST: Duration = Duration::from_secs(10);
/// The API server closes an idle connection after 90 s. It must be the one to close, since it does
/// not retry a request that meets a reset.
const MAX_IDLE_TIME: Duration = Duration::from_secs(120);
const MAX_LINGER: Duration = Duration::from_secs(2);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// The last bytes on an idle connection. If a review is already on its way, they make the API server
/// send it again, where a bare close would fail the write.
const SEND_AGAIN: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 0\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

#[derive(Clone, Default)]
pub struct Server {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    /// Once this is cancelled, each response closes its connection, which moves the caller to another replica.
    pub draining: CancellationToken,
    /// Once this is cancelled, no connection is accepted, and each open one ends after its request.
    pub closing: CancellationToken,
    pub tasks: TaskTracker,
}

struct Connection {
    opened: Instant,
    last_request: Mutex<Option<Instant>>,
    evicted: CancellationToken,
}

impl Connection {
    fn last_request(&self) -> std::sync::MutexGuard<'_, Option<Instant>> {
        self.last_request
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Completes only if the first request does not come in time.
    async fn first_request_timeout(&self) {
        sleep(MAX_TIME_TO_FIRST_REQUEST.saturating_sub(self.opened.elapsed())).await;
        if self.last_request().is_some() {
            std::future::pending::<()>().await;
        }
        log::warn(
            "closed a connection",
            format_args!("no request within the limit of {MAX_TIME_TO_FIRST_REQUEST:?}"),
        );
    }
}

/// Why a connection serves no more requests.
enum Ending {
    /// The server is ending it, and owes no answer on it.
    Idle,
    /// The request could not be parsed. hyper has sent the error, and the caller may still be sending.
    BadRequest,
    Closed,
}

impl Ending {
    fn after(served: hyper::Result<()>) -> Self {
        match served {
            Err(error) if error.is_parse() => Self::BadRequest,
            _ => Self::Closed,
        }
    }
}

impl Server {
    pub async fn run(self, listener: TcpListener) {
        let mut open: Vec<Weak<Connection>> = Vec::new();
        while let Some(accepted) = self.closing.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, _)) => {
                    make_room(&mut open);
                    let connection = Arc::new(Connection {
                        opened: Instant::now(),
                        last_request: Mutex::new(None),
                        evicted: CancellationToken::new(),
                    });
                    open.push(Arc::downgrade(&connection));
                    let server = self.clone();
                    self.tasks.spawn(async move {
                        connection
                            .evicted
                            .run_until_cancelled(server.accept(stream, &connection))
                            .await
                    });
                }
                Err(error) => {
                    log::warn("could not accept a connection", error);
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn accept(&self, stream: TcpStream, connection: &Connection) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else {
            return self.serve(stream, connection).await;
        };
        let handshake = tokio::select! {
            handshake = tls.accept(stream) => handshake,
            () = connection.first_request_timeout() => return,
        };
        match handshake {
            Ok(stream) => self.serve(stream, connection).await,
            // A port check hangs up at once, which is no fault.
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {}
            Err(error) => log::warn("TLS handshake failed; does the caBundle match?", error),
        }
    }

    async fn serve(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        connection: &Connection,
    ) {
        let last_bytes = match self.answer_requests(&mut stream, connection).await {
            Ending::Idle => SEND_AGAIN,
            Ending::BadRequest => &[],
            Ending::Closed => return,
        };
        // Closing with bytes unread resets the connection, and the caller would never see the status.
        let linger = async {
            stream.write_all(last_bytes).await?;
            let shutdown = stream.shutdown().await;
            copy(&mut stream, &mut sink()).await?;
            shutdown
        };
        let _ = timeout(MAX_LINGER, linger).await;
    }

    async fn answer_requests(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        connection: &Connection,
    ) -> Ending {
        let is_idle = AtomicBool::new(true);
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(|request| {
            *connection.last_request() = Some(Instant::now());
            is_idle.store(false, Ordering::Relaxed);
            let response = router.call(request);
            async {
                response.await.map(|mut response| {
                    if self.draining.is_cancelled() {
                        response
                            .headers_mut()
                            .insert(header::CONNECTION, HeaderValue::from_static("close"));
                    } else {
                        is_idle.store(true, Ordering::Relaxed);
                    }
                    response
                })
            }
        });
        let mut http = std::pin::pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(MAX_IDLE_TIME)
                .max_buf_size(MAX_HEAD_BYTES)
                .max_header_size(MAX_HEAD_BYTES)
                .serve_connection(TokioIo::new(stream), service)
        );
        tokio::select! {
            biased;
            ended = http.as_mut() => return Ending::after(ended),
            () = connection.first_request_timeout() => return Ending::Idle,
            () = self.closing.cancelled() => {}
        }
        if is_idle.load(Ordering::Relaxed) {
            return Ending::Idle;
        }
        http.as_mut().graceful_shutdown();
        Ending::after(http.await)
    }
}

/// Closes the idlest connection if the limit is reached. Turning the newcomer away instead
/// would let idle connections shut the API server out.
fn make_room(open: &mut Vec<Weak<Connection>>) {
    open.retain(|connection| {
        connection
            .upgrade()
            .is_some_and(|connection| !connection.evicted.is_cancelled())
    });
    if open.len() < MAX_CONNECTIONS {
        return;
    }
    let last_active =
        |connection: &Arc<Connection>| connection.last_request().unwrap_or(connection.opened);
    if let Some(idlest) = open
        .iter()
        .filter_map(Weak::upgrade)
        .min_by_key(last_active)
    {
        idlest.evicted.cancel();
        log::warn(
            "closed a connection",
            format_args!("it was the idlest at the limit of {MAX_CONNECTIONS} connections"),
        );
    }
}
