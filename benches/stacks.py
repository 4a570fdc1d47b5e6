"""`check` on pairs of large CloudFormation templates."""

import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import yaml

from benches.measure import header, row
from harness import maps, processes
from harness.paths import RELEASE_BINARY

SIZES = (500, 5000)
ADMIN_POLICY = "arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
TRUST = {
    "Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": {"Ref": "AWS::AccountId"}}}]
}


def roles(count: int) -> maps.Json:
    properties = {"AssumeRolePolicyDocument": TRUST}
    return {f"Role{n}": {"Type": "AWS::IAM::Role", "Properties": properties} for n in range(count)}


def with_entries(size: int, first_admin: int) -> maps.Json:
    """Half of the resources are roles, and each is an admin by an access entry."""
    resources = roles(size // 2)
    resources["Cluster"] = {"Type": "AWS::EKS::Cluster", "Properties": {"AccessConfig": {"AuthenticationMode": "API"}}}
    for n in range(first_admin, size // 2):
        properties = {
            "ClusterName": {"Ref": "Cluster"},
            "PrincipalArn": {"Fn::GetAtt": [f"Role{n}", "Arn"]},
            "AccessPolicies": [{"PolicyArn": {"Fn::Sub": ADMIN_POLICY}, "AccessScope": {"Type": "cluster"}}],
        }
        resources[f"Entry{n}"] = {"Type": "AWS::EKS::AccessEntry", "Properties": properties}
    return {"Resources": resources}


def with_map(size: int, first_admin: int) -> maps.Json:
    """Nearly all of the resources are roles, and each is an admin in CDK's map."""
    entries = [
        {"rolearn": f"${{Role{n}.Arn}}", "username": "admin", "groups": ["system:masters"]}
        for n in range(first_admin, size)
    ]
    properties = {"ClusterName": "prod", "Manifest": {"Fn::Sub": json.dumps([maps.config_map(json.dumps(entries))])}}
    manifest = {"Type": "Custom::AWSCDK-EKS-KubernetesResource", "Properties": properties}
    return {"Resources": {**roles(size), "Map": manifest}}


KINDS: list[tuple[str, Callable[[int, int], maps.Json], Callable[[maps.Json], str]]] = [
    ("Access entries, JSON", with_entries, json.dumps),
    ("Access entries, YAML", with_entries, lambda template: yaml.safe_dump(json.loads(json.dumps(template)))),
    ("CDK's map, JSON", with_map, json.dumps),
]


def run(folder: Path) -> None:
    header("Templates", "Resources", "MB each", "Milliseconds", "Microseconds a resource")
    old, new = folder / "old", folder / "new"
    for name, template, dump in KINDS:
        for size in SIZES:
            old.write_text(dump(template(size, 0)))
            new.write_text(dump(template(size, 1)))
            seconds = statistics.median(seconds_to_check(old, new) for _ in range(5))
            row(name, size, old.stat().st_size / 1e6, round(seconds * 1e3), round(seconds * 1e6 / size))


def seconds_to_check(old: Path, new: Path) -> float:
    started = time.perf_counter()
    result = processes.run(RELEASE_BINARY, "check", old, new, check=False)
    seconds = time.perf_counter() - started
    assert result.returncode == 1 and "- Role0 " in result.stdout, result
    return seconds
