"""A whole control plane, and nodes that log in as they do on EKS."""

import contextlib
import json
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.aws.cloud import webhook_file
from harness.aws.endpoint import Endpoint
from harness.control_plane import ControlPlane
from harness.maps import ROLE, Json
from harness.processes import Daemon, wait_for
from harness.rig import disk
from harness.rig.network import HOST, SERVICES, private_network

NODES = [1, 2]
# Emulated processors on a busy machine are slow, and nothing here measures time.
PATIENCE_SECONDS = 900


@dataclass
class Rig:
    cluster: ControlPlane
    machines: dict[str, Daemon]

    def get(self, *arguments: str) -> Json:
        return json.loads(self.cluster.kubectl("get", *arguments, "--output=json").stdout)

    def wait_for_nodes(self) -> None:
        def are_all_usable() -> bool:
            if dead := [machine.log for machine in self.machines.values() if machine.process.poll() is not None]:
                raise RuntimeError(f"a node has stopped:\n{dead[0].read_text(errors='replace')[-3000:]}")
            nodes = self.cluster.request("GET", "/api/v1/nodes").json["items"]
            return sum(is_ready(node) and not node["spec"].get("taints") for node in nodes) == len(self.machines)

        wait_for("the nodes to be ready", are_all_usable, PATIENCE_SECONDS)


def is_ready(node_or_pod: Json) -> bool:
    conditions = node_or_pod["status"].get("conditions", [])
    return any((condition["type"], condition["status"]) == ("Ready", "True") for condition in conditions)


def _users(secret: str) -> dict[str, Json]:
    users: dict[str, Json] = {f"proxy.{secret}": {"username": "system:kube-proxy"}}
    for node in NODES:
        extra = {"canonicalArn": [ROLE + "nodes"], "sessionName": [f"i-0123456789abcdef{node}"]}
        user = {"username": f"system:node:node{node}", "groups": ["system:nodes"], "extra": extra}
        users[f"node{node}.{secret}"] = user
    return users


def _boot(machine: disk.Machine, node: int, cluster: ControlPlane, secret: str) -> Daemon:
    settings = f"console=ttyS0 quiet panic=-1 mitigations=off node={node} server={HOST}:{cluster.port} secret={secret}"
    command = [
        *"qemu-system-x86_64 -accel tcg -cpu Westmere -m 1536 -nodefaults -display none -no-reboot".split(),
        *["-serial", "stdio", "-kernel", str(machine.kernel), "-initrd", str(machine.initrd), "-append", settings],
        *["-drive", f"file={machine.disk},format=raw,if=virtio,snapshot=on"],
        *["-netdev", f"tap,id=net,ifname=tap{node},script=no,downscript=no"],
        *["-device", f"virtio-net-pci,netdev=net,romfile=,mac=52:54:00:00:00:0{node}"],
    ]
    return Daemon(command, cluster.folder / f"node{node}.log", {"TMPDIR": str(cluster.folder)})


@contextlib.contextmanager
def running_rig(folder: Path, images: list[Path]) -> Iterator[Rig]:
    """The nodes hold these OCI archives, and have no zone label."""
    disk.fetch()
    secret = secrets.token_hex(8)

    def authenticate(review: Json) -> Json:
        user = _users(secret).get(review["spec"]["token"])
        return {**review, "status": {"authenticated": bool(user), "user": user or {}}}

    with contextlib.ExitStack() as stack:
        stack.enter_context(private_network(NODES))
        endpoint = stack.enter_context(Endpoint(moto_port=0))
        stack.callback(endpoint.shutdown)
        endpoint.webhooks["/authenticate"] = authenticate
        flags = [
            f"--authentication-token-webhook-config-file={webhook_file(folder, endpoint, 'authenticate')}",
            "--authentication-token-webhook-version=v1",
            "--enable-admission-plugins=NodeRestriction",
            # As on EKS, the API server calls a webhook's pods and not its Service.
            "--enable-aggregator-routing",
            "--endpoint-reconciler-type=lease",
            f"--service-cluster-ip-range={SERVICES}",
        ]
        cluster = stack.enter_context(ControlPlane(folder, flags, HOST))
        stack.enter_context(cluster.controller_manager("*"))
        scheduler = ["kube-scheduler", f"--kubeconfig={cluster.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        stack.enter_context(Daemon(scheduler, folder / "kube-scheduler.log"))
        machine = disk.build(folder, cluster.ca, images)
        stack.callback(machine.disk.unlink)
        rig = Rig(cluster, {f"node{n}": stack.enter_context(_boot(machine, n, cluster, secret)) for n in NODES})
        rig.wait_for_nodes()
        yield rig
