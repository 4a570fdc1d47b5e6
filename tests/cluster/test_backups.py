"""The stored history when a backup replaces it, and what a write costs however much of it is open."""

import json
import re

import pytest
from support import NODES, OPS, flushed, settled_history

from harness import maps
from harness.guard import post, unverified_connection
from harness.processes import wait_for
from harness.release import NAME

OBJECTS = f"/apis/aws-auth-guard.io/v1/namespaces/{NAME}"
KINDS = ("awsauthversions", "awsauthrecords", "awsauthchanges", "awsauthstates")
SPOT = maps.ROLE + "spot"


def back_up(cluster):
    return {kind: cluster.request("GET", f"{OBJECTS}/{kind}").json["items"] for kind in KINDS}


def as_of_another_cluster(cluster, backup):
    """That cluster happened to have the very same resourceVersions."""
    uid = cluster.request("GET", "/api/v1/namespaces/kube-system").json["metadata"]["uid"]
    assert uid in json.dumps(backup)
    return json.loads(json.dumps(backup).replace(uid, "another-cluster"))


def restore(cluster, backup):
    for kind in KINDS:
        cluster.request("DELETE", f"{OBJECTS}/{kind}")
    for kind, objects in backup.items():
        for stored in objects:
            metadata = {key: stored["metadata"].get(key) for key in ("name", "labels", "annotations")}
            if cluster.request("POST", f"{OBJECTS}/{kind}", {**stored, "metadata": metadata}).status == 409:
                patch = {"spec": stored["spec"]}
                cluster.request("PATCH", f"{OBJECTS}/{kind}/{metadata['name']}", patch)


def open_losses(guard):
    return sorted(loss["arn"] for loss in guard.report("status")["openLosses"])


def wait_for_gauges(guard, count):
    wait_for(f"{count} open losses", lambda: all(pod.metric("open_losses") == count for pod in guard.pods))


def test_another_clusters_history_is_readable_and_approves_and_opens_nothing(guard, cluster):
    cluster.write_roles(maps.GOOD + maps.node("old"))
    cluster.write_roles(maps.GOOD + maps.node("spot"), {maps.BREAK_GLASS: "first"})
    cluster.write_roles(maps.GOOD + maps.node("spot") + maps.node("lost"), {maps.BREAK_GLASS: "second"})
    cluster.write_roles(maps.GOOD + maps.node("spot"), {maps.BREAK_GLASS: "first"})
    wait_for_gauges(guard, 1)
    # This leaves an excuse for removing `spot` from the map exactly as it stands now.
    excused = maps.review(cluster.stored(), maps.config_map(maps.GOOD))
    excused["request"]["userInfo"] = {"username": "eks:node-manager"}
    post(unverified_connection(guard.pods[0].port), json.dumps(excused).encode(), guard.review_path())
    flushed(guard)
    guard.kill_pods()
    restore(cluster, as_of_another_cluster(cluster, back_up(cluster)))
    assert open_losses(guard) == []

    guard.start_pods()
    history = settled_history(guard, 6)
    assert [row["fromAnotherCluster"] for row in history] == [True] * 5 + [False]
    assert "role/lost" in guard.command("history", "4").stdout and guard.report("audit", "--verdict", "excused")
    assert "no saved version has an entry" in guard.command("restore", "--arn", maps.ROLE + "lost", check=False).stderr
    assert "another cluster" in " ".join(guard.report("restore", "4", "--dry-run")["notes"])

    cluster.write_roles(maps.NO_NODES + maps.node("spot"), user="eks:node-manager")
    assert settled_history(guard, 7)[-1]["outcome"] == "approved"
    assert guard.metric("open_losses") == guard.metric("unreviewed_changes_total") == 0


def test_an_excuse_from_another_cluster_closes_no_loss_at_the_same_resource_version(guard, cluster):
    settled_history(guard, 1)
    excused = maps.review(cluster.stored(), maps.config_map(maps.NO_NODES))
    excused["request"]["userInfo"] = {"username": "eks:node-manager"}
    post(unverified_connection(guard.pods[0].port), json.dumps(excused).encode(), guard.review_path())
    flushed(guard)
    guard.kill_pods()
    cluster.write_roles(maps.NO_NODES, {maps.BREAK_GLASS: "the guard is down"})
    assert open_losses(guard) == [], "in its own cluster the record explains the write"
    backup = back_up(cluster)
    restore(cluster, backup | {"awsauthrecords": as_of_another_cluster(cluster, backup["awsauthrecords"])})
    assert open_losses(guard) == [NODES]


@pytest.mark.parametrize("replacement", ["nothing", "an earlier backup", "another cluster's"])
def test_a_running_guard_goes_on_from_the_live_state_when_its_objects_are_replaced(release, cluster, replacement):
    cluster.write_roles(maps.GOOD + maps.node("spot") + maps.admin("leaver"))
    guard = release.install(mode="warn")
    guard.wait_for_status("warn_mode")
    settled_history(guard, 1)
    wait_for("the ledger", lambda: cluster.request("GET", f"{OBJECTS}/awsauthstates/access").status == 200)
    backup = back_up(cluster)
    cluster.write_roles(maps.GOOD + maps.node("spot"), {maps.BREAK_GLASS: "has left"})
    cluster.write_roles(maps.GOOD)
    wait_for_gauges(guard, 1)

    elsewhere = as_of_another_cluster(cluster, backup)
    restore(cluster, {"nothing": {}, "an earlier backup": backup, "another cluster's": elsewhere}[replacement])
    cluster.write_roles(maps.NO_NODES)
    wait_for_gauges(guard, 2)
    assert open_losses(guard) == [NODES, SPOT]
    guard.command("restore", "--all", "--yes")
    wait_for_gauges(guard, 0)
    restored = cluster.stored()["data"]["mapRoles"]
    assert all(arn in restored for arn in (NODES, SPOT, OPS)) and "leaver" not in restored


def calls_to_the_store(cluster):
    series = r'^apiserver_request_total\{[^}]*group="aws-auth-guard.io"[^}]*verb="(?:GET|LIST)"[^}]*\} (\d+)'
    return sum(map(int, re.findall(series, cluster.request("GET", "/metrics").text, re.MULTILINE)))


def test_a_write_costs_the_same_few_reads_however_many_losses_are_open(release, cluster):
    losses, roles = 60, [maps.node(f"n{n}") for n in range(61)]
    cluster.write_roles(maps.GOOD + "".join(roles))
    guard = release.install(mode="warn", replicaCount=1)
    guard.wait_for_status("warn_mode")
    for lost in range(1, losses + 1):
        assert cluster.write_roles(maps.GOOD + "".join(roles[lost:])).status == 200
    wait_for_gauges(guard, losses)
    flushed(guard)

    before = calls_to_the_store(cluster)
    cluster.write_roles(maps.GOOD)
    wait_for_gauges(guard, losses + 1)
    assert 0 < calls_to_the_store(cluster) - before < 20
