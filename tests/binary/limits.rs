//! The server's limits. How fast it is at them is for `scripts/bench`.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::server::{Server, eventually, response};
use crate::support::{config_map, harmful_review, node, review};

const MIB: usize = 1 << 20;

#[test]
fn the_largest_legal_review_is_judged() {
    let padded = |roles: &str| {
        let mut map = config_map(roles);
        map["data"]["padding"] = json!("\u{1}".repeat(MIB - 200));
        map["metadata"]["annotations"] = json!({"padding": "\u{1}".repeat(MIB / 4 - 10)});
        map
    };
    let review = review(padded(&node("nodes")), padded(""));
    assert!(review.to_string().len() > 15_700_000);
    assert_eq!(Server::start(&[]).review(&review)["allowed"], false);
}

#[test]
fn a_body_past_the_limit_is_refused_whether_declared_sent_or_chunked() {
    let server = Server::start(&[]);
    let mut chunked = server.connect();
    chunked
        .write_all(
            format!(
                "POST /validate HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n",
                25 * MIB
            )
            .as_bytes(),
        )
        .unwrap();
    chunked.write_all(&vec![b' '; 25 * MIB]).unwrap();
    for (status, text) in [
        response(&mut chunked),
        response(&mut server.begin_post(1 << 40)),
        server.post(&vec![b' '; 30 * MIB]),
    ] {
        assert!(status == 413 && text.contains("24 MiB"), "{status} {text}");
    }
}

#[test]
fn stalled_large_reviews_do_not_crowd_out_an_ordinary_one() {
    let server = Server::start(&[]);
    let mut stalled: Vec<_> = (0..3).map(|_| server.begin_post(20 * MIB)).collect();
    assert_eq!(server.review(&harmful_review())["allowed"], false);
    let mut answers: Vec<_> = stalled.iter_mut().map(response).collect();
    answers.sort();
    assert_eq!(
        answers
            .iter()
            .map(|(status, _)| *status)
            .collect::<Vec<_>>(),
        [408, 408, 503]
    );
    assert!(
        answers[0].1.contains("limit of 5s") && answers[2].1.contains("48 MiB"),
        "{answers:?}"
    );
}

#[test]
fn too_many_reviews_in_flight_are_refused_while_health_answers() {
    let server = Server::start(&[]);
    let _stalled: Vec<_> = (0..65).map(|_| server.begin_post(100)).collect();
    assert_eq!(server.get("/healthz").0, 200);
    let refusal = eventually(|| server.logged("refused a request").into_iter().next());
    assert!(
        refusal["error"]
            .as_str()
            .unwrap()
            .contains("64 reviews in flight"),
        "{refusal}"
    );
}

#[test]
fn idle_connections_are_closed_and_never_shut_a_caller_out() {
    let server = Server::start(&[]);
    let mut idle: Vec<_> = (0..420)
        .map(|_| TcpStream::connect(&server.address).unwrap())
        .collect();
    assert_eq!(server.review(&harmful_review())["allowed"], false);
    for connection in &mut idle {
        assert_eq!(connection.read(&mut [0]).unwrap(), 0);
    }
    for limit in ["limit of 400 connections", "limit of 10s"] {
        eventually(|| server.raw_log().find(limit));
    }
}

#[test]
fn a_connection_that_was_never_used_is_ended_with_a_request_to_send_again() {
    let server = Server::start(&[]);
    let last_words = std::io::read_to_string(server.connect()).unwrap();
    assert!(
        last_words.starts_with("HTTP/1.1 503 ") && last_words.contains("\r\nretry-after: 0\r\n"),
        "{last_words}"
    );
}
