"""A user's own certificates, and the little of cert-manager that the chart touches."""

import base64
import json
from pathlib import Path

from harness.control_plane import ControlPlane
from harness.paths import ROOT
from harness.processes import run
from harness.release import CONFIGURATION, NAME


def store_pair(cluster: ControlPlane, secret: str, folder: Path) -> Path:
    """Gives the CA's file."""
    run(ROOT / "certs/make-pair", NAME, folder)
    cluster.kubectl("delete", "secret", secret, "-n", NAME, "--ignore-not-found")
    cluster.kubectl(
        "create", "secret", "tls", secret, "-n", NAME, f"--cert={folder}/tls.crt", f"--key={folder}/tls.key"
    )
    return folder / "ca.crt"


def install_cert_manager_kinds(cluster: ControlPlane) -> None:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in ("Issuer", "Certificate"):
        plural = f"{kind.lower()}s"
        spec = {"group": "cert-manager.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
        versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        crd = {**head, "metadata": {"name": f"{plural}.cert-manager.io"}, "spec": {**spec, "versions": versions}}
        cluster.kubectl("apply", "-f-", stdin=json.dumps(crd))
        cluster.kubectl("wait", "--for=condition=Established", f"crd/{plural}.cert-manager.io")


def inject_like_cert_manager(cluster: ControlPlane, ca: Path) -> None:
    config = {"caBundle": base64.b64encode(ca.read_bytes()).decode()}
    names = [webhook["name"] for webhook in cluster.request("GET", CONFIGURATION).json["webhooks"]]
    patch = json.dumps({"webhooks": [{"name": name, "clientConfig": config} for name in names]})
    cluster.kubectl("patch", "validatingwebhookconfiguration", NAME, "--field-manager=cainjector", "--patch", patch)
