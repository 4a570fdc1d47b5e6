"""The docs' pipelines, as written and with the rights that they name, on a change that removes the last admin."""

import json
import os
import re
import textwrap

import pytest
import yaml

from harness import maps
from harness.paths import ROOT
from harness.processes import run
from harness.terraform import Terraform

from .test_doctor import least_policy

MAP = """
resource "kubernetes_config_map_v1_data" "aws_auth" {{
  metadata {{
    name      = "aws-auth"
    namespace = "kube-system"
  }}
  force = true
  data  = {{ mapRoles = {} }}
}}
"""
WITHOUT_ADMIN = maps.node("nodes") + maps.entry("ci", "ci", "aws-auth-guard-gate")


def block(page, language, after="# "):
    text = (ROOT / "docs" / page).read_text().split(after, 1)[1]
    return textwrap.dedent(re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1])


@pytest.fixture
def pipeline(cloud, tmp_path):
    """Its pull request removes ops, with an approval. Gives the environment of a job with read-only rights."""
    cloud.cluster.kubectl("apply", "-f-", stdin=block("checking.md", "yaml"))
    cloud.eks.switch("API_AND_CONFIG_MAP")
    terraform = Terraform("terraform", tmp_path, {"KUBE_CONFIG_PATH": str(cloud.cluster.kubeconfig)})
    terraform.plan(MAP.format(json.dumps(WITHOUT_ADMIN + maps.admin("ops"))))
    terraform.apply()
    (tmp_path / "main.tf").write_text(MAP.format(json.dumps(WITHOUT_ADMIN)))
    approval = {"arn": cloud.ops.iam_arn, "until": "2999-01-31", "reason": "ops has left"}
    (tmp_path / "aws-auth-guard.yaml").write_text(yaml.safe_dump({"gate": {"approvals": [approval]}}))
    env = {**terraform.env, **cloud.env(cloud.account.assume(cloud.account.role("ci")))}
    env |= {"KUBECONFIG": str(cloud.kubeconfig()), "PATH": f"{cloud.binary.parent}:{os.environ['PATH']}"}
    cloud.conditions.policy = least_policy("doctor")
    yield env
    cloud.cluster.kubectl("delete", "-f-", stdin=block("checking.md", "yaml"))


def step(script, env, folder):
    return run("bash", "-eo", "pipefail", "-c", script, env=env, cwd=folder, check=False)


def test_each_recipe_stops_and_nothing_is_applied(cloud, pipeline, tmp_path):
    stored = cloud.cluster.stored()
    check, *others = (block(page, "sh") for page in ("checking.md", "approvals.md"))
    result = step(check, pipeline, tmp_path)
    assert result.returncode == 1 and "No admin is left" in result.stdout, result
    assert "Not checked" not in result.stdout and "forbidden" not in result.stderr, result
    lines = [line for recipe in others for line in recipe.splitlines() if "plan.json --" in line]
    assert len(lines) == 2
    for line in lines:
        result = step(line, pipeline, tmp_path)
        assert result.returncode == 1 and "last_admin_lost" in result.stdout, result
    assert cloud.cluster.stored() == stored

    cloud.conditions.denied = {"eks:ListAccessEntries"}
    result = step(check, pipeline, tmp_path)
    assert result.returncode == 1 and "no other admin was seen" in result.stdout, result

    cloud.conditions.denied = set()
    cloud.eks.associate(cloud.eks.create_entry(cloud.account.role("sre")).principal, cloud.eks.admin_policy)
    assert step(check, pipeline, tmp_path).returncode == 0


def test_so_does_the_action(pipeline, tmp_path):
    plan, action = yaml.safe_load(block("checking.md", "yaml", "## The GitHub Action"))
    assert step(plan["run"], pipeline, tmp_path).returncode == 0
    env = {f"GUARD_{name.upper()}": value for name, value in action["with"].items()}
    env |= {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary"), "GITHUB_OUTPUT": os.devnull}
    assert step(str(ROOT / "scripts/action"), pipeline | env, tmp_path).returncode == 1
    assert "No admin is left" in (tmp_path / "summary").read_text()
