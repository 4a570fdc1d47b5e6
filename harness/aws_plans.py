"""Remakes tests/plans/ with the real AWS provider: `source scripts/tools.sh; python -m harness.aws_plans`.

The provider is 300 MB, so its plans are committed and only one slow test needs it. It plans offline, from a
written state, with dummy keys and every check skipped.
"""

import asyncio
import json
import tempfile
from pathlib import Path

from harness import maps
from harness.install import AWS_PROVIDER, from_conda_forge
from harness.maps import ROLE, Json
from harness.paths import ROOT, TOOLS
from harness.terraform import Terraform

PROVIDERS = """
provider "aws" {
  region                      = "eu-west-1"
  access_key                  = "none"
  secret_key                  = "none"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
}
"""
ADMIN_POLICY = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
SUBNETS = ["subnet-0a", "subnet-0b"]
Resource = tuple[str, str, Json]


def cluster(mode: str) -> Resource:
    access = {"authentication_mode": mode, "bootstrap_cluster_creator_admin_permissions": True}
    values = {"name": "prod", "role_arn": ROLE + "cluster", "bootstrap_self_managed_addons": True}
    return "aws_eks_cluster", "this", {**values, "access_config": [access], "vpc_config": [{"subnet_ids": SUBNETS}]}


def entry(name: str, arn: str = "", **values: Json) -> Resource:
    values = {"cluster_name": "prod", "principal_arn": arn or ROLE + name, "type": "STANDARD", **values}
    return "aws_eks_access_entry", name, values


def admin_policy(name: str, arn: str = "", **scope: Json) -> Resource:
    values = {"cluster_name": "prod", "principal_arn": arn or ROLE + name, "policy_arn": ADMIN_POLICY}
    return "aws_eks_access_policy_association", name, {**values, "access_scope": [scope or {"type": "cluster"}]}


def aws_auth(roles: str) -> Resource:
    values = {
        "metadata": [{"name": "aws-auth", "namespace": "kube-system"}],
        "force": True,
        "field_manager": "Terraform",
    }
    return "kubernetes_config_map_v1_data", "aws_auth", {**values, "data": {"mapRoles": roles}}


SCALING = [{"desired_size": 1, "min_size": 1, "max_size": 1}]
NODE_GROUP = {
    "cluster_name": "prod",
    "node_role_arn": ROLE + "managed",
    "subnet_ids": SUBNETS,
    "scaling_config": SCALING,
}
OPS = ROLE + "aws-reserved/sso.amazonaws.com/ops"
SOUND = [entry("nodes", ROLE + "eks/nodes", type="EC2_LINUX"), entry("ops", OPS), admin_policy("ops", OPS)]
MORE = [
    entry("sre", kubernetes_groups=["sre"]),
    entry("plain"),
    entry("scoped"),
    admin_policy("scoped", type="namespace", namespaces=["dev"]),
    ("aws_eks_node_group", "managed", NODE_GROUP),
]
BOTH, API = cluster("API_AND_CONFIG_MAP"), cluster("API")
LATE: list[Resource] = [("terraform_data", "role", {}), entry("late", ROLE + "${terraform_data.role.id}")]
PLANS: dict[str, tuple[list[Resource], list[Resource]]] = {
    "api-mode": ([BOTH, *SOUND], [API, *SOUND, *MORE]),
    "api-mode-with-unknown-entry": ([BOTH], [API, *LATE]),
    "api-mode-with-map-in-plan": ([BOTH, aws_auth(maps.GOOD + maps.admin("ci"))], [API, *SOUND]),
    "entries-added": ([BOTH], [BOTH, *SOUND, *MORE]),
    "entries-leave-the-map": ([BOTH, *SOUND, aws_auth(maps.GOOD + maps.admin("ci"))], [BOTH, *SOUND, aws_auth("[]")]),
    "admin-policy-removed": ([BOTH, *SOUND], [BOTH, *SOUND[:2]]),
    "cluster-destroyed": ([BOTH], []),
}


def state(resources: list[Resource]) -> Json:
    def stored(kind: str, name: str, values: Json) -> Json:
        provider = kind.split("_")[0]
        attributes = {**values, "id": name, **({"region": "eu-west-1"} if provider == "aws" else {})}
        instance = {"schema_version": int(kind == "aws_eks_cluster"), "attributes": attributes}
        source = f'provider["registry.terraform.io/hashicorp/{provider}"]'
        return {"mode": "managed", "type": kind, "name": name, "provider": source, "instances": [instance]}

    return {"version": 4, "serial": 1, "lineage": "fixture", "resources": [stored(*each) for each in resources]}


def main() -> None:
    mirror = TOOLS / "aws"
    asyncio.run(from_conda_forge(AWS_PROVIDER, mirror))
    with tempfile.TemporaryDirectory() as folder:
        env = {"AWS_EC2_METADATA_DISABLED": "true"}
        terraform = Terraform("terraform", Path(folder), env, PROVIDERS + 'provider "kubernetes" {}', mirror)
        for name, (before, after) in PLANS.items():
            (terraform.folder / "terraform.tfstate").write_text(json.dumps(state(before)))
            blocks = [{kind: {label: values}} for kind, label, values in after]
            (terraform.folder / "resources.tf.json").write_text(json.dumps({"resource": blocks} if blocks else {}))
            (ROOT / "tests" / "plans" / f"{name}.json").write_text(terraform.plan("", "-refresh=false"))


if __name__ == "__main__":
    main()
