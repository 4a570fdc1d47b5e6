"""`check` and `allow` on what the real aws-cdk-lib synthesizes. Synthesis calls nothing in AWS."""

import json

import pytest
from support import overrides

from harness import install, maps
from harness.paths import DEBUG_BINARY, ROOT
from harness.processes import run

APPS = {
    "main.out": {},
    "viewer.out": {"viewer": True},
    "no-ops.out": {"ops": False, "pathMetadata": False},
    "renamed.out": {"sreName": "sre", "clusterId": "Main"},
    "entry.out": {"entryId": "SreAdmin"},
}


def guard_in(folder, *arguments):
    return run(DEBUG_BINARY, *arguments, cwd=folder, check=False)


def blocked(result):
    findings = json.loads(result.stdout)["findings"]
    return {finding["kind"] for finding in findings if finding["severity"] == "blocked"}


@pytest.fixture(scope="module")
def apps(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cdk")
    env = {
        "NODE_PATH": str(install.from_npm("cdk")),
        "CDK_DISABLE_CLI_TELEMETRY": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    run(install.NODE / "bin/node", ROOT / "harness/cdk/app.js", json.dumps(APPS), env=env, cwd=folder)
    return folder


# One test, so that the apps are synthesized once however tests are spread over workers.
def test_two_synthesized_apps_are_compared_through_stages_nested_stacks_and_exports(apps):
    assert list(apps.glob("main.out/assembly-Prod/*Platform*.nested.template.json"))
    for harmless in ("main.out", "viewer.out"):
        result = guard_in(apps, "check", "main.out", harmless, "--strict")
        assert result.returncode == 0 and "were not found" not in result.stdout, result

    # The role is in the parent stack, and the map in a nested one.
    result = guard_in(apps, "check", "main.out", "no-ops.out", "--output", "markdown")
    assert result.returncode == 1 and "OpsA097D252 loses admin access" in result.stdout
    assert "Prod/Eks/Platform/Cluster/AwsAuth/manifest" in result.stdout and "Prod/Eks/Ops/Resource" in result.stdout
    (apps / "approvals.txt").write_text("OpsA097D252  # left the team\n")
    assert guard_in(apps, "check", "main.out", "no-ops.out", "--approvals", "approvals.txt").returncode == 0

    # The role is replaced in a stack of its own, and reaches the other two by an export.
    result = guard_in(apps, "check", "main.out", "renamed.out", "--output", "json")
    assert blocked(result) == {"admin_access_entry_lost", "cluster_destroyed"}

    result = guard_in(apps, "check", "main.out", "entry.out", "--output", "json")
    assert blocked(result) == {"access_entry_refused"} and "overrideLogicalId" in result.stdout

    # What get-template prints, against the whole app or against that one stack.
    [batch] = apps.glob("main.out/assembly-Prod/ProdBatch*.template.json")
    (apps / "deployed.json").write_text(json.dumps({"TemplateBody": json.loads(batch.read_text())}))
    assert "Pass two cdk.out folders" in guard_in(apps, "check", "deployed.json", "entry.out").stderr
    result = guard_in(apps, "check", "deployed.json", f"entry.out/assembly-Prod/{batch.name}", "--output", "json")
    assert blocked(result) == {"access_entry_refused"}


def stack(*admins):
    """CDK's map, with the given roles of the stack beside those of a good map."""
    entries = "".join(f"- rolearn: ${{{name}.Arn}}\n  username: admin\n  groups: [system:masters]\n" for name in admins)
    manifest = {"Fn::Sub": json.dumps([maps.config_map(maps.GOOD + entries)])}
    roles = {name: {"Type": "AWS::IAM::Role"} for name in ("Old", "Kept")}
    properties = {"ClusterName": {"Fn::ImportValue": "cluster"}, "Manifest": manifest}
    return {"Resources": {**roles, "Map": {"Type": "Custom::AWSCDK-EKS-KubernetesResource", "Properties": properties}}}


def test_allow_arms_just_the_losses_of_a_deployment(guard, cluster, tmp_path):
    deployed = [{"LogicalResourceId": name, "PhysicalResourceId": f"Eks-{name}-1"} for name in ("Old", "Kept")]
    files = {
        "old.json": stack("Old", "Kept"),
        "new.json": stack("Kept"),
        "resources.json": {"StackResourceSummaries": deployed},
        "without-old.json": maps.config_map(maps.GOOD + maps.admin("Eks-Kept-1")),
        "without-both.json": maps.config_map(maps.GOOD),
    }
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    (tmp_path / "approvals.txt").write_text("Old\nKept\n")
    assert cluster.write_roles(maps.GOOD + maps.admin("Eks-Old-1") + maps.admin("Eks-Kept-1")).status == 200

    def allow(*flags, deploying):
        stacks = ["--old", tmp_path / "old.json", "--new", tmp_path / "new.json"]
        deploy = ["kubectl", "apply", "-f", tmp_path / deploying]
        return guard.command("allow", *stacks, *flags, "--", *deploy, check=False)

    resources = ["--resources", tmp_path / "resources.json"]
    approvals = ["--approvals", tmp_path / "approvals.txt"]
    result = allow(*approvals, deploying="without-old.json")
    assert result.returncode == 2 and "--resources" in result.stderr
    result = allow(*resources, deploying="without-old.json")
    assert result.returncode == 1 and "nothing was run" in result.stdout

    result = allow(*resources, *approvals, deploying="without-both.json")
    assert result.returncode == 1 and "Eks-Kept-1 loses admin access" in result.stderr, "it is not in the change"
    assert allow(*resources, *approvals, deploying="without-old.json").returncode == 0
    assert "Eks-Old-1" not in cluster.stored()["data"]["mapRoles"] and overrides(cluster) == {}
