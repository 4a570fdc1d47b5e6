"""One replica on a large cluster."""

import http.client
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benches.measure import cpu_seconds, header, memory_mib, row
from harness import maps, objects
from harness.control_plane import AWS_AUTH, ControlPlane
from harness.paths import SERVER_BINARY
from harness.processes import wait_for
from harness.release import NAME, Release

COUNT, CALLERS, STATUS_UPDATES = 5000, 4, 500
USERS, LOSSES = 400, (10, 100)
STATES = f"/apis/aws-auth-guard.io/v1/namespaces/{NAME}/awsauthstates"


def realistic_node(n: int) -> maps.Json:
    """About 14 kB, most of it the 50 images that a kubelet reports."""
    node = objects.node(f"node-{n}", {f"example.test/label-{label}": "value" for label in range(25)})
    names = ([f"example.test/team/image-{i}@sha256:{i:064}", f"example.test/team/image-{i}:{i:040}"] for i in range(50))
    node["status"]["images"] = [{"names": pair, "sizeBytes": 100_000_000} for pair in names]
    return node


def for_each(cluster: ControlPlane, count: int, send: Callable[[int, http.client.HTTPSConnection], object]) -> None:
    def share(first: int) -> None:
        connection = cluster.connect()
        for n in range(first, count, CALLERS):
            send(n, connection)

    with ThreadPoolExecutor(CALLERS) as pool:
        list(pool.map(share, range(CALLERS)))


def run(folder: Path) -> None:
    served = [f"Writes after {STATUS_UPDATES} status updates", "A binding's denial, s", "CPU to delete every Node, s"]
    header("Of each", "Ready, s", "Every role known, s", "Peak MiB", *served)
    for count in (COUNT // 10, COUNT):
        (folder / str(count)).mkdir()
        large_cluster(folder / str(count), count)
    print()
    losses_of_a_large_binding(folder)


def large_cluster(folder: Path, count: int) -> None:
    with ControlPlane(folder) as cluster, Release(cluster, binary=SERVER_BINARY) as release:

        def create(n: int, connection: http.client.HTTPSConnection) -> None:
            binding = objects.binding(f"team-{n}", f"team-{n}", role="view" if n % 10 else "cluster-admin")
            for path, body in ((objects.NODES, realistic_node(n)), (objects.BINDINGS, binding)):
                assert cluster.request("POST", path, body, connection=connection).status == 201
            objects.request_certificate(cluster, f"node-{n}", "nodes", connection)

        def heartbeat(n: int, connection: http.client.HTTPSConnection) -> None:
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:00Z"}
            path, patch = f"{objects.NODES}/node-{n}/status", {"status": {"conditions": [ready]}}
            assert cluster.request("PATCH", path, patch, connection=connection).status == 200

        def delete(n: int, connection: http.client.HTTPSConnection) -> None:
            assert cluster.request("DELETE", f"{objects.NODES}/node-{n}", connection=connection).status == 200

        def stored() -> list[str]:
            return [state["metadata"]["resourceVersion"] for state in cluster.request("GET", STATES).json["items"]]

        for_each(cluster, count, create)
        roles = maps.GOOD + maps.entry("sre", "a", "team-0")
        cluster.request("POST", AWS_AUTH.rsplit("/", 1)[0], maps.config_map(roles))
        release.apply_chart(replicaCount=1)
        started = time.perf_counter()
        release.start_pods(1)
        ready = time.perf_counter() - started
        [pod] = release.pods
        wait_for("every role", lambda: (pod.metric("nodes_known"), pod.metric("nodes_with_unknown_role")) == (1, 0))
        known = time.perf_counter() - started
        wait_for("the sixteen shards and the ledger", lambda: len(stored()) == 17)
        time.sleep(5)
        before = stored()
        for_each(cluster, STATUS_UPDATES, heartbeat)
        time.sleep(5)
        writes = sum(old != new for old, new in zip(before, stored(), strict=True))
        started = time.perf_counter()
        assert cluster.request("DELETE", objects.BINDINGS + "/team-0").status == 403
        denial, cpu = time.perf_counter() - started, cpu_seconds(pod)
        for_each(cluster, count, delete)
        time.sleep(5)
        row(count, ready, known, round(memory_mib(pod)), writes, denial, cpu_seconds(pod) - cpu)


def losses_of_a_large_binding(folder: Path) -> None:
    """Each write takes one more user out of the binding."""
    names = [f"person-{n}" for n in range(USERS)]
    binding = {**objects.binding("people"), "subjects": [{"kind": "User", "name": name} for name in names]}
    with ControlPlane(folder) as cluster, Release(cluster, binary=SERVER_BINARY) as release:
        roles = maps.GOOD + "".join(maps.entry(name, name, "people") for name in names)
        assert cluster.request("POST", AWS_AUTH.rsplit("/", 1)[0], maps.config_map(roles)).status == 201
        assert cluster.request("POST", objects.BINDINGS, binding).status == 201
        [pod] = release.install(replicaCount=1, rules={"bindingsMode": "warn"}).pods
        release.wait_for_status(None)
        wait_for("the ledger", lambda: cluster.request("GET", f"{STATES}/access").status == 200)
        header(f"Losses of a {USERS}-user binding", "Stored state, kB", "Peak MiB")
        for lost in range(1, max(LOSSES) + 1):
            patch = {"subjects": binding["subjects"][lost:]}
            assert cluster.request("PATCH", f"{objects.BINDINGS}/people", patch).status == 200
            wait_for("the loss", lambda: pod.metric("open_binding_losses") == lost)  # noqa: B023
            if lost in LOSSES:
                specs = [state["spec"] for state in cluster.request("GET", STATES).json["items"]]
                row(lost, len(json.dumps(specs)) / 1000, round(memory_mib(pod)))
