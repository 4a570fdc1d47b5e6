"""What `status`, `restore` and `add` claim: with a loss open, with the guard down, and beside another webhook."""

import json
import re

import pytest
import yaml
from support import NODES, OPS, SRE, flushed, settled_history, wait_until_stored

from harness import maps, objects
from harness.control_plane import AWS_AUTH
from harness.processes import free_port, run, wait_for
from harness.release import CONFIGURATION

OTHER = "eks-aws-auth-configmap-validation-webhook.amazonaws.com"


@pytest.fixture
def add_dead_webhook(guard, cluster):
    def add():
        [own, *_] = cluster.request("GET", CONFIGURATION).json["webhooks"]
        webhook = {**own, "name": OTHER, "clientConfig": {"url": f"https://127.0.0.1:{free_port()}"}}
        webhook["matchConditions"] = own["matchConditions"][:1]
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
        cluster.kubectl("create", "-f-", stdin=json.dumps({**head, "metadata": {"name": "a"}, "webhooks": [webhook]}))

    yield add
    cluster.kubectl("delete", "validatingwebhookconfiguration", "a", "--ignore-not-found")


def test_another_webhooks_failure_is_not_blamed_on_the_guard(guard, cluster, add_dead_webhook):
    settled_history(guard, 1)
    guard.unregister()
    cluster.write_roles(maps.NO_NODES)
    guard.apply_chart()
    guard.wait_for_status(None)
    add_dead_webhook()
    guard.wait_for_status("other_webhook")
    assert OTHER in guard.report("status")["message"]
    refused = guard.report("restore", "--yes")
    assert refused["result"] == "refused" and f'"{OTHER}", which is not the guard' in refused["message"]


def test_a_terminating_map_is_not_protected(guard, cluster):
    cluster.request("PATCH", AWS_AUTH, {"metadata": {"finalizers": ["example.test/hold"]}})
    guard.command("allow", "*", "--", "kubectl", "delete", "cm", "aws-auth", "-n", "kube-system", "--wait=false")
    try:
        report = guard.report("status")
        assert report["cause"] == "terminating" and "example.test/hold" in str(report["notes"])
    finally:
        cluster.request("PATCH", AWS_AUTH, {"metadata": {"finalizers": None}})


def test_the_admins_log_line_does_not_grow_with_the_bindings(guard, cluster):
    subjects = [f"--group=group-{n}" for n in range(500)]
    cluster.kubectl("create", "clusterrolebinding", "many", "--clusterrole=cluster-admin", *subjects)
    try:
        lines = lambda: guard.pods[0].logged("admins by ClusterRoleBinding")  # noqa: E731
        line = wait_for("the line", lambda: [line for line in lines() if line["groupCount"] > 500])[0]
        assert len(line["groups"]) == 20
    finally:
        cluster.kubectl("delete", "clusterrolebinding", "many")


def take_down(guard):
    """Leaves the history as it is, with nothing to stop or to record a write."""
    settled_history(guard, 1)
    guard.kill_pods()
    guard.unregister()


def arns(losses):
    return sorted(loss["arn"] for loss in losses)


def test_an_open_loss_comes_first_and_fails_status_until_it_is_closed(guard, cluster):
    healthy = guard.report("status")
    assert (healthy["healthy"], healthy["openLosses"]) == (True, [])
    assert healthy["message"].startswith("Protected") and "only the map is protected" in healthy["message"]

    take_down(guard)
    cluster.write_roles(maps.viewer("dev"))
    guard.install().wait_for_status(None)
    status = guard.command("status", check=False)
    first_line = status.stdout.splitlines()[0]
    assert status.returncode == 1 and NODES in first_line and OPS in first_line and "Protected" not in status.stdout
    assert "--aws" not in status.stdout
    report = guard.report("status")
    assert (report["healthy"], report["protected"], arns(report["openLosses"])) == (False, True, [NODES, OPS])
    fleet = guard.command("status", "--all-contexts", check=False)
    assert fleet.returncode == 1 and "0 of 1 healthy" in fleet.stdout and "open_loss" in fleet.stdout

    guard.command("restore", "--arn", "role/nodes", "--yes")
    assert arns(guard.report("status")["openLosses"]) == [OPS]
    guard.command("restore", "--accept", "role/ops")
    assert guard.command("status").stdout.startswith("Protected")


def test_every_command_lists_the_same_losses_with_the_guard_down(apply, guard, cluster):
    apply(objects.binding("sre", "sre"))
    wait_until_stored(cluster)
    take_down(guard)
    cluster.kubectl("delete", "clusterrolebinding", "sre")
    cluster.write_roles(cluster.stored()["data"]["mapRoles"].replace(maps.node("nodes"), ""))

    status = guard.report("status")
    assert arns(status["openLosses"]) == [NODES, SRE] and "a loss is open" in status["message"].splitlines()[0]
    restore = guard.report("restore", "--arn", OPS, "--dry-run")
    assert restore["leftAlone"] == status["openLosses"]
    rows = [row for version in guard.report("history") for row in (version, *version["afterwards"])]
    assert sorted(arn for row in rows for arn in row["openLosses"]) == [NODES, SRE]


def test_status_is_not_healthy_if_it_cannot_read_the_history(apply, guard, cluster):
    settled_history(guard, 1)
    rules = [{"apiGroups": ["", "apps", objects.RBAC], "resources": ["*"], "verbs": ["*"]}]
    apply(
        objects.cluster_role("no-history", {"rules": rules}),
        objects.binding("no-history", "system:serviceaccounts:default", role="no-history"),
    )
    cluster.request("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "operator"}})
    token = cluster.kubectl("create", "token", "operator").stdout.strip()
    env = {**cluster.env, "KUBECONFIG": str(cluster.kubeconfig_for("operator", token))}
    result = run(guard.binary, "status", "--output=json", env=env, check=False)
    report = json.loads(result.stdout)
    assert (result.returncode, report["protected"], report["healthy"], report["openLosses"]) == (1, True, False, None)
    assert "the history was not read" in report["message"]


def test_a_short_arn_must_name_one_principal(guard, cluster):
    elsewhere = NODES.replace("111122223333", "444455556666")
    cluster.write_roles(maps.GOOD + maps.node("nodes").replace(NODES, elsewhere) + maps.viewer("dev"))
    settled_history(guard, 2)
    cluster.write_roles(maps.GOOD + maps.node("nodes").replace(NODES, elsewhere))
    settled_history(guard, 3)
    take_down(guard)
    cluster.write_roles(maps.NO_NODES)

    for flag in "--arn", "--accept":
        ambiguous = guard.command("restore", flag, "role/nodes", "--yes", check=False)
        assert ambiguous.returncode == 2 and NODES in ambiguous.stderr and elsewhere in ambiguous.stderr
    assert "no principal role/node;" in guard.command("restore", "--arn", "role/node", check=False).stderr
    guard.command("restore", "--accept", elsewhere)
    report = guard.report("restore", "--arn", "role/nodes", "--arn", "role/dev", "--yes")
    assert arns(report["changes"]) == [maps.ROLE + "dev", NODES]


def test_a_binding_that_restore_will_write_is_shown_as_yaml(apply, guard, cluster):
    apply(objects.binding("sre", "sre"))
    wait_until_stored(cluster)
    take_down(guard)
    cluster.kubectl("delete", "clusterrolebinding", "sre")
    shown = re.search(r"RBAC, as it will be:\n((?:  .*\n)+)", guard.command("restore", "--dry-run").stdout)[1]
    assert "\n  kind: ClusterRoleBinding\n" in shown
    assert [yaml.safe_load(shown)] == guard.report("restore", "--dry-run")["rbac"]


def test_add_refuses_to_make_an_admin_of_a_role_that_nodes_use(guard, cluster):
    cluster.request("POST", objects.NODES, objects.node("unmapped"))
    objects.request_certificate(cluster, "unmapped", "spot")
    stored = cluster.stored()
    try:
        for role in "nodes", "eks/nodes", "spot":
            refusal = guard.command("add", maps.ROLE + role, "--as=admin", "--yes", check=False)
            assert refusal.returncode == 1 and "is the role of nodes" in refusal.stdout, refusal
    finally:
        cluster.kubectl("delete", "nodes,csr", "-l", objects.LABEL)
    assert cluster.stored() == stored


@pytest.mark.parametrize("is_down", [False, True], ids=["guard up", "guard down"])
def test_add_is_recorded_once_as_a_grant_and_speaks_of_no_loss(guard, cluster, is_down):
    settled_history(guard, 1)
    if is_down:
        guard.kill_pods()
    added = guard.command("add", SRE, "--as=admin", stdin="y\n")
    assert not re.search("loss|lost|restor", added.stdout + added.stderr, re.IGNORECASE), added
    assert SRE in cluster.stored()["data"]["mapRoles"]
    flushed(guard)
    [record] = guard.report("audit", "--all")
    assert (record["activity"], record["summary"], record["count"]) == (["granted"], "gave admin access to role/sre", 1)
