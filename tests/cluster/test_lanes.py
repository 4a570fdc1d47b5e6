"""Install, upgrade and uninstall, and each lane with the guard up and down."""

import json

from support import flushed, settled_history, traffic

from harness import maps
from harness.control_plane import AWS_AUTH
from harness.processes import wait_for
from harness.release import CONFIGURATION

CLOSED = "if-down-write-with-break-glass-annotation.aws-auth-guard.io"
DRY = "?dryRun=All"
ADDED = maps.GOOD + maps.node("spot")


def lanes(cluster):
    """Each kind of write as a dry run, and whether it fails open. The map holds an old break-glass."""

    def patch(body):
        return lambda: cluster.request("PATCH", AWS_AUTH + DRY, body)

    def roles(annotations=None, user=""):
        return lambda: cluster.write_roles(ADDED, annotations, DRY, user)

    collection = "/api/v1/namespaces/kube-system/configmaps?dryRun=All&fieldSelector=metadata.name%3Daws-auth"
    return {
        "data": (roles(), False),
        "all data removed": (patch({"data": None}), False),
        "immutable": (patch({"immutable": True}), False),
        "allow-removal with data": (roles({maps.ALLOW_REMOVAL: "*"}), False),
        "empty break-glass": (roles({maps.BREAK_GLASS: ""}), False),
        "removed break-glass": (roles({maps.BREAK_GLASS: None}), False),
        "delete": (lambda: cluster.request("DELETE", AWS_AUTH + DRY), False),
        "delete of a collection": (lambda: cluster.request("DELETE", collection), False),
        "labels": (patch({"metadata": {"labels": {"a": "b"}}}), True),
        "no annotations left": (patch({"metadata": {"annotations": None}}), True),
        "immutable: false": (patch({"immutable": False}), True),
        "node manager": (roles(user="eks:node-manager"), True),
        "new break-glass": (roles({maps.BREAK_GLASS: "new"}), True),
    }


def test_every_write_takes_exactly_one_lane(guard, cluster):
    cluster.write_roles(maps.GOOD, {maps.BREAK_GLASS: "old"})
    for name, (write, _) in lanes(cluster).items():
        before = guard.metric("reviews_total")
        write()
        assert guard.metric("reviews_total") == before + 1, name
    guard.kill_pods()
    for name, (write, fails_open) in lanes(cluster).items():
        reply = write()
        assert reply.status == (200 if fails_open else 500), (name, reply.text)
        assert fails_open or CLOSED in reply.text
    for namespace, name in (("kube-system", "coredns"), ("default", "aws-auth")):
        cluster.kubectl("create", "cm", name, "-n", namespace)
        cluster.kubectl("patch", "cm", name, "-n", namespace, "-p", '{"data":{"a":"b"}}')
        cluster.kubectl("delete", "cm", name, "-n", namespace)


def test_the_open_lane_is_judged_while_the_guard_is_up(guard, cluster):
    assert cluster.write_roles(maps.node("nodes"), user="eks:node-manager").status == 403
    assert cluster.write_roles(maps.NO_NODES, user="eks:node-manager").status == 200
    assert guard.metric("reviews_total", verdict="excused") == 1
    guard.command("allow", "*")
    cluster.kubectl("delete", "cm", "aws-auth", "-n", "kube-system")
    guard.wait_for_status(None)
    create = ["create", "cm", "aws-auth", "-n", "kube-system"]
    assert "unreadable" in cluster.kubectl(*create, "--from-literal=mapRoles=- [", check=False).stderr
    guard.kill_pods()
    cluster.kubectl(*create, f"--from-literal=mapRoles={maps.GOOD}")


def test_the_runbooks_ways_out(guard, cluster):
    guard.kill_pods()
    guard.wait_for_status("unreachable")
    patch = {"metadata": {"annotations": {maps.BREAK_GLASS: "incident 7"}}, "data": {"mapRoles": ADDED}}
    (cluster.folder / "fix.yaml").write_text(json.dumps(patch))
    cluster.shell("kubectl patch configmap aws-auth -n kube-system --patch-file fix.yaml")
    assert cluster.stored()["data"]["mapRoles"] == ADDED
    assert CLOSED in cluster.write_roles(maps.GOOD).text, "break-glass is spent"
    guard.unregister()
    assert cluster.write_roles(maps.GOOD).status == 200


def test_one_value_makes_both_lanes_fail_open(release, cluster):
    release.install(failOpen=True).wait_for_status(None)
    release.kill_pods()
    assert cluster.write_roles(ADDED).status == 200
    assert release.report("status")["cause"] == "unreachable"


def test_warn_mode_first_then_enforce(release, cluster):
    release.install(mode="warn").wait_for_status("warn_mode")
    assert release.command("status", check=False).returncode == 1
    result = cluster.kubectl("apply", "-f-", stdin=json.dumps(maps.config_map(maps.NO_NODES)))
    assert "would be denied" in result.stderr
    assert settled_history(release, 2)[1]["outcome"] == "warned"
    assert release.metric("unreviewed_changes_total") == 0
    release.apply_chart(mode="enforce")
    release.roll()
    release.command("restore", "--yes")
    assert cluster.write_roles(maps.NO_NODES).status == 403


def test_an_upgrade_leaves_no_gap_and_an_uninstall_no_webhook(guard, cluster):
    bundle = cluster.request("GET", CONFIGURATION).json["webhooks"][0]["clientConfig"]["caBundle"]
    with traffic(lambda *_: cluster.write_roles(maps.NO_NODES).status, writers=2) as statuses:
        guard.apply_chart(rules={"nodeManagers": []})
        guard.roll()
    assert set(statuses) == {403}
    assert cluster.request("GET", CONFIGURATION).json["webhooks"][0]["clientConfig"]["caBundle"] == bundle
    assert cluster.write_roles(maps.NO_NODES, user="eks:node-manager").status == 403
    flushed(guard)
    guard.uninstall()
    assert cluster.request("GET", CONFIGURATION).status == 404
    wait_for("writes to pass", lambda: cluster.write_roles(ADDED).status == 200)
    assert guard.report("audit", "--user", "admin")[0]["count"] == len(statuses), "the audit outlives the guard"
