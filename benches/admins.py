"""What a list of 200 allowed admins adds to a review of 200 entries, and to a real write."""

import contextlib
import statistics
import time
from pathlib import Path

from benches.measure import chained_review, entries, fresh_review, header, percentile_ms, review_body, row
from benches.peer import Target
from benches.write import Writer, call_directly, paced
from harness import maps
from harness.control_plane import ControlPlane
from harness.guard import Guard
from harness.paths import SERVER_BINARY
from harness.release import Release

ENTRIES, ROUNDS, IN_A_ROUND, WRITES = 200, 60, 40, 40
# Only the last matches, and the others differ from it as late as they can.
PATTERNS = [f"arn:aws:iam::*:role/added-by-team-{number}-*" for number in range(199)] + ["arn:aws:iam::*:role/added-*"]


def granting_review(count: int, turn: int) -> tuple[bytes, bool]:
    """The list's worst case, since a new admin is tried against every pattern."""
    base = entries(count, "chained")
    return review_body(base, [*base, maps.admin(f"added-{turn}")]), True


def run(folder: Path) -> None:
    reviews(folder)
    print()
    writes(folder)


def reviews(folder: Path) -> None:
    command = [str(SERVER_BINARY), "serve", "--standalone"]
    flags = [f"--allowed-admin={pattern}" for pattern in PATTERNS]
    kinds = {"A new admin": granting_review, "Last allowed": chained_review, "Never seen": fresh_review}
    with Guard(command, folder / "plain.log") as plain, Guard([*command, *flags], folder / "list.log") as listing:
        header("Review", "CPU with no list", "CPU with the list", "The list adds")
        for name, review in kinds.items():
            costs: dict[Guard, list[float]] = {plain: [], listing: []}
            for number in range(ROUNDS):
                batch = [review(ENTRIES, number * IN_A_ROUND + turn) for turn in range(IN_A_ROUND)]
                # Each goes first in every other round, so that neither always finds the caches warm.
                for guard in (plain, listing) if number % 2 else (listing, plain):
                    target = Target(guard, guard.port, "/validate")
                    target.load(batch)
                    costs[guard].append(target.figures()[0])
            without, with_list = (statistics.median(cost) for cost in costs.values())
            row(name, f"{without:.3f}", f"{with_list:.3f}", f"{with_list / without - 1:.1%}")


def writes(folder: Path) -> None:
    with contextlib.ExitStack() as stack:
        writers = []
        for name, patterns in (("plain", []), ("listing", PATTERNS)):
            (folder / name).mkdir()
            cluster = stack.enter_context(ControlPlane(folder / name))
            cluster.kubectl("create", "configmap", "aws-auth", "-n", "kube-system")
            writers.append(Writer(cluster))
            writers[-1].seconds(ENTRIES)
            release = stack.enter_context(Release(cluster, binary=SERVER_BINARY))
            release.install(replicaCount=1, rules={"allowedAdmins": patterns}).wait_for_status(None)
            call_directly(cluster, release.pods[0].port)
        time.sleep(2)
        latencies: list[list[float]] = [[] for _ in writers]
        for _ in range(WRITES):
            for writer, measured in zip(writers, latencies, strict=True):
                measured += paced(writer, ENTRIES, 1, 0.6)
        header("Write", "p50 with no list", "p50 with the list")
        row("A new principal who is no admin", *(percentile_ms(measured, 50) for measured in latencies))
