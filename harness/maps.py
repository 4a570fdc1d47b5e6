"""Sample maps and reviews."""

from typing import Any

Json = Any
ROLE = "arn:aws:iam::111122223333:role/"
ALLOW_REMOVAL = "aws-auth-guard.io/allow-removal"
ALLOW_UNTIL = "aws-auth-guard.io/allow-until"
BREAK_GLASS = "aws-auth-guard.io/break-glass"


def entry(name: str, username: str, *groups: str) -> str:
    return f"- rolearn: {ROLE}{name}\n  username: {username}\n  groups:\n" + "".join(f"    - {g}\n" for g in groups)


def node(name: str) -> str:
    return entry(name, "system:node:{{EC2PrivateDNSName}}", "system:bootstrappers", "system:nodes")


def admin(name: str) -> str:
    return entry(name, "admin:{{SessionName}}", "system:masters")


def viewer(name: str) -> str:
    return entry(name, "viewer", "readonly")


GOOD = node("nodes") + admin("ops")
NO_NODES = admin("ops")


def config_map(roles: str, annotations: dict[str, str] | None = None) -> Json:
    metadata = {"name": "aws-auth", "namespace": "kube-system", **({"annotations": annotations} if annotations else {})}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mapRoles": roles}}


def review(old: Json, new: Json) -> Json:
    request = {
        "uid": "4c1b3d0e",
        "kind": {"group": "", "version": "v1", "kind": "ConfigMap"},
        "name": "aws-auth",
        "namespace": "kube-system",
        "operation": "UPDATE",
        "userInfo": {"username": "pat", "groups": ["system:authenticated"]},
        "oldObject": old,
        "object": new,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
