//! A running `serve --standalone`, and just enough of an HTTP client to misbehave with.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;
use tempfile::TempPath;

use crate::support::{file, guard};

pub type Tls = StreamOwned<ClientConnection, TcpStream>;

pub struct Server {
    pub child: Child,
    pub address: String,
    pub metrics_address: String,
    client: Arc<ClientConfig>,
    log: TempPath,
    _certificate: TempPath,
    _key: TempPath,
}

enum LogReader {
    KeepsUp,
    /// Stops reading after the line that gives the ports.
    Stalls,
}

pub fn standalone() -> Command {
    let mut command = guard();
    command.args([
        "serve",
        "--standalone",
        "--listen=127.0.0.1:0",
        "--metrics-listen=127.0.0.1:0",
    ]);
    command
}

pub fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    for _ in 0..3000 {
        if let Some(value) = probe() {
            return value;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("gave up waiting");
}

fn client_trusting(certificate: &CertificateDer<'static>) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth()
}

fn lines(log: &TempPath, message: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(log).unwrap();
    let lines = text
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'));
    lines
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|line| line["message"] == message)
        .collect()
}

impl Server {
    pub fn start(flags: &[&str]) -> Self {
        Self::launch(flags, LogReader::KeepsUp)
    }

    /// Its standard output is a pipe that nothing reads after the line with its ports.
    pub fn start_unread() -> Self {
        Self::launch(&[], LogReader::Stalls)
    }

    fn launch(flags: &[&str], reader: LogReader) -> Self {
        let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let certificate = file(pair.cert.pem());
        let key = file(pair.signing_key.serialize_pem());
        let log = file("");
        let mut command = standalone();
        command.args(flags);
        command.arg("--tls-cert").arg(&certificate);
        command.arg("--tls-key").arg(&key);
        let output = match reader {
            LogReader::KeepsUp => std::fs::File::create(&log).unwrap().into(),
            LogReader::Stalls => Stdio::piped(),
        };
        let mut child = command.stdout(output).spawn().unwrap();
        if let Some(pipe) = &mut child.stdout {
            let listening = BufReader::new(pipe)
                .lines()
                .map(Result::unwrap)
                .find(|line| line.contains("listening"));
            std::fs::write(&log, listening.unwrap() + "\n").unwrap();
        }
        let listening = eventually(|| lines(&log, "listening").pop());
        Self {
            child,
            address: listening["webhook"].as_str().unwrap().to_owned(),
            metrics_address: listening["metrics"].as_str().unwrap().to_owned(),
            client: Arc::new(client_trusting(pair.cert.der())),
            log,
            _certificate: certificate,
            _key: key,
        }
    }

    /// Waits for the first such line, since the log is written by a thread of its own.
    pub fn logged(&self, message: &str) -> Vec<Value> {
        eventually(|| Some(lines(&self.log, message)).filter(|found| !found.is_empty()))
    }

    pub fn raw_log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn connect(&self) -> Tls {
        let connection =
            ClientConnection::new(Arc::clone(&self.client), "localhost".try_into().unwrap())
                .unwrap();
        StreamOwned::new(connection, TcpStream::connect(&self.address).unwrap())
    }

    /// Sends the head alone.
    pub fn begin_post(&self, length: usize) -> Tls {
        let mut stream = self.connect();
        stream
            .write_all(
                format!("POST /validate HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n")
                    .as_bytes(),
            )
            .unwrap();
        stream
    }

    pub fn post(&self, body: &[u8]) -> (u16, String) {
        let mut stream = self.begin_post(body.len());
        stream.write_all(body).unwrap();
        response(&mut stream)
    }

    pub fn review(&self, review: &Value) -> Value {
        let (status, body) = self.post(review.to_string().as_bytes());
        assert_eq!(status, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["response"].take()
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.metrics_address).unwrap();
        stream
            .write_all(format!("GET {path} HTTP/1.1\r\nHost: x\r\n\r\n").as_bytes())
            .unwrap();
        response(&mut stream)
    }

    pub fn metric(&self, series: &str) -> f64 {
        let (_, metrics) = self.get("/metrics");
        let value = metrics
            .lines()
            .find_map(|line| line.strip_prefix(&format!("aws_auth_guard_{series} ")));
        value
            .unwrap_or_else(|| panic!("no {series} in {metrics}"))
            .parse()
            .unwrap()
    }

    pub fn terminate(&self) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill {}", self.child.id())])
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn response(stream: &mut impl Read) -> (u16, String) {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = reader
        .by_ref()
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: "))
        .unwrap()
        .parse()
        .unwrap();
    (
        head[0].split(' ').nth(1).unwrap().parse().unwrap(),
        std::io::read_to_string(reader.take(length)).unwrap(),
    )
}
