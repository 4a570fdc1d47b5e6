"""What a write costs the history while many losses are open, and whether it keeps up with a burst."""

import re
import time
from pathlib import Path

from benches.measure import cpu_seconds, header, memory_mib, row
from harness import maps
from harness.control_plane import AWS_AUTH, ControlPlane
from harness.paths import SERVER_BINARY
from harness.processes import wait_for
from harness.release import Release

OPEN_LOSSES = (50, 500)
QUIET_WRITES = 10
BURST_WRITES, SECONDS_APART = 600, 0.1
CALLS = r'^apiserver_request_total\{[^}]*group="aws-auth-guard.io"[^}]*\} (\d+)'


def calls_to_the_store(cluster: ControlPlane) -> int:
    return sum(map(int, re.findall(CALLS, cluster.request("GET", "/metrics").text, re.MULTILINE)))


def run(folder: Path) -> None:
    burst = [f"A loss after {BURST_WRITES} writes at 10 a second reaches the gauge, s", "Peak MiB"]
    header("Open losses", "Calls to the store for a write", "CPU for a write, ms", *burst)
    for count in OPEN_LOSSES:
        (folder / str(count)).mkdir()
        with_open_losses(folder / str(count), count)


def with_open_losses(folder: Path, count: int) -> None:
    """Each loss is a write of its own, so each has its own version and its own record."""
    doomed = [maps.node(f"lost-{n}") for n in range(count)]
    with ControlPlane(folder) as cluster, Release(cluster, binary=SERVER_BINARY) as release:
        cluster.request("POST", AWS_AUTH.rsplit("/", 1)[0], maps.config_map(maps.GOOD + "".join(doomed)))
        [pod] = release.install(replicaCount=1, mode="warn").pods
        release.wait_for_status("warn_mode")

        def write(roles: str, pause: float) -> None:
            started = time.perf_counter()
            assert cluster.write_roles(roles).status == 200
            time.sleep(max(0.0, pause - (time.perf_counter() - started)))

        for lost in range(1, count + 1):
            write(maps.GOOD + "".join(doomed[lost:]), 0.05)
        wait_for("the losses", lambda: pod.metric("open_losses") == count and pod.metric("audit_queued") == 0)
        time.sleep(6)

        calls, cpu = calls_to_the_store(cluster), cpu_seconds(pod)
        for n in range(QUIET_WRITES):
            write(maps.GOOD + maps.viewer(f"quiet-{n}"), 1)
        calls, cpu = calls_to_the_store(cluster) - calls, cpu_seconds(pod) - cpu

        for n in range(BURST_WRITES):
            write(maps.GOOD + maps.viewer(f"burst-{n}"), SECONDS_APART)
        started = time.perf_counter()
        write(maps.NO_NODES, 0)
        wait_for("the last loss", lambda: pod.metric("open_losses") == count + 1, 600)
        delay = time.perf_counter() - started
        row(count, calls / QUIET_WRITES, 1000 * cpu / QUIET_WRITES, delay, round(memory_mib(pod)))
