"""etcd and kube-apiserver, on loopback or in the rig's network namespace, with a kubeconfig of their own."""

import http.client
import json
import random
import secrets
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.maps import Json
from harness.processes import Argument, Completed, Daemon, free_port, run

AWS_AUTH = "/api/v1/namespaces/kube-system/configmaps/aws-auth"


@dataclass
class Reply:
    status: int
    text: str

    @property
    def json(self) -> Json:
        return json.loads(self.text)


class ControlPlane:
    def __init__(self, folder: Path, extra_flags: Sequence[str] = (), host: str = "127.0.0.1") -> None:
        self.folder, self._extra_flags, self.host = folder, extra_flags, host
        self.port, self._etcd_port = free_port(), free_port()
        self._token = secrets.token_hex(16)
        self.ca = folder / "certs" / "apiserver.crt"
        # Service addresses on loopback, where a stand-in for kube-proxy can listen.
        self._services = f"127.{random.SystemRandom().randint(1, 250)}.1.0/24"
        self.audit_log = folder / "audit.log"
        self.kubeconfig = self.kubeconfig_for("admin", self._token)
        self._daemons: list[Daemon] = []
        homes = {name: str(folder / "home") for name in ("HELM_CACHE_HOME", "HELM_CONFIG_HOME", "KUBECACHEDIR")}
        self.env = {"KUBECONFIG": str(self.kubeconfig), **homes}

    def __enter__(self) -> "ControlPlane":
        (self.folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        rule = {"level": "Metadata", "verbs": ["update", "patch"], "resources": [{"resources": ["configmaps"]}]}
        policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}
        (self.folder / "audit-policy.json").write_text(json.dumps(policy))
        run("openssl", "genrsa", "-out", self.folder / "accounts.key", "2048")
        client, peer = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{free_port()}"
        etcd = [
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]
        self.etcd = Daemon(etcd, self.folder / "etcd.log")
        self._daemons.append(self.etcd)
        self.start_api_server()
        return self

    def __exit__(self, *_: object) -> None:
        for daemon in reversed(self._daemons):
            daemon.kill()

    def start_api_server(self) -> None:
        command = [
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            f"--secure-port={self.port}",
            f"--bind-address={self.host}",
            f"--advertise-address={self.host}",
            "--endpoint-reconciler-type=none",
            f"--cert-dir={self.ca.parent}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=Node,RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.folder / 'accounts.key'}",
            f"--service-account-signing-key-file={self.folder / 'accounts.key'}",
            f"--service-cluster-ip-range={self._services}",
            f"--audit-policy-file={self.folder / 'audit-policy.json'}",
            f"--audit-log-path={self.audit_log}",
            *self._extra_flags,
        ]
        self.api_server = Daemon(command, self.folder / "kube-apiserver.log")
        self._daemons.append(self.api_server)
        for path in ("/readyz", "/api/v1/namespaces/kube-system"):
            self.api_server.wait_for(path, lambda: self.request("GET", path).status == 200, 120)  # noqa: B023

    def controller_manager(self, *controllers: str) -> Daemon:
        flags = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        flags.append(f"--root-ca-file={self.ca}")
        command = ["kube-controller-manager", *flags, f"--controllers={','.join(controllers)}"]
        return Daemon(command, self.folder / "kube-controller-manager.log")

    def kubeconfig_for(self, name: str, token: str) -> Path:
        cluster = {"server": f"https://{self.host}:{self.port}", "certificate-authority": str(self.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": name}}],
            "current-context": "local",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        return path

    def connect(self) -> http.client.HTTPSConnection:
        context = ssl.create_default_context(cafile=self.ca)
        return http.client.HTTPSConnection(self.host, self.port, context=context, timeout=70)

    def request(
        self,
        method: str,
        path: str,
        body: Json = None,
        headers: dict[str, str] | None = None,
        connection: http.client.HTTPSConnection | None = None,
    ) -> Reply:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        all_headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type, **(headers or {})}
        used = connection or self.connect()
        try:
            used.request(method, path, None if body is None else json.dumps(body).encode(), all_headers)
            response = used.getresponse()
            return Reply(response.status, response.read().decode())
        finally:
            if connection is None:
                used.close()

    def write_roles(
        self, roles: str, annotations: Json = None, query: str = "", user: str = "", iam_arn: str = ""
    ) -> Reply:
        """One merge patch of aws-auth. A named user keeps the admin's rights."""
        headers = (
            {"Impersonate-User": user.encode().decode("latin-1"), "Impersonate-Group": "system:masters"} if user else {}
        )
        if iam_arn:
            headers["Impersonate-Extra-canonical%41rn"] = iam_arn
        patch = {"data": {"mapRoles": roles}, "metadata": {"annotations": annotations or {}}}
        return self.request("PATCH", AWS_AUTH + query, patch, headers)

    def stored(self) -> Json:
        reply = self.request("GET", AWS_AUTH)
        return None if reply.status == 404 else reply.json

    def kubectl(self, *arguments: Argument, stdin: str = "", check: bool = True) -> Completed:
        return run("kubectl", *arguments, env=self.env, stdin=stdin, check=check)

    def shell(self, command: str, check: bool = True) -> Completed:
        return run("bash", "-c", command, env=self.env, cwd=self.folder, check=check)
