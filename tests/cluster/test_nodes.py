"""EKS removes a role with its last managed node group, while other nodes still use it."""

import json

import pytest
from support import NODES, printed_command

from harness import maps, objects
from harness.paths import ROOT
from harness.processes import wait_for
from harness.release import NAME

MANAGED, FARGATE = {"eks.amazonaws.com/nodegroup": "main"}, {"eks.amazonaws.com/compute-type": "fargate"}
STATES = f"/apis/aws-auth-guard.io/v1/namespaces/{NAME}/awsauthstates"


@pytest.fixture
def join(cluster):
    def join(name, role=None, labels=None, is_ready=True):
        uid = cluster.request("POST", objects.NODES, objects.node(name, labels, is_ready)).json["metadata"]["uid"]
        if role:
            objects.request_certificate(cluster, name, role)
        return uid

    yield join
    cluster.kubectl("delete", "nodes,csr", "-l", objects.LABEL)


def eks_removes_the_role(cluster, query="?dryRun=All"):
    return cluster.write_roles(maps.NO_NODES, query=query, user="eks:node-manager")


def wait_until_unknown(release, count):
    gauges = lambda pod: (pod.metric("nodes_known"), pod.metric("nodes_with_unknown_role"))  # noqa: E731
    wait_for(f"{count} unknown roles", lambda: all(gauges(pod) == (1, count) for pod in release.pods))


def test_eks_is_excused_only_while_no_other_ready_node_may_use_the_role(join, guard, cluster, tmp_path):
    join("managed", "nodes", MANAGED)
    join("pod", "nodes", FARGATE)
    join("broken", "nodes", is_ready=False)
    join("elsewhere", "other")
    join("old-managed", labels=MANAGED)
    join("old-broken", is_ready=False)
    wait_until_unknown(guard, 2)
    assert eks_removes_the_role(cluster).status == 200
    cluster.kubectl("delete", "node", "old-managed", "old-broken")
    # The count passes through 1 on its way down, which must not be taken for the next node.
    wait_until_unknown(guard, 0)
    join("karpenter")
    wait_until_unknown(guard, 1)
    denial = eks_removes_the_role(cluster).json["message"]
    assert "1 whose role is unknown, 1 outside managed node groups and Fargate (karpenter)" in denial
    assert NODES in printed_command(denial)
    assert "2 Ready nodes use the role, not counting 1 whose role" in cluster.write_roles(maps.NO_NODES).text
    shown = guard.report("show")
    assert (shown["principals"][0]["readyNodes"], shown["nodesWithUnknownRole"], shown["notChecked"][-1]) == (
        2,
        1,
        "nodes",
    )
    plan = ["plan", ROOT / "tests/cases/plans/last-node-group.json", "--live"]
    [finding] = guard.report(*plan)["findings"]
    assert finding["severity"] == "blocked" and "role is unknown" in finding["message"]

    objects.request_certificate(cluster, "karpenter", "nodes")
    wait_until_unknown(guard, 0)
    denial = eks_removes_the_role(cluster, "").json["message"]
    assert "3 Ready nodes use the role, 1 outside managed node groups and Fargate (karpenter)" in denial
    assert "Move those nodes" in denial and "READY NODES" in guard.command("show").stdout
    [finding] = guard.report(*plan)["findings"]
    assert (finding["severity"], finding["kind"]) == ("blocked", "shared_node_role") and "karpenter" in finding[
        "message"
    ]

    assert guard.metric("nodes_without_access") == 0, "the role that was never in the map may have an access entry"
    cluster.shell(printed_command(denial))
    assert eks_removes_the_role(cluster, "").status == 200
    wait_for("the alert's gauge", lambda: guard.metric("nodes_without_access") == 6)
    guard.command("restore", "--arn", NODES, "--yes")
    wait_for("the alert's gauge", lambda: guard.metric("nodes_without_access") == 0)


def test_a_role_outlives_its_request_and_every_replica_but_not_its_node(join, guard, cluster):
    def stored():
        return json.dumps(cluster.request("GET", STATES).json["items"])

    uid = join("karpenter", "nodes")
    wait_for("the role to be stored", lambda: uid in stored())
    cluster.kubectl("delete", "csr", "-l", objects.LABEL)
    guard.kill_pods()
    guard.start_pods()
    wait_until_unknown(guard, 0)
    assert eks_removes_the_role(cluster).status == 403
    assert guard.report("show")["principals"][0]["readyNodes"] == 1

    cluster.kubectl("delete", "node", "karpenter")
    join("karpenter")
    wait_until_unknown(guard, 1)
    assert "0 Ready nodes use the role, not counting 1" in eks_removes_the_role(cluster).json["message"]
    wait_for("the role to be forgotten", lambda: uid not in stored())


def test_without_tracking_eks_is_excused(join, release, cluster):
    join("karpenter")
    release.install(nodes={"track": False}, replicaCount=1).wait_for_status(None)
    assert eks_removes_the_role(cluster).status == 200


def test_without_the_rights_it_serves_as_before_and_knows_nothing_of_nodes(join, release, cluster):
    join("karpenter", "nodes")
    release.apply_chart()
    rules = json.loads(cluster.kubectl("get", "clusterrole", NAME, "-ojson").stdout)["rules"]
    kept = [rule for rule in rules if rule["resources"] not in (["nodes"], ["certificatesigningrequests"])]
    cluster.kubectl("patch", "clusterrole", NAME, "-p", json.dumps({"rules": kept}))
    release.start_pods(1)
    release.wait_for_status(None)
    wait_for("the complaint", lambda: release.pods[0].logged("cannot watch nodes"))
    assert release.metric("nodes_known") == 0 and eks_removes_the_role(cluster).status == 200
    denial = cluster.write_roles(maps.NO_NODES)
    assert denial.status == 403 and "Ready node" not in denial.text
