import json
import re

import pytest
import yaml

from harness import maps
from harness.processes import run
from harness.terraform import Terraform

AWKWARD = ['it\'s "${odd}" %{x} $(touch gone) \\', "-flag", "file:///etc/passwd"]


@pytest.fixture
def people(cloud):
    """A map of every kind that can move, and who is in it. ops has an entry already, with too little."""
    account = cloud.account
    roles = [account.role(name, "/a/b/") for name in ("Dev", "karpenter", "sre", "odd")]
    sam = account.user("sam", "/people/")
    cloud.write(
        maps.entry("dev", "stale", "stale")
        + maps.GOOD
        + maps.node("karpenter")
        + maps.entry("dev", "dev:{{SessionName}}", "dev", "audit")
        + maps.entry("sre", "sre", "system:masters", "oncall")
        + maps.entry("odd", "odd", *map(json.dumps, AWKWARD))
        + maps.admin("team/never-matched"),
        mapUsers=f"- {{userarn: '{sam.iam_arn}', username: sam, groups: [dev]}}",
    )
    account.role("never-matched", "/team/")
    return [cloud.ops, sam, *(account.assume(arn) for arn in [cloud.nodes, *roles])]


def logins(cloud, people):
    """EKS gives a node only the groups that it needs, and an admin a policy in place of its group."""

    def login(person):
        user = cloud.whoami(person)
        groups = set(user["groups"]) - {"system:masters", "system:bootstrappers"}
        return user["username"], groups, cloud.kubectl(person, "get", "secrets", "-A").returncode == 0

    return [login(person) for person in people]


def emitted(cloud, form, *flags):
    result = cloud.command(cloud.ops, "migrate", "--cluster=prod", "--emit", form, *flags)
    assert result.returncode == 0 and "never-matched is left out" in result.stderr, result
    return result.stdout


def test_emit_apply_switch_and_everyone_logs_in_as_before(cloud, people):
    before = logins(cloud, people)
    report = cloud.report(cloud.ops, "migrate", status=1)
    assert report["next"] == "turn_on_entries" and "nodes" not in emitted(cloud, "aws-cli").split("set -eu")[1]
    assert not any(call.startswith(("eks:Create", "eks:Update")) for call in cloud.conditions.calls)
    cloud.shell(cloud.ops, report["command"])
    cloud.eks.catch_up()
    cloud.eks.create_entry(people[3].iam_arn, groups=["dev"])

    report = cloud.report(cloud.ops, "migrate", status=1)
    statuses = {row["arn"].rsplit("/")[-1]: row["status"] for row in report["principals"]}
    assert statuses == {
        **dict.fromkeys(["ops", "karpenter", "sre", "odd", "sam"], "missing"),
        **{"nodes": "covered", "dev": "different", "never-matched": "cannot_move"},
    }
    entries = yaml.safe_load(emitted(cloud, "eksctl"))["accessConfig"]["accessEntries"]
    assert [bool(entry.get("accessPolicies")) for entry in entries] == [False, False, False, True, True]
    assert {people[-1].iam_arn: sorted(AWKWARD)}.items() <= {
        e["principalARN"]: e.get("kubernetesGroups") for e in entries
    }.items()

    cloud.shell(cloud.ops, emitted(cloud, "aws-cli"))
    assert cloud.report(cloud.ops, "migrate", status=1)["next"] == "resolve_by_hand"
    cloud.shell(cloud.ops, emitted(cloud, "aws-cli", "--raise", people[3].iam_arn))
    report = cloud.report(cloud.ops, "migrate")
    assert report["ready"] and report["next"] == "switch" and "aws eks" not in emitted(cloud, "aws-cli")
    cloud.shell(cloud.ops, report["command"])
    report = cloud.report(cloud.ops, "migrate")
    assert report["next"] == "done" and "run the watcher" in report["message"]
    assert logins(cloud, people) == before
    assert cloud.whoami(cloud.account.assume(maps.ROLE + "team/never-matched")) is None
    assert not (cloud.cluster.folder / "gone").exists()


def test_show_misses_the_map_only_until_the_mode_is_api(cloud, release):
    def show(*flags):
        return run(cloud.binary, "show", *flags, env=cloud.env(cloud.ops) | cloud.cluster.env, check=False)

    cloud.eks.switch("API_AND_CONFIG_MAP")
    cloud.eks.associate(cloud.eks.create_entry(cloud.ops.iam_arn).principal, cloud.eks.admin_policy)
    cloud.cluster.kubectl("delete", "configmap", "aws-auth", "-n", "kube-system")
    before = cloud.command(cloud.ops, "show", "--aws", "--cluster=prod")
    assert before.returncode == 1 and "does not exist" in before.stdout, before

    cloud.eks.switch("API")
    for form in "text", "csv":
        after = cloud.command(cloud.ops, "show", "--aws", "--cluster=prod", "--output", form)
        assert after.returncode == 0 and cloud.ops.iam_arn in after.stdout, after
        assert "does not exist" not in after.stdout

    assert show().returncode == 1, "without --aws or a watcher, the mode is not known"
    release.apply_chart(webhook={"enabled": False}, watch={"enabled": True, "cluster": "prod", "region": "eu-west-1"})
    watched = cloud.command(cloud.ops, "watch", "--once", "--cluster=prod", "--namespace", release.namespace)
    assert watched.returncode == 0, watched
    unaided = show()
    assert unaided.returncode == 0 and "last saw the mode API" in unaided.stdout, unaided


def test_the_terraform_is_well_formed_imports_what_exists_and_orders_admins(cloud, people):
    cloud.eks.switch("API_AND_CONFIG_MAP")
    text = emitted(cloud, "terraform")
    (cloud.cluster.folder / "entries.tf").write_text(text)
    cloud.shell(cloud.ops, "terraform fmt -check -diff entries.tf")
    assert f'id = "prod:{cloud.nodes}"' in text and text.count("import {") == 1
    assert text.count("depends_on") == 1 and re.search(r"\[aws_eks_access_policy_association.ops_\w{8}]", text)


def test_terraform_reads_the_module_input_and_nothing_to_add_is_no_error(cloud, people, tmp_path):
    def as_terraform_reads_it():
        (tmp_path / "terraform.tfvars").write_text(emitted(cloud, "terraform-module"))
        terraform.run("fmt", "-check", "-diff")
        return json.loads(terraform.plan(""))["variables"]["access_entries"]["value"]

    cloud.eks.switch("API_AND_CONFIG_MAP")
    terraform = Terraform("terraform", tmp_path, {}, 'variable "access_entries" {}\n')
    entries = {entry["principal_arn"]: entry for entry in as_terraform_reads_it().values()}
    assert set(entries) == {person.iam_arn for person in people} - {cloud.nodes}
    assert entries[people[-1].iam_arn]["kubernetes_groups"] == sorted(AWKWARD)
    admin = {"policy_arn": cloud.eks.admin_policy, "access_scope": {"type": "cluster"}}
    assert entries[cloud.ops.iam_arn]["policy_associations"] == {"admin": admin}
    cloud.shell(cloud.ops, emitted(cloud, "aws-cli"))
    assert as_terraform_reads_it() == {} and yaml.safe_load(emitted(cloud, "eksctl")) is None


def test_no_verdict_of_ready_rests_on_what_was_not_read(cloud):
    cloud.eks.switch("API_AND_CONFIG_MAP")
    cloud.eks.associate(cloud.eks.create_entry(cloud.ops.iam_arn).principal, cloud.eks.admin_policy)
    assert cloud.report(cloud.ops, "migrate")["ready"]
    for action in ("eks:ListAccessEntries", "eks:DescribeAccessEntry", "eks:ListAssociatedAccessPolicies"):
        cloud.conditions.denied = {action}
        assert cloud.report(cloud.ops, "migrate", status=1)["next"] == "check_what_was_not"
    cloud.conditions.denied = set()
    assert cloud.command(cloud.account.user("stranger"), "migrate", "--cluster=prod").returncode == 2
    cloud.write(maps.GOOD, mapAccounts='["444455556666"]')
    assert cloud.report(cloud.ops, "migrate", status=1)["next"] == "resolve_by_hand"


@pytest.mark.slow
def test_the_real_aws_provider_takes_the_terraform(cloud, people, aws_provider, tmp_path):
    before = logins(cloud, people)
    cloud.eks.switch("API_AND_CONFIG_MAP")
    cloud.eks.associate(
        cloud.eks.create_entry(cloud.ops.iam_arn, username="admin:{{SessionName}}").principal, cloud.eks.admin_policy
    )
    cloud.eks.create_entry(people[3].iam_arn, groups=["dev"])
    (tmp_path / "main.tf").write_text(text := emitted(cloud, "terraform", "--raise", people[3].iam_arn))
    terraform = Terraform("terraform", tmp_path, cloud.env(cloud.ops), 'provider "aws" {}', aws_provider)
    terraform.run("validate")
    (tmp_path / "plan.json").write_text(terraform.plan(text))
    assert cloud.report(cloud.ops, "plan", tmp_path / "plan.json", "--live", "--aws", "--strict")["findings"] == []
    assert "4 imported, 5 added, 1 changed, 0 destroyed" in terraform.apply().stdout
    assert cloud.report(cloud.ops, "migrate")["ready"]
    cloud.eks.switch("API")
    assert logins(cloud, people) == before
