//! The webhook's server as a caller sees it: its answers, metrics, log and shutdown.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::server::{Server, eventually, response, standalone};
use crate::support::{ROLE, admin, config_map, file, harmful_review, node, review, run};

/// Starts a server that makes its own certificate, and returns it with the curl command that it prints.
fn start_without_certificate(flags: &[&str]) -> (Child, String) {
    let mut child = standalone()
        .args(flags)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let stderr = BufReader::new(child.stderr.take().unwrap());
    let curl = stderr.lines().nth(1).unwrap().unwrap();
    (child, curl)
}

#[test]
fn a_denial_counts_once_for_each_reason_and_a_dry_run_never() {
    let server = Server::start(&[]);
    let blocked = || {
        ["node_access_lost", "admin_access_lost", "unreadable"]
            .map(|reason| server.metric(&format!("blocked_changes_total{{reason=\"{reason}\"}}")))
    };
    let denied = |dry_run: bool| {
        server.metric(&format!(
            "reviews_total{{dry_run=\"{dry_run}\",operation=\"DELETE\",verdict=\"denied\"}}"
        ))
    };
    assert_eq!((blocked(), denied(false)), ([0.0; 3], 0.0));
    let mut wipe = review(
        config_map(&(node("a") + &node("b") + &admin("ops"))),
        Value::Null,
    );
    server.review(&wipe);
    wipe["request"]["dryRun"] = json!(true);
    server.review(&wipe);
    assert_eq!(
        (blocked(), denied(false), denied(true)),
        ([1.0, 1.0, 0.0], 1.0, 1.0)
    );
    assert_eq!(server.metric("review_duration_seconds_count"), 2.0);
    assert_eq!(
        server.metric(concat!(
            "build_info{version=\"",
            env!("CARGO_PKG_VERSION"),
            "\"}"
        )),
        1.0
    );
    assert!(!server.get("/metrics").1.contains("arn:"));
}

#[test]
fn a_decision_is_one_log_line_in_which_text_stays_text() {
    let server = Server::start(&[]);
    let username = "pat\n{\"verdict\":\"allowed\"}\u{1b}[2J\u{9b}\u{2028}";
    let mut review = harmful_review();
    review["request"]["userInfo"]["username"] = json!(username);
    review["request"]["options"] = json!({"fieldManager": "Terraform"});
    server.review(&review);
    let [line] = &server.logged("decision")[..] else {
        panic!("{}", server.raw_log())
    };
    let fields =
        ["user", "fieldManager", "operation", "verdict", "dryRun"].map(|field| line[field].clone());
    assert_eq!(
        json!(fields),
        json!([username, "Terraform", "UPDATE", "denied", false])
    );
    assert_eq!(line["losses"][0]["arn"], format!("{ROLE}nodes"));
    assert!(
        server
            .raw_log()
            .chars()
            .all(|c| c == '\n' || (c.is_ascii() && !c.is_control()))
    );
}

#[test]
fn warnings_are_single_lines_within_the_api_servers_budget() {
    let flawed: String = (0..500)
        .map(|n| format!("- rolearn: \"{ROLE}{n}\\n\\e[2J\"\n"))
        .collect();
    let response = Server::start(&[]).review(&review(Value::Null, config_map(&flawed)));
    let warnings: Vec<String> = serde_json::from_value(response["warnings"].clone()).unwrap();
    assert!(
        warnings.concat().len() <= 4096 && !warnings.concat().contains(char::is_control),
        "{warnings:?}"
    );
    assert_eq!(
        warnings.last().unwrap(),
        &format!("and {} more", 501 - warnings.len())
    );
}

#[test]
fn a_malformed_request_gets_a_400_that_says_why() {
    let server = Server::start(&[]);
    let with = |pointer: &str, value: Value| {
        let mut review = harmful_review();
        *review.pointer_mut(pointer).unwrap() = value;
        review.to_string()
    };
    for (body, why) in [
        (String::new(), "EOF"),
        ("[".repeat(100_000), "invalid type"),
        (
            r#"{"apiVersion": "admission.k8s.io/v1"}"#.to_owned(),
            "missing field `request`",
        ),
        (with("/apiVersion", json!("v1")), "apiVersion"),
        (with("/request/uid", json!("")), "uid"),
        (with("/request/oldObject", Value::Null), "oldObject"),
        (with("/request/operation", json!("CONNECT")), "operation"),
        (
            with("/request/object/data/mapRoles", json!([])),
            "expected a string",
        ),
    ] {
        let (status, text) = server.post(body.as_bytes());
        assert!(
            status == 400 && text.contains(why),
            "{why}: {status} {text}"
        );
    }
    assert_eq!(
        server.metric("refused_requests_total{cause=\"malformed\"}"),
        8.0
    );
}

#[test]
fn standalone_takes_only_a_post_to_validate() {
    let server = Server::start(&[]);
    for (request, status) in [
        ("POST /", 404),
        ("POST /validate/a", 404),
        ("GET /validate", 405),
    ] {
        let mut stream = server.connect();
        write!(stream, "{request} HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
        assert_eq!(response(&mut stream).0, status, "{request}");
    }
    assert_eq!(
        server.metric("refused_requests_total{cause=\"unknown_path\"}"),
        2.0
    );
}

#[test]
fn shutdown_turns_unready_and_finishes_the_request_in_flight() {
    let mut server = Server::start(&["--drain-delay=1s"]);
    assert_eq!(server.get("/readyz").0, 200);
    let body = harmful_review().to_string();
    let mut in_flight = server.begin_post(body.len());
    server.terminate();
    eventually(|| (server.get("/readyz").0 == 503).then_some(()));
    assert_eq!(server.get("/healthz").0, 200);
    eventually(|| std::net::TcpStream::connect(&server.address).err());
    in_flight.write_all(body.as_bytes()).unwrap();
    assert!(response(&mut in_flight).1.contains("\"allowed\":false"));
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn standalone_without_a_certificate_makes_one_and_says_how_to_call_it() {
    let (mut child, curl) = start_without_certificate(&[]);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("review.json"),
        harmful_review().to_string(),
    )
    .unwrap();
    let output = std::process::Command::new("sh")
        .args(["-c", &curl])
        .env("no_proxy", "*")
        .current_dir(&folder)
        .output();
    child.kill().unwrap();
    child.wait().unwrap();
    let output = output.unwrap();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("loses node access"),
        "{output:?}"
    );
}

#[test]
fn a_bad_start_names_the_flag_to_fix() {
    let arguments = [
        "serve",
        "--listen=127.0.0.1:0",
        "--metrics-listen=127.0.0.1:0",
    ];
    let serve = |flags: &[&str]| run(&[&arguments, flags].concat(), "");
    let junk = file("junk");
    let junk = junk.to_str().unwrap();
    serve(&["--standalone", "--tls-cert", junk, "--tls-key", junk]).could_not_run("--tls-cert");
    serve(&["--standalone", "--listen=9443"]).could_not_run("--listen 9443");
    serve(&["--standalone", "--protect=role/ci"]).could_not_run("whole ARN");
    serve(&[]).could_not_run("--standalone");
}

#[test]
fn a_log_that_nothing_reads_costs_lines_and_stops_nothing() {
    let mut server = Server::start_unread();
    let body = harmful_review().to_string();
    let mut connection = server.connect();
    for _ in 0..1500 {
        let request = format!(
            "POST /validate HTTP/1.1\r\nHost: x\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        connection.write_all(request.as_bytes()).unwrap();
        assert!(response(&mut connection).1.contains("\"allowed\":false"));
    }
    assert_eq!(server.get("/healthz").0, 200);
    assert!(server.metric("log_lines_dropped_total") > 0.0);
    server.terminate();
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn the_log_level_leaves_out_what_is_below_it() {
    let (mut child, curl) = start_without_certificate(&["--log-level=warn"]);
    let address = curl
        .split("https://")
        .nth(1)
        .unwrap()
        .trim_end_matches("/validate'");
    std::net::TcpStream::connect(address)
        .unwrap()
        .write_all(b"not TLS\r\n")
        .unwrap();
    let mut log = BufReader::new(child.stdout.take().unwrap()).lines();
    let first: Value = serde_json::from_str(&log.next().unwrap().unwrap()).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(
        first["level"] == "warn" && first["time"].is_string() && first["error"].is_string(),
        "{first}"
    );
}

#[test]
fn a_credential_plugin_that_is_missing_or_fails_is_named_and_its_secrets_are_not() {
    for (program, cause) in [
        ("no-such-plugin", "\"no-such-plugin\" was not found"),
        ("/bin/sh", "\"/bin/sh\" failed with exit status: 3"),
    ] {
        let exec = json!({
            "apiVersion": "client.authentication.k8s.io/v1beta1",
            "command": program,
            "args": ["-c", "echo $KEY; exit 3"],
            "env": [{"name": "KEY", "value": "hunter2"}],
        });
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let kubeconfig = json!({
            "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
            "users": [{"name": "u", "user": {"exec": exec}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        });
        let ran = run(
            &[
                "status",
                "--kubeconfig",
                file(kubeconfig.to_string()).to_str().unwrap(),
            ],
            "",
        );
        ran.could_not_run(cause);
        assert!(!ran.stderr.contains("hunter2"), "{ran:?}");
    }
}

#[test]
fn a_caller_whose_head_is_too_large_sees_the_431() {
    let server = Server::start(&[]);
    for (size, status) in [(60 << 10, "200"), (66 << 10, "431"), (4 << 20, "431")] {
        let mut stream = std::net::TcpStream::connect(&server.metrics_address).unwrap();
        write!(
            stream,
            "GET /healthz HTTP/1.1\r\nHost: guard\r\nPadding: {}\r\n\r\n",
            "a".repeat(size)
        )
        .unwrap();
        let line = BufReader::new(stream).lines().next().unwrap().unwrap();
        assert!(line.contains(status), "{size}: {line}");
    }
}
