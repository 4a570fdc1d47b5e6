"""What every part needs: a server's CPU and memory, percentiles, tables and fresh reviews."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from harness import maps
from harness.guard import Guard
from harness.paths import SERVER_BINARY
from harness.processes import Daemon


def standalone(folder: Path) -> Guard:
    (folder / "guard.log").unlink(missing_ok=True)
    return Guard([SERVER_BINARY, "serve", "--standalone"], folder / "guard.log")


def cpu_seconds(server: Daemon) -> float:
    """User and system time of every thread, as the kernel counts it."""
    # The process's CPU clock, as clock_getcpuclockid(3) names it. /proc counts only in steps of 10 ms.
    return time.clock_gettime((~server.process.pid << 3) | 2)


def memory_mib(server: Daemon, field: str = "VmHWM") -> float:
    lines = Path(f"/proc/{server.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(field))


def percentile_ms(seconds: Sequence[float], percent: int) -> float:
    return sorted(seconds)[min(len(seconds) - 1, len(seconds) * percent // 100)] * 1000


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def entries(count: int, salt: object) -> list[str]:
    kinds = (maps.node, maps.admin, maps.viewer, maps.viewer)
    return [kinds[n % len(kinds)](f"team-{salt}-{n}") for n in range(count)]


def fresh_review(count: int, turn: int) -> tuple[bytes, bool]:
    """Every ARN is new. Even turns add a node role, and odd turns drop one. Gives the body and its verdict."""
    old, is_allowed = entries(count, turn), turn % 2 == 0
    new = [*old, maps.node(f"added-{turn}")] if is_allowed else old[1:]
    return review_body(old, new), is_allowed


def chained_review(count: int, turn: int) -> tuple[bytes, bool]:
    """The old map is the last one allowed. In turn: a role is added, the removal of a node role is
    denied, the added role is removed, and that denial is repeated."""
    base, added = entries(count, "chained"), [maps.viewer(f"added-{turn // 4}")]
    steps = [(base, base + added), (base + added, base[1:] + added), (base + added, base), (base, base[1:])]
    return review_body(*steps[turn % 4]), turn % 2 == 0


def unjudged_review(count: int, turn: int) -> tuple[bytes, bool]:
    """The floor. It is decoded like any other, and then found to be for another ConfigMap."""
    return fresh_review(count, turn)[0].replace(b'"aws-auth"', b'"not-auth"'), True


def review_body(old: list[str], new: list[str]) -> bytes:
    review = maps.review(stored("".join(old)), stored("".join(new)))
    kind, resource = review["request"]["kind"], {"group": "", "version": "v1", "resource": "configmaps"}
    review["request"] |= {"requestKind": kind, "resource": resource, "requestResource": resource, "dryRun": False}
    review["request"]["options"] = {
        "kind": "UpdateOptions",
        "apiVersion": "meta.k8s.io/v1",
        "fieldManager": "Terraform",
    }
    review["request"]["userInfo"]["extra"] = {"canonicalArn": [maps.ROLE + "ci"], "sessionName": ["apply"]}
    return json.dumps(review).encode()


def stored(roles: str) -> maps.Json:
    """With the metadata that an API server adds."""
    moment, config_map = "2026-01-01T00:00:00Z", maps.config_map(roles)
    owner = {"manager": "Terraform", "operation": "Apply", "apiVersion": "v1", "time": moment, "fieldsType": "FieldsV1"}
    config_map["metadata"] |= {
        "uid": "01645970-b6e2-49ff-aa75-4f806ce3d960",
        "resourceVersion": "2631",
        "creationTimestamp": moment,
        "managedFields": [{**owner, "fieldsV1": {"f:data": {"f:mapRoles": {}}}}],
    }
    return config_map
