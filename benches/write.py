"""What the guard adds to a real API server's write, beside no webhook and one that always allows.

Each has a control plane of its own, so that the guard's history weighs on the guard's figure alone.
"""

import base64
import contextlib
import sys
import time
from pathlib import Path

from benches.measure import entries, header, memory_mib, percentile_ms, row
from harness import maps, processes
from harness.control_plane import AWS_AUTH, ControlPlane
from harness.paths import ROOT, SERVER_BINARY
from harness.release import CONFIGURATION, NAME, Release

# Entries, and writes.
APART = [(20, 60), (200, 60), (2000, 30)]
BURSTS, IN_A_BURST, SECONDS_IN_A_BURST = 5, 20, 0.03


class Writer:
    def __init__(self, cluster: ControlPlane) -> None:
        self.cluster, self.connection = cluster, cluster.connect()

    def seconds(self, size: int) -> float:
        """It adds one principal and removes another, so the guard also records it."""
        body = maps.config_map("".join(entries(size, "write")) + maps.viewer(f"new-{time.time_ns()}"))
        started = time.perf_counter()
        reply = self.cluster.request("PUT", AWS_AUTH, body, connection=self.connection)
        assert reply.status == 200, reply.text
        return time.perf_counter() - started


def call_directly(cluster: ControlPlane, port: int, **client: str) -> None:
    """The harness's proxy is then in no figure."""
    external = '{"spec":{"type":"ExternalName","externalName":"localhost"}}'
    cluster.kubectl("patch", "service", NAME, "-n", NAME, "-p", external)
    lanes = cluster.request("GET", CONFIGURATION).json["webhooks"]
    for lane in lanes:
        lane["clientConfig"]["service"]["port"] = port
        lane["clientConfig"].update(client)
    assert cluster.request("PATCH", CONFIGURATION, {"webhooks": lanes}).status == 200


def paced(writer: Writer, size: int, count: int, pause: float) -> list[float]:
    latencies = []
    for _ in range(count):
        latencies.append(writer.seconds(size))
        time.sleep(pause)
    return latencies


def report(pace: str, size: int, latencies: list[list[float]]) -> None:
    _, floor, guard = (percentile_ms(own, 50) for own in latencies)
    row(
        pace,
        size,
        *[percentile_ms(own, percent) for own in latencies for percent in (50, 95)],
        f"{guard / floor - 1:.0%}",
    )


def run(folder: Path) -> None:
    processes.run(ROOT / "certs/make-pair", NAME, folder)
    port = processes.free_port()
    command = [
        sys.executable,
        str(ROOT / "benches/always_allow.py"),
        str(port),
        f"{folder}/tls.crt",
        f"{folder}/tls.key",
    ]
    with contextlib.ExitStack() as stack:
        stack.enter_context(processes.Daemon(command, folder / "always-allow.log"))
        clusters = []
        for name in ("bare", "floor", "guard"):
            (folder / name).mkdir()
            clusters.append(stack.enter_context(ControlPlane(folder / name)))
            clusters[-1].kubectl("create", "configmap", "aws-auth", "-n", "kube-system")
        stack.enter_context(Release(clusters[1])).apply_chart()
        call_directly(clusters[1], port, caBundle=base64.b64encode((folder / "ca.crt").read_bytes()).decode())
        release = stack.enter_context(Release(clusters[2], binary=SERVER_BINARY))
        release.install(replicaCount=1).wait_for_status(None)
        call_directly(clusters[2], release.pods[0].port)
        time.sleep(2)

        writers = [Writer(cluster) for cluster in clusters]
        header(
            "Writes", "Entries", "No webhook p50", "p95", "Always allows p50", "p95", "Guard p50", "p95", "Guard adds"
        )
        for size, count in APART:
            latencies: list[list[float]] = [[] for _ in writers]
            # The guard goes last, and has the longest pause after it to finish its work in.
            for _ in range(count + 3):
                for writer, own, pause in zip(writers, latencies, (0.2, 0.2, 0.6 + size / 2000), strict=True):
                    own += paced(writer, size, 1, pause)
            report("A second apart", size, [own[3:] for own in latencies])
            if size == 200:
                latencies = [[] for _ in writers]
                for writer, own in list(zip(writers, latencies, strict=True)) * BURSTS:
                    own += paced(writer, size, IN_A_BURST, SECONDS_IN_A_BURST)
                    time.sleep(2)
                report("30 ms apart", size, latencies)
        print(f"\nTimes in ms. The replica's peak memory, history included: {memory_mib(release.pods[0]):.1f} MiB.")
