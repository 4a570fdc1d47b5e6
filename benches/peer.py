"""The guard beside OPA, over TLS, on the same reviews."""

import itertools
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
# Each server gets one a second. Its work after the answer, such as the log or a collection, falls in its own third.
REVIEWS_APART, TURN_SECONDS = 40, 1 / 3


@dataclass
class Target:
    server: Daemon
    port: int
    path: str
    latencies: list[float] = field(default_factory=list)
    cpu: float = 0.0

    def __post_init__(self) -> None:
        self.connection = unverified_connection(self.port)
        self.connection.connect()

    def load(self, reviews: list[tuple[bytes, bool]], then_wait: float = 0) -> None:
        """One kept-alive connection, one review at a time."""
        self.cpu -= cpu_seconds(self.server)
        for body, is_allowed in reviews:
            started = time.perf_counter()
            _, answer = post(self.connection, body, self.path)
            self.latencies.append(time.perf_counter() - started)
            assert json.loads(answer)["response"]["allowed"] == is_allowed, answer
        time.sleep(then_wait)
        self.cpu += cpu_seconds(self.server)

    def figures(self) -> tuple[float, float]:
        """CPU a review, and p50, in milliseconds."""
        return self.cpu * 1000 / len(self.latencies), percentile_ms(self.latencies, 50)


def run(folder: Path) -> None:
    processes.run(ROOT / "certs/make-pair", "bench", folder)
    certificate, key, port = folder / "tls.crt", folder / "tls.key", free_port()
    opa_flags = ["--server", "--skip-version-check", "--log-level=error", f"--addr=127.0.0.1:{port}"]
    opa_flags += [f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}", str(ROOT / "benches/opa.rego")]
    guard_flags = ["--standalone", f"--tls-cert={certificate}", f"--tls-key={key}"]
    with (
        Daemon(["opa", "run", *opa_flags], folder / "opa.log") as opa,
        Guard([SERVER_BINARY, "serve", *guard_flags], folder / "guard.log") as guard,
        Guard([SERVER_BINARY, "serve", *guard_flags], folder / "floor.log") as idle,
    ):
        opa.wait_for("OPA", lambda: socket.create_connection(("127.0.0.1", port))).close()
        cpu = ["Guard CPU", "OPA CPU", "Less than OPA", "Floor CPU", "Times the floor"]
        header("Reviews", "Old map", "Entries", *cpu, "Guard p50", "OPA p50")
        kinds = (("Last allowed", chained_review), ("Never seen", fresh_review))
        for is_apart, (name, review), size in itertools.product((False, True), kinds, REVIEWS):
            count, rounds, wait = (1, REVIEWS_APART, TURN_SECONDS) if is_apart else (REVIEWS[size], ROUNDS, 0)
            floor = Target(idle, idle.port, "/validate")
            targets = Target(guard, guard.port, "/validate"), Target(opa, port, "/")
            # They take turns, so that a noisy neighbour weighs on all.
            for first in range(0, count * rounds, count):
                reviews = [review(size, first + turn) for turn in range(count)]
                unjudged = [unjudged_review(size, first + turn) for turn in range(count)]
                for target, batch in zip((*targets, floor), (reviews, reviews, unjudged), strict=True):
                    target.load(batch, wait)
            (ours, our_time), (theirs, their_time), (least, _) = (target.figures() for target in (*targets, floor))
            costs = ours, theirs, f"{theirs / ours:.1f}x", least, f"{ours / least:.1f}x"
            row("A second apart" if is_apart else "Back to back", name, size, *costs, our_time, their_time)
        own, other = memory_mib(guard), memory_mib(opa)
        print(f"\nTimes in ms. Peak memory: guard {own:.1f} MiB, OPA {other:.1f} MiB, {other / own:.1f}x.")
        print(f"The image's binary is {SERVER_BINARY.stat().st_size / 1e6:.1f} MB.")
