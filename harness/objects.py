"""Sample Nodes and RBAC objects, and a kubelet's request for a certificate."""

import base64
import functools
import http.client

from harness.control_plane import ControlPlane
from harness.maps import ROLE, Json
from harness.processes import run

RBAC = "rbac.authorization.k8s.io"
NODES = "/api/v1/nodes"
BINDINGS = f"/apis/{RBAC}/v1/clusterrolebindings"
REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
# For a test to remove what it made.
LABEL = "sample"


def _rbac(kind: str, name: str, metadata: Json) -> Json:
    labels = {LABEL: "true", **metadata.get("labels", {})}
    return {"apiVersion": f"{RBAC}/v1", "kind": kind, "metadata": {**metadata, "name": name, "labels": labels}}


def binding(name: str, *groups: str, role: str = "cluster-admin", **metadata: Json) -> Json:
    subjects = [{"apiGroup": RBAC, "kind": "Group", "name": group} for group in groups]
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    return {**_rbac("ClusterRoleBinding", name, metadata), "roleRef": reference, "subjects": subjects}


def cluster_role(name: str, fields: Json, **metadata: Json) -> Json:
    return {**_rbac("ClusterRole", name, metadata), **fields}


def node(name: str, labels: dict[str, str] | None = None, is_ready: bool = True) -> Json:
    status = {"conditions": [{"type": "Ready", "status": str(is_ready)}]}
    metadata = {"name": name, "labels": {LABEL: "true", **(labels or {})}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}


@functools.cache
def _request_pem() -> str:
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "/dev/null"]
    return base64.b64encode(run("openssl", "req", "-new", *key, "-subj", "/CN=node").stdout.encode()).decode()


def request_certificate(
    cluster: ControlPlane, name: str, role: str, connection: http.client.HTTPSConnection | None = None
) -> None:
    """As that node, with what EKS's authenticator says of it. The API server copies that into the request."""
    headers = {
        "Impersonate-User": f"system:node:{name}",
        "Impersonate-Group": "system:nodes",
        "Impersonate-Extra-canonical%41rn": ROLE + role,
    }
    spec = {"request": _request_pem(), "signerName": "kubernetes.io/kubelet-serving", "usages": ["server auth"]}
    body = {"metadata": {"generateName": "csr-", "labels": {LABEL: "true"}}, "spec": spec}
    reply = cluster.request("POST", REQUESTS, body, headers, connection)
    if reply.status != 201:
        raise RuntimeError(reply.text)
