"""The guard beside OPA, over TLS, on the same reviews."""

import json
import socket
import time
from pathlib import Path

from benches.measure import cpu_seconds, fresh_review, header, memory_mib, percentile_ms, row
from harness import processes
from harness.guard import Guard, post, unverified_connection
from harness.paths import RELEASE_BINARY, ROOT
from harness.processes import Daemon, free_port

REVIEWS = {20: 4000, 200: 600, 2000: 120}
WARM_UP = 10


def load(server: Daemon, port: int, path: str, size: int) -> tuple[float, float, float]:
    """CPU a review, p50 and p99, in milliseconds. One kept-alive connection, one review at a time."""
    connection, latencies, cpu = unverified_connection(port), [], 0.0
    for turn in range(-WARM_UP, REVIEWS[size]):
        if turn == 0:
            cpu = cpu_seconds(server)
        body, is_allowed = fresh_review(size, turn)
        started = time.perf_counter()
        _, answer = post(connection, body, path)
        latencies.append(time.perf_counter() - started)
        assert json.loads(answer)["response"]["allowed"] == is_allowed, answer
    cpu_ms = (cpu_seconds(server) - cpu) * 1000 / REVIEWS[size]
    return cpu_ms, percentile_ms(latencies[WARM_UP:], 50), percentile_ms(latencies[WARM_UP:], 99)


def run(folder: Path) -> None:
    processes.run(ROOT / "certs/make-pair", "bench", folder)
    certificate, key, port = folder / "tls.crt", folder / "tls.key", free_port()
    opa_flags = ["--server", "--skip-version-check", "--log-level=error", f"--addr=127.0.0.1:{port}"]
    opa_flags += [f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}", str(ROOT / "benches/opa.rego")]
    guard_flags = ["--standalone", f"--tls-cert={certificate}", f"--tls-key={key}"]
    with (
        Daemon(["opa", "run", *opa_flags], folder / "opa.log") as opa,
        Guard([RELEASE_BINARY, "serve", *guard_flags], folder / "guard.log") as guard,
    ):
        opa.wait_for("OPA", lambda: socket.create_connection(("127.0.0.1", port))).close()
        header("Entries", "Guard CPU", "OPA CPU", "Ratio", "Guard p50", "Guard p99", "OPA p50", "OPA p99")
        for size in REVIEWS:
            ours, theirs = load(guard, guard.port, "/validate", size), load(opa, port, "/", size)
            row(size, ours[0], theirs[0], f"{theirs[0] / ours[0]:.0f}x", *ours[1:], *theirs[1:])
        own, other = memory_mib(guard), memory_mib(opa)
        print(f"\nTimes in ms. Peak memory: guard {own:.1f} MiB, OPA {other:.1f} MiB, {other / own:.1f}x.")
