import copy
import re
import socket

import pytest

from harness import maps
from harness.paths import ROOT
from harness.processes import Daemon, wait_for

from .test_doctor import BOTH, least_policy

WRITES = ("eks:Update", "eks:Create", "eks:Associate", "eks:Delete", "eks:Disassociate")


def writes(cloud):
    return [call.removeprefix("eks:") for call in cloud.conditions.calls if call.startswith(WRITES)]


@pytest.fixture
def locked_out(cloud):
    """No guard was ever installed, and the map is empty."""
    cloud.write("[]")
    return cloud


def test_a_real_lockout_is_rescued_restored_and_withdrawn(cloud, release):
    release.install(mode="warn").wait_for_status("warn_mode")
    wait_for("the first version", lambda: release.report("history"))
    cloud.write("[]")
    release.kill_pods()
    assert cloud.whoami(cloud.ops) is None
    cloud.eks.update_seconds, cloud.eks.entry_seconds, cloud.conditions.throttle_every = 2, 2, 5
    cloud.conditions.policy = least_policy("rescue")

    declined = cloud.command(cloud.ops, "rescue", "--cluster=prod", stdin="n\n")
    assert declined.returncode == 1 and "CANNOT BE UNDONE" in declined.stderr and cloud.eks.arn in declined.stderr
    assert cloud.command(cloud.ops, "rescue", "--cluster=prod").returncode == 2 and not writes(cloud)

    broken = cloud.cluster.folder / "broken.kubeconfig"
    broken.write_text("{not yaml")
    result = cloud.command(cloud.ops, "rescue", "--cluster=prod", stdin="y\ny\n", KUBECONFIG=str(broken))
    assert result.returncode == 0 and "waiting for EKS" in result.stderr, result
    assert cloud.cluster.stored()["data"]["mapRoles"] == maps.GOOD and cloud.eks.mode == BOTH
    assert cloud.whoami(cloud.ops)["username"] == "guard-rescue:ops:pat"

    cloud.conditions.calls.clear()
    again = cloud.report(cloud.ops, "rescue", "--yes")
    assert (again["steps"], again["withdraw"], writes(cloud)) == ([], result.stdout.splitlines()[-1], [])
    cloud.shell(cloud.ops, again["withdraw"])
    assert cloud.whoami(cloud.ops)["username"] == "admin:pat"


def test_a_caller_who_can_write_the_map_changes_nothing_in_aws(cloud):
    report = cloud.report(cloud.ops, "rescue", "--yes")
    assert (report["result"], report["withdraw"], writes(cloud)) == ("rescued", None, [])


def test_with_no_guard_it_offers_the_node_roles_that_eks_knows(locked_out):
    cloud = locked_out
    cloud.eks.makes_node_entries = False
    cloud.eks.node_group("windows", cloud.account.role("win"), "WINDOWS_CORE_2022_x86_64")
    cloud.eks.fargate_profile("jobs", cloud.account.role("jobs"))
    cloud.cluster.kubectl("delete", "configmap", "aws-auth", "-n", "kube-system")
    report = cloud.report(cloud.ops, "rescue", "--yes")
    assert "nothing was restored" in report["notes"][0] and len(report["repairs"][0]["changes"]) == 3
    groups = [cloud.whoami(cloud.account.assume(arn))["groups"] for arn in cloud.eks.compute]
    assert all("system:nodes" in own for own in groups)
    assert "eks:kube-proxy-windows" in groups[1] and "system:node-proxier" in groups[2]


def test_in_api_mode_it_leaves_the_map_and_gives_commands_for_the_nodes(locked_out):
    cloud = locked_out
    cloud.eks.makes_node_entries = False
    cloud.eks.switch("API")
    report = cloud.report(cloud.ops, "rescue", "--yes")
    assert (report["repairs"], writes(cloud)) == ([], ["CreateAccessEntry", "AssociateAccessPolicy"])
    cloud.shell(cloud.ops, report["notes"][-1].split("To give it one: ")[1])
    assert "system:nodes" in cloud.whoami(cloud.account.assume(cloud.nodes))["groups"]


@pytest.mark.parametrize("region", ["eu-west-1", "cn-north-1"])
@pytest.mark.parametrize("source", ["dry run", "runbook"])
def test_the_printed_commands_work_with_a_path_a_partition_and_a_slow_update(locked_out, region, source):
    cloud = locked_out
    cloud.reset(region)
    me = cloud.account.assume(cloud.account.role("AWSReservedSSO_Admin_0a1b", "/aws-reserved/sso.amazonaws.com/"))
    cloud.eks.update_seconds = 3
    if source == "dry run":
        dry_run = cloud.command(me, "rescue", "--cluster=prod", "--dry-run").stdout
        script = dry_run.split("\nNotes:")[0]
    else:
        script = (
            "CLUSTER=prod\n"
            + re.search(r"By hand.*?```sh\n(.*?)```", (ROOT / "docs/runbook.md").read_text(), re.DOTALL)[1]
        )
    assert not writes(cloud)
    cloud.shell(me, script)
    assert cloud.kubectl(me, "get", "configmap", "aws-auth", "-n", "kube-system").returncode == 0


def test_it_can_be_cut_off_in_any_step_and_run_again(locked_out, tmp_path):
    cloud = locked_out
    cloud.eks.update_seconds = 4
    command = [cloud.binary, "rescue", "--cluster=prod", "--yes"]
    with Daemon(command, tmp_path / "log", cloud.env(cloud.ops)) as first:
        first.wait_for("the update", lambda: cloud.eks.updates)
    cloud.conditions.seconds_a_call = 0.5
    with Daemon(command, tmp_path / "log", cloud.env(cloud.ops)) as second:
        cloud.conditions.denied = {"eks:AssociateAccessPolicy"}
        second.wait_for("the entry", lambda: cloud.ops.iam_arn in cloud.eks.entries)
    wait_for("the last call to end", lambda: cloud.endpoint.at_once == 0)
    cloud.conditions.seconds_a_call, cloud.conditions.denied = 0, set()
    report = cloud.report(cloud.ops, "rescue", "--yes")
    assert len(cloud.eks.updates) == len(report["steps"]) == 1 and "delete-access-entry" in report["withdraw"]


def test_it_takes_back_only_its_own_empty_entry(locked_out):
    cloud, me = locked_out, locked_out.ops
    cloud.conditions.denied = {"eks:AssociateAccessPolicy"}
    report = cloud.report(me, "rescue", "--yes", status=2)
    assert "taken back" in report["message"] and me.iam_arn not in cloud.eks.entries and not report["withdraw"]

    cloud.conditions.denied = {"eks:AssociateAccessPolicy", "eks:DeleteAccessEntry"}
    report = cloud.report(me, "rescue", "--yes", status=2)
    assert "still there" in report["message"] and "delete-access-entry" in report["withdraw"]

    del cloud.eks.entries[me.iam_arn]
    theirs = copy.deepcopy(cloud.eks.create_entry(me.iam_arn))
    for denied in [set(), {"eks:DescribeAccessEntry", "eks:ListAssociatedAccessPolicies"}]:
        cloud.conditions.denied = {"eks:AssociateAccessPolicy", *denied}
        cloud.report(me, "rescue", "--yes", status=2)
        assert cloud.eks.entries[me.iam_arn] == theirs


@pytest.mark.parametrize("namespaces", [None, ["dev"]])
def test_an_entry_that_was_there_is_as_before_once_withdrawn(locked_out, namespaces):
    cloud, me = locked_out, locked_out.ops
    cloud.eks.switch(BOTH)
    entry = cloud.eks.create_entry(me.iam_arn, groups=["dev"], username="dev")
    if namespaces:
        cloud.eks.associate(me.iam_arn, cloud.eks.admin_policy, {"type": "namespace", "namespaces": namespaces})
    before = copy.deepcopy(entry)
    cloud.shell(me, cloud.report(me, "rescue", "--yes")["withdraw"])
    assert cloud.eks.entries[me.iam_arn] == before


def test_it_refuses_before_anything_irreversible(cloud):
    karpenter = cloud.account.role("karpenter")
    sso = cloud.account.assume(cloud.account.role("AWSReservedSSO_A_1", "/aws-reserved/sso.amazonaws.com/"))
    cloud.write(maps.node("karpenter"))

    def refusal(identity, *arguments):
        return cloud.report(identity, "rescue", "--yes", *arguments, status=1)["message"]

    assert "node group workers" in refusal(cloud.account.assume(cloud.nodes))
    assert "role of nodes" in refusal(cloud.account.assume(karpenter))
    assert "role/team/ops" in refusal(cloud.ops, "--principal", maps.ROLE + "opss")
    cloud.conditions.denied = {"iam:GetRole", "iam:ListRoles"}
    assert "lacks its path" in refusal(sso)
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setitem(cloud.endpoint.where, "endpoint", f"https://127.0.0.1:{closed.getsockname()[1]}")
        assert "nothing was changed" in cloud.command(cloud.ops, "rescue", "--cluster=prod", "--yes").stderr
    assert not writes(cloud)


def test_a_failed_update_another_principal_and_the_creator(locked_out):
    cloud = locked_out
    cloud.eks.fails_updates = True
    assert "The update failed" in cloud.report(cloud.ops, "rescue", "--yes", status=2)["message"]

    cloud.eks.fails_updates, cloud.eks.creator = False, cloud.ops.iam_arn
    sam = cloud.account.user("sam")
    report = cloud.report(sam, "rescue", "--yes", "--principal", cloud.ops.session_arn)
    assert (report["result"], report["principal"]) == ("granted", cloud.ops.iam_arn)
    assert report["withdraw"] is None, "EKS made that entry itself"
    assert cloud.whoami(sam) is None and cloud.report(sam, "rescue", "--yes")["result"] == "rescued"
