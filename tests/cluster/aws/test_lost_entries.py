"""Which losses in AWS open, what the commands say of them, and what exactly `restore --aws` puts back."""

import itertools
import json
import re

from harness import objects
from harness.aws.eks import require
from harness.processes import run

from .watching import Watched

EDIT_POLICY = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSEditPolicy"


def delete_with_entry(cloud, arn):
    cloud.eks.entries.pop(arn, None)
    cloud.account.delete_role(arn)


def test_deleting_a_role_with_its_entry_opens_a_loss_unless_its_node_group_went_too(cloud, release):
    pinned, karpenter, dev, batch = (cloud.account.role(name) for name in ("break-glass", "karpenter", "dev", "batch"))
    cloud.eks.node_group("batch", batch)
    watched = Watched(cloud, release, rules={"protect": [pinned]})
    cloud.eks.create_entry(pinned, groups=["viewers"])
    cloud.eks.create_entry(dev, groups=["viewers"])
    cloud.eks.create_entry(karpenter, "EC2_LINUX")
    cloud.cluster.request("POST", objects.NODES, objects.node("of-unknown-role"))
    try:
        assert watched.once(0) == []
        for arn in watched.sre, pinned, karpenter, dev:
            delete_with_entry(cloud, arn)
        assert watched.once(1) == sorted([watched.sre, pinned, karpenter])
        assert [record["verdict"] for record in release.report("audit")] == ["unguarded"]
    finally:
        cloud.cluster.kubectl("delete", "nodes", "-l", objects.LABEL)

    cloud.eks.delete_node_group("batch")
    delete_with_entry(cloud, batch)
    assert watched.once(1) == sorted([watched.sre, pinned, karpenter])


def test_restore_says_what_to_do_about_a_deleted_role_and_both_commands_work(cloud, release):
    watched, retired = Watched(cloud, release), cloud.account.role("retired")
    cloud.eks.associate(cloud.eks.create_entry(retired).principal, cloud.eks.admin_policy)
    assert watched.once(0) == []
    for arn in watched.sre, retired:
        delete_with_entry(cloud, arn)
    assert watched.once(1) == sorted([watched.sre, retired])

    notes = "\n".join(watched.restore("--all", "--yes", status=1)["notes"])
    assert "IAM no longer has it" in notes
    cloud.account.role("sre", "/team/")
    for hint in f"--arn {watched.sre}", f"--accept {retired}":
        [command] = re.findall(rf"aws-auth-guard (restore .*{hint})$", notes, re.MULTILINE)
        cloud.report(cloud.ops, *command.split(), "--yes")
    assert watched.once(0) == []
    assert cloud.kubectl(cloud.account.assume(watched.sre), "get", "secrets", "-A").returncode == 0


def test_the_saved_username_groups_and_scopes_come_back_exactly(watched, cloud):
    eks, sre = cloud.eks, watched.sre
    eks.update_entry(sre, ["oncall"], sre)
    eks.associate(sre, EDIT_POLICY, {"type": "namespace", "namespaces": ["a"]})
    assert watched.once(0) == []
    before = watched.entries()

    del eks.entries[sre]
    assert watched.once(1) == [sre]
    watched.restore("--arn", "role/sre", "--yes")
    assert watched.entries() == before and watched.once(0) == []

    # An update resets what it leaves out, and associating a policy again replaces its scope.
    eks.update_entry(sre, ["later"], "")
    eks.entries[sre].policies.clear()
    eks.associate(sre, EDIT_POLICY, {"type": "namespace", "namespaces": ["b"]})
    assert watched.once(1) == [sre]
    cloud.shell(cloud.ops, "\n".join(watched.restore("--dry-run")["aws"][:1]))
    assert (eks.entries[sre].username, eks.entries[sre].groups) == (sre, ["later", "oncall"])
    eks.update_entry(sre, ["later"], "")
    watched.restore("--yes")
    entry = eks.entries[sre]
    assert (entry.username, entry.groups) == (sre, ["later", "oncall"])
    assert entry.policies[EDIT_POLICY]["namespaces"] == ["a", "b"] and watched.once(0) == []


def test_an_invalid_principal_is_tried_again_while_iam_catches_up(watched, cloud):
    before, attempts = watched.entries(), itertools.count()
    del cloud.eks.entries[watched.sre]
    lagging = "The specified principalArn is invalid: invalid principal."
    cloud.conditions.hook = lambda action: require(action != "eks:CreateAccessEntry" or next(attempts) >= 3, lagging)
    assert watched.restore("--yes")["result"] == "restored"
    assert watched.entries() == before and cloud.conditions.calls.count("eks:CreateAccessEntry") == 4


def test_every_command_gives_one_verdict_and_a_hint_with_aws(watched, cloud, release):
    def verdicts(result):
        return result.returncode, re.findall(r"^(Passed|Failed|Not known)\b", result.stdout, re.MULTILINE)

    def doctor():
        return cloud.command(cloud.ops, "doctor", "--cluster=prod")

    def watch_once(*flags):
        return run(*watched.command, "--once", *flags, env=watched.env, check=False)

    # The mode is API and there is no map, which is no defect.
    assert cloud.report(cloud.ops, "doctor", "--strict")["findings"] == []
    assert json.loads(watch_once("--strict", "--output=json").stdout)["findings"] == []
    assert verdicts(doctor()) == verdicts(watch_once()) == (0, ["Passed"])
    cloud.conditions.denied = {"eks:ListNodegroups"}
    assert verdicts(watch_once()) == (2, ["Not known"])
    cloud.conditions.denied = set()

    # One admin is left, so the loss is all that is wrong. Those that read AWS see it before the watcher does.
    del cloud.eks.entries[watched.sre]
    [loss] = cloud.report(cloud.ops, "doctor", status=1)["openLosses"]
    assert loss["arn"] == watched.sre
    assert cloud.report(cloud.ops, "status", "--aws", status=1)["openLosses"] == [loss]
    assert verdicts(doctor()) == verdicts(watch_once()) == (1, ["Failed"])
    assert release.report("status")["openLosses"] == release.report("restore")["leftAlone"] == [loss]
    for result in doctor(), watch_once(), *(release.command(name, check=False) for name in ("status", "restore")):
        hints = re.findall(r"aws-auth-guard restore .*", result.stdout)
        assert result.returncode == 1 and hints and all("--aws" in hint for hint in hints), result


def test_add_refuses_to_make_an_admin_of_a_node_groups_role(watched, cloud, release):
    stored = release.command("add", cloud.nodes, "--as=admin", "--yes", check=False)
    assert stored.returncode == 1 and "is the role of node" in stored.stdout and "aws eks" not in stored.stdout
    late = cloud.account.role("late")
    cloud.eks.node_group("late", late)
    assert "node group late" in cloud.report(cloud.ops, "add", late, "--as=admin", "--aws", status=1)["message"]
