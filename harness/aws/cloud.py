"""A real API server behind the small EKS, so that a lockout is a real 401."""

import base64
import contextlib
import json
import os
import urllib.request
import uuid
from collections.abc import Iterator
from pathlib import Path

from harness.aws import login
from harness.aws.account import Account, Identity
from harness.aws.eks import Eks
from harness.aws.endpoint import Conditions, Endpoint
from harness.control_plane import ControlPlane
from harness.maps import Json
from harness.paths import DEBUG_BINARY
from harness.processes import Argument, Completed, free_port, run

CLUSTER = "prod"
# The control plane's --service-account-issuer.
ISSUER = "https://kubernetes.default.svc"


def whereabouts(port: int, authority: Path, issuer: str) -> Json:
    """What DescribeCluster says that tells one cluster from another."""
    return {
        "endpoint": f"https://127.0.0.1:{port}",
        "certificateAuthority": {"data": base64.b64encode(authority.read_bytes()).decode()},
        "identity": {"oidc": {"issuer": issuer}},
    }


class Cloud:
    def __init__(self, account: Account, endpoint: Endpoint, cluster: ControlPlane) -> None:
        self.account, self.endpoint, self.cluster, self.binary = account, endpoint, cluster, DEBUG_BINARY
        self._tokens: dict[str, str] = {}
        endpoint.where = whereabouts(cluster.port, cluster.ca, ISSUER)

    @property
    def eks(self) -> Eks:
        return self.endpoint.eks

    @property
    def conditions(self) -> Conditions:
        return self.endpoint.conditions

    def reset(self, region: str = "eu-west-1") -> None:
        """An empty account, and a cluster in CONFIG_MAP mode. The API server keeps what it holds."""
        reset = urllib.request.Request(f"http://127.0.0.1:{self.account.port}/moto-api/reset", method="POST")
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(reset).close()
        self.account.start_afresh(region)
        self._tokens.clear()
        self.endpoint.eks, self.endpoint.conditions = Eks(self.account, CLUSTER), Conditions()
        self.endpoint.neighbours.clear()

    def add_neighbour(self, name: str) -> Eks:
        """Another EKS cluster of the same account, in API mode. No API server runs behind it."""
        authority = self.cluster.folder / f"{name}.crt"
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", os.devnull]
        run("openssl", "req", "-x509", *key, "-subj", "/CN=kubernetes", "-out", authority)
        eks = Eks(self.account, name)
        eks.switch("API")
        self.endpoint.neighbours[name] = eks, whereabouts(free_port(), authority, f"https://oidc.test/id/{name}")
        return eks

    def env(self, identity: Identity | None) -> dict[str, str]:
        """Dummy keys, no settings of the user's, no metadata lookup and no kubeconfig."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint.url,
            "AWS_REGION": self.account.region,
            "AWS_DEFAULT_REGION": self.account.region,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "KUBECACHEDIR": str(self.cluster.folder / "home"),
            **(identity.env if identity else {}),
        }

    def kubeconfig(self) -> Path:
        """As the AWS CLI writes it."""
        path = self.cluster.folder / f"{self.account.region}.kubeconfig"
        if not path.exists():
            keys = {"AWS_ACCESS_KEY_ID": "harness", "AWS_SECRET_ACCESS_KEY": "harness"}
            run(
                "aws",
                "eks",
                "update-kubeconfig",
                "--name",
                CLUSTER,
                "--kubeconfig",
                path,
                env={**self.env(None), **keys},
            )
        return path

    def command(self, identity: Identity | None, *arguments: Argument, stdin: str = "", **env: str) -> Completed:
        return run(self.binary, *arguments, env={**self.env(identity), **env}, stdin=stdin, check=False)

    def report(self, identity: Identity, *arguments: Argument, status: int = 0) -> Json:
        result = self.command(identity, *arguments, "--cluster", CLUSTER, "--output", "json")
        if result.returncode != status:
            raise RuntimeError(f"{arguments} exited with {result.returncode}\n{result.stdout}{result.stderr}")
        return json.loads(result.stdout)

    def shell(self, identity: Identity, script: str) -> Completed:
        return run("sh", "-ec", script, env=self.env(identity), cwd=self.cluster.folder)

    def kubectl(self, identity: Identity, *arguments: Argument) -> Completed:
        flags = ["--kubeconfig", str(self.kubeconfig()), "--token", self._token(identity)]
        return run("kubectl", *flags, *arguments, env=self.env(identity), check=False)

    def _token(self, identity: Identity) -> str:
        """From the AWS CLI, which takes a second to start, so once for each key."""
        if identity.key not in self._tokens:
            result = run("aws", "eks", "get-token", "--cluster-name", CLUSTER, env=self.env(identity))
            self._tokens[identity.key] = json.loads(result.stdout)["status"]["token"]
        # The API server remembers a token's user for 10 s, which would hide a change of access.
        return f"{self._tokens[identity.key]}{login.SERIAL_MARK}{uuid.uuid4().hex}"

    def whoami(self, identity: Identity) -> Json:
        """`None` for a 401."""
        result = self.kubectl(identity, "auth", "whoami", "--output=json")
        if result.returncode != 0 and "Unauthorized" not in result.stderr:
            raise RuntimeError(result.stderr)
        return json.loads(result.stdout)["status"]["userInfo"] if result.returncode == 0 else None


def webhook_file(folder: Path, endpoint: Endpoint, name: str) -> Path:
    context = {"name": name, "context": {"cluster": name, "user": name}}
    cluster = {"name": name, "cluster": {"server": f"{endpoint.url}/{name}"}}
    config = {"clusters": [cluster], "users": [{"name": name}], "contexts": [context], "current-context": name}
    (folder / f"{name}.json").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))
    return folder / f"{name}.json"


@contextlib.contextmanager
def running_cloud(folder: Path) -> Iterator[Cloud]:
    account = Account(folder)
    with account.moto, Endpoint(account.port) as endpoint:
        flags = [
            f"--authentication-token-webhook-config-file={webhook_file(folder, endpoint, 'authenticate')}",
            "--authentication-token-webhook-version=v1",
            "--authentication-token-webhook-cache-ttl=0",
            "--authorization-mode=Webhook",
            f"--authorization-webhook-config-file={webhook_file(folder, endpoint, 'authorize')}",
            "--authorization-webhook-version=v1",
            "--authorization-webhook-cache-authorized-ttl=0",
            "--authorization-webhook-cache-unauthorized-ttl=0",
        ]
        with ControlPlane(folder, flags) as cluster:
            cloud = Cloud(account, endpoint, cluster)
            cloud.reset()
            endpoint.webhooks["/authenticate"] = lambda review: login.token_review(cloud.eks, review, cluster.stored)
            endpoint.webhooks["/authorize"] = lambda review: login.access_review(cloud.eks, review)
            try:
                yield cloud
            finally:
                endpoint.shutdown()
