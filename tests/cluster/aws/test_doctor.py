import json
import os
import pty
import re
import subprocess
import time

import pytest

from harness import maps
from harness.paths import ROOT

BOTH = "API_AND_CONFIG_MAP"
SSO_PATH = "/aws-reserved/sso.amazonaws.com/"


def kinds(report):
    return sorted((finding["severity"], finding["kind"]) for finding in report["findings"])


def least_policy(command):
    page = (ROOT / "docs/aws.md").read_text()
    text = re.search(rf"^### [^\n]*`{command}`.*?```json\n(.*?)```", page, re.DOTALL | re.MULTILINE)[1]
    return json.loads(
        text.replace("REGION", "eu-west-1").replace("ACCOUNT", "111122223333").replace("CLUSTER", "prod")
    )["Statement"]


def test_a_sound_cluster_passes_with_the_documented_rights_and_writes_nothing(cloud, release):
    sre = cloud.account.user("sre", "/people/")
    cloud.write(maps.GOOD, mapUsers=f"- {{userarn: '{sre.iam_arn}', username: sre, groups: [system:masters]}}")
    cloud.eks.fargate_profile("jobs", cloud.account.role("jobs"))
    cloud.eks.switch(BOTH)
    kubeconfig, stored = cloud.kubeconfig(), cloud.cluster.stored()
    cloud.conditions.policy = least_policy("doctor")

    unguarded = cloud.command(cloud.ops, "doctor", "--strict", KUBECONFIG=str(kubeconfig))
    assert unguarded.returncode == 1 and "guard_not_protecting" in unguarded.stdout, unguarded
    release.install().wait_for_status(None)
    report = cloud.report(cloud.ops, "doctor", "--strict")
    assert (kinds(report), report["notChecked"]) == ([("note", "fargate_by_entry_alone")], [])
    ways = {way["arn"]: (way["by"], way["node"], way["admin"], way["works"]) for way in report["principals"]}
    assert ways[cloud.nodes] == ("access_entry", True, False, True)
    assert ways[sre.iam_arn] == ways[maps.ROLE + "ops"] == ("map", False, True, True)
    assert cloud.cluster.stored() == stored
    assert all(re.match(r"\w+:(Describe|List|Get)", call) for call in cloud.conditions.calls)


def test_what_it_calls_broken_is_a_real_lockout(cloud):
    account, eks = cloud.account, cloud.eks
    renewed = account.role("AWSReservedSSO_Admin_fedcba9876543210", SSO_PATH)
    hidden, recreated, karpenter = account.role("hidden"), account.role("ci"), account.role("karpenter")
    cloud.write(
        maps.GOOD + maps.admin("AWSReservedSSO_Admin_0123456789abcdef") + maps.admin("hidden") + maps.node("karpenter")
    )
    eks.switch(BOTH)
    eks.create_entry(hidden)
    eks.create_entry(karpenter)
    eks.associate(eks.create_entry(recreated).principal, eks.admin_policy)
    eks.entries[recreated].created -= 60
    account.delete_role(recreated)
    account.role("ci")
    eks.node_group("late", account.role("late"))

    report = cloud.report(cloud.ops, "doctor", status=1)
    errors = {finding["kind"]: finding for finding in report["findings"] if finding["severity"] == "error"}
    assert {kind: finding["arn"].rsplit("/")[-1] for kind, finding in errors.items()} == {
        "principal_missing": "AWSReservedSSO_Admin_0123456789abcdef",
        "entry_older_than_principal": "ci",
        "entry_hides_map": "hidden",
        "node_role_with_standard_entry": "karpenter",
        "node_without_access": "late",
    }
    assert renewed in errors["principal_missing"]["message"]
    assert ("warning", "single_admin") in kinds(report)
    assert [cloud.whoami(account.assume(arn)) for arn in (renewed, recreated, maps.ROLE + "late")] == [None] * 3
    assert [cloud.whoami(account.assume(arn))["groups"] for arn in (hidden, karpenter)] == [
        ["system:authenticated"]
    ] * 2


@pytest.mark.parametrize(
    ("denied", "not_checked"),
    [
        ({"iam:ListRoles"}, []),
        ({"iam:ListRoles", "iam:GetRole"}, ["iam"]),
        ({"eks:ListAccessEntries"}, ["access_entries"]),
        ({"eks:DescribeAccessEntry", "eks:ListAssociatedAccessPolicies"}, ["access_entries"]),
        ({"eks:DescribeNodegroup"}, ["nodes"]),
    ],
)
def test_a_call_that_is_not_permitted_is_neither_missing_nor_fine(cloud, release, denied, not_checked):
    cloud.eks.switch(BOTH)
    cloud.write(maps.admin("ops"))
    cloud.conditions.denied = denied
    result = cloud.command(cloud.ops, "doctor", "--cluster=prod", "--output=json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["notChecked"]) == (0, not_checked), result
    assert not not_checked or any(action in result.stderr for action in denied)


def test_another_account_is_not_checked_and_a_locked_out_caller_still_gets_aws_side(cloud):
    cloud.write(maps.GOOD + maps.admin("far").replace("111122223333", "444455556666"))
    report = cloud.report(cloud.ops, "doctor")
    assert ("note", "principal_not_checked") in kinds(report) and "iam" in report["notChecked"]
    report = cloud.report(cloud.account.user("stranger"), "doctor", status=2)
    assert report["inconclusive"] and not report["passed"]
    assert {"map", "rbac"} <= set(report["notChecked"]) and ("warning", "admin_not_confirmed") in kinds(report)


def test_the_creator_is_an_admin_and_a_map_that_no_longer_counts_is_named(cloud):
    cloud.eks.creator = cloud.ops.iam_arn
    cloud.write(maps.node("nodes"))
    assert [way["by"] for way in cloud.report(cloud.ops, "doctor")["principals"] if way["admin"]] == ["creator"]
    cloud.eks.switch("API")
    assert kinds(cloud.report(cloud.ops, "doctor")) == [("warning", "map_not_counted"), ("warning", "single_admin")]


def test_pages_throttling_a_bound_on_calls_and_progress_on_a_terminal(cloud):
    cloud.eks.switch(BOTH)
    for number in range(230):
        cloud.eks.create_entry(f"arn:aws:iam::444455556666:role/r{number}")
    cloud.conditions.throttle_every, cloud.conditions.seconds_a_call = 9, 0.02
    reader, terminal = pty.openpty()
    command = [cloud.binary, "doctor", "--cluster=prod", "--output=json"]
    with (cloud.cluster.folder / "doctor.json").open("w+") as output:
        doctor = subprocess.Popen(command, env=cloud.env(cloud.ops), stdout=output, stderr=terminal)
        os.set_blocking(reader, False)
        shown = b""
        with open(reader, "rb", 0) as screen, open(terminal):
            while doctor.poll() is None:
                shown += screen.read() or b""
                time.sleep(0.01)
        output.seek(0)
        report = json.load(output)
    assert len(report["principals"]) == 232 and "access_entries" not in report["notChecked"]
    assert 1 < cloud.conditions.most_at_once <= 16 and b"Reading access entries: 100 of 231" in shown


@pytest.mark.parametrize("command", ["doctor", "migrate", "rescue"])
def test_each_mistake_in_the_settings_gets_one_clear_line(cloud, command):
    def refusal(identity, *arguments, **env):
        result = cloud.command(identity, command, *arguments, **env)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result
        return result.stderr

    kubeconfig = str(cloud.kubeconfig())
    assert "no AWS credentials" in refusal(None, "--cluster=prod")
    assert "nosuch" in refusal(cloud.ops, "--cluster=prod", "--profile=nosuch")
    env = cloud.env(cloud.ops)
    del env["AWS_REGION"], env["AWS_DEFAULT_REGION"]
    assert (
        "--region"
        in subprocess.run([cloud.binary, command, "--cluster=prod"], env=env, capture_output=True).stderr.decode()
    )
    assert "pass --cluster" in refusal(cloud.ops)
    assert "no EKS cluster prd in eu-west-1" in refusal(cloud.ops, "--cluster=prd")
    assert "no EKS cluster prod in us-east-1" in refusal(cloud.ops, "--cluster=prod", "--region=us-east-1")
    assert "is for the cluster prod" in refusal(cloud.ops, "--cluster=dev", KUBECONFIG=kubeconfig)
    cloud.conditions.expired = True
    assert "expired" in refusal(cloud.ops, "--cluster=prod")


def test_check_show_and_plan_take_the_same_facts(cloud, tmp_path):
    cloud.account.role("workers")
    cloud.eks.switch(BOTH)
    new = tmp_path / "new.json"
    new.write_text(json.dumps(maps.config_map(maps.GOOD + maps.node("wokrers"))))
    assert (
        cloud.report(cloud.ops, "check", new, "--aws", "--strict", status=1)["warnings"][0].count("role/workers") == 1
    )
    new.write_text(json.dumps(maps.config_map(maps.NO_NODES)))
    report = cloud.report(cloud.ops, "check", new, "--aws", status=1)
    assert "its access entry grants the same" in report["message"] and report["notChecked"] == []
    assert [finding["kind"] for finding in cloud.report(cloud.ops, "show", new, "--aws")["findings"]] == [
        "single_admin"
    ]

    # The plan switches to API, and holds no entry that exists for either principal.
    plan = json.loads((ROOT / "tests/plans/api-mode-with-unknown-entry.json").read_text())
    plan["resource_changes"] = [change for change in plan["resource_changes"] if change["type"] == "aws_eks_cluster"]
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    blocked, last = cloud.report(cloud.ops, "plan", tmp_path / "plan.json", "--live", "--aws", status=1)["findings"]
    assert (last["kind"], last["severity"]) == ("last_admin_lost", "blocked")
    assert "role/ops" in blocked["message"] and "role/nodes" not in blocked["message"]
    cloud.eks.associate(cloud.eks.create_entry(cloud.ops.iam_arn).principal, cloud.eks.admin_policy)
    report = cloud.report(cloud.ops, "plan", tmp_path / "plan.json", "--live", "--aws", "--strict")
    assert (report["findings"], report["notChecked"]) == ([], [])

    refused = cloud.report(cloud.ops, "plan", ROOT / "tests/plans/entries-added.json", "--aws", status=1)["findings"]
    said = "\n".join(finding["message"] for finding in refused if finding["kind"] == "access_entry_refused")
    assert "role/plain: IAM has no such principal" in said and "one entry at most" in said
    (tmp_path / "plan.json").write_text(json.dumps(plan).replace('"prod"', '"staging"'))
    assert "staging" in cloud.command(cloud.ops, "plan", tmp_path / "plan.json", "--aws", "--cluster=prod").stderr
