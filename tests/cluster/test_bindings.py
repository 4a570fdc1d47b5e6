"""Losing an admin through RBAC, with no write to the map."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import SRE, WITH_SRE, delete, flushed, printed_command, wait_until_stored

from harness import maps
from harness.guard import post, unverified_connection
from harness.objects import BINDINGS, EVERYTHING, binding, cluster_role
from harness.paths import CHART, ROOT
from harness.processes import wait_for
from harness.release import CONFIGURATION, NAME, WITH_IMAGE


@pytest.fixture
def enforcing(apply, release):
    release.install().wait_for_status(None)
    return release


def test_deleting_an_admins_binding_is_denied_recorded_and_can_be_approved(apply, enforcing, cluster):
    apply(binding("sre", "sre"))
    denial = delete(cluster, "clusterrolebinding", "sre").stderr
    assert f"{SRE} loses admin access (sre by ClusterRoleBinding sre)" in denial
    assert "loses admin access" in apply(binding("sre", "other"), check=False).stderr
    assert enforcing.metric("blocked_changes_total", reason="admin_access_lost") == 2
    flushed(enforcing)
    assert (
        "DELETE of ClusterRoleBinding sre by admin was denied"
        in cluster.shell("kubectl describe cm aws-auth -n kube-system").stdout
    )

    cluster.shell(printed_command(denial))
    assert delete(cluster, "clusterrolebinding", "sre").returncode == 0
    enforcing.command("allow", "--clear")
    flushed(enforcing)
    [record] = enforcing.report("audit", "--verdict", "overridden")
    printed = enforcing.command("audit", record["name"]).stdout
    cluster.kubectl("apply", "-f-", stdin=printed[printed.index("\n{") :])
    assert delete(cluster, "clusterrolebinding", "sre").returncode == 1

    cluster.kubectl("annotate", "clusterrolebinding", "sre", f"{maps.ALLOW_REMOVAL}={SRE}")
    assert delete(cluster, "clusterrolebinding", "sre").returncode == 0
    assert enforcing.report("restore")["result"] == "unchanged"
    assert enforcing.metric("open_binding_losses") == enforcing.metric("unreviewed_changes_total") == 0


def test_only_a_real_loss_is_denied_however_fast_the_writes_come(apply, enforcing, cluster):
    connection = cluster.connect()

    def send(method, path, body=None):
        return cluster.request(method, BINDINGS + path, body, connection=connection).status

    send("POST", "", binding("turn-0", "sre"))
    for turn in range(1, 15):
        assert send("POST", "", binding(f"turn-{turn}", ["sre", "oncall"][turn % 2])) == 201
        assert (send("DELETE", f"/turn-{turn - 1}"), send("DELETE", f"/turn-{turn}?dryRun=All")) == (200, 403)
    cluster.write_roles(maps.GOOD + maps.admin("sre"))
    assert send("DELETE", "/turn-14") == 200

    reviewed = enforcing.metric("binding_reviews_total")
    robot = {**binding("robot"), "subjects": [{"kind": "ServiceAccount", "name": "a", "namespace": "default"}]}
    apply(robot, binding("growing", "sre"), cluster_role("empty", {}), cluster_role("all", {"rules": EVERYTHING}))
    apply(
        binding("growing", "sre", "more", annotations={"a": "b"}),
        cluster_role("all", {"rules": EVERYTHING}, annotations={"a": "b"}),
    )
    cluster.kubectl("delete", "clusterrolebinding/robot", "clusterrole/empty")
    assert enforcing.metric("binding_reviews_total") == reviewed, "the match conditions keep these away"


def test_the_aggregation_controller_and_the_garbage_collector_go_on(apply, enforcing, cluster):
    def rules_of(name):
        return json.loads(cluster.kubectl("get", "clusterrole", name, "-ojson").stdout).get("rules") or []

    def exists(name):
        return cluster.request("GET", f"{BINDINGS}/{name}").status == 200

    source = lambda name: cluster_role(name, {"rules": EVERYTHING}, labels={"to": "top"})  # noqa: E731
    top = cluster_role("top", {"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"to": "top"}}]}})
    with cluster.controller_manager("clusterrole-aggregation-controller", "garbage-collector-controller") as manager:
        apply(source("one"), source("two"), top, binding("sre", "sre", role="top"))
        manager.wait_for("the aggregation", lambda: rules_of("top"))
        assert delete(cluster, "clusterrole", "one").returncode == 0
        apply({**top, "rules": []})
        assert "loses admin access" in delete(cluster, "clusterrole", "two").stderr
        assert "loses admin access" in cluster.kubectl("label", "clusterrole", "two", "to-", check=False).stderr
        cluster.kubectl("annotate", "clusterrole", "two", f"{maps.ALLOW_REMOVAL}={SRE}")
        assert delete(cluster, "clusterrole", "two").returncode == 0
        manager.wait_for("the rules to follow", lambda: not rules_of("top"))

        apply(cluster_role("owner", {}))
        uid = json.loads(cluster.kubectl("get", "clusterrole", "owner", "-ojson").stdout)["metadata"]["uid"]
        owners = [{"apiVersion": top["apiVersion"], "kind": "ClusterRole", "name": "owner", "uid": uid}]
        apply(binding("unmapped", "nobody", ownerReferences=owners), binding("needed", "sre", ownerReferences=owners))
        denied = enforcing.metric("blocked_changes_total")
        cluster.kubectl("delete", "clusterrole", "owner")
        manager.wait_for(
            "the collection", lambda: not exists("unmapped") and enforcing.metric("blocked_changes_total") > denied
        )
        assert exists("needed")
        apply(binding("successor", "oncall"))
        manager.wait_for("the collector's next try", lambda: not exists("needed"))


def test_a_loss_while_no_replica_ran_stays_open_until_it_is_restored(apply, enforcing, cluster):
    apply(binding("sre", "sre"))
    wait_until_stored(cluster)
    enforcing.kill_pods()
    assert delete(cluster, "clusterrolebinding", "sre").returncode == 0, "its webhook fails open"
    enforcing.start_pods()
    assert cluster.write_roles(maps.GOOD).status == 200, "the entry now looks harmless"
    wait_for("the gauge", lambda: enforcing.metric("open_binding_losses") == 2)
    assert enforcing.metric("unreviewed_changes_total", verdict="unguarded") == 1
    [record] = enforcing.report("audit", "--verdict", "unguarded")
    assert (record["object"], record["findings"][0]["arn"]) == ("ClusterRoleBinding sre", SRE)

    report = enforcing.report("restore", "--yes")
    assert (report["result"], report["changes"][0]["arn"], report["rbac"][0]["subjects"][0]["name"]) == (
        "restored",
        SRE,
        "sre",
    )
    assert "sre by ClusterRoleBinding sre" in enforcing.command("show").stdout
    wait_for("the gauge", lambda: enforcing.metric("open_binding_losses") == 0)


def test_of_two_bindings_that_are_deleted_at_once_one_stays(apply, enforcing, cluster):
    with ThreadPoolExecutor() as pool:
        for _ in range(15):
            apply(binding("sre", "sre"), binding("twin", "oncall"))
            replies = pool.map(lambda name: cluster.request("DELETE", f"{BINDINGS}/{name}"), ["sre", "twin"])
            assert sorted(reply.status for reply in replies) == [200, 403]


@pytest.mark.parametrize("order", ["binding, binding", "map, binding", "binding, map"])
def test_a_write_that_another_replica_has_allowed_counts_before_it_is_stored(apply, enforcing, cluster, order):
    """The reviews are sent by hand, so that the first write is still on its way during the second."""
    apply(binding("sre", "sre"), binding("twin", "oncall"))

    def deletion(name):
        request = {"uid": name, "operation": "DELETE", "kind": {"kind": "ClusterRoleBinding"}}
        request |= {"oldObject": cluster.request("GET", f"{BINDINGS}/{name}").json, "userInfo": {"username": "pat"}}
        return {"apiVersion": "admission.k8s.io/v1", "request": request}

    def answer(pod, review):
        reply = post(unverified_connection(pod.port), json.dumps(review).encode(), enforcing.review_path())
        return json.loads(reply[1])["response"]

    leaves_sre = maps.review(cluster.stored(), maps.config_map(maps.GOOD + maps.entry("sre", "sre", "oncall")))
    first, second = {
        "binding, binding": (deletion("sre"), deletion("twin")),
        "map, binding": (leaves_sre, deletion("twin")),
        "binding, map": (deletion("twin"), leaves_sre),
    }[order]
    wait_for("both replicas to see the bindings", lambda: answer(enforcing.pods[0], first)["allowed"])
    assert answer(enforcing.pods[1], first)["allowed"], "a write is no rival to its own retry"
    denial = answer(enforcing.pods[1], second)["status"]["message"]
    assert f"{SRE} loses admin access" in denial and "was allowed a moment ago" in denial
    if order == "binding, binding":
        wait_for("the first write to count as failed", lambda: answer(enforcing.pods[1], second)["allowed"])


def test_an_approval_with_no_end_lifts_one_loss_and_one_with_an_end_any_number(enforcing, cluster):
    with_spot = WITH_SRE + maps.node("spot")
    cluster.write_roles(with_spot, {maps.ALLOW_REMOVAL: maps.ROLE + "spot"})
    assert [cluster.write_roles(roles).status for roles in (WITH_SRE, with_spot)] == [200, 200]
    assert "is used up for" in cluster.write_roles(WITH_SRE).json["message"]
    wait_for("the gauge", lambda: enforcing.metric("override_armed") == 0)
    enforcing.kill_pods()
    enforcing.start_pods()
    denial = cluster.write_roles(WITH_SRE).json["message"]
    assert not any(row["removalApproved"] for row in enforcing.report("show")["principals"])

    cluster.shell(printed_command(denial))
    assert [cluster.write_roles(roles).status for roles in (WITH_SRE, with_spot, WITH_SRE)] == [200, 200, 200]
    assert enforcing.report("status")["openLosses"] == []


def test_an_upgrade_from_the_first_release_protects_bindings_unless_told_to_warn(apply, release, cluster):
    apply(binding("sre", "sre"))
    release.helm("install", "--create-namespace", NAME, ROOT / "tests/stored/chart-513f729.tgz")
    release.helm("upgrade", NAME, CHART, "--reset-then-reuse-values", WITH_IMAGE)
    release.serve()
    release.start_pods()
    release.wait_for_status(None)
    policies = [hook["failurePolicy"] for hook in cluster.request("GET", CONFIGURATION).json["webhooks"]]
    assert policies == ["Fail", "Ignore", "Ignore"]
    assert cluster.write_roles(maps.NO_NODES).status == 403
    assert delete(cluster, "clusterrolebinding", "sre").returncode == 1

    release.apply_chart(rules={"bindingsMode": "warn"})
    release.roll()
    wait_until_stored(cluster)
    warned = delete(cluster, "clusterrolebinding", "sre")
    assert warned.returncode == 0 and "would be denied" in warned.stderr
    wait_for("the gauges", lambda: (release.metric("open_binding_losses"), release.metric("nodes_known")) == (2, 2))
    assert release.metric("unreviewed_changes_total") == 0
    release.command("restore", "--accept", SRE)
    wait_for("the gauge", lambda: release.metric("open_binding_losses") == 0)
