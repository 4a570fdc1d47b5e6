"""The gate on plans that the real AWS provider makes against the mock. Some are then applied, to see what they cost."""

import json

import pytest

from harness import maps
from harness.terraform import Terraform

pytestmark = pytest.mark.slow
PROVIDER = """
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}
provider "aws" {}
"""
POLICIES = "arn:aws:eks::aws:cluster-access-policy/AmazonEKS"


def entry(label, arn, **more):
    return {"aws_eks_access_entry": {label: {"cluster_name": "prod", "principal_arn": arn, **more}}}


def policy(label, arn, name="ClusterAdmin"):
    values = {"cluster_name": "prod", "principal_arn": arn, "policy_arn": f"{POLICIES}{name}Policy"}
    values |= {"access_scope": {"type": "cluster"}, "depends_on": [f"aws_eks_access_entry.{label}"]}
    return {"aws_eks_access_policy_association": {label: values}}


class Workspace:
    def __init__(self, program, cloud, folder, mirror):
        cloud.eks.switch("API")
        self.cloud, self.terraform = cloud, Terraform(program, folder, cloud.env(cloud.ops), PROVIDER, mirror)

    def plan(self, resources, *arguments):
        (self.terraform.folder / "resources.tf.json").write_text(json.dumps({"resource": resources}))
        (path := self.terraform.folder / "plan.json").write_text(self.terraform.plan("", *arguments))
        return path

    def applied(self, resources):
        self.plan(resources)
        self.terraform.apply()

    def judge(self, resources, *arguments, status):
        report = self.cloud.report(
            self.cloud.ops, "plan", self.plan(resources, *arguments), "--live", "--aws", status=status
        )
        self.changes = report["changes"]
        return {finding["kind"]: finding["severity"] for finding in report["findings"]}


@pytest.fixture
def workspace(cloud, aws_provider, tmp_path):
    return lambda program="terraform": Workspace(program, cloud, tmp_path, aws_provider)


def test_a_replaced_entry_loses_the_association_that_stays_in_the_state(cloud, workspace):
    space, sre = workspace(), cloud.account.role("sre")
    resources = [
        entry("ops", cloud.ops.iam_arn),
        policy("ops", cloud.ops.iam_arn),
        entry("sre", sre),
        policy("sre", sre),
    ]
    space.applied(resources)
    found = space.judge(resources, "-replace=aws_eks_access_entry.sre", status=1)
    assert found == {"access_policies_dropped": "warning", "admin_access_entry_lost": "blocked"}
    [change] = space.changes
    assert (change["arn"], change["before"]["admin"], change["after"]["admin"]) == (sre, True, False)
    space.terraform.apply()
    assert cloud.eks.entries[sre].policies == {}


def test_opentofu_removes_the_last_admin(cloud, workspace):
    space, ops = workspace("tofu"), cloud.ops.iam_arn
    space.applied([entry("ops", ops), policy("ops", ops)])
    assert space.judge([entry("ops", ops)], status=1)["last_admin_lost"] == "blocked"
    space.terraform.apply()
    assert "Forbidden" in cloud.kubectl(cloud.ops, "get", "secrets").stderr


def test_auto_mode_needs_its_entry_and_keeps_its_policy(cloud, workspace):
    space, ops, auto = workspace(), cloud.ops.iam_arn, cloud.account.role("auto")
    resources = [entry("ops", ops), policy("ops", ops), entry("auto", auto, type="EC2")]
    space.applied([*resources, policy("auto", auto, "AutoNode")])
    assert space.judge(resources, status=1) == {"node_access_entry_lost": "blocked"}

    values = {"name": "next", "role_arn": maps.ROLE + "cluster", "vpc_config": {"subnet_ids": ["subnet-0a"]}}
    values |= {"access_config": {"authentication_mode": "API", "bootstrap_cluster_creator_admin_permissions": True}}
    values |= {"compute_config": {"enabled": True}, "storage_config": {"block_storage": {"enabled": True}}}
    values |= {"kubernetes_network_config": {"elastic_load_balancing": {"enabled": True}}}
    resources += [policy("auto", auto, "AutoNode"), {"aws_eks_cluster": {"next": values}}]
    assert space.judge(resources, status=0) == {"auto_mode_without_node_entry": "warning"}


def test_an_entry_in_another_region_is_neither_a_second_one_nor_a_way_in(cloud, workspace):
    space, ops = workspace(), cloud.ops.iam_arn
    here, there = [entry("ops", ops), policy("ops", ops)], [entry("far", ops, region="us-east-1"), policy("far", ops)]
    there[1]["aws_eks_access_policy_association"]["far"]["region"] = "us-east-1"
    space.applied(here)
    assert space.judge(here + there, status=0) == {}
    assert [change["cluster"] for change in space.changes] == ["prod (us-east-1)"]
    assert space.judge(there, status=1)["last_admin_lost"] == "blocked"
