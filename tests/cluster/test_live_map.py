"""Admins from RBAC, the gauges, and the commands that read the live map."""

import json

import pytest
from support import NODES

from harness import maps
from harness.processes import wait_for
from harness.release import NAME

SRE, PAT, DEV = (
    maps.entry("sre", "sre", "sre"),
    maps.entry("pat", "pat"),
    maps.entry("dev", "dev", "dev", "system:authenticated"),
)


@pytest.fixture
def bindings(cluster):
    """Request it before a guard, so that the objects go after the webhook."""
    cluster.kubectl("create", "clusterrole", "everything", "--verb=*", "--resource=*.*")
    cluster.kubectl("create", "clusterrole", "core-only", "--verb=*", "--resource=*")
    subjects = {
        "sre-admins": "everything --group=sre",
        "devs": "core-only --group=dev",
        "pat-admin": "cluster-admin --user=pat",
    }
    for name, rest in subjects.items():
        cluster.shell(f"kubectl create clusterrolebinding {name} --clusterrole={rest}")
    yield
    remove = ["delete", "clusterrolebinding", *subjects, "everyone", "--ignore-not-found"]
    wait_for("the bindings to go", lambda: cluster.kubectl(*remove, check=False).returncode == 0)
    cluster.kubectl("delete", "clusterrole", "everything", "core-only", "--ignore-not-found")


def test_admins_follow_the_bindings(bindings, guard, cluster):
    cluster.kubectl(
        "create", "clusterrolebinding", "everyone", "--clusterrole=cluster-admin", "--group=system:authenticated"
    )
    cluster.write_roles(maps.GOOD + SRE + PAT + DEV)
    wait_for("three admins on each replica", lambda: guard.metric("admins") == 6)
    assert "sre by ClusterRoleBinding sre-admins" in cluster.write_roles(maps.GOOD + PAT + DEV).text
    assert (
        "ClusterRoleBinding pat-admin"
        in cluster.write_roles(maps.GOOD + SRE + maps.entry("pat", "patricia") + DEV).text
    )
    assert "sre-admins" in guard.command("show").stdout
    assert cluster.write_roles(maps.GOOD + SRE + PAT).status == 200
    assert cluster.kubectl("delete", "clusterrole", "everything", check=False).returncode == 1
    cluster.kubectl("annotate", "clusterrole", "everything", f"{maps.ALLOW_REMOVAL}={maps.ROLE}sre")
    cluster.kubectl("delete", "clusterrole", "everything")
    wait_for("sre to be no admin", lambda: guard.metric("admins") == 4)
    assert cluster.write_roles(maps.GOOD + PAT).status == 200


def test_it_is_not_ready_before_it_knows_the_admins(release, cluster):
    release.apply_chart()
    role = json.loads(cluster.kubectl("get", "clusterrole", NAME, "-ojson").stdout)
    without_rbac = [rule for rule in role["rules"] if "clusterrolebindings" not in rule["resources"]]
    cluster.kubectl("patch", "clusterrole", NAME, "-p", json.dumps({"rules": without_rbac}))
    pod = release.launch()
    pod.wait_for("a certificate", lambda: pod.logged("serving a new certificate"))
    assert pod.get("/readyz") == (503, "the cluster's admin bindings have not been read yet\n")
    assert pod.get("/healthz")[0] == 200 and pod.metric("ready") == 0
    cluster.kubectl("patch", "clusterrole", NAME, "-p", json.dumps({"rules": role["rules"]}))
    pod.wait_for("readiness", pod.is_ready)


def test_check_gives_the_webhooks_verdict_from_the_installed_settings(release, cluster):
    cluster.write_roles(maps.GOOD + SRE + DEV)
    rules = {"adminGroups": ["sre"], "protect": ["*/dev"], "creatorArns": [maps.ROLE + "creator"]}
    release.install(rules=rules).wait_for_status(None)
    for roles, status in (
        (maps.GOOD + SRE, 403),
        (maps.GOOD + DEV, 403),
        (maps.GOOD + SRE + DEV + maps.viewer("creator"), 403),
        (maps.GOOD + SRE + DEV + maps.viewer("other"), 200),
    ):
        checked = release.command("check", "-", stdin=json.dumps(maps.config_map(roles)), check=False)
        assert (cluster.write_roles(roles, query="?dryRun=All").status, checked.returncode) == (
            status,
            int(status == 403),
        )


def test_allow_and_the_gauges(guard, cluster):
    assert "24 hours" in guard.command("allow", "*", "--for", "2d", check=False).stderr
    assert "must list ARNs" in guard.command("allow", "true", check=False).stderr
    guard.command("allow", NODES, "--for", "10m")
    wait_for("the gauge", lambda: guard.metric("override_armed") == 2)
    assert NODES in guard.report("status")["notes"][0]
    assert cluster.write_roles(maps.NO_NODES, query="?dryRun=All").status == 200
    guard.command("allow", "--clear")
    assert cluster.write_roles(maps.NO_NODES).status == 403
    cluster.write_roles(maps.GOOD + maps.node("spot") + maps.admin("with/path"))
    gauges = ("override_armed", "node_roles", "admins", "defects")
    wait_for("the gauges", lambda: [guard.metric(name) for name in gauges] == [0, 4, 2, 2])
