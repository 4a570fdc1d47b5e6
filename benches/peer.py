"""The guard beside OPA, over TLS, on the same reviews."""

import json
import socket
import time
from dataclasses import dataclass, field
from pathlib import Path

from benches.measure import (
    chained_review,
    cpu_seconds,
    fresh_review,
    header,
    memory_mib,
    percentile_ms,
    row,
    unjudged_review,
)
from harness import processes
from harness.guard import Guard, post, unverified_connection
from harness.paths import ROOT, SERVER_BINARY
from harness.processes import Daemon, free_port

REVIEWS = {20: 400, 200: 40, 2000: 4}
ROUNDS = 20


@dataclass
class Target:
    server: Daemon
    port: int
    path: str
    latencies: list[float] = field(default_factory=list)
    cpu: float = 0.0

    def load(self, reviews: list[tuple[bytes, bool]]) -> None:
        """One kept-alive connection, one review at a time."""
        connection = unverified_connection(self.port)
        connection.connect()
        self.cpu -= cpu_seconds(self.server)
        for body, is_allowed in reviews:
            started = time.perf_counter()
            _, answer = post(connection, body, self.path)
            self.latencies.append(time.perf_counter() - started)
            assert json.loads(answer)["response"]["allowed"] == is_allowed, answer
        self.cpu += cpu_seconds(self.server)

    def figures(self) -> tuple[float, float, float]:
        """CPU a review, p50 and p99, in milliseconds."""
        latencies = self.latencies
        return self.cpu * 1000 / len(latencies), percentile_ms(latencies, 50), percentile_ms(latencies, 99)


def run(folder: Path) -> None:
    processes.run(ROOT / "certs/make-pair", "bench", folder)
    certificate, key, port = folder / "tls.crt", folder / "tls.key", free_port()
    opa_flags = ["--server", "--skip-version-check", "--log-level=error", f"--addr=127.0.0.1:{port}"]
    opa_flags += [f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}", str(ROOT / "benches/opa.rego")]
    guard_flags = ["--standalone", f"--tls-cert={certificate}", f"--tls-key={key}"]
    with (
        Daemon(["opa", "run", *opa_flags], folder / "opa.log") as opa,
        Guard([SERVER_BINARY, "serve", *guard_flags], folder / "guard.log") as guard,
    ):
        opa.wait_for("OPA", lambda: socket.create_connection(("127.0.0.1", port))).close()
        cpu = ["Guard CPU", "OPA CPU", "Less than OPA", "Floor CPU", "Times the floor"]
        header("Old map", "Entries", *cpu, "Guard p50", "Guard p99", "OPA p50", "OPA p99")
        for name, review in (("Last allowed", chained_review), ("Never seen", fresh_review)):
            for size, count in REVIEWS.items():
                floor = Target(guard, guard.port, "/validate")
                targets = Target(guard, guard.port, "/validate"), Target(opa, port, "/")
                # They take turns, so that a noisy neighbour weighs on all.
                for first in range(0, count * ROUNDS, count):
                    reviews = [review(size, first + turn) for turn in range(count)]
                    for target in targets:
                        target.load(reviews)
                    floor.load([unjudged_review(size, first + turn) for turn in range(count)])
                (ours, *our_times), (theirs, *their_times) = (target.figures() for target in targets)
                least = floor.figures()[0]
                costs = ours, theirs, f"{theirs / ours:.1f}x", least, f"{ours / least:.1f}x"
                row(name, size, *costs, *our_times, *their_times)
        own, other = memory_mib(guard), memory_mib(opa)
        print(f"\nTimes in ms. Peak memory: guard {own:.1f} MiB, OPA {other:.1f} MiB, {other / own:.1f}x.")
