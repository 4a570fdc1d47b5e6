import json
from concurrent.futures import ThreadPoolExecutor

from support import NODES, OPS, flushed, settled_history

from harness import maps
from harness.paths import ROOT
from harness.processes import wait_for
from harness.release import NAME


def events(cluster):
    selector = "--field-selector=involvedObject.name=aws-auth"
    return json.loads(cluster.kubectl("get", "events", "-n", "kube-system", selector, "-ojson").stdout)["items"]


def records(guard, count):
    return wait_for(f"{count} records", lambda: len(found := guard.report("audit")) == count and found)


def test_a_record_says_who_tried_to_remove_what(guard, cluster):
    cluster.write_roles(
        maps.node("nodes") + maps.viewer("ops"), query="?fieldManager=Terraform", user="ci", iam_arn=maps.ROLE + "ci"
    )
    [record] = records(guard, 1)
    assert (record["user"], record["iamArn"], record["fieldManager"]) == ("ci", maps.ROLE + "ci", "Terraform")
    assert record["changes"] == [
        {
            "arn": OPS,
            "before": {"username": "admin:{{SessionName}}", "groups": ["system:masters"]},
            "after": {"username": "viewer", "groups": ["readonly"]},
        }
    ]
    columns = cluster.kubectl("get", "awsauthrecords", "-n", NAME, "--no-headers").stdout.split()
    assert columns[:6] == [record["name"], "denied", "ci", "Terraform", "role/ops", "1"]
    flushed(guard)
    assert f"{OPS} loses admin access" in cluster.kubectl("describe", "cm", "aws-auth", "-n", "kube-system").stdout

    cluster.write_roles(maps.NO_NODES, {maps.BREAK_GLASS: "incident\x1b[2J\n7"}, user="pat\u202e")
    forced = records(guard, 2)[1]
    flushed(guard)
    assert r"incident\u{1b}[2J\n7" in guard.command("audit", forced["name"]).stdout
    assert all(event["message"].isprintable() for event in events(cluster))
    assert guard.command("audit").stdout.isascii()
    for flags, expected in (
        (["--verdict", "overridden"], [forced]),
        (["--user", "role/CI"], [record]),
        (["--arn", NODES], [forced]),
        (["--since", "7d", "--context", "local", "--kubeconfig", cluster.kubeconfig], [record, forced]),
        (["--since", forced["lastSeen"]], [forced]),
        (["--until", "1h"], []),
    ):
        assert guard.report("audit", *flags) == expected, flags


def test_a_thousand_retries_fold_into_one_record_across_replicas(guard, cluster):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: cluster.write_roles(maps.NO_NODES).status, range(1000))) == {403}
    assert all(pod.metric("blocked_changes_total") > 0 for pod in guard.pods)
    wait_for("the count", lambda: [record["count"] for record in guard.report("audit")] == [1000])
    flushed(guard)
    assert [event["count"] for event in events(cluster)] == [1000]


def test_the_count_survives_a_kill_and_a_shutdown_flushes(guard, cluster):
    cluster.write_roles(maps.NO_NODES)
    [first] = records(guard, 1)
    guard.kill_pods()
    guard.apply_chart(drainDelaySeconds=0)
    guard.start_pods(1)
    assert cluster.write_roles(maps.NO_NODES).status == 403
    guard.stop_pod(guard.pods[0])
    [second] = guard.report("audit")
    assert (second["count"], second["firstSeen"]) == (2, first["firstSeen"]) and second["lastSeen"] != first["lastSeen"]


def test_retention_is_bounded(release, cluster):
    release.install(audit={"keepRecords": 3, "keepVersions": 2}).wait_for_status(None)
    for n in range(6):
        cluster.write_roles(maps.NO_NODES, user=f"user-{n}")
        cluster.write_roles(maps.GOOD + maps.viewer(f"dev-{n}"))
    wait_for(
        "pruning", lambda: [record["user"] for record in release.report("audit")] == ["user-3", "user-4", "user-5"]
    )
    wait_for("pruning", lambda: [step["version"] for step in release.report("history")] == [6, 7])


def test_an_upgrade_from_a_chart_without_the_crds(release, cluster):
    cluster.kubectl("delete", "crd", "-l", f"app.kubernetes.io/name={NAME}")
    release.install(crds={"install": False}).wait_for_status(None)
    assert cluster.write_roles(maps.NO_NODES).status == 403
    wait_for("the drop", lambda: release.metric("audit_dropped_total", kind="record") == 1)
    assert len(events(cluster)) == 1
    assert "not installed" in release.command("audit", check=False).stderr
    release.apply_chart()
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    settled_history(release, 1)
    cluster.write_roles(maps.NO_NODES)
    records(release, 1)


def test_what_format_1_stored_opens_and_restores(release, cluster):
    release.apply_chart()
    for sample in (ROOT / "tests/stored/format-1").glob("*.json"):
        stored = json.loads(sample.read_text())
        stored["metadata"] = {key: stored["metadata"][key] for key in ("name", "namespace", "labels")}
        # As if from the backup of a cluster whose resource versions had run far ahead.
        stored["spec"].update({"revision": 10**9} if "revision" in stored["spec"] else {})
        cluster.kubectl("create", "-f-", stdin=json.dumps(stored))
    release.start_pods(1)
    assert release.report("audit")[0]["overrides"][maps.BREAK_GLASS] == "incident 7"
    assert [step["version"] for step in settled_history(release, 3)] == [1, 3, 4]
    release.command("restore", "1", "--yes")
    assert cluster.stored()["data"]["mapRoles"] == maps.GOOD + maps.node("spot")
