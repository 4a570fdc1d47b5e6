"""60,000 reviews sent to a replica that records each denial on a real API server."""

import json
from pathlib import Path

from benches.measure import fresh_review, header, memory_mib, row
from harness.control_plane import ControlPlane
from harness.guard import post, unverified_connection
from harness.paths import SERVER_BINARY
from harness.release import Release

REVIEWS = 60_000


def run(folder: Path) -> None:
    with ControlPlane(folder) as cluster, Release(cluster, binary=SERVER_BINARY) as release:
        [guard] = release.install(replicaCount=1).pods
        connection, path = unverified_connection(guard.port), release.review_path()
        header("Reviews", "Resident MiB", "Queued", "Dropped")
        for turn in range(1, REVIEWS + 1):
            body, is_allowed = fresh_review(20, turn)
            assert json.loads(post(connection, body, path)[1])["response"]["allowed"] == is_allowed
            if turn % (REVIEWS // 3) == 0:
                audit = (int(guard.metric(name)) for name in ("audit_queued", "audit_dropped_total"))
                row(turn, memory_mib(guard, "VmRSS"), *audit)
