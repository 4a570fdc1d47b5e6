"""Eight writers send harmful and harmless changes while parts fail. FAULT_ROUNDS repeats the faults."""

import collections
import os
import random
import socket
import threading
import time

from support import NODES, OPS, flushed, frozen, settled_history, traffic

from harness import maps
from harness.processes import wait_for
from harness.release import NAME

# A long run outgrows the default retention, and the sums need every record.
KEEP_EVERYTHING = {"keepRecords": 60000, "keepVersions": 60000}
SEED = 1
ROUNDS = int(os.environ.get("FAULT_ROUNDS", "1"))
HARMFUL = [maps.NO_NODES, maps.node("nodes"), "[]", maps.GOOD + " - [", maps.GOOD + maps.viewer("ops")]


def writers(cluster):
    generators = [random.Random(SEED + writer) for writer in range(8)]

    def attempt(writer, turn):
        is_harmful = generators[writer].random() < 0.5
        roles = generators[writer].choice(HARMFUL) if is_harmful else maps.GOOD + maps.viewer(f"dev-{writer}-{turn}")
        reply = cluster.write_roles(roles)
        if reply.status not in (200, 403):
            print(reply.text)
        time.sleep(0.3)
        return is_harmful, reply.status

    return traffic(attempt, len(generators))


def denials_logged(pod):
    return sum(line["verdict"] == "denied" and not line["dryRun"] for line in pod.logged("decision"))


def accounted_for(guard):
    dropped = (
        line for pod in guard.all_pods for line in pod.logged("dropped from the audit") if line["kind"] == "record"
    )
    return sum(record["count"] for record in guard.report("audit", "--verdict", "denied")) + sum(
        line["count"] for line in dropped
    )


def counted_twice_at_most(guard):
    """A shutdown that runs out of time counts the record in flight as dropped, and it may still be stored."""
    drops = [line for pod in guard.all_pods for line in pod.logged("dropped from the audit")]
    largest = max(record["count"] for record in guard.report("audit", "--verdict", "denied"))
    return sum(min(line["count"], largest) for line in drops if line["why"] == "shutting down")


def renew_ca(guard):
    served = [len(pod.logged("serving a new certificate")) for pod in guard.pods]
    guard.cluster.request("DELETE", f"/api/v1/namespaces/{NAME}/secrets/aws-auth-guard-ca")
    wait_for(
        "the new CA",
        lambda: all(
            len(pod.logged("serving a new certificate")) > n for pod, n in zip(guard.pods, served, strict=True)
        ),
    )


def restart_in_turn(guard):
    for pod in list(guard.pods):
        guard.stop_pod(pod)
        guard.start_pods(1)


def restart_api_server(guard):
    guard.cluster.api_server.kill()
    time.sleep(2)
    assert all(pod.is_ready() for pod in guard.pods), "it keeps the last known admins"
    guard.cluster.start_api_server()


def stall_etcd(guard):
    with frozen(guard.cluster.etcd):
        time.sleep(8)


def assert_no_harm_was_stored(guard, results):
    assert (True, 200) not in results
    assert guard.cluster.write_roles(maps.GOOD + maps.viewer("last")).status == 200
    wait_for("the history to catch up", lambda: "role/last" in str(guard.report("history")[-1]), 180)
    history = settled_history(guard, 2)
    assert {step["outcome"] for step in history} == {"harmless"}
    assert not [change for step in history[1:] for change in step["changes"] if change["arn"] in (NODES, OPS)]


def test_graceful_events_fail_no_request(release, cluster):
    release.install(audit=KEEP_EVERYTHING).wait_for_status(None)
    with writers(cluster) as results:
        for _ in range(ROUNDS):
            restart_in_turn(release)
            renew_ca(release)
    print(collections.Counter(results))
    assert set(results) == {(True, 403), (False, 200)}
    flushed(release)
    logged = sum(map(denials_logged, release.all_pods))
    assert results.count((True, 403)) <= logged <= accounted_for(release) <= logged + counted_twice_at_most(release)
    assert_no_harm_was_stored(release, results)


def has_stopped_listening(pod):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", pod.port)) != 0


def test_a_write_that_crosses_the_close_of_an_idle_connection_goes_to_another_replica(release, cluster):
    release.install(replicaCount=1).wait_for_status(None)
    [leaving] = release.pods
    release.start_pods(1)
    release.proxy.endpoints.remove(leaving.port)
    release.proxy.flowing.clear()
    leaving.process.terminate()
    wait_for("the replica to close its connections", lambda: has_stopped_listening(leaving))
    threading.Timer(0.5, release.proxy.flowing.set).start()
    reply = cluster.write_roles(maps.GOOD + maps.viewer("crossing"))
    assert reply.status == 200, reply.text


def test_outages_let_no_harm_in_and_lose_no_denial(release, cluster):
    release.install(audit=KEEP_EVERYTHING).wait_for_status(None)
    with writers(cluster) as results:
        for _ in range(ROUNDS):
            for fault in (stall_etcd, restart_api_server):
                time.sleep(2)
                fault(release)
        release.wait_for_status(None)
    flushed(release)
    assert accounted_for(release) == sum(map(denials_logged, release.all_pods)) > 0

    at_risk = 0
    with writers(cluster) as more_results:
        for _ in range(ROUNDS):
            time.sleep(2)
            victim = release.pods[0]
            logged, queued = denials_logged(victim), victim.metric("audit_queued")
            release.stop_pod(victim, gracefully=False)
            # What was queued, what came after that reading, and the two that may be between log and queue.
            at_risk += queued + denials_logged(victim) - logged + 2
            release.start_pods(1)
    flushed(release)
    # A kill can also lose the log's last batch, which holds a line of each writer at most.
    assert -8 * ROUNDS <= sum(map(denials_logged, release.all_pods)) - accounted_for(release) <= at_risk
    print(collections.Counter(result if isinstance(result, tuple) else "no reply" for result in results + more_results))
    assert_no_harm_was_stored(release, results + more_results)
