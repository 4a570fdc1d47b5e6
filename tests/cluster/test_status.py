"""`status` and `restore` beside someone else's webhook, and on a map that is on its way out."""

import json

import pytest
from support import settled_history

from harness import maps
from harness.control_plane import AWS_AUTH
from harness.processes import free_port, wait_for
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
