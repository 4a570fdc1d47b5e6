import itertools
import json
from concurrent.futures import ThreadPoolExecutor

from support import NODES, OPS, flushed, settled_history

from harness import maps
from harness.control_plane import AWS_AUTH
from harness.guard import post, unverified_connection
from harness.paths import ROOT
from harness.processes import wait_for
from harness.release import NAME


def events(cluster):
    selector = "--field-selector=involvedObject.name=aws-auth"
    return json.loads(cluster.kubectl("get", "events", "-n", "kube-system", selector, "-ojson").stdout)["items"]


def sample(path):
    stored = json.loads((ROOT / "tests/stored" / path).read_text())
    return {**stored, "metadata": {key: stored["metadata"][key] for key in ("name", "namespace", "labels")}}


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
    for path in (ROOT / "tests/stored/format-1").glob("*.json"):
        stored = sample(path)
        # As if from the backup of a cluster whose resource versions had run far ahead.
        stored["spec"].update({"revision": 10**9} if "revision" in stored["spec"] else {})
        cluster.kubectl("create", "-f-", stdin=json.dumps(stored))
    release.start_pods(1)
    assert release.report("audit")[0]["overrides"][maps.BREAK_GLASS] == "incident 7"
    assert [step["version"] for step in settled_history(release, 3)] == [1, 3, 4]
    release.command("restore", "1", "--yes")
    assert cluster.stored()["data"]["mapRoles"] == maps.GOOD + maps.node("spot")


def test_a_storm_erases_no_rare_record_and_delays_no_excuse(release, cluster):
    teams = [maps.viewer(f"team-{n}") for n in range(6)]
    cluster.write_roles(maps.GOOD + maps.node("a") + maps.node("b") + "".join(teams))
    release.install(replicaCount=1, audit={"keepRecords": 10}).wait_for_status(None)
    cluster.write_roles(maps.GOOD + maps.node("a") + "".join(teams), {maps.ALLOW_REMOVAL: maps.ROLE + "b"})
    for order in itertools.islice(itertools.permutations(teams), 520):
        assert cluster.write_roles("".join(order)).status == 403
    flushed(release)
    assert sorted(record["count"] for record in release.report("audit")) == [1, 520]

    connection, path = unverified_connection(release.pods[0].port), release.review_path()
    for n in range(600):
        forged = maps.review(maps.config_map(maps.node(f"storm-{n}")), maps.config_map(""))
        post(connection, json.dumps(forged).encode(), path)
    cluster.write_roles(maps.GOOD + "".join(teams), user="eks:node-manager")
    assert [step["outcome"] for step in settled_history(release, 3)] == ["harmless", "approved", "approved"]
    wait_for("pruning", lambda: release.metric("audit_queued") == 0 and len(release.report("audit")) == 10, 180)
    assert {"overridden", "excused"} < {record["verdict"] for record in release.report("audit")}
    assert "covers only the time since" in release.command("audit", "--since", "1h", "--user", "nobody").stdout


def test_a_review_of_a_stale_object_leaves_no_record_and_moves_no_alert(guard, cluster):
    stale = cluster.write_roles(maps.GOOD + maps.node("spot")).json
    guard.command("allow", maps.ROLE + "spot")

    def review(roles):
        body = maps.review(stale, {**stale, "data": {"mapRoles": roles}})
        reply = post(unverified_connection(guard.pods[0].port), json.dumps(body).encode(), guard.review_path())
        return json.loads(reply[1])["response"]

    assert not review(maps.GOOD)["allowed"]
    assert (guard.metric("stale_reviews_total"), guard.metric("blocked_changes_total")) == (1, 0)
    assert not review(maps.NO_NODES)["allowed"] and guard.metric("blocked_changes_total") == 1

    connection = cluster.connect()
    steps = [
        {"data": {"mapRoles": maps.GOOD + maps.node("spot")}, "metadata": {"annotations": {maps.ALLOW_REMOVAL: None}}},
        {"metadata": {"annotations": {maps.ALLOW_REMOVAL: maps.ROLE + "spot"}}},
        {"data": {"mapRoles": maps.GOOD}},
    ]
    assert {cluster.request("PATCH", AWS_AUTH, step, connection=connection).status for step in steps * 40} == {200}
    flushed(guard)
    assert guard.metric("blocked_changes_total") == 1
    assert [record["count"] for record in guard.report("audit", "--verdict", "denied")] == [1]


def test_all_says_who_armed_granted_and_removed(guard, cluster):
    teams = "".join(maps.viewer(f"team-{n}") for n in range(9))
    cluster.write_roles(maps.GOOD + teams, user="quiet")
    cluster.write_roles(maps.GOOD + teams, {maps.ALLOW_REMOVAL: NODES}, user="armer")
    cluster.write_roles(maps.GOOD + teams + maps.admin("friend"), user="giver")
    cluster.write_roles(maps.GOOD + maps.admin("friend"), user="sweeper")
    wait_for("the alert's counter", lambda: guard.metric("mass_removals_total") == 1)
    flushed(guard)
    assert [(record["user"], record["summary"]) for record in guard.report("audit", "--all")] == [
        ("quiet", "gave access to role/team-0, role/team-1, role/team-2 and 6 more"),
        ("armer", "armed role/nodes"),
        ("giver", "gave admin access to role/friend"),
        ("sweeper", "removed role/team-0, role/team-1, role/team-2 and 6 more"),
    ]
    [armed] = guard.report("audit", "--all", "--arn", NODES)
    assert "armer" in guard.command("audit", armed["name"]).stdout
    assert guard.report("audit") == events(cluster) == []
    assert "covers only" in guard.command("audit", "--since", "30d", "--output", "json").stderr


def test_without_the_records_crd_a_loss_is_still_settled(guard, cluster):
    cluster.write_roles(maps.GOOD + maps.node("spot"))
    cluster.kubectl("delete", "crd", "awsauthrecords.aws-auth-guard.io")
    cluster.write_roles(maps.GOOD, user="eks:node-manager")
    guard.unregister()
    cluster.write_roles(maps.NO_NODES)
    assert [step["outcome"] for step in settled_history(guard, 4)][2:] == ["approved", "unguarded"]
    wait_for("the alerts", lambda: (guard.metric("unreviewed_changes_total"), guard.metric("open_losses")) == (1, 2))


def test_what_a_later_release_stored_is_skipped_and_left_as_it_is(release, cluster):
    release.apply_chart()
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    record, version = (sample(f"format-1/{name}.json") for name in ("record", "version"))
    record["spec"]["reasons"] = ["a_later_reason"]
    version["spec"] |= {"format": 2, "later": "of another shape"}
    for stored in (record, version):
        cluster.kubectl("create", "-f-", stdin=json.dumps(stored))
    release.start_pods(1)
    release.wait_for_status(None)
    assert cluster.write_roles(maps.NO_NODES, user="eks:node-manager").status == 200
    assert [step["outcome"] for step in settled_history(release, 2)] == ["harmless", "approved"]
    flushed(release)
    listed = release.command("audit")
    assert "excused" in listed.stdout and "a_later_reason" in listed.stderr
    assert "format 2" in release.command("history").stderr
    for stored in (record, version):
        now = cluster.kubectl("get", stored["kind"], stored["metadata"]["name"], "-n", NAME, "-ojson").stdout
        assert json.loads(now)["spec"] == stored["spec"]
